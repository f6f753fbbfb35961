//! The limits in `docs/reference/limits.md` that only a pipe has, from both sides.

use futures_util::{FutureExt, StreamExt};
use mcpbelt_client::protocol::{JsonObject, Notification, SubscriptionFilter};
use mcpbelt_client::{Client, Era, Error, Subscription};
use serde_json::{Value, json};

use crate::child_servers::shell;
use crate::process::*;
use crate::stdio::pipe;

const MIB: usize = 1 << 20;

fn padded(message: Value, bytes: usize) -> String {
    let line = message.to_string();
    line.clone() + &" ".repeat(bytes - line.len())
}

fn fill(id: u64, bytes: usize) -> String {
    padded(call(id, "fill", json!({"amount": 1})), bytes)
}

#[track_caller]
fn refused(response: &Value, code: i64, limit: &str) {
    let error = &response["error"];
    assert!(error["code"] == code && error["message"].to_string().contains(limit), "{response}");
}

#[test]
fn a_servers_line_in_may_have_message_bytes() {
    let replies = pipe(&[fill(1, 4 * MIB), fill(2, 4 * MIB + 1)]);
    assert_eq!(text(&replies[0]), "x");
    refused(&replies[1], -32600, "`message_bytes`");
}

#[test]
fn open_calls_may_fill_bytes_in_flight() {
    let mut server = Process::start(STRESS, &["1"], &[]);
    let mut messages = server.messages();
    // Seven eighths of the limit are 154 MiB.
    for id in 0..38 {
        let stuck = call(id, "sleep", json!({"amount": 3_000_000}));
        server.send(padded(stuck, 4 * MIB));
    }
    server.send(fill(38, MIB));
    assert_eq!(text(&messages.next().unwrap()), "x");
    server.send(fill(39, 2 * MIB));
    refused(&messages.next().unwrap(), -32603, "`bytes_in_flight`");
    server.send(fill(40, 1600));
    assert_eq!(text(&messages.next().unwrap()), "x");
}

#[tokio::test]
async fn a_childs_line_may_have_message_bytes() {
    let connect = async |limit| {
        let padding = r#""$0" | while read -r line; do printf '%-5000s\n' "$line"; done"#;
        Client::builder().limits(|it| it.message_bytes = limit).connect(shell(padding)).await
    };
    connect(5000).await.unwrap();
    let error = connect(4999).await.unwrap_err().to_string();
    assert!(error.contains("`message_bytes`"), "{error}");
}

/// A server of both eras, which announces `$CHANGES` changes before it replies to `a/flood`.
const FLOODING: &str = r#"
say() { echo "{\"jsonrpc\":\"2.0\",$1}"; }
offers='"capabilities":{"tools":{"listChanged":true}}'
while read -r line; do
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
        *server/discover*) say "\"id\":$id,\"result\":{\"supportedVersions\":[\"2026-07-28\"],$offers}" ;;
        *'"initialize"'*) say "\"id\":$id,\"result\":{\"protocolVersion\":\"2025-11-25\",$offers}" ;;
        *subscriptions/listen*)
            meta="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"
            say "\"method\":\"notifications/subscriptions/acknowledged\",\"params\":{$meta,\"notifications\":{\"toolsListChanged\":true}}" ;;
        *a/flood*)
            for _ in $(seq "$CHANGES"); do say "\"method\":\"notifications/tools/list_changed\",\"params\":{$meta}"; done
            say "\"id\":$id,\"result\":{}" ;;
    esac
done
"#;

/// A subscription with room for four changes, of which none has been read.
async fn flooded(era: Era, changes: usize) -> (Client, Subscription) {
    let builder = Client::builder().era(era).limits(|it| it.queued_notifications = 4);
    let client =
        builder.connect(shell(FLOODING).env("CHANGES", changes.to_string())).await.unwrap();
    let unread = client.listen(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
    client.request_by_name::<JsonObject>("a/flood", ()).await.unwrap();
    (client, unread)
}

async fn read_four(changes: &mut Subscription) {
    for _ in 0..4 {
        assert!(matches!(changes.next().await, Some(Ok(Notification::ToolsChanged(_)))));
    }
}

#[tokio::test]
async fn a_subscription_may_have_queued_notifications_unread() {
    for era in [Era::Modern, Era::Legacy] {
        let (_client, mut changes) = flooded(era, 4).await;
        read_four(&mut changes).await;
        assert!(changes.next().now_or_never().is_none());
    }
    let (_client, mut changes) = flooded(Era::Modern, 5).await;
    read_four(&mut changes).await;
    let end = changes.next().await.unwrap();
    assert!(matches!(end, Err(Error::Limit { name: "queued_notifications", value: 4, .. })));

    // That it has been opened again tells its reader that changes were missed.
    let (_client, mut changes) = flooded(Era::Legacy, 5).await;
    assert!(matches!(changes.next().await, Some(Ok(Notification::Acknowledged(_)))));
}
