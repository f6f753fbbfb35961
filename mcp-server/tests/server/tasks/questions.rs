//! Questions in the middle of a task.

use mcpbelt_server::{Context, State, Tool, ToolError};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::wire::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nights {
    #[schemars(range(max = 30))]
    nights: u8,
}

async fn book(cx: Context) -> Result<String, ToolError> {
    cx.continue_as_task().await?;
    let (Nights { nights }, ()) =
        tokio::try_join!(cx.form("stay", "How long?"), cx.confirm("go", "Book?"))?;
    Ok(format!("Booked {nights}."))
}

fn stay(nights: Value) -> Value {
    json!({"action": "accept", "content": {"nights": nights}})
}

fn open_keys(task: &Value) -> Vec<String> {
    let open = task["inputRequests"].as_object().unwrap_or_else(|| panic!("{task}"));
    let mut keys: Vec<_> = open.keys().cloned().collect();
    keys.sort();
    keys
}

#[tokio::test(start_paused = true)]
async fn a_question_holds_no_worker_and_any_replica_takes_its_answer() {
    let cluster = Cluster::default();
    let a = cluster.replica_with("a", |it| it.tool(asker()).limits(|it| it.running_tasks = 1));
    let (first, second) = (a.begin(json!({})).await, a.begin(json!({})).await);
    for id in [&first, &second] {
        assert_eq!(a.settled(id).await["inputRequests"]["go"]["params"]["message"], "Go?");
        assert_eq!(cluster.record(id).due, None);
    }
    a.freeze();
    let b = cluster.replica("b", asker());
    pass(3600.0).await;
    b.answer(&first, json!({"go": yes()})).await.result();
    b.answer(&second, json!({"go": {"action": "decline"}})).await.result();
    assert_eq!(b.result(&first).await, "Gone.");
    assert_eq!(b.result(&second).await, "The user declined.");
}

#[tokio::test(start_paused = true)]
async fn answers_come_one_by_one_and_only_the_first_to_an_open_question_counts() {
    let a = Cluster::default().replica("a", Tool::new("t", "", book));
    let id = a.begin(json!({})).await;
    assert_eq!(open_keys(&a.settled(&id).await), ["go", "stay"]);
    a.answer(&id, json!({"stay": stay(json!(2)), "unasked": 1})).await.result();
    assert_eq!(open_keys(&a.settled(&id).await), ["go"]);
    a.answer(&id, json!({"stay": stay(json!(9)), "go": yes()})).await.result();
    assert_eq!(a.result(&id).await, "Booked 2.");
    a.answer(&id, json!({"go": {"action": "decline"}})).await.result();
    assert_eq!(a.result(&id).await, "Booked 2.");
}

#[tokio::test(start_paused = true)]
async fn an_invalid_answer_is_refused_and_costs_the_task_nothing() {
    let a = Cluster::default().replica("a", Tool::new("t", "", book));
    let id = a.begin(json!({})).await;
    a.settled(&id).await;
    for wrong in [stay(json!(31)), stay(json!("two")), yes(), json!({"action": "maybe"}), json!(7)]
    {
        let refused = a.answer(&id, json!({"go": yes(), "stay": wrong})).await;
        refused.refused(200, -32602, "The answer to `stay` is invalid");
        assert_eq!(open_keys(&a.get(&id).await), ["go", "stay"]);
    }
    a.answer(&id, json!({"go": yes(), "stay": stay(json!(3.0))})).await.result();
    assert_eq!(a.result(&id).await, "Booked 3.");
}

#[tokio::test(start_paused = true)]
async fn no_key_is_used_twice_not_even_one_from_before_the_task() {
    let nag = async |cx: Context| {
        cx.confirm("go", "Sure?").await?;
        cx.continue_as_task().await?;
        cx.confirm("go", "Sure?").await?;
        cx.confirm("go", "Quite sure?").await?;
        Ok::<_, ToolError>("Gone.")
    };
    let (a, first) = (Cluster::default().replica("a", Tool::new("t", "", nag)), call(json!({})));
    let asked = a.send(first.clone()).await.result();
    let id = task_id(&a.send(retry(&first, &asked, json!({"go": yes()}))).await);
    for key in ["go#2", "go#3"] {
        a.answer(&id, json!({"go": yes()})).await.result();
        assert_eq!(open_keys(&a.settled(&id).await), [key]);
        a.answer(&id, json!({key: yes()})).await.result();
    }
    assert_eq!(a.result(&id).await, "Gone.");
}

#[tokio::test(start_paused = true)]
async fn a_task_asks_nothing_of_a_client_that_could_not_answer() {
    let (a, mut request) = (Cluster::default().replica("a", asker()), call(json!({})));
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let task = a.settled(&task_id(&a.send(request).await)).await;
    assert_eq!(task["error"]["code"], -32021, "{task}");
}

#[tokio::test(start_paused = true)]
async fn a_question_that_nobody_answers_ends_with_the_ttl() {
    let a = Cluster::default().replica("a", asker().task_ttl(60 * SECOND));
    let id = a.begin(json!({})).await;
    pass(59.0).await;
    assert_eq!(a.get(&id).await["status"], "input_required");
    pass(12.0).await;
    a.answer(&id, json!({"go": yes()})).await.refused(200, -32602, "may have expired");
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_resumes_from_a_checkpoint_never_takes_an_earlier_turns_answer() {
    let purge = async |cx: Context, State(here): State<Here>| {
        cx.continue_as_task().await?;
        cx.confirm("begin", "Begin?").await?;
        // The saved value comes round again, as a cursor does.
        let mut side = cx.last_checkpoint("side").await?.unwrap_or(false);
        while cx.confirm("next", "Delete the next batch?").await.is_ok() {
            here.note("deleted");
            side = !side;
            cx.checkpoint("side", side).await?;
        }
        Ok::<_, ToolError>("Stopped.")
    };
    let cluster = Cluster::default();
    let a = cluster.replica("a", Tool::new("t", "", purge));
    let (id, no) = (a.begin(json!({})).await, json!({"action": "decline"}));
    for key in ["begin", "next", "next#2", "next#3", "next#4"] {
        assert!(a.settled(&id).await["inputRequests"][key].is_object(), "{key}");
        a.answer(&id, json!({key: if key == "next#4" { no.clone() } else { yes() }}))
            .await
            .result();
    }
    assert_eq!(a.result(&id).await, "Stopped.");
    assert_eq!(cluster.history(), "a:deleted a:deleted a:deleted");
}
