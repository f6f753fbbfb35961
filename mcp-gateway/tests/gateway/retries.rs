//! Whose call is the retry of which.

use mcpbelt_client::catalog::Source;
use mcpbelt_client::protocol::{ElicitResult, Outcome, to_object};
use mcpbelt_client::{Era, InMemory};
use mcpbelt_gateway::Gateway;
use mcpbelt_server::Principal;
use serde_json::json;
use tokio::time::sleep;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn an_anonymous_caller_picks_up_an_approved_call_but_none_that_holds_answers() {
    let site = Site::new(Era::Modern);
    let open = Gateway::new(vec![site.source()]).server(|it| Ok(it.store(site.store.clone())));
    let host = Host::anonymous(open).await;

    let call = work("slow", json!({"ask": 0, "secs": 40}));
    let form = json!({"go": {"action": "accept", "content": {"account": "Ada's"}}});
    let answered = host.asked(&call, ElicitResult::accept()).await;
    host.give_up(&answered.input_responses(to_object(form).unwrap()), secs(2)).await;
    sleep(secs(20)).await;
    assert!(matches!(host.round(&call).await, Ok(Outcome::InputRequired(_))));

    let call = work("wipe", json!({"secs": 40}));
    host.give_up(&host.asked(&call, ElicitResult::accept()).await, secs(2)).await;
    assert_eq!(host.result(&call).await.text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn two_callers_never_share_the_work_of_a_server_that_takes_the_gateway_for_one() {
    let site = Site::new(Era::Legacy);
    let server = site.server.clone().api_key(&key("ada"), Principal::new("gateway")).unwrap();
    let server = InMemory::new(server.into_service());
    let server = server.header("authorization", format!("Bearer {}", key("ada")));
    let gateway = site.gateway_for(Source::new("works", server));
    let ada = Host::of(gateway.server(|it| Ok(it.store(site.store.clone())))).await;
    let call = work("job", json!({}));
    ada.begin(&call).await;
    ada.beside("bob", Era::Modern).await.begin(&call).await;
    assert_eq!(site.log.all(), ["job"; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_callers_of_a_gateway_in_front_of_this_one_are_told_apart() {
    let site = Site::new(Era::Modern);
    let front = site.host().await;
    for (caller, runs) in [("one", 1), ("other", 2), ("one", 2)] {
        let call = front.client.request(work("slow", json!({"secs": 500})));
        call.meta(|it| it.set_caller_key(caller.into())).round().await.unwrap();
        assert_eq!(site.log.all().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_asks_at_once_is_picked_up_until_its_result_has_been_had() {
    for era in [Era::Modern, Era::Legacy] {
        let site = Site::new(Era::Modern);
        let (host, call) = (site.host().await, work("errand", json!({})));
        let first = host.beside("ada", era).await;
        first.asked(&call, ElicitResult::accept()).await;
        sleep(secs(90)).await;
        assert_eq!(finish(&[&host], call.clone()).await.0.text(), "Done.");
        assert_eq!(site.log.all(), ["errand"]);
        finish(&[&host], call).await;
        assert_eq!(site.log.all(), ["errand"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_may_have_had_its_result_is_picked_up_while_its_server_still_runs_it() {
    for upstream in [Era::Modern, Era::Legacy] {
        // Without a store to tell, and long after the last wait.
        for (has_store, pause) in [(false, 1), (true, 65)] {
            let site = Site::new(upstream);
            let gateway = if has_store { site.gateway() } else { site.gateway_for(site.source()) };
            let host = Host::of(gateway).await;
            let call = work("job", json!({}));
            let id = host.begin(&call).await;
            sleep(secs(pause)).await;
            host.round(&call).await.unwrap();
            assert_eq!(site.log.all(), ["job"]);

            if upstream == Era::Modern {
                finish(&[&site.host().await], wait(&id)).await;
                host.begin(&call).await;
                assert_eq!(site.log.all(), ["job", "finished", "job"]);
            }
        }
    }
}
