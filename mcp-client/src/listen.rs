//! `subscriptions/listen`: hearing of changes, and dropping what they make stale.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::HeaderMap;
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{
    Acknowledged, ListenParams, Message, Method, Notification, SubscriptionFilter, to_object,
};
use tokio::time::Instant;

use crate::connection::Connection;
use crate::round::Round;
use crate::wire::Incoming;
use crate::{Client, Error, background};

/// A server that ends each subscription at once is not asked again more often than this.
const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// A subscription that has lasted this long has all its `resends` again. A server that crashes sooner
/// each time is not restarted without end.
const STABLE: Duration = Duration::from_secs(30);

/// A stream of changes. Dropping it ends the subscription.
///
/// Reading a change also drops what it makes stale from the cache. When the server ends the stream
/// on purpose, as it may after a while, or the connection breaks, or a child ends, another is opened
/// and [`Notification::Acknowledged`] is yielded: changes in between were missed, so read again what
/// you follow. Once the limit [`resends`](crate::Limits::resends) is used up, the stream ends with an
/// error. It ends at once if the server announces nothing of what was asked for.
///
/// ```
/// use futures_util::TryStreamExt;
/// use mcpbelt_client::protocol::SubscriptionFilter;
///
/// # async fn example(client: mcpbelt_client::Client) -> Result<(), mcpbelt_client::BoxError> {
/// let mut changes = client.listen(SubscriptionFilter::new().tools_list_changed(true)).await?;
/// while let Some(change) = changes.try_next().await? {
///     println!("{change:?}");
/// }
/// # Ok(()) }
/// ```
pub struct Subscription {
    honoured: SubscriptionFilter,
    changes: BoxStream<'static, Result<Notification, Error>>,
}

opaque_debug!(Subscription);

impl Subscription {
    /// The part of the filter that the server agreed to.
    pub fn honoured(&self) -> &SubscriptionFilter {
        &self.honoured
    }
}

impl Stream for Subscription {
    type Item = Result<Notification, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.changes.poll_next_unpin(cx)
    }
}

impl Client {
    /// Subscribes to changes. It returns once the server has acknowledged, so that no later change
    /// is missed.
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<Subscription, Error> {
        self.listen_with_resends(filter, self.connection.limits.resends).await
    }

    pub(crate) async fn listen_with_resends(
        &self,
        mut filter: SubscriptionFilter,
        resends: usize,
    ) -> Result<Subscription, Error> {
        filter.events_list_changed.take_if(|_| !self.connection.has_events);
        let is_about_events = filter.events_list_changed.is_some();
        let params =
            to_object(ListenParams::new(filter)).map_err(|e| Error::Invalid(e.to_string()))?;
        let mut round = Round::new(&self.connection, ListenParams::NAME, params);
        round.resends = resends;
        if is_about_events {
            round.meta.client_capabilities =
                round.meta.client_capabilities.map(|it| it.with_events());
        }
        let (incoming, Acknowledged { notifications: honoured, .. }) = open(&mut round).await?;
        let listening = Listening {
            round,
            incoming,
            honoured: honoured.clone(),
            opened: Instant::now(),
            failures: 0,
        };
        Ok(Subscription {
            honoured,
            changes: stream::try_unfold(listening, Listening::next).boxed(),
        })
    }
}

async fn open(round: &mut Round) -> Result<(Incoming, Acknowledged), Error> {
    let mut incoming = round.open(&HeaderMap::new());
    match round.next(&mut incoming).await? {
        Message::Notification(Notification::Acknowledged(acknowledged)) => {
            round.connection.invalidate(&acknowledged.notifications);
            Ok((incoming, acknowledged))
        }
        Message::Response(mcpbelt_core::Response { result: Err(error), .. }) => {
            Err(Error::rpc(error))
        }
        _ => Err(Error::protocol("a subscription must begin with its acknowledgement")),
    }
}

