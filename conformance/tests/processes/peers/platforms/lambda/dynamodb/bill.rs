//! The requests that each kind of work sends to AWS, which `mcp-server/reference/lambda.md` lists.

use std::collections::BTreeMap;

use mcpbelt_conformance::Aws;
use mcpbelt_server::store::Update;
use serde_json::json;

use super::account::{Account, begin, call, get};
use super::{HOUR, create, new_store, new_task, row};
use crate::counting::Count;
use crate::lambda::LONG;
use crate::process::text;

/// Since it was last asked for.
fn bill(aws: &Aws) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for request in aws.take_requests() {
        *counts.entry(request.action.split_once(':').unwrap().1.to_owned()).or_default() += 1;
    }
    Vec::from_iter(counts.iter().map(|(operation, count)| format!("{count} {operation}")))
        .join(", ")
}

#[test]
#[ignore = "needs moto: use conformance/run"]
fn a_call_a_task_and_a_poll_cost_what_the_manual_says() {
    let account = Account::new();
    let (aws, function) = (&account.aws, account.instance(&[]));
    function.ask("tools/list", json!({}), LONG);
    assert_eq!(text(&call(&function, "greet", json!({"name": "Ada"}))), "Hello, Ada!");
    assert_eq!(bill(aws), "");

    // Another instance makes the table.
    let unknown = json!({"taskId": "0".repeat(40)});
    get(&account.instance(&[]), &unknown);
    bill(aws);
    get(&function, &unknown);
    assert_eq!(bill(aws), "1 DescribeTable, 3 GetItem", "opening the store, and a poll");

    let folder = tempfile::tempdir().unwrap();
    let mut pay = json!({"name": "pay_once", "arguments": {"file": folder.path().join("paid")}});
    let asked = function.ask("tools/call", pay.clone(), LONG);
    pay["requestState"] = asked["result"]["requestState"].clone();
    pay["inputResponses"] = json!({"pay": {"action": "accept", "content": {}}});
    assert_eq!(text(&function.ask("tools/call", pay, LONG)), "1");
    assert_eq!(bill(aws), "2 PutItem");

    let task = begin(&function, "count_steps", Count::to(0).arguments());
    assert_eq!(bill(aws), "1 PutItem, 1 Query, 1 SendMessage");
    function.invoke(&account.next_event(), LONG);
    // A drain also looks for work once a second, so its queries depend on how long it takes.
    let drain = bill(aws);
    println!("a drain for one task: {drain}");
    assert!(drain.contains(" 4 PutItem") && drain.ends_with(" 1 SendMessage"), "{drain}");
    assert_eq!(get(&function, &task)["status"], "completed");
    assert_eq!(bill(aws), "1 GetItem");
    function.invoke(&json!({}), LONG);
    assert_eq!(bill(aws), "24 Query", "a wake-up that finds no task and no webhook due");
}

#[tokio::test]
#[ignore = "needs moto: use conformance/run"]
async fn a_step_costs_two_writes_and_a_checkpoint_or_a_renewal_one() {
    let (aws, store) = new_store().await;
    let task = create(&*store, new_task("t", vec![row("call", "x".repeat(500))])).await;
    bill(&aws);
    let write_ten = async |rows: fn(usize) -> Vec<_>| {
        for turn in 0..10 {
            let update = Update { rows: rows(turn), ..Update::new(&task, Some(HOUR)) };
            assert!(store.update_task(&update).await.unwrap());
        }
        bill(&aws)
    };
    assert_eq!(write_ten(|turn| vec![row(turn, "x".repeat(150))]).await, "20 PutItem");
    assert_eq!(write_ten(|_| vec![row(9, "x".repeat(150))]).await, "10 PutItem");
    assert_eq!(write_ten(|_| Vec::new()).await, "10 PutItem");
}
