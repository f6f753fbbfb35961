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
use super::lasting::Lasting;
use crate::dispatch::require_offered;
use crate::handler::{Outbox, Output, Reply, Request};
use crate::transport::exchange::Exchange;

const SUBSCRIBED: &str = Lasting::Subscriptions.subject();
const URI_BYTES: usize = 4 * 1024;

/// How long a subscription waits to be taken up by the stream, of which there may be none.
const UPTAKE: Duration = Duration::from_secs(1);

/// A stream that is opened this many seconds into its session is taken to replace one that broke.
const FIRST_STREAM_SECONDS: u64 = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

fn taken_up(uri: &str) -> String {
    format!("taken up {uri}")
}

/// All that the server says it announces. Resources are named later.
fn announced(offered: &ServerCapabilities) -> Option<SubscriptionFilter> {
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
    pub(crate) async fn announced(
        &self,
        like: &Request,
    ) -> Result<Option<SubscriptionFilter>, RpcError> {
        Ok(self.describe(like).await?.capabilities.as_ref().and_then(announced))
    }

    pub(super) async fn subscribe(&self, mut request: Request, on: bool) -> Result<(), RpcError> {
        let (services, filter) = (self.services(), self.announced(&request).await?);
        require_offered(filter.is_some_and(|it| it.resource_subscriptions.is_some()), &request)?;
        let uri: String = request.require("uri")?;
        let registration = self.watch(&taken_up(&uri));
        // The reply promises every later change.
        if self.change_subscription(&request, &uri, on).await? {
            services.runtime.within(UPTAKE, pin!(registration.changes())).await;
        }
        Ok(())
    }

    /// Returns whether that has changed anything.
    async fn change_subscription(
        &self,
        request: &Request,
        uri: &str,
        on: bool,
    ) -> Result<bool, RpcError> {
        let (turns, limit) = (&self.edge.subscribing, self.services().limits.subscribed_items);
        let _turn = turns[usize::from(self.topic("").as_bytes()[0]) % turns.len()].lock().await;
        let known = self.read(SUBSCRIBED).await?;
        let was_on = known.iter().any(|known| known == uri);
        let remove = || self.write(SUBSCRIBED, uri, "", Duration::ZERO);
        if !on {
            return if was_on { remove().await.map(|()| true) } else { Ok(false) };
        }
        let too_many = RpcError::invalid_params(format!(
            "A session may subscribe to {limit} resources, the server's limit `subscribed_items`, \
             with URIs of up to {URI_BYTES} bytes."
        ));
        if !was_on {
            if known.len() >= limit || uri.len() > URI_BYTES {
                return Err(too_many);
            }
            // Tried at once, so that a refusal reaches the client and never the stream.
            self.listen(request, SubscriptionFilter::new().resource_subscriptions([uri.into()]))
                .await?;
        }
        self.write_lasting(Lasting::Subscriptions, uri, uri).await?;
        // Another replica may have taken the last place meanwhile.
        if !was_on && self.read(SUBSCRIBED).await?.len() > limit {
            return remove().await.and(Err(too_many));
        }
        Ok(!was_on)
    }

    /// The changes for the client of a pipe, until the server stops.
    #[cfg(feature = "run")]
    pub(super) fn changes(self: Arc<Self>) -> Exchange {
        Exchange::paced(Some(self.outbox()), |outbox| async move {
            let mut like = Request::blank();
            self.modernize(&mut like);
            let filter = self.announced(&like).await.ok()??;
            self.follow(&like, filter, false, outbox.as_deref()?).await;
            None
        })
    }

    /// The changes for a GET. A message may go out on one stream only, so a newer one ends this.
    pub(crate) async fn stream(self: Arc<Self>, like: Request, of: SubscriptionFilter) -> Exchange {
        let me = self.services().runtime.random_id();
        let _ = self.end("stream", &me).await;
        let age = self.services().runtime.since_epoch().as_secs().saturating_sub(self.params.begun);
        let is_late = age > FIRST_STREAM_SECONDS;
        Exchange::paced(Some(self.outbox()), |outbox| async move {
            let (services, outbox) = (self.services(), outbox.as_deref()?);
            tokio::select! {
                () = self.follow(&like, of, is_late, outbox) => {}
                () = self.ended("stream", &me) => {}
                () = services.runtime.sleep(self.time_for(services.limits.listen_lifetime)) => {}
            }
            None
        })
    }

    /// `has_missed` says that changes may have gone by unheard, and so are all announced first.
    async fn follow(
        &self,
        like: &Request,
        filter: SubscriptionFilter,
        mut has_missed: bool,
        outbox: &Outbox,
    ) {
        let (services, registration) = (self.services(), self.watch(SUBSCRIBED));
        let mut current =
            Listening { asked: filter, honoured: SubscriptionFilter::new(), exchange: None };
        let endless = async {
            loop {
                let renewed = self.renew(like, &mut current, outbox).await;
                if renewed.is_ok() && std::mem::take(&mut has_missed) {
                    for change in current.honoured.every_change() {
                        forward(change, outbox).await;
                    }
                }
                let mut retry = services.runtime.sleep(RETRY_PAUSE);
                let has_ended = loop {
                    let change = tokio::select! {
                        change = current.next() => change,
                        _ = registration.changes() => break false,
                        () = &mut retry, if renewed.is_err() => break false,
                    };
                    let Some(change) = change else { break true };
                    forward(change, outbox).await;
                };
                // One that has lived out its time is replaced at once, and nothing is missed.
                if has_ended && (&mut retry).now_or_never().is_none() {
                    retry.await;
                    has_missed = true;
                }
                has_missed |= renewed.is_err() && current.exchange.is_none();
            }
        };
        services.shutdown.unless_begun(endless).await;
    }

    /// Listens to what is subscribed to now, with no gap after what was before.
    async fn renew(
        &self,
        like: &Request,
        current: &mut Listening,
        outbox: &Outbox,
    ) -> Result<(), RpcError> {
        let mut asked = current.asked.clone();
        if let Some(uris) = &mut asked.resource_subscriptions {
            *uris = self.read(SUBSCRIBED).await?;
            // There may be too many for a moment. Those that are followed already go first.
            let followed =
                BTreeSet::from_iter(current.asked.resource_subscriptions.iter().flatten());
            uris.sort_by_key(|uri| !followed.contains(uri));
            uris.truncate(self.services().limits.subscribed_items);
        }
        let mut old = std::mem::replace(current, self.listen(like, asked).await?);
        while let Some(Some(change)) = old.next().now_or_never() {
            forward(change, outbox).await;
        }
        let [before, after] = [&old.asked, &current.asked]
            .map(|it| BTreeSet::from_iter(it.resource_subscriptions.iter().flatten()));
        before.symmetric_difference(&after).for_each(|uri| self.announce(&taken_up(uri)));
        Ok(())
    }

    async fn listen(
        &self,
        like: &Request,
        asked: SubscriptionFilter,
    ) -> Result<Listening, RpcError> {
        let params = to_object(ListenParams::new(asked.clone())).unwrap_or_default();
        let mut exchange =
            Exchange::new(&self.edge.backend, like.with(ListenParams::NAME, params), true);
        let honoured = match exchange.next().await {
            Some(Output::Notification(first)) => match *first {
                Notification::Acknowledged(it) => Some(it.notifications),
                _ => None,
            },
            Some(Output::Reply(_, Reply::Error(error))) => return Err(*error),
            _ => None,
        }
        .ok_or_else(|| RpcError::internal("A subscription began with no acknowledgement."))?;
        Ok(Listening { asked, exchange: (!honoured.is_empty()).then_some(exchange), honoured })
    }
}

struct Listening {
    asked: SubscriptionFilter,
    honoured: SubscriptionFilter,
    /// `None` if nothing can come.
    exchange: Option<Exchange>,
}

impl Listening {
    /// `None` once, at the end.
    async fn next(&mut self) -> Option<Notification> {
        let Some(exchange) = &mut self.exchange else { return std::future::pending().await };
        if let Some(Output::Notification(change)) = exchange.next().await {
            return Some(*change);
        }
        self.exchange = None;
        None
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
