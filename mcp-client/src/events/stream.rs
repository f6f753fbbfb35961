//! The stream that a subscriber reads: typed, without duplicates, and with a cursor to save.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{DeliveryMode, JsonObject, ShapeError, from_object};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::recent_ids::RecentIds;
use super::source::{Item, Items, Source};
use crate::Error;
use crate::cancel::PendingCancellations;

/// One thing that has happened. Its `data` is no more to be trusted than a tool's result.
///
/// It serializes as the specification writes an occurrence.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event<T = JsonObject> {
    /// The same whenever this event is delivered again, so it can be an idempotency key.
    pub event_id: String,
    /// Its type's name.
    pub name: String,
    /// When it happened, in ISO 8601.
    pub timestamp: String,
    /// Its payload.
    pub data: T,
    /// Its metadata.
    #[serde(rename = "_meta", skip_serializing_if = "JsonObject::is_empty")]
    pub meta: JsonObject,
}

/// What an [`EventStream`] yields. Once you have dealt with it, save the stream's cursor.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Update<T = JsonObject> {
    /// Something has happened.
    Event(Event<T>),
    /// An event whose payload is not a `T`. The stream goes on.
    InvalidPayload {
        /// The event as it came.
        event: Event,
        /// Which field does not fit, and why.
        error: ShapeError,
    },
    /// Events may have been missed here, as when a cursor is older than what the server keeps.
    Gap,
    /// Only the cursor has moved.
    Checkpoint,
}

/// A subscription to events. [`Client::subscribe`](crate::Client::subscribe) makes one, and dropping
/// it unsubscribes.
///
/// It reconnects by itself, and it ends only after an error, such as the server's word that the
/// subscription is terminated. Reading it is cancel safe.
///
/// ```
/// use futures_util::TryStreamExt;
/// use mcpbelt_client::events::Update;
///
/// # async fn example(client: mcpbelt_client::Client) -> Result<(), mcpbelt_client::BoxError> {
/// let mut builds = client.subscribe::<serde_json::Value>("build.failed", ()).await?;
/// while let Some(update) = builds.try_next().await? {
///     if let Update::Event(event) = update {
///         println!("{}", event.data);
///     }
/// }
/// # Ok(()) }
/// ```
#[must_use = "dropping the stream ends the subscription"]
pub struct EventStream<T = JsonObject> {
    /// `None` once it has ended.
    items: Option<Items>,
    delivery: DeliveryMode,
    cursor: Option<String>,
    seen: RecentIds,
    cancellations: PendingCancellations,
    payload: PhantomData<fn() -> T>,
}

opaque_debug!(EventStream<T>);

impl<T> EventStream<T> {
    pub(super) fn new(
        source: Source,
        delivery: DeliveryMode,
        items: Items,
        seen: RecentIds,
    ) -> Self {
        let (cursor, cancellations) = (source.cursor, source.connection.cancellations.clone());
        Self { items: Some(items), delivery, cursor, seen, cancellations, payload: PhantomData }
    }

    /// Where to [go on from](super::Subscribe::cursor) after a restart. It is never ahead of an event
    /// that the stream has yet to yield. `None` if the event type cannot be replayed.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// How its events get here.
    pub fn delivery(&self) -> DeliveryMode {
        self.delivery
    }

    /// Ends the subscription, and waits up to two seconds until a webhook's server has been told.
    pub async fn close(mut self) {
        self.items = None;
        self.cancellations.sent().await;
    }
}

impl<T: DeserializeOwned> EventStream<T> {
    /// `None` for an item that is no news.
    fn take_in(&mut self, item: Item) -> Option<Update<T>> {
        let has_moved = item.cursor().is_some_and(|it| self.cursor.as_ref() != Some(it));
        if has_moved {
            self.cursor = item.cursor().cloned();
        }
        match item {
            Item::Event(event) if self.seen.insert(&event.event_id) => Some(typed(*event)),
            Item::Gap(_) => Some(Update::Gap),
            Item::Event(_) | Item::Cursor(_) => has_moved.then_some(Update::Checkpoint),
        }
    }
}

fn typed<T: DeserializeOwned>(event: mcpbelt_core::Event) -> Update<T> {
    let mcpbelt_core::Event { event_id, name, timestamp, data, meta, .. } = event;
    let meta = meta.map(|meta| meta.extra).unwrap_or_default();
    match from_object(data.clone()) {
        Ok(data) => Update::Event(Event { event_id, name, timestamp, data, meta }),
        Err(error) => {
            Update::InvalidPayload { event: Event { event_id, name, timestamp, data, meta }, error }
        }
    }
}

impl<T: DeserializeOwned> Stream for EventStream<T> {
    type Item = Result<Update<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(items) = &mut self.items {
            match ready!(items.poll_next_unpin(cx)) {
                Some(Ok(item)) => {
                    if let Some(update) = self.take_in(item) {
                        return Poll::Ready(Some(Ok(update)));
                    }
                }
                ended => {
                    self.items = None;
                    return Poll::Ready(ended.and_then(Result::err).map(Err));
                }
            }
        }
        Poll::Ready(None)
    }
}
