//! Calls that outlast their requests in the gateway's own process.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpbelt_client::protocol::{ClientCapabilities, ElicitResult, Outcome, Policy};
use mcpbelt_client::{Client, Era, InMemory};
use mcpbelt_gateway::Gateway;
use mcpbelt_server::Server;
use serde_json::json;
use tokio::time::sleep;

use crate::fixture::*;

const ERAS: [Era; 2] = [Era::Modern, Era::Legacy];

#[tokio::test(start_paused = true)]
async fn a_silent_call_of_three_minutes_ends_by_default_between_any_eras() {
    for (upstream, era) in ERAS.into_iter().flat_map(|upstream| ERAS.map(|era| (upstream, era))) {
        let site = Site::new(upstream);
        let host = site.host().await.beside("ada", era).await;
        let first = host.result(&work("slow", json!({"secs": 170}))).await;
        assert!(first.text().contains(r#"Progress: 1 of 4, "Under way"."#), "{first:?}");
        let id = first.unfinished().unwrap().task_id;
        assert_eq!([host.begin(&wait(&id)).await, host.begin(&wait(&id)).await], [&*id; 2]);
        for _ in 0..2 {
            assert_eq!(host.result(&wait(&id)).await.text(), "Done.");
        }
        assert_eq!(site.log.all(), ["slow"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_out_that_was_set_still_ends_a_silent_call() {
    let site = Site::new(Era::Modern);
    let gateway = site.gateway().client(|it| it.limits(|limits| limits.silence = secs(100)));
    let (result, _) = finish(&[&Host::of(gateway).await], work("slow", json!({"secs": 170}))).await;
    fails(result, "its outcome is unknown");
}

#[tokio::test(start_paused = true)]
async fn another_replica_gets_progress_questions_and_the_result_as_it_is_cut() {
    for upstream in ERAS {
        let site = Site::new(upstream);
        let (here, there) = (site.host().await, site.host().await);
        let id = here.begin(&work("slow", json!({"ask": 50, "secs": 100, "bytes": 70_000}))).await;
        let answered = there.asked(&wait(&id), ElicitResult::accept()).await;
        let (tell, told) = std::sync::mpsc::channel();
        let waiting = there.client.request(answered).on_progress(move |it| _ = tell.send(it.total));
        assert!(
            matches!(waiting.round().await, Ok(Outcome::Complete(it)) if it.unfinished().is_some())
        );
        assert_eq!(told.try_iter().collect::<Vec<_>>(), [Some(4.0)]);

        let (cut, questions) = finish(&[&there, &here], wait(&id)).await;
        let whole = cut.content[0].as_text().unwrap().to_owned() + &rest_of(&there, &cut).await;
        assert_eq!((whole.len(), questions.len()), (70_005, 0));
        assert_eq!(site.log.all(), ["slow"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_counts_when_two_waits_have_had_one_question() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    for (first, second) in [(&here, &there), (&there, &here), (&here, &here), (&there, &there)] {
        let id = here.begin(&work("slow", json!({"ask": 50}))).await;
        let no = first.asked(&wait(&id), ElicitResult::decline()).await;
        let yes = second.asked(&wait(&id), ElicitResult::accept()).await;
        fails(first.result(&no).await, "Declined.");
        fails(second.result(&yes).await, "Declined.");
    }
    assert_eq!(site.log.all(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn cancel_task_stops_the_call_from_any_replica() {
    for upstream in ERAS {
        let site = Site::new(upstream);
        let (here, there) = (site.host().await, site.host().await);
        for host in [&here, &there] {
            let id = here.begin(&work("slow", json!({"secs": 500}))).await;
            assert!(host.result(&cancel(&id)).await.text().starts_with("Cancelled."));
            sleep(secs(2)).await;
            for host in [&here, &there] {
                fails(host.result(&wait(&id)).await, "was cancelled");
            }
        }
        assert_eq!(site.log.all(), ["slow", "stopped", "slow", "stopped"]);

        let id = here.begin(&work("slow", json!({"secs": 50}))).await;
        sleep(secs(10)).await;
        assert!(there.result(&cancel(&id)).await.text().contains("had already ended"));
        assert_eq!(there.result(&wait(&id)).await.text(), "Done.");
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_wrong_foreign_or_expired_gets_a_result_that_says_so() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    let id = here.begin(&work("slow", json!({"secs": 50}))).await;
    for host in [&here, &there] {
        let bob = host.beside("bob", Era::Modern).await;
        for ask in [wait, cancel] {
            fails(bob.result(&ask(&id)).await, "Task not found");
            for wrong in ["", "7", &id[..id.len() - 1], &format!("call-{}", "0".repeat(32))] {
                fails(host.result(&ask(wrong)).await, "Task not found");
            }
        }
    }
    assert_eq!(here.result(&wait(&id)).await.text(), "Done.");
    sleep(secs(31 * 60)).await;
    for host in [&here, &there] {
        fails(host.result(&wait(&id)).await, "Task not found");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_tool_is_denied_since_can_only_be_cancelled() {
    let site = Site::new(Era::Modern);
    let policy = Policy::parse("rule = [{tool = 'slow', action = 'deny'}]").unwrap();
    let (here, strict) = (site.host().await, Host::of(site.gateway().policy(policy)).await);
    let id = here.begin(&work("slow", json!({"secs": 500}))).await;
    fails(strict.result(&wait(&id)).await, "The policy denies");
    assert!(!strict.result(&cancel(&id)).await.failed());
    assert_eq!(site.log.all(), ["slow", "stopped"]);
}

#[tokio::test(start_paused = true)]
async fn the_same_call_picks_up_one_that_nobody_waits_for_and_no_other() {
    let site = Site::new(Era::Modern);
    let (host, call) = (site.host().await, work("slow", json!({"secs": 40})));
    host.give_up(&call, secs(10)).await;
    let bob = host.beside("bob", Era::Modern).await;
    let other = work("slow", json!({"secs": 1}));
    let all = tokio::join!(
        host.result(&call),
        host.result(&call),
        bob.result(&call),
        host.result(&other)
    );
    assert_eq!([all.0, all.1, all.2, all.3].map(|it| it.text()), ["Done."; 4]);
    assert_eq!(site.log.all().len(), 4, "just one of the four has picked the first up");
    host.result(&call).await;
    assert_eq!(site.log.all(), ["slow"; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_overtakes_the_news_of_its_time_out_still_picks_the_call_up() {
    let site = Site::new(Era::Modern);
    let (host, call) = (site.host().await, work("slow", json!({"secs": 40})));
    let after = async |millis| sleep(Duration::from_millis(millis)).await;
    let ((), (), result) = tokio::join!(
        host.give_up(&call, secs(10)),
        async {
            after(9_900).await;
            host.give_up(&call, Duration::from_millis(10_100)).await;
        },
        async {
            after(19_900).await;
            host.result(&call).await
        },
    );
    assert_eq!(result.text(), "Done.");
    assert_eq!(site.log.all(), ["slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_repeats_its_call_gets_the_one_that_is_not_finished() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    let call = work("slow", json!({"secs": 100}));
    let id = here.begin(&call).await;
    assert_eq!(here.begin(&call).await, id);
    assert_eq!(there.result(&wait(&id)).await.text(), "Done.");
    assert_ne!(here.begin(&call).await, id, "its result has been had");
    assert_eq!(site.log.all(), ["slow"; 2]);
}

#[tokio::test(start_paused = true)]
async fn anonymous_callers_never_pick_up_a_call_whose_id_was_handed_out() {
    let site = Site::new(Era::Modern);
    let open = Gateway::new(vec![site.source()]).allow_unauthenticated(true);
    let open = open.server(|it| Ok(it.store(site.store.clone()))).into_server().unwrap();
    let host = Client::connect(InMemory::new(open.into_service())).await.unwrap();
    let send = || host.request(work("slow", json!({"secs": 500}))).round();
    assert!(tokio::time::timeout(secs(10), send()).await.is_err());
    for runs in [1, 2] {
        sleep(secs(1)).await;
        assert!(matches!(send().await, Ok(Outcome::Complete(it)) if it.unfinished().is_some()));
        assert_eq!(site.log.all().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_comes_back_for_is_stopped_after_a_minute() {
    let site = Site::new(Era::Modern);
    site.host().await.give_up(&work("slow", json!({"secs": 500})), secs(10)).await;
    sleep(secs(55)).await;
    assert_eq!(site.log.all(), ["slow"]);
    sleep(secs(10)).await;
    assert_eq!(site.log.all(), ["slow", "stopped"]);
}

#[tokio::test(start_paused = true)]
async fn past_a_limit_a_call_stays_in_its_request() {
    let changes: [fn(&mut mcpbelt_gateway::Limits); 3] =
        [|it| it.parked_calls = 1, |it| it.parked_per_caller = 1, |it| it.parked_bytes = 30_000];
    for change in changes {
        let site = Site::new(Era::Modern);
        let host = Host::of(site.gateway().limits(change)).await;
        let slow = |secs| work("slow", json!({"secs": secs, "padding": "x".repeat(4000)}));
        let id = host.begin(&slow(120)).await;
        assert_eq!(host.result(&slow(50)).await.text(), "Done.");
        assert_eq!(host.result(&wait(&id)).await.text(), "Done.");
        // The first has had its result, and makes room.
        host.begin(&slow(50)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_past_parked_bytes_is_replaced_by_one_that_says_so() {
    let site = Site::new(Era::Modern);
    let host = Host::of(site.gateway().limits(|it| it.parked_bytes = 30_000)).await;
    let (result, _) = finish(&[&host], work("slow", json!({"secs": 50, "bytes": 30_000}))).await;
    fails(result, "`parked_bytes`");
}

#[tokio::test(start_paused = true)]
async fn a_serverless_gateway_parks_nothing() {
    let site = Site::new(Era::Modern);
    let host = Host::of(site.gateway().server(Server::serverless)).await;
    assert_eq!(host.result(&work("slow", json!({"secs": 50}))).await.text(), "Done.");
    host.give_up(&work("slow", json!({"secs": 50})), secs(10)).await;
    assert_eq!(site.log.all(), ["slow", "slow", "stopped"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_wait_the_two_tools_are_not_listed_and_a_call_takes_its_time() {
    let site = Site::new(Era::Modern);
    let host = Host::of(site.gateway().server(|it| Ok(it.task_wait(None)))).await;
    let tools = host.client.tools().all().await.unwrap().items;
    assert!(tools.iter().all(|it| !it.name.ends_with("_task")), "{tools:?}");
    assert_eq!(host.result(&work("slow", json!({"secs": 55}))).await.text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_host_with_the_tasks_extension_is_told_the_same() {
    let host = Site::new(Era::Modern).host().await;
    let call = host.client.request(work("slow", json!({"secs": 50})));
    let call =
        call.meta(|it| it.client_capabilities = Some(ClientCapabilities::new().with_tasks()));
    assert!(matches!(call.round().await, Ok(Outcome::Complete(it)) if it.unfinished().is_some()));
}

#[tokio::test(start_paused = true)]
async fn the_two_tools_give_way_to_a_servers_own() {
    let mut site = Site::new(Era::Modern);
    site.server = site.server.tool(plain("wait_for_task", &site.log).additive());
    let gateway = site.gateway_for(site.source().unprefixed()).pass_through(true);
    let host = Host::of(gateway.server(|it| Ok(it.store(site.store.clone())))).await;
    let tools = host.client.tools().all().await.unwrap().items;
    assert_eq!(
        Vec::from_iter(tools.iter().map(|it| &it.name).filter(|it| it.ends_with("_task"))),
        ["mcpbelt_wait_for_task", "cancel_task", "wait_for_task"]
    );
    assert_eq!(
        finish(&[&host], tool("wait_for_task", json!({"secs": 100}))).await.0.text(),
        "Done."
    );
    assert_eq!(site.log.all(), ["wait_for_task"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_may_wait_through_a_tool_for_calling() {
    let host = Site::new(Era::Modern).host().await;
    let id = host.begin(&work("slow", json!({"secs": 50}))).await;
    let through =
        |name| tool("call_read_only_tool", json!({"name": name, "arguments": {"taskId": id}}));
    fails(host.result(&through("cancel_task")).await, "There is no tool");
    assert_eq!(host.result(&through("wait_for_task")).await.text(), "Done.");
}

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_audited_once_however_often_it_is_waited_for() {
    let (site, lines) = (Site::new(Era::Modern), Lines::default());
    let host = Host::of(site.gateway().server(|it| Ok(it.audit(lines.clone())))).await;
    finish(&[&host], work("slow", json!({"secs": 170}))).await;
    finish(&[&host], work("job", json!({}))).await;
    let bytes = lines.0.lock().unwrap().clone();
    let all = serde_json::Deserializer::from_slice(&bytes).into_iter::<serde_json::Value>();
    let inner = all.map(Result::unwrap).filter(|line| line["inner"] == true);
    assert_eq!(
        Vec::from_iter(inner.map(|it| json!([it["subject"], it["name"], it["outcome"]]))),
        [json!(["ada", "works/slow", "ok"]), json!(["ada", "works/job", "task"])]
    );
}
