//! Pages, their order, and their cache hints.

use std::time::Duration;

use mcpbelt_server::{Principal, Prompt, Server, Tool};
use serde_json::{Value, json};

use crate::wire::*;

fn with_tools(names: &str) -> Server {
    let add = |server: Server, name: char| server.tool(Tool::new(name, "", async || ()));
    names.chars().fold(server(), add).limits(|limits| limits.page_size = 2)
}

async fn page(server: &Server, cursor: &Value) -> (String, Value) {
    let mut page = ask(server, "tools/list", json!({"cursor": cursor})).await.result();
    let names = page["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_ne!(page.get("nextCursor"), Some(&Value::Null));
    (names, page["nextCursor"].take())
}

#[tokio::test]
async fn replicas_cut_the_same_pages_whatever_order_they_registered_in() {
    let (one, other) = (with_tools("ecadb"), with_tools("abcde"));
    let (first, cursor) = page(&one, &Value::Null).await;
    let (second, cursor) = page(&other, &cursor).await;
    let (third, cursor) = page(&one, &cursor).await;
    assert_eq!((format!("{first} {second} {third}"), cursor), ("ab cd e".into(), Value::Null));
}

#[tokio::test]
async fn a_cursor_keeps_its_place_while_tools_come_and_go() {
    let server = with_tools("bcde");
    let (tools, (_, cursor)) = (server.live_tools(), page(&server, &Value::Null).await);
    tools.remove("c");
    tools.insert(Tool::new("a", "", async || ()));
    assert_eq!(page(&server, &cursor).await, ("de".into(), Value::Null));
    tools.remove("d");
    tools.remove("e");
    assert_eq!(page(&server, &cursor).await, (String::new(), Value::Null));
}

#[tokio::test]
async fn a_made_up_cursor_or_another_lists_is_refused() {
    let server = with_tools("abc").prompt(Prompt::new("p", "", async || ""));
    let (_, cursor) = page(&server, &Value::Null).await;
    for (method, cursor) in
        [("tools/list", json!("page 2")), ("prompts/list", cursor), ("tools/list", json!(2))]
    {
        ask(&server, method, json!({"cursor": cursor})).await.refused(200, -32602, "cursor");
    }
}

#[tokio::test]
async fn a_list_may_be_kept_unless_it_can_change_and_shared_unless_the_caller_is_known() {
    let hints = async |server: &Server, caller: Option<Principal>| {
        let mut request = http(&request("tools/list", json!({})));
        caller.map(|caller| request.extensions_mut().insert(caller));
        let result = post(server, request).await.result();
        json!([result["ttlMs"], result["cacheScope"]])
    };
    let server = with_tools("a");
    assert_eq!(hints(&server, None).await, json!([60_000, "public"]));
    assert_eq!(hints(&server, Some(Principal::new("ada"))).await, json!([60_000, "private"]));
    let _tools = server.live_tools();
    assert_eq!(hints(&server, None).await, json!([0, "public"]));
    assert_eq!(
        hints(&server.list_ttl(Duration::from_secs(5)), None).await,
        json!([5000, "public"])
    );
}
