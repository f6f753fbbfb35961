//! Changes. A legacy client has one stream for all of them and names its resources in requests of
//! their own, so the stream is a `subscriptions/listen` that is opened again when those change.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use mcpbelt_core::{
    ListChanged, ListenParams, Method, Notification, ResourceUpdated, RpcError, ServerCapabilities,
    SubscriptionFilter, to_object,
};

use super::Session;
use crate::discover::offered;
use crate::exchange::{Exchange, Outbox, Output};
use crate::{Reply, Request};

const SUBSCRIBED: &str = "subscriptions";
const URI_BYTES: usize = 8 * 1024;

/// How long a subscription waits to be taken up by the stream, of which there may be none.
const UPTAKE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

fn taken_up(uri: &str) -> String {
    format!("taken up {uri}")
}

/// All that the server says it announces. Resources are named later.
pub(super) fn announced(offered: &ServerCapabilities) -> Option<SubscriptionFilter> {
    let (mut filter, resources) = (SubscriptionFilter::new(), offered.resources.as_ref());
    filter.tools_list_changed = offered.tools.as_ref().and_then(|it| it.list_changed);
    filter.prompts_list_changed = offered.prompts.as_ref().and_then(|it| it.list_changed);
    filter.resources_list_changed = resources.and_then(|it| it.list_changed);
    filter.resource_subscriptions =
        resources.is_some_and(|it| it.subscribe == Some(true)).then(Vec::new);
    (!filter.is_empty() || filter.resource_subscriptions.is_some()).then_some(filter)
}

impl Session {
    /// `None` if the server announces nothing to this client.
    pub(super) async fn announced(
        &self,
        like: &Request,
    ) -> Result<Option<SubscriptionFilter>, RpcError> {
        Ok(self.describe(like).await?.capabilities.as_ref().and_then(announced))
    }

    pub(super) async fn subscribe(&self, mut request: Request, on: bool) -> Result<(), RpcError> {
        let (server, filter) = (&self.server.0, self.announced(&request).await?);
        offered(filter.is_some_and(|it| it.resource_subscriptions.is_some()), &request)?;
        let uri: String = request.require("uri")?;
        let (known, limit) = (self.read(SUBSCRIBED).await?, server.limits.subscribed_items);
        let changes = known.contains(&uri) != on;
        if on && changes && (known.len() >= limit || uri.len() > URI_BYTES) {
            return Err(RpcError::invalid_params(format!(
                "A session may subscribe to {limit} resources, the server's limit \
                 `subscribed_items`, with URIs of up to {URI_BYTES} bytes."
            )));
        }
        if on || changes {
            let seat = self.watch(&taken_up(&uri));
            let ttl = if on { server.limits.session_notes } else { Duration::ZERO };
            self.write(SUBSCRIBED, &uri, &uri, ttl).await?;
            // The reply promises every later change.
            if changes {
                server.runtime.within(UPTAKE, pin!(seat.changes())).await;
            }
        }
        Ok(())
    }

    /// The changes for the client of a pipe, until the server stops.
    #[cfg(feature = "run")]
    pub(crate) fn changes(self: Arc<Self>) -> Exchange {
        Exchange::paced(true, |outbox| async move {
            let mut like = Request::blank();
            self.modernize(&mut like);
            let filter = self.announced(&like).await.ok()??;
            self.follow(&like, filter, outbox.as_deref()?).await;
            None
        })
    }

    /// The changes for a GET. A message may go out on one stream only, so a newer one ends this.
    pub(super) async fn stream(self: Arc<Self>, like: Request, of: SubscriptionFilter) -> Exchange {
        let me = self.server.0.runtime.random_id();
        let _ = self.end("stream", &me).await;
        Exchange::paced(true, |outbox| async move {
            let (server, outbox) = (&self.server.0, outbox.as_deref()?);
            tokio::select! {
                () = self.follow(&like, of, outbox) => {}
                () = self.ended("stream", &me) => {}
                () = server.runtime.sleep(server.limits.listen_lifetime) => {}
            }
            None
        })
    }

    async fn follow(&self, like: &Request, mut filter: SubscriptionFilter, outbox: &Outbox) {
        let (server, seat) = (&self.server.0, self.watch(SUBSCRIBED));
        let mut listening = None;
        let endless = async {
            loop {
                if !self.listen_anew(like, &mut filter, &mut listening, outbox).await {
                    server.runtime.sleep(RETRY_PAUSE).await;
                    continue;
                }
                let (opened, mut has_ended) = (server.runtime.now(), false);
                while let Some(exchange) = &mut listening {
                    let next = tokio::select! {
                        next = exchange.next() => next,
                        _ = seat.changes() => break,
                    };
                    match next {
                        Some(Output::Notification(change)) => forward(*change, outbox).await,
                        _ => (listening, has_ended) = (None, true),
                    }
                }
                let lasted = server.runtime.now().duration_since(opened).unwrap_or_default();
                if has_ended && filter.is_empty() {
                    seat.changes().await;
                } else if has_ended && lasted < RETRY_PAUSE {
                    server.runtime.sleep(RETRY_PAUSE).await;
                }
            }
        };
        server.shared.shutdown.unless_begun(endless).await;
    }

    /// Replaces `listening` with no gap between the two, and returns whether that worked.
    async fn listen_anew(
        &self,
        like: &Request,
        filter: &mut SubscriptionFilter,
        listening: &mut Option<Exchange>,
        outbox: &Outbox,
    ) -> bool {
        let mut wanted = filter.clone();
        if let Some(uris) = &mut wanted.resource_subscriptions {
            let Ok(subscribed) = self.read(SUBSCRIBED).await else { return false };
            *uris = subscribed;
        }
        let params = to_object(ListenParams::new(wanted.clone())).unwrap_or_default();
        let listen = like.with(ListenParams::NAME, params);
        let mut exchange = Exchange::new(self.server.clone(), listen, true);
        match exchange.next().await {
            Some(Output::Notification(_acknowledged)) => {}
            Some(Output::Reply(_, Reply::Error(error))) => {
                tracing::debug!("a legacy client's changes cannot be followed: {error}");
                return false;
            }
            _ => return false,
        }
        if let Some(mut old) = listening.replace(exchange) {
            while let Some(Some(Output::Notification(change))) = old.next().now_or_never() {
                forward(*change, outbox).await;
            }
        }
        let [before, after] = [&*filter, &wanted]
            .map(|it| BTreeSet::from_iter(it.resource_subscriptions.iter().flatten()));
        before.symmetric_difference(&after).for_each(|uri| self.announce(&taken_up(uri)));
        *filter = wanted;
        true
    }
}

/// Sends a change without the subscription's id, which is none of the client's.
async fn forward(change: Notification, outbox: &Outbox) {
    let change = match change {
        Notification::ToolsChanged(_) => Notification::ToolsChanged(ListChanged::new()),
        Notification::PromptsChanged(_) => Notification::PromptsChanged(ListChanged::new()),
        Notification::ResourcesChanged(_) => Notification::ResourcesChanged(ListChanged::new()),
        Notification::ResourceUpdated(it) => {
            Notification::ResourceUpdated(ResourceUpdated::new(it.uri))
        }
        _ => return,
    };
    outbox.send(Output::Notification(Box::new(change))).await;
}
