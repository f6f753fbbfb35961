//! The Events extension: a server tells a client that something has happened, by poll, stream or webhook.

mod errors;
mod webhook;
#[cfg(feature = "webhooks")]
mod webhook_secret;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
pub use webhook::*;
#[cfg(feature = "webhooks")]
pub use webhook_secret::{InvalidSecret, WebhookSecret};

use crate::read::FromJson;
use crate::shape::{Presence, Shape, Shaped};
use crate::{
    ClientCapabilities, JsonObject, NotificationMeta, ResultMeta, RpcError, ServerCapabilities,
    ShapeError, Ttl, from_value,
};

/// The extension's identifier, among the capabilities of both sides.
pub const EVENTS_EXTENSION: &str = "io.modelcontextprotocol/events";

/// How events get to a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeliveryMode {
    /// The client asks with `events/poll`.
    Poll,
    /// The client holds an `events/stream` open.
    Push,
    /// The server posts them to the URL of an `events/subscribe`.
    Webhook,
    /// A mode that this revision does not define.
    #[serde(other)]
    Unknown,
}

/// As on the wire.
impl fmt::Display for DeliveryMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for DeliveryMode {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        from_value(text.into())
    }
}

impl FromJson for DeliveryMode {}

impl Shaped for DeliveryMode {
    const SHAPE: Shape = Shape::read_as::<Self>();
}

object! {
    /// The definition of one kind of event.
    pub struct EventType {
        required {
            /// The name by which it is subscribed to.
            name: String,
            /// The ways in which it can be delivered.
            delivery: Vec<DeliveryMode>,
        }
        optional {
            /// When it happens, for the model.
            description: String,
            /// The JSON Schema of a subscription's arguments.
            #[mend(shape(Shape::Schema))]
            input_schema: JsonObject,
            /// The JSON Schema of an event's `data`.
            payload_schema: JsonObject,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }

    /// The parameters of `events/list`.
    #[derive(Default)]
    pub struct ListEventsParams {
        optional {
            /// The `nextCursor` of the page before.
            cursor: String,
        }
    }

    /// One page of event types.
    pub struct ListEventsResult {
        required {
            /// The event types.
            events: Vec<EventType>,
        }
        optional {
            /// Asks for the next page. Absent on the last.
            next_cursor: String,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// One thing that has happened, which the specification calls an occurrence. Its `data` is no more
    /// to be trusted than a tool's result.
    pub struct Event {
        required {
            /// Tells a repeat from a new event, within one subscription.
            event_id: String,
            /// Its type's name.
            name: String,
            /// When it happened, in ISO 8601.
            timestamp: String,
            /// Its payload.
            data: JsonObject,
        }
        optional {
            /// Where to go on from once it is dealt with. A poll has one cursor for all its events.
            cursor: String,
            /// Its metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// The parameters of `events/poll`.
    pub struct PollEventsParams {
        required {
            /// The event type.
            name: String,
        }
        optional {
            /// The subscription's arguments.
            arguments: JsonObject,
            /// Where to go on from. Without one, from now.
            cursor: String,
            /// Older events than this are skipped.
            max_age_ms: Ttl,
            /// At most so many events.
            max_events: u64,
        }
    }

    /// What has happened since a cursor.
    pub struct PollEventsResult {
        required {
            /// In the server's order.
            #[mend(presence(Presence::OrEmptyList))]
            events: Vec<Event>,
        }
        optional {
            /// Where to go on from. Absent if the event type cannot be replayed.
            #[mend(presence(Presence::Significant))]
            cursor: String,
            /// Events were skipped before these.
            truncated: bool,
            /// There are more, so the next poll need not wait.
            has_more: bool,
            /// How long to wait before the next poll.
            next_poll_ms: Ttl,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// The parameters of `events/stream`.
    pub struct StreamEventsParams {
        required {
            /// The event type.
            name: String,
        }
        optional {
            /// The subscription's arguments.
            arguments: JsonObject,
            /// Where to go on from. Without one, from now.
            cursor: String,
            /// Older events than this are skipped.
            max_age_ms: Ttl,
            /// How long the client would have the stream be silent at most.
            heartbeat_ms: Ttl,
        }
    }

    /// The server's word that it has closed a stream. The subscription can go on in another.
    #[derive(Default)]
    pub struct StreamEventsResult {
        optional {
            /// Carries the subscription's id.
            meta as "_meta": ResultMeta,
        }
    }

    /// The first message of a stream. It comes again after a gap.
    #[derive(Default)]
    pub struct EventsActive {
        optional {
            /// Where the stream goes on from.
            cursor: String,
            /// Events were skipped before that.
            truncated: bool,
            /// How long the stream will be silent at most.
            heartbeat_ms: Ttl,
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// Shows that a quiet stream is alive.
    #[derive(Default)]
    pub struct EventsHeartbeat {
        optional {
            /// How far the server has looked.
            cursor: String,
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// A failure on a stream: one that it recovers from, or the one that has ended it.
    pub struct EventsFailure {
        required {
            /// What has failed.
            error: RpcError,
        }
        optional {
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }
}

impl ServerCapabilities {
    /// Whether it declares the Events extension.
    pub fn has_events(&self) -> bool {
        self.extensions.as_ref().is_some_and(|all| all.contains_key(EVENTS_EXTENSION))
    }
}

impl ClientCapabilities {
    /// Whether it declares the Events extension, which a client need not do to use it.
    pub fn has_events(&self) -> bool {
        self.extensions.as_ref().is_some_and(|all| all.contains_key(EVENTS_EXTENSION))
    }

    /// Declares the Events extension.
    #[must_use]
    pub fn with_events(mut self) -> Self {
        let settings = JsonObject::new().into();
        self.extensions.get_or_insert_default().insert(EVENTS_EXTENSION.into(), settings);
        self
    }
}
