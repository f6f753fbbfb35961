//! `bridge`: one server of either era, as a stdio server for a host of either era.
//!
//! The two legacy edges do all the translating. This only passes modern rounds from one to the other.

mod forwarded;
mod long_work;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};
use mcpbelt_client::catalog::Caller;
use mcpbelt_client::protocol::headers::ParamHeaders;
use mcpbelt_client::protocol::internal::drop_unusable_items;
use mcpbelt_client::protocol::{
    CallToolParams, ClientCapabilities, DiscoverParams, ErrorCode, GetTaskParams, JsonObject,
    ListEventsParams, ListenParams, Method, Notification, Outcome, PROTOCOL_VERSION, RpcError,
    StreamEventsParams, TaskTools, Tool, from_object, from_value, to_object,
};
use mcpbelt_client::{Builder, Client, Era, Error, drop_as_timeout};
use mcpbelt_server::{Next, Notifier, Reply, Request, Server};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tower::layer::layer_fn;
use tower::service_fn;
use tracing::Level;

use self::forwarded::Forwarded;
use self::long_work::LongWork;
use crate::failure::Failure;
use crate::output::{concealed, secrets, warn};
use crate::signals::interruptible;
use crate::target::Target;

/// What the server's messages may take at once. A bridge cuts nothing, so it has to parse them whole.
const SERVERS_BYTES: usize = 1 << 30;

pub struct Bridge {
    target: Target,
    /// What its client is made from.
    builder: Builder,
    /// The code of the error for a server that has failed.
    failure_code: ErrorCode,
    client: OnceCell<Client>,
    long_work: Arc<LongWork>,
}

/// How long a host's call is kept waiting for long work. `None` for ever.
#[derive(Clone)]
pub struct TaskWait(Option<Duration>);

impl TaskWait {
    pub const USUAL: &str = "45s";

    pub fn parse(text: &str) -> Result<Self, humantime::DurationError> {
        match text.to_ascii_lowercase().as_str() {
            "forever" => Ok(Self(None)),
            time => humantime::parse_duration(time).map(Some).map(Self),
        }
    }
}

pub async fn run(target: Target, task_wait: TaskWait) -> Result<(), Failure> {
    target.reach.as_ref().map_err(|failure| target.label_failure(failure.clone()))?;
    target.unsupported_keys().iter().for_each(warn);
    log_warnings();
    let bridge = Bridge::new(target, Client::builder(), task_wait);
    let server = bridge.server();
    let served = interruptible(async { server.serve_stdio().await.map_err(Failure::usage) }).await;
    bridge.close().await;
    served
}

/// Hosts keep a server's stderr as its log, to which the bridge's errors refer.
fn log_warnings() {
    let log = tracing_subscriber::fmt().with_max_level(Level::WARN).with_writer(std::io::stderr);
    // With telemetry there may be a subscriber already.
    let _ = log.try_init();
}

