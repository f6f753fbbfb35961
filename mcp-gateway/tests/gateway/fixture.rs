//! A server with slow tools, replicas of a gateway in front of it, and a host that follows nothing
//! by itself. All are in memory, for Tokio's paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpbelt_client::catalog::Source;
use mcpbelt_client::protocol::{
    self, CallToolParams, CallToolResult, ClientCapabilities, ElicitResult, ElicitationCapability,
    FormElicitation, FormSchema, InputRequired, Outcome, to_object,
};
use mcpbelt_client::{Client, Era, Error, InMemory, Transport};
use mcpbelt_gateway::Gateway;
use mcpbelt_server::store::{Filter, MemoryStore, TaskStore};
use mcpbelt_server::{Context, Principal, Server, Tool, ToolError};
use serde_json::{Value, json};
use tokio::time::sleep;

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// What has happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn push(&self, entry: impl ToString) {
        self.0.lock().unwrap().push(entry.to_string());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Logs `stopped` unless it is finished.
struct Working(Option<Log>);

impl Working {
    async fn take(log: &Log, time: Duration) {
        let mut working = Self(Some(log.clone()));
        sleep(time).await;
        working.0 = None;
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        if let Some(log) = &self.0 {
            log.push("stopped");
        }
    }
}

/// Logs its name, works for `secs`, and returns `bytes` of text. With `ask` it first works for that
/// long and asks, as a server does that would take an answer any number of times.
pub fn plain(name: &'static str, log: &Log) -> Tool {
    let log = log.clone();
    let run = move |cx: Context, call: CallToolParams| {
        let (log, arguments) = (log.clone(), json!(call.arguments));
        async move {
            if let (Some(time), None) = (arguments["ask"].as_u64(), &call.input_responses) {
                sleep(secs(time)).await;
                let question = FormElicitation::new("Go on?", FormSchema::default());
                return Ok(InputRequired::new().ask("go", question).into());
            }
            if call.input_responses.is_some_and(|it| it["go"]["action"] != "accept") {
                return Err(ToolError::new("Declined."));
            }
            log.push(name);
            cx.progress_with(1, 4, "Under way");
            Working::take(&log, secs(arguments["secs"].as_u64().unwrap_or(0))).await;
            let padding = "x".repeat(arguments["bytes"].as_u64().unwrap_or(0) as usize);
            Ok(Outcome::Complete(CallToolResult::new([format!("Done.{padding}").into()])))
        }
    };
    let schema = to_object(json!({"type": "object"})).unwrap();
    Tool::raw(protocol::Tool::new(name, schema).description("Work for a while"), run).unwrap()
}

/// A task of 200 seconds, with a question in the middle and a result that is cut.
fn job(name: &'static str, log: &Log) -> Tool {
    let log = log.clone();
    let run = move |cx: Context| {
        let log = log.clone();
        async move {
            cx.continue_as_task().await?;
            let begin = async || {
                log.push(name);
                Ok::<_, ToolError>(())
            };
            cx.step("begin", begin).await?;
            cx.progress(1, 2);
            cx.sleep("first", secs(100)).await?;
            cx.confirm("go", "Go on?").await?;
            cx.sleep("second", secs(100)).await?;
            log.push("finished");
            Ok::<_, ToolError>(format!("Done.{}", "x".repeat(70_000)))
        }
    };
    Tool::new(name, "Work as a task", run).additive()
}

/// A task that asks at once.
fn errand(log: &Log) -> Tool {
    let log = log.clone();
    let run = move |cx: Context| {
        let log = log.clone();
        async move {
            cx.continue_as_task().await?;
            let begin = async || {
                log.push("errand");
                Ok::<_, ToolError>(())
            };
            cx.step("begin", begin).await?;
            cx.confirm("go", "Go on?").await?;
            Ok::<_, ToolError>("Done.")
        }
    };
    Tool::new("errand", "Ask as a task", run).additive().may_become_task()
}

/// One server, and the store that the gateways in front of it share.
pub struct Site {
    pub log: Log,
    pub server: Server,
    pub server_store: Arc<MemoryStore>,
    pub store: Arc<MemoryStore>,
    era: Era,
}

impl Site {
    /// `era` is the one that gateways speak with the server.
    pub fn new(era: Era) -> Self {
        let (log, server_store) = (Log::default(), Arc::new(MemoryStore::new()));
        let server = Server::new("works", "1.0.0")
            .store(server_store.clone())
            .tool(plain("slow", &log).additive())
            .tool(plain("wipe", &log).destructive())
            .tool(job("job", &log).may_become_task())
            .tool(errand(&log))
            .tool(job("batch", &log).requires_task());
        Self { log, server, server_store, store: Arc::new(MemoryStore::new()), era }
    }

    pub fn source(&self) -> Source {
        Source::new("works", InMemory::new(self.server.clone().into_service()))
    }

    /// One without a store, which takes the keys of `ada` and `bob`.
    pub fn gateway_for(&self, source: Source) -> Gateway {
        Gateway::new(vec![source]).client(|client| client.era(self.era)).server(|server| {
            let server = server.secret("a secret of at least thirty-two characters")?;
            let server = server.api_key(&key("ada"), Principal::new("ada"))?;
            server.api_key(&key("bob"), Principal::new("bob"))
        })
    }

    pub fn gateway(&self) -> Gateway {
        self.gateway_for(self.source()).server(|server| Ok(server.store(self.store.clone())))
    }

