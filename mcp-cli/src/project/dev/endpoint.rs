//! Where hosts connect: a bridge to the latest build, which tells them when there is another.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use mcpbelt_client::Builder;
use mcpbelt_client::protocol::{
    Acknowledged, DiscoverParams, ErrorCode, JsonObject, ListenParams, Method, Notification,
    Outcome, RpcError, SubscriptionFilter, from_object,
};
use mcpbelt_server::{Reply, Request};
use serde_json::json;
use tokio::sync::watch;

use crate::commands::bridge::{Bridge, TaskWait, forwarding, stream_notifier};
use crate::failure::Failure;
use crate::target::Target;

const USUAL_PORT: u16 = 8000;

/// Each list that a later build may have, with its field.
const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

/// `None` until there is a build.
type Latest = watch::Receiver<Option<Arc<Bridge>>>;

pub struct Endpoint {
    pub url: String,
    builder: Builder,
    task_wait: TaskWait,
    latest: watch::Sender<Option<Arc<Bridge>>>,
}

impl Endpoint {
    /// The future serves until it is dropped.
    pub fn listen(
        address: Option<SocketAddr>,
        builder: Builder,
        task_wait: TaskWait,
    ) -> Result<(Self, impl Future<Output = Result<(), Failure>>), Failure> {
        let listener = match address {
            Some(address) if !address.ip().is_loopback() => {
                let why = "the server's own checks of its callers do not run behind it";
                return Err(Failure::usage(format!("--listen takes a loopback address: {why}")));
            }
            Some(address) => TcpListener::bind(address),
            None => {
                TcpListener::bind(&[USUAL_PORT, 0].map(|it| (Ipv4Addr::LOCALHOST, it).into())[..])
            }
        };
        let cannot_listen = |error| Failure::usage(format!("cannot listen for hosts: {error}"));
        let listener = listener.map_err(cannot_listen)?;
        let url = format!("http://{}/mcp", listener.local_addr().map_err(cannot_listen)?);

        let (latest, current) = watch::channel(None);
        let server = forwarding(move |request| answer(current.clone(), request));
        // A legacy host's answers come in requests of their own, and pass through the store.
        let server = server.store_at("sqlite::memory:").map_err(Failure::usage)?;
        let serving = async { server.serve(listener).await.map_err(Failure::usage) };
        Ok((Self { url, builder, task_wait, latest }, serving))
    }

    /// The build is started when a host next asks for something.
    pub fn connect_to(&self, target: Target) {
        let next = match &*self.latest.borrow() {
            Some(last) => last.successor(target),
            None => Bridge::new(target, self.builder.clone(), self.task_wait.clone()),
        };
        if let Some(last) = self.latest.send_replace(Some(next)) {
            tokio::spawn(async move { last.close().await });
        }
    }

    pub async fn close(&self) {
        if let Some(last) = self.latest.send_replace(None) {
            last.close().await;
        }
    }
}

async fn bridge(latest: &mut Latest) -> Result<Arc<Bridge>, RpcError> {
    let built = latest.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
    built.ok_or_else(|| RpcError::unavailable("`mcpbelt dev` has ended."))
}

async fn answer(mut latest: Latest, request: Request) -> Result<Reply, RpcError> {
    if request.method == ListenParams::NAME {
        return listen(latest, request).await;
    }
    let list = LISTS.iter().find(|(method, _)| *method == request.method).map(|(_, field)| *field);
    let is_discovery = request.method == DiscoverParams::NAME;
    let mut reply = match (bridge(&mut latest).await?.forward(request).await, list) {
        (Err(error), Some(field)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            let empty = [(field.into(), json!([])), ("cacheScope".into(), "private".into())];
            Outcome::Complete(JsonObject::from_iter(empty)).into()
        }
        (reply, _) => reply?,
    };
    if let Reply::Result(result) = &mut reply {
        if list.is_some() || result.contains_key("ttlMs") {
            result.insert("ttlMs".into(), 0.into());
        }
        if is_discovery && let Some(offered) = result.get_mut("capabilities") {
            for list in ["tools", "prompts", "resources"] {
                offered[list]["listChanged"] = true.into();
            }
        }
    }
    Ok(reply)
}

/// Every build's own changes in turn, and between two builds the word that all may have changed.
async fn listen(latest: Latest, request: Request) -> Result<Reply, RpcError> {
    let notifier = stream_notifier(&request)?;
    let ListenParams { notifications: filter, .. } = from_object(request.params.clone())
        .map_err(|error| RpcError::invalid_params(error.to_string()))?;
    let (request, honoured) = (Arc::new(request), filter.clone());
    let builds = stream::unfold(latest, move |mut latest| {
        let (request, filter) = (request.clone(), filter.clone());
        async move {
            let bridge = bridge(&mut latest).await.ok()?;
            let mut next = latest.clone();
            let replaced = async move { _ = next.changed().await };
            let rebuilt = Notification::Acknowledged(Acknowledged::new(filter.clone()));
            let changes = own_changes(bridge, request, filter).take_until(replaced);
            Some((changes.chain(stream::iter([rebuilt])), latest))
        }
    });
    Ok(notifier.relay(honoured, builds.flatten().map(Ok)).await?.into())
}

/// It never ends. A build that cannot start, or that announces nothing, has none.
fn own_changes(
    bridge: Arc<Bridge>,
    request: Arc<Request>,
    filter: SubscriptionFilter,
) -> impl Stream<Item = Notification> {
    let subscribe = async move { bridge.client(&request).await.ok()?.listen(filter).await.ok() };
    let changes = stream::once(subscribe).flat_map(stream::iter).flatten();
    changes.flat_map(stream::iter).chain(stream::pending())
}