struct Listening {
    round: Round,
    incoming: Incoming,
    honoured: SubscriptionFilter,
    opened: Instant,
    /// How often it has broken, or not opened, since it was last stable.
    failures: usize,
}

impl Listening {
    async fn next(mut self) -> Result<Option<(Notification, Self)>, Error> {
        if self.honoured.is_empty() {
            return Ok(None);
        }
        let ended = match self.read().await {
            Ok(Some(change)) => return Ok(Some((change, self))),
            ended => ended,
        };
        // What was kept in the trust that a change would be announced is now in doubt.
        self.round.connection.invalidate(&self.honoured);
        if self.opened.elapsed() >= STABLE {
            self.failures = 0;
        }
        if let Err(error) = ended {
            self.count_failure(error)?;
        }
        let acknowledged = self.reopen().await?;
        Ok(Some((Notification::Acknowledged(acknowledged), self)))
    }

    /// `None` if the server has ended it on purpose.
    async fn read(&mut self) -> Result<Option<Notification>, Error> {
        let message = self.incoming.next().await;
        match message.ok_or_else(|| Error::stream_ended(&self.round.method))?? {
            Message::Notification(Notification::Cancelled(_)) => Ok(None),
            Message::Notification(change) => {
                self.round.connection.invalidate_changed(&change);
                Ok(Some(change))
            }
            Message::Response(response) => response.result.map(|_| None).map_err(Error::rpc),
            Message::Request(_) => Err(Error::protocol("it sent a request of its own")),
        }
    }

    async fn reopen(&mut self) -> Result<Acknowledged, Error> {
        self.incoming = stream::empty().boxed();
        loop {
            let pause = REOPEN_PAUSE * (1 << self.failures.saturating_sub(1).min(5));
            tokio::time::sleep_until(self.opened + pause).await;
            let opened = background::run(open(&mut self.round)).await;
            self.opened = Instant::now();
            match opened {
                Ok((incoming, acknowledged)) => {
                    (self.incoming, self.honoured) = (incoming, acknowledged.notifications.clone());
                    return Ok(acknowledged);
                }
                Err(error) => self.count_failure(error)?,
            }
        }
    }

    /// Returns the error unless there is to be another try.
    fn count_failure(&mut self, error: Error) -> Result<(), Error> {
        self.failures += 1;
        let may_resend = error.is_transient()
            && self.failures <= self.round.resends
            && !self.round.connection.wire.is_closed();
        if may_resend { Ok(()) } else { Err(error) }
    }
}

impl Connection {
    fn invalidate_changed(&self, change: &Notification) {
        let filter = SubscriptionFilter::new();
        self.invalidate(&match change {
            Notification::ToolsChanged(_) => filter.tools_list_changed(true),
            Notification::PromptsChanged(_) => filter.prompts_list_changed(true),
            Notification::ResourcesChanged(_) => filter.resources_list_changed(true),
            Notification::EventsChanged(_) => filter.events_list_changed(true),
            Notification::ResourceUpdated(one) => filter.resource_subscriptions([one.uri.clone()]),
            _ => return,
        });
    }

    fn invalidate(&self, filter: &SubscriptionFilter) {
        if filter.tools_list_changed == Some(true) {
            self.cache.invalidate("tools/list", None);
            self.tools.invalidate();
        }
        if filter.prompts_list_changed == Some(true) {
            self.cache.invalidate("prompts/list", None);
        }
        if filter.resources_list_changed == Some(true) {
            self.cache.invalidate("resources/list", None);
            self.cache.invalidate("resources/templates/list", None);
            for method in ["resources/directory/read", "skills/list", "skills/get"] {
                self.cache.invalidate(method, None);
            }
        }
        if filter.events_list_changed == Some(true) {
            self.event_types.invalidate();
        }
        for uri in filter.resource_subscriptions.iter().flatten() {
            self.cache.invalidate("resources/read", Some(uri));
        }
    }
}
