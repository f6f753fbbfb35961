//! An answer counts once, however often and wherever it is sent.

use futures_util::future::join_all;
use mcpbelt_client::Era;
use mcpbelt_client::catalog::{Caller, Catalog};
use mcpbelt_client::protocol::{
    ClientCapabilities, ElicitResult, ElicitationCapability, ErrorCode, RequestMeta, to_object,
};
use mcpbelt_client::toolbox::{RoundOutcome, Toolbox};
use serde_json::json;
use tokio::time::sleep;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn copies_of_a_yes_run_a_tool_once_and_all_get_its_result() {
    // The gateway's own approval, and a question of the server's.
    for (name, arguments) in [("wipe", json!({"secs": 5})), ("slow", json!({"ask": 0, "secs": 5}))]
    {
        let site = Site::new(Era::Modern);
        let hosts = [site.host().await, site.host().await, site.host().await];
        let yes = hosts[0].asked(&work(name, arguments.clone()), ElicitResult::accept()).await;
        for _ in 0..2 {
            let copies = hosts.iter().cycle().take(12).map(|host| host.result(&yes));
            assert!(join_all(copies).await.iter().all(|it| it.text() == "Done."));
        }
        assert_eq!(site.log.all(), [name]);

        // The same call, asked about anew, is another.
        let again = hosts[1].asked(&work(name, arguments), ElicitResult::accept()).await;
        assert_eq!(hosts[2].result(&again).await.text(), "Done.");
        assert_eq!(site.log.all(), [name; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_state_that_was_declined_cannot_come_back_with_a_yes() {
    for (name, arguments, key) in
        [("wipe", json!({}), "approve"), ("slow", json!({"ask": 0}), "go")]
    {
        let site = Site::new(Era::Modern);
        let (here, there) = (site.host().await, site.host().await);
        let no = here.asked(&work(name, arguments), ElicitResult::decline()).await;
        assert!(here.result(&no).await.failed());
        let yes = no.input_responses(to_object(json!({key: ElicitResult::accept()})).unwrap());
        for host in [&here, &there] {
            assert_eq!(host.round(&yes).await.unwrap_err().code(), Some(ErrorCode::INVALID_PARAMS));
        }
        assert_eq!(site.log.all(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_yes_to_long_work_all_get_one_id() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    let yes = here.asked(&work("wipe", json!({"secs": 100})), ElicitResult::accept()).await;
    let id = here.begin(&yes).await;
    assert_eq!(there.begin(&yes).await, id);
    assert_eq!(finish(&[&there], wait(&id)).await.0.text(), "Done.");
    assert_eq!(site.log.all(), ["wipe"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_approved_and_then_given_up_is_picked_up_without_another_question() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    let call = work("wipe", json!({"secs": 50}));
    let yes = here.asked(&call, ElicitResult::accept()).await;
    here.give_up(&yes, secs(5)).await;
    sleep(secs(20)).await;
    assert!(there.round(&yes).await.is_err());
    assert_eq!(here.result(&call).await.text(), "Done.");
    assert_eq!(site.log.all(), ["wipe"]);
}

#[tokio::test(start_paused = true)]
async fn a_toolbox_takes_a_state_back_once() {
    let site = Site::new(Era::Modern);
    let toolbox = Toolbox::new(Catalog::start([site.source()]));
    let can = ClientCapabilities::new().elicitation(ElicitationCapability::new());
    let round = toolbox.round(Caller::new(RequestMeta::current(can)));
    let call = work("wipe", json!({}));
    for (first, runs) in [(ElicitResult::decline(), 0), (ElicitResult::accept(), 1)] {
        let Ok(RoundOutcome::InputRequired(asked)) = round.call(call.clone()).await else {
            panic!("it did not ask")
        };
        let answer = |answer: ElicitResult| {
            let answers = to_object(json!({"approve": answer})).unwrap();
            let state = asked.request_state.clone().unwrap();
            round.call(call.clone().input_responses(answers).request_state(state))
        };
        answer(first).await.unwrap();
        let Ok(RoundOutcome::Complete { result, .. }) = answer(ElicitResult::accept()).await else {
            panic!("it has no result")
        };
        fails(result, "an answer counts once");
        assert_eq!(site.log.all().len(), runs);
    }
}