    /// The statuses of the server's tasks.
    pub async fn tasks(&self) -> Vec<String> {
        let all = Filter { deployment: None, status: None, limit: 10 };
        let tasks = self.server_store.list_tasks(&all).await.unwrap();
        tasks.iter().map(|it| it.status.to_string()).collect()
    }

    /// Ada, at a new replica.
    pub async fn host(&self) -> Host {
        Host::of(self.gateway()).await
    }
}

pub fn key(caller: &str) -> String {
    format!("the-api-key-of-{caller}-which-is-long-enough")
}

pub struct Host {
    pub client: Client,
    pub gateway: Server,
}

impl Host {
    pub async fn of(gateway: Gateway) -> Self {
        Self::connect(gateway.into_server().unwrap(), "ada", Era::Modern).await
    }

    /// One of the callers of a gateway that takes anyone.
    pub async fn anonymous(gateway: Gateway) -> Self {
        let gateway = gateway.allow_unauthenticated(true).into_server().unwrap();
        Self::over(InMemory::new(gateway.clone().into_service()).into(), gateway, Era::Modern).await
    }

    async fn connect(gateway: Server, caller: &str, era: Era) -> Self {
        let transport = InMemory::new(gateway.clone().into_service());
        let transport = transport.header("authorization", format!("Bearer {}", key(caller)));
        Self::over(transport.into(), gateway, era).await
    }

    async fn over(transport: Transport, gateway: Server, era: Era) -> Self {
        let can = ClientCapabilities::new().elicitation(ElicitationCapability::new());
        let client = Client::builder().era(era).capabilities(|it| *it = can);
        Self { client: client.connect(transport).await.unwrap(), gateway }
    }

    /// Another host at the same replica.
    pub async fn beside(&self, caller: &str, era: Era) -> Self {
        Self::connect(self.gateway.clone(), caller, era).await
    }

    pub async fn round(&self, call: &CallToolParams) -> Result<Outcome<CallToolResult>, Error> {
        self.client.request(call.clone()).round().await
    }

    pub async fn result(&self, call: &CallToolParams) -> CallToolResult {
        match self.round(call).await {
            Ok(Outcome::Complete(result)) => result,
            other => panic!("{other:?}"),
        }
    }

    /// The id of a call that is not finished.
    pub async fn begin(&self, call: &CallToolParams) -> String {
        let result = self.result(call).await;
        result.unfinished().unwrap_or_else(|| panic!("{result:?}")).task_id
    }

    /// Sends a call that asks, and returns its next round with this answer.
    pub async fn asked(&self, call: &CallToolParams, answer: ElicitResult) -> CallToolParams {
        match self.round(call).await {
            Ok(Outcome::InputRequired(asked)) => answering(call, *asked, &answer),
            other => panic!("{other:?}"),
        }
    }

    /// Sends a call, and hangs up after this long.
    pub async fn give_up(&self, call: &CallToolParams, after: Duration) {
        let outcome = tokio::time::timeout(after, self.round(call)).await;
        assert!(outcome.is_err(), "{outcome:?}");
        sleep(secs(1)).await;
    }
}

fn answering(call: &CallToolParams, asked: InputRequired, answer: &ElicitResult) -> CallToolParams {
    let answers = asked.input_requests.unwrap().into_keys().map(|key| (key, json!(answer)));
    let mut next = call.clone();
    (next.input_responses, next.request_state) = (Some(answers.collect()), asked.request_state);
    next
}

/// Does as a model would, with each request at the next host, and agrees to everything. Returns the
/// result, and the questions.
pub async fn finish(hosts: &[&Host], mut call: CallToolParams) -> (CallToolResult, Vec<String>) {
    let mut questions = Vec::new();
    for host in hosts.iter().cycle().take(40) {
        match host.round(&call).await.unwrap() {
            Outcome::InputRequired(asked) => {
                let all = json!(asked.input_requests);
                let all = all.as_object().unwrap().values();
                questions
                    .extend(all.map(|it| it["params"]["message"].as_str().unwrap().to_owned()));
                call = answering(&call, *asked, &ElicitResult::accept());
            }
            Outcome::Complete(result) => match result.unfinished() {
                Some(it) => call = tool(&it.tools.wait, it.arguments().into()),
                None => return (result, questions),
            },
            other => panic!("{other:?}"),
        }
    }
    panic!("it does not end")
}

pub fn tool(name: &str, arguments: Value) -> CallToolParams {
    CallToolParams::new(name).arguments(to_object(arguments).unwrap())
}

/// A call of one of the server's tools.
pub fn work(name: &str, arguments: Value) -> CallToolParams {
    tool("call_tool", json!({"name": format!("works/{name}"), "arguments": arguments}))
}

pub fn wait(id: &str) -> CallToolParams {
    tool("wait_for_task", json!({"taskId": id}))
}

pub fn cancel(id: &str) -> CallToolParams {
    tool("cancel_task", json!({"taskId": id}))
}

#[track_caller]
pub fn fails(result: CallToolResult, saying: &str) {
    let is_final = result.failed() && result.unfinished().is_none();
    assert!(is_final && result.text().contains(saying), "{result:?}");
}

/// The second page of a result that was cut.
pub async fn rest_of(host: &Host, cut: &CallToolResult) -> String {
    let notice = cut.content[1].as_text().unwrap();
    let next = notice.split_once("call_read_only_tool with ").unwrap().1.trim_end_matches(".]");
    let page = host.result(&tool("call_read_only_tool", serde_json::from_str(next).unwrap())).await;
    page.content[0].as_text().unwrap().into()
}
