//! A gateway that is embedded in a program, with its servers and its host in memory or on loopback.

mod answers;
mod events;
mod fixture;
mod formats;
mod limits;
mod outages;
mod parked;
mod plug;
mod retries;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::catalog::Source;
use mcpbelt_client::protocol::{CallToolResult, Policy};
use mcpbelt_client::{Client, InMemory};
use mcpbelt_gateway::{ConfigFile, Error, Gateway};
use mcpbelt_server::{Principal, Server, Tool};
use serde_json::json;

const KEY: &str = "the-api-key-of-ada-which-is-long-enough";
const DENY_NOW: &str = "rule = [{tool = 'now', action = 'deny'}]";

fn clock() -> Server {
    let now = Tool::new("now", "Tell the time", async || "Noon.").read_only();
    let reset = Tool::new("reset", "Set it to midnight", async || "Reset.").destructive();
    Server::new("clock", "1.0.0").tool(now).tool(reset)
}

fn sources() -> Vec<Source> {
    vec![Source::new("clock", InMemory::new(clock().into_service()))]
}

async fn host(gateway: Gateway) -> Client {
    let gateway = gateway.server(|server| server.api_key(KEY, Principal::new("ada")));
    let transport = InMemory::new(gateway.into_server().unwrap().into_service());
    Client::connect(transport.header("authorization", format!("Bearer {KEY}"))).await.unwrap()
}

async fn call(host: &Client, name: &str) -> CallToolResult {
    host.call_tool("call_tool", json!({"name": name})).await.unwrap()
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    let held = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), held).await.unwrap();
}

#[tokio::test]
async fn a_program_embeds_a_gateway_that_searches_calls_and_guards() {
    let host = host(Gateway::new(sources()).pin("clock/now")).await;
    let found = host.call_tool("search_tools", json!({"query": "the time"})).await.unwrap();
    assert!(found.text().contains("clock/now"), "{found:?}");
    assert_eq!(call(&host, "clock/now").await.text(), "Noon.");
    assert_eq!(host.call_tool("clock__now", ()).await.unwrap().text(), "Noon.");
    assert!(call(&host, "clock/reset").await.text().contains("needs the user's approval"));
}

#[tokio::test]
async fn a_server_to_mount_must_check_its_callers_or_be_told_not_to() {
    let open = Gateway::new(sources()).into_server();
    assert!(matches!(open, Err(Error::Unauthenticated)), "{open:?}");

    let open = Gateway::new(sources()).allow_unauthenticated(true).into_server().unwrap();
    let host = Client::connect(InMemory::new(open.into_service())).await.unwrap();
    assert_eq!(call(&host, "clock/now").await.text(), "Noon.");
}

#[tokio::test]
async fn a_policy_holds_whether_it_is_given_to_the_gateway_or_to_its_server() {
    let policy = || Policy::parse(DENY_NOW).unwrap();
    for gateway in [
        Gateway::new(sources()).policy(policy()),
        Gateway::new(sources()).server(|server| Ok(server.policy(policy()))),
    ] {
        assert!(call(&host(gateway).await, "clock/now").await.text().contains("policy denies"));
    }
}

#[tokio::test]
async fn a_caller_never_gets_the_operators_connection_to_a_per_caller_server() {
    let host = host(Gateway::new(sources()).per_caller("clock")).await;
    assert!(call(&host, "clock/now").await.text().contains("There is no tool"));
}

#[tokio::test]
async fn the_servers_are_let_go_with_the_gateway() {
    let held_by_clock = Arc::new(());
    let clock = InMemory::new(clock().state(held_by_clock.clone()).into_service());
    let host = host(Gateway::new(vec![Source::new("clock", clock)])).await;
    assert_eq!(call(&host, "clock/now").await.text(), "Noon.");
    drop(host);
    eventually(async || Arc::strong_count(&held_by_clock) == 1).await;
}

#[tokio::test]
async fn each_mistake_in_the_setup_has_an_error_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let (absent, wrong) = (folder.path().join("absent"), folder.path().join("wrong"));
    std::fs::write(&wrong, "rule = [{acton = 'deny'}]").unwrap();
    let error = |gateway: Gateway| gateway.allow_unauthenticated(true).into_server().unwrap_err();
    let gateway = || Gateway::new(sources());

    assert!(matches!(error(Gateway::new(ConfigFile::new(&absent))), Error::Servers(_)));
    assert!(matches!(error(gateway().policy_file(absent)), Error::PolicyUnreadable { .. }));
    assert!(matches!(error(gateway().policy_file(wrong)), Error::PolicyInvalid { .. }));
    assert!(matches!(error(gateway().server(|it| it.secret("short"))), Error::Server(_)));
    let mistyped = error(gateway().per_caller("clok"));
    assert!(matches!(mistyped, Error::UnknownServer { advice, .. } if advice.contains("clock")));
}

#[tokio::test]
async fn the_config_file_and_the_policy_are_read_again_when_they_change() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(clock().store_at("sqlite::memory:").unwrap().serve(listener));
    let folder = tempfile::tempdir().unwrap();
    let (servers, policy) = (folder.path().join("servers.json"), folder.path().join("policy"));
    let name_it = |name: &str| {
        std::fs::write(&servers, json!({"mcpServers": {name: {"url": url}}}).to_string()).unwrap();
    };
    name_it("clock");
    std::fs::write(&policy, "version = 1").unwrap();
    let host = host(Gateway::new(ConfigFile::new(&servers)).policy_file(&policy)).await;
    assert_eq!(call(&host, "clock/now").await.text(), "Noon.");

    name_it("sundial");
    eventually(async || call(&host, "sundial/now").await.text() == "Noon.").await;
    std::fs::write(&policy, DENY_NOW).unwrap();
    eventually(async || call(&host, "sundial/now").await.text().contains("policy denies")).await;
}
