//! An answer counts once, however often and wherever it is sent.

use std::time::Duration;

use futures_util::future::join_all;
use mcpbelt_client::Era;
use mcpbelt_client::catalog::{Caller, Catalog};
use mcpbelt_client::protocol::{
    CallToolParams, ClientCapabilities, ElicitResult, ElicitationCapability, ErrorCode,
    RequestMeta, to_object,
};
use mcpbelt_client::toolbox::{RoundOutcome, Toolbox};
use mcpbelt_gateway::Gateway;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex, split};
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
async fn a_call_that_was_answered_and_given_up_is_picked_up_at_once() {
    // One that ends while the server still keeps its round for copies, and one that goes on.
    for time in [4, 30] {
        let site = Site::new(Era::Modern);
        let (host, call) = (site.host().await, work("wipe", json!({"secs": time})));
        host.give_up(&host.asked(&call, ElicitResult::accept()).await, secs(2)).await;
        sleep(secs(4)).await;
        assert_eq!(host.result(&call).await.text(), "Done.");

        let call = work("slow", json!({"ask": 50, "secs": time}));
        let id = host.begin(&call).await;
        host.give_up(&host.asked(&wait(&id), ElicitResult::accept()).await, secs(2)).await;
        sleep(secs(4)).await;
        assert_eq!(host.result(&call).await.text(), "Done.");
        assert_eq!(site.log.all(), ["wipe", "slow"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_yes_that_was_given_up_gets_the_result() {
    for (time, pause) in [(30, 0), (4, 20)] {
        let site = Site::new(Era::Modern);
        let (here, there) = (site.host().await, site.host().await);
        let call = work("wipe", json!({"secs": time}));
        let yes = here.asked(&call, ElicitResult::accept()).await;
        here.give_up(&yes, secs(2)).await;
        sleep(secs(pause)).await;
        assert_eq!(there.result(&yes).await.text(), "Done.");
        assert_eq!(site.log.all(), ["wipe"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_no_at_another_replica_is_not_overtaken_by_a_yes_at_the_calls_own() {
    let site = Site::new(Era::Modern);
    let (here, there) = (site.host().await, site.host().await);
    let id = here.begin(&work("slow", json!({"ask": 50}))).await;
    let no = there.asked(&wait(&id), ElicitResult::decline()).await;
    let yes = here.asked(&wait(&id), ElicitResult::accept()).await;
    // Between two of the looks that the call's process takes at the store.
    sleep(Duration::from_millis(100)).await;
    let (first, second) = tokio::join!(there.result(&no), async {
        sleep(Duration::from_millis(10)).await;
        here.result(&yes).await
    });
    fails(first, "Declined.");
    fails(second, "Declined.");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_host_that_cancels_while_it_is_asked_cancels_the_call() {
    let site = Site::new(Era::Modern);
    let open = || Gateway::new(vec![site.source()]).server(|it| Ok(it.store(site.store.clone())));
    let (here, there) = (Host::anonymous(open()).await, Host::anonymous(open()).await);
    cancel_while_asked(&here, work("errand", json!({}))).await;
    assert_eq!(site.tasks().await, ["cancelled"]);

    for owner in [&here, &there] {
        let id = owner.begin(&work("slow", json!({"ask": 50}))).await;
        cancel_while_asked(&here, wait(&id)).await;
        fails(owner.result(&wait(&id)).await, "was cancelled");
    }
}

/// Line by line, since our client would also refuse the question.
async fn cancel_while_asked(beside: &Host, call: CallToolParams) {
    let (host, gateway) = duplex(1 << 16);
    let ((from_host, to_host), (from_gateway, mut to_gateway)) = (split(gateway), split(host));
    tokio::spawn(beside.gateway.clone().serve_io(from_host, to_host));
    let mut lines = BufReader::new(from_gateway).lines();
    let mut send = async |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        to_gateway.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    };
    let hello = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "host", "version": "1"},
    });
    send(json!({"id": 1, "method": "initialize", "params": hello})).await;
    lines.next_line().await.unwrap();
    send(json!({"method": "notifications/initialized"})).await;
    send(json!({"id": 2, "method": "tools/call", "params": call})).await;
    let question = lines.next_line().await.unwrap().unwrap();
    assert!(question.contains("elicitation/create"), "{question}");
    send(json!({"method": "notifications/cancelled", "params": {"requestId": 2}})).await;
    sleep(secs(2)).await;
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
