//! A server goes on with what any release has left: in its store, and in its clients' hands.

mod audit;
mod events;
mod platforms;
mod postgres;
mod rounds;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::protocol::{CallToolParams, ElicitResult, Outcome, TaskStatus, to_object};
use mcpbelt_client::{Client, Detached, Http};
use mcpbelt_conformance::samples;
use mcpbelt_server::store::{self, Store};
use mcpbelt_server::{Context, Principal, Server, State, Tool, ToolError};
use serde_json::{Value, json};

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
const KEY: &str = "the-api-key-of-ada-which-is-long-enough";
/// Without one, tasks are plain and the key is kept in the store.
const SECRETS: [(&str, Option<&str>); 2] =
    [("sealed", Some("a secret of at least thirty-two characters")), ("plain", None)];

/// Whether this is the server that writes the samples, or one that opens them.
type When = State<&'static str>;

async fn ask(cx: Context, State(when): When) -> Result<String, ToolError> {
    let begun = cx.step("begin", async || Ok::<_, ToolError>(when.to_owned())).await?;
    cx.confirm("go", "Go?").await?;
    Ok(format!("Begun {begun}, ended {when}."))
}

async fn export(cx: Context, caller: Principal, State(when): When) -> Result<String, ToolError> {
    cx.continue_as_task().await?;
    let begun = cx.step("begin", async || Ok::<_, ToolError>(when.to_owned())).await?;
    let first = cx.last_checkpoint("turn").await?.unwrap_or(0);
    for turn in first..2 {
        if turn == 1 {
            cx.progress(1, 2);
            cx.confirm("go", "Go?").await?;
        }
        cx.checkpoint("turn", turn + 1).await?;
    }
    Ok(format!("Begun {begun} by {:?}, ended {when} from turn {first}.", caller.groups()))
}

struct Notes {
    server: Server,
    url: String,
    client: Client,
    webhooks: events::Webhooks,
}

async fn start(
    store: &Arc<dyn Store>,
    (name, secret): (&str, Option<&str>),
    when: &'static str,
) -> Notes {
    let server = Server::new("notes", "1.0.0")
        .state(when)
        .limits(|limits| (limits.state_ttl, limits.task_ttl) = (CENTURY, CENTURY))
        .limits(|limits| (limits.webhook_ttl, limits.retry_window) = (CENTURY, CENTURY))
        .tool(Tool::new("ask", "", ask))
        .tool(Tool::new("export", "", export).may_become_task());
    let (server, webhooks) = events::add(rounds::add(server));
    let server = secret.into_iter().try_fold(server, Server::secret).unwrap();
    let server = server.api_key(KEY, Principal::new("ada").with_groups(["staff"])).unwrap();
    let server = server.deployment(name).unwrap().store(store.clone());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(server.clone().serve(listener));
    let client = Client::builder().on_question(async |_| Ok(ElicitResult::accept()));
    let http = Http::new(&url).header("Authorization", format!("Bearer {KEY}"));
    Notes { server, url, client: client.connect(http).await.unwrap(), webhooks }
}

impl Notes {
    async fn export(&self) -> mcpbelt_client::TaskHandle {
        match self.client.call_tool("export", ()).detach().await.unwrap() {
            Detached::Task(task) => task,
            Detached::Finished(result) => panic!("{result:?}"),
        }
    }

    fn legacy(&self, method: &str, params: Value) -> reqwest::RequestBuilder {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let post = reqwest::Client::builder().no_proxy().build().unwrap().post(&self.url);
        post.bearer_auth(KEY).header("content-type", "application/json").body(body.to_string())
    }
}

/// Leaves some of everything in the store, and in `folder` what clients hold of that.
async fn fill(store: &Arc<dyn Store>, folder: &Path) {
    let mut held = json!({});
    for secret in SECRETS {
        let notes = start(store, secret, "then").await;
        let (finished, waiting) = (notes.export().await, notes.export().await);
        finished.wait().await.unwrap();
        while waiting.get().await.unwrap().status != TaskStatus::InputRequired {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let asked = notes.client.call_tool("ask", ()).round().await.unwrap();
        let Outcome::InputRequired(asked) = asked else { panic!("{asked:?}") };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}});
        let greeted = notes.legacy("initialize", hello).send().await.unwrap();
        held[secret.0] = json!({
            "finished": finished.id(),
            "waiting": waiting.id(),
            "requestState": asked.request_state,
            "session": greeted.headers()["mcp-session-id"].to_str().unwrap(),
            "rounds": rounds::begin(&notes).await,
            "events": events::begin(&notes).await,
        });
        notes.server.stop().await;
    }
    std::fs::write(folder.join("held-by-clients.json"), format!("{held:#}\n")).unwrap();
}

/// Makes one file of a database and its log, as the last process to close it does.
fn checkpoint(database: &Path) {
    let database = rusqlite::Connection::open(database).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
}

async fn sqlite_in(folder: &Path) -> Arc<dyn Store> {
    store::open(&format!("sqlite:{}", folder.join("tasks.sqlite").display())).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_sealed_state_and_sessions_of_every_release_go_on() {
    let write = async |folder: &Path| {
        fill(&sqlite_in(folder).await, folder).await;
        checkpoint(&folder.join("tasks.sqlite"));
    };
    for folder in samples("server", write).await.unwrap() {
        go_on(&sqlite_in(folder.path()).await, folder.path()).await;
    }
}

async fn go_on(store: &Arc<dyn Store>, folder: &Path) {
    let held = std::fs::read(folder.join("held-by-clients.json")).unwrap();
    let held: Value = serde_json::from_slice(&held).unwrap();
    for secret in SECRETS {
        let notes = start(store, secret, "now").await;
        // Release 0.1.0 had neither.
        if let Some(held) = held[secret.0].get("rounds") {
            rounds::go_on(&notes, held).await;
        }
        if let Some(held) = held[secret.0].get("events") {
            events::go_on(&notes, held).await;
        }
        let held = |name: &str| held[secret.0][name].as_str().unwrap();
        let result = async |name| notes.client.task(held(name)).wait().await.unwrap().text();
        let begun = r#"Begun then by ["staff"]"#;
        assert_eq!(result("finished").await, format!("{begun}, ended then from turn 1."));
        assert_eq!(result("waiting").await, format!("{begun}, ended now from turn 1."));

        let yes = to_object(json!({"go": ElicitResult::accept()})).unwrap();
        let answer = CallToolParams::new("ask").arguments(to_object(()).unwrap());
        let answer = answer.request_state(held("requestState")).input_responses(yes);
        let answered = notes.client.request(answer).round().await.unwrap();
        let Outcome::Complete(result) = answered else { panic!("{answered:?}") };
        assert_eq!(result.text(), "Begun then, ended now.");

        let list = notes.legacy("tools/list", json!({})).header("mcp-session-id", held("session"));
        assert_eq!(list.send().await.unwrap().status(), 200);
        notes.server.stop().await;
    }
}