/// A server that has `forward` answer every request.
#[expect(deprecated, reason = "logging is deprecated, but has to pass")]
pub fn forwarding<F>(forward: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> Server
where
    F: Future<Output = Result<Reply, RpcError>> + Send + 'static,
{
    let forward = layer_fn(move |_: Next| {
        let forward = forward.clone();
        service_fn(move |request| {
            forward(request).map(|reply| Ok::<_, RpcError>(reply.unwrap_or_else(Reply::from)))
        })
    });
    let server = Server::new("mcpbelt-bridge", env!("CARGO_PKG_VERSION")).logging().layer(forward);
    server.limits(|limits| limits.message_bytes = mcpbelt_client::Limits::default().message_bytes)
}

impl Bridge {
    pub fn new(target: Target, builder: Builder, TaskWait(task_wait): TaskWait) -> Arc<Self> {
        let long_work = Arc::new(LongWork::new(task_wait, !target.is_started()));
        let (failure_code, client) = (ErrorCode::INTERNAL_ERROR, OnceCell::new());
        Arc::new(Self { target, builder, failure_code, client, long_work })
    }

    /// For our own command as the host, which tells a server's failure from a tool's by its code.
    #[cfg(unix)]
    pub fn connected(target: Target, client: Client) -> Arc<Self> {
        let (builder, long_work) = (Client::builder(), Arc::new(LongWork::new(None, false)));
        let (failure_code, client) = (ErrorCode(-32000), client.into());
        Arc::new(Self { target, builder, failure_code, client, long_work })
    }

    /// One to another build of the server, at which the same calls go on.
    pub fn successor(&self, target: Target) -> Arc<Self> {
        let (builder, long_work) = (self.builder.clone(), self.long_work.clone());
        let (failure_code, client) = (self.failure_code, OnceCell::new());
        Arc::new(Self { target, builder, failure_code, client, long_work })
    }

    pub async fn close(&self) {
        if let Some(client) = self.client.get() {
            client.clone().close().await;
        }
    }

    pub fn server(self: &Arc<Self>) -> Server {
        let bridge = self.clone();
        forwarding(move |request| {
            let bridge = bridge.clone();
            async move { bridge.forward(request).await }
        })
    }

    /// Connects on the host's first request, since a legacy server has to be told what that host
    /// can do. After a failure the next request tries again.
    pub async fn client(&self, first: &Request) -> Result<&Client, RpcError> {
        // A later subscription may be about tasks.
        let declared = first.meta.client_capabilities.clone().unwrap_or_default().with_tasks();
        let mut builder =
            self.builder.clone().one_caller().capabilities(|ours| *ours = declared).limits(
                |limits| {
                    // It is for the host to say when it has waited enough.
                    limits.silence = self.target.timeout.unwrap_or(limits.call_timeout);
                    limits.startup = self.target.startup.unwrap_or(limits.startup);
                },
            );
        builder = builder.budget(mcpbelt_client::protocol::Budget::new(SERVERS_BYTES));
        if let Some(info) = &first.meta.client_info {
            builder = builder.info(info.clone());
        }
        let connected = self.client.get_or_try_init(|| self.target.connect(builder)).await;
        connected.map_err(|failure| self.failed(failure))
    }

    fn failed(&self, failure: Failure) -> RpcError {
        let message = self.target.label_failure(failure).to_string();
        warn(&message);
        RpcError::new(self.failure_code, concealed(&message))
    }

    fn refused(&self, error: Error) -> RpcError {
        match error {
            Error::Rpc { mut error, .. } => {
                secrets().conceal_error(&mut error);
                *error
            }
            error => self.failed(error.into()),
        }
    }

    pub async fn forward(&self, request: Request) -> Result<Reply, RpcError> {
        let client = self.client(&request).await?;
        if request.method == ListenParams::NAME {
            return self.listen(client, request).await;
        }
        if request.method == StreamEventsParams::NAME {
            return self.stream_events(client, request).await;
        }
        let request = Forwarded::new(request);
        // A time-out of the host's must not reach the server as a cancellation.
        let mut outcome =
            drop_as_timeout(self.send(client, &request), || !request.is_cancelled()).await?;
        match &mut outcome {
            Outcome::Complete(result) => self.adapt_result(client, &request.method, result),
            Outcome::Task(task) => secrets().conceal_task(task),
            _ => {}
        }
        Ok(outcome.into())
    }

    async fn send(
        &self,
        client: &Client,
        request: &Forwarded,
    ) -> Result<Outcome<JsonObject>, RpcError> {
        let Forwarded { method, params, meta, .. } = request;
        let mut task_tools = None;
        if method == CallToolParams::NAME
            && let Some(tool) = params.get("name").and_then(Value::as_str)
        {
            task_tools = task_tools_with(client, tool).await;
            if task_tools.is_none() && !self.target.allows_tool(tool) {
                return Err(RpcError::invalid_params(format!("The tool `{tool}` is disabled.")));
            }
        }
        let has_tasks = client.era() == Era::Modern
            && meta.client_capabilities.as_ref().is_some_and(ClientCapabilities::has_tasks);
        let outcome = if method == CallToolParams::NAME && !has_tasks {
            self.long_work.call_tool(client, request, task_tools).await
        } else {
            request.caller(None).send(client, method, params).await
        };
        outcome.map_err(|error| self.refused(error))
    }

    /// Makes the server's result true of the bridge, and fit for its host.
    fn adapt_result(&self, client: &Client, method: &str, result: &mut JsonObject) {
        // For one such item, a strict host refuses the whole list.
        drop_unusable_items(method, result);
        if method == DiscoverParams::NAME {
            result.insert("supportedVersions".into(), json!([PROTOCOL_VERSION]));
        }
        if method == GetTaskParams::NAME
            && let Ok(mut task) = from_object(result.clone())
        {
            secrets().conceal_task(&mut task);
            result.extend(to_object(task).unwrap_or_default());
        }
        // A host on stdio does not look at `x-mcp-header`, so the bridge is the client that must.
        let mirrors = client.era() == Era::Modern && !self.target.is_started();
        let is_invalid =
            |schema: &JsonObject| mirrors && ParamHeaders::from_schema(schema).is_err();
        if method == ListEventsParams::NAME
            && let Some(Value::Array(events)) = result.get_mut("events")
        {
            events.retain(|event| !event["inputSchema"].as_object().is_some_and(is_invalid));
        }
        if let Some(Value::Array(tools)) = result.get_mut("tools") {
            tools.retain_mut(|tool| {
                let is_task_tool =
                    || from_value(tool.clone()).is_ok_and(|it: Tool| TaskTools::is_one(&it));
                let is_allowed = self.target.allows_tool(tool["name"].as_str().unwrap_or_default())
                    || is_task_tool();
                let Some(Value::Object(schema)) = tool.get_mut("inputSchema") else { return false };
                let takes_object = schema.entry("type").or_insert("object".into()) == "object";
                is_allowed && takes_object && !is_invalid(&*schema)
            });
        }
    }

    async fn listen(&self, client: &Client, request: Request) -> Result<Reply, RpcError> {
        let notifier = stream_notifier(&request)?;
        let ListenParams { notifications, .. } =
            from_object(request.params).map_err(|it| RpcError::invalid_params(it.to_string()))?;
        let has_tasks = request.meta.client_capabilities.is_some_and(|it| it.has_tasks());
        if notifications.task_ids.iter().flatten().next().is_some() && !has_tasks {
            return Err(RpcError::missing_capability(&ClientCapabilities::new().with_tasks()));
        }
        let changes = client.listen(notifications).await.map_err(|it| self.refused(it))?;
        let honoured = changes.honoured().clone();
        let changes = changes.map_ok(|mut change| {
            if let Notification::Task(task) = &mut change {
                secrets().conceal_task(task);
            }
            change
        });
        Ok(notifier.relay(honoured, changes.map_err(|it| self.refused(it))).await?.into())
    }

    async fn stream_events(&self, client: &Client, request: Request) -> Result<Reply, RpcError> {
        let notifier = stream_notifier(&request)?;
        let Request { meta, params, .. } = request;
        let opened = Caller::new(*meta).stream_events(client, &params).await;
        let notifications = opened.map_err(|it| self.refused(it))?.map_ok(|mut next| {
            if let Notification::EventsError(it) | Notification::EventsTerminated(it) = &mut next {
                secrets().conceal_error(&mut it.error);
            }
            next
        });
        Ok(notifier.relay_events(notifications.map_err(|it| self.refused(it))).await?.into())
    }
}

pub fn stream_notifier(request: &Request) -> Result<Notifier, RpcError> {
    request.notifier().ok_or_else(|| RpcError::internal("There is no stream."))
}

/// The server's tools for following a task, if `name` is one. No restriction hides them, as none
/// hides `tasks/get`: the calls that are allowed could not end without them.
async fn task_tools_with(client: &Client, name: &str) -> Option<TaskTools> {
    let usual = TaskTools::default();
    if !name.ends_with(&usual.wait) && !name.ends_with(&usual.cancel) {
        return None;
    }
    client.task_tools().await.ok()?.filter(|tools| tools.wait == name || tools.cancel == name)
}
