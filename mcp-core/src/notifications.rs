//! Notifications: messages that get no reply.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::read::{FromJson, read_object};
use crate::shape::{Shape, Shaped};
use crate::{
    Event, EventsActive, EventsFailure, EventsHeartbeat, JsonObject, NotificationMeta,
    ProgressToken, RequestId, ShapeError, SubscriptionFilter, Task,
};

macro_rules! notifications {
    ($($(#[$attribute:meta])* $method:literal => $variant:ident($params:ty),)*) => {
        /// A message that gets no reply. It serializes as a whole JSON-RPC message.
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum Notification {
            $($(#[$attribute])* $variant($params),)*
            /// A notification that this revision does not define.
            Other {
                /// Its method.
                method: String,
                /// Its parameters, `_meta` included.
                params: JsonObject,
            },
        }

        impl Notification {
            /// Reads the parameters as the type that the method names.
            pub fn from_parts(method: String, params: JsonObject) -> Result<Self, ShapeError> {
                match method.as_str() {
                    $($method => read_object(params).map(Self::$variant),)*
                    _ => Ok(Self::Other { method, params }),
                }
            }

            pub(crate) fn shape_of(method: &str) -> Shape {
                match method {
                    $($method => <$params>::SHAPE,)*
                    _ => Shape::Object,
                }
            }

            /// The method's name on the wire.
            pub fn method(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $method,)*
                    Self::Other { method, .. } => method,
                }
            }

            /// The `subscriptions/listen` or `events/stream` request on which it is delivered, if any.
            pub fn subscription_id(&self) -> Option<RequestId> {
                match self {
                    $(Self::$variant(params) => params.meta.as_ref()?.subscription_id.clone(),)*
                    Self::Other { params, .. } => {
                        NotificationMeta::deserialize(params.get("_meta")?).ok()?.subscription_id
                    }
                }
            }
        }

        impl Serialize for Notification {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut message = serializer.serialize_map(Some(3))?;
                message.serialize_entry("jsonrpc", "2.0")?;
                message.serialize_entry("method", self.method())?;
                match self {
                    $(Self::$variant(params) => message.serialize_entry("params", params)?,)*
                    Self::Other { params, .. } => message.serialize_entry("params", params)?,
                }
                message.end()
            }
        }
    };
}

notifications! {
    /// A request has got further.
    "notifications/progress" => Progress(Progress),
    /// A request's sender no longer wants its result.
    "notifications/cancelled" => Cancelled(Cancelled),
    /// A log message about a request.
    #[deprecated = "revision 2026-07-28 deprecates logging: use stderr or OpenTelemetry"]
    "notifications/message" => Log(LogMessage),
    /// A subscription has begun. It is always the first message of one.
    "notifications/subscriptions/acknowledged" => Acknowledged(Acknowledged),
    /// The list of tools has changed.
    "notifications/tools/list_changed" => ToolsChanged(ListChanged),
    /// The list of prompts has changed.
    "notifications/prompts/list_changed" => PromptsChanged(ListChanged),
    /// The list of resources has changed.
    "notifications/resources/list_changed" => ResourcesChanged(ListChanged),
    /// One resource has changed.
    "notifications/resources/updated" => ResourceUpdated(ResourceUpdated),
    /// A task has changed, and this is all of it.
    "notifications/tasks" => Task(Box<Task>),
    /// The list of event types has changed.
    "notifications/events/list_changed" => EventsChanged(ListChanged),
    /// A stream of events has begun, or goes on after a gap.
    "notifications/events/active" => EventsActive(EventsActive),
    /// Something has happened.
    "notifications/events/event" => Event(Box<Event>),
    /// A quiet stream of events is alive.
    "notifications/events/heartbeat" => EventsHeartbeat(EventsHeartbeat),
    /// A stream of events has met a failure, and goes on.
    "notifications/events/error" => EventsError(Box<EventsFailure>),
    /// The subscription of a stream of events has ended.
    "notifications/events/terminated" => EventsTerminated(Box<EventsFailure>),
}

object! {
    /// How far a request has got.
    pub struct Progress {
        required {
            /// The token from the request's `_meta`.
            progress_token: ProgressToken,
            /// How much is done. It grows with each notification.
            progress: f64,
        }
        optional {
            /// How much there is to do, if known.
            total: f64,
            /// What is being done.
            message: String,
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// Names a request whose result is no longer wanted.
    pub struct Cancelled {
        required {
            /// The request.
            request_id: RequestId,
        }
        optional {
            /// Why.
            reason: String,
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// A log message.
    #[deprecated = "revision 2026-07-28 deprecates logging: use stderr or OpenTelemetry"]
    pub struct LogMessage {
        required {
            /// How severe it is.
            level: LogLevel,
            /// The message, or any JSON value.
            data: Value,
        }
        optional {
            /// The part of the server that wrote it.
            logger: String,
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// What a subscription will carry.
    pub struct Acknowledged {
        required {
            /// The part of the client's filter that the server honours.
            notifications: SubscriptionFilter,
        }
        optional {
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// Says that a list has changed, but not how.
    #[derive(Default)]
    pub struct ListChanged {
        optional {
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }

    /// Names a resource that should be read again.
    pub struct ResourceUpdated {
        required {
            /// Its URI.
            uri: String,
        }
        optional {
            /// The notification's metadata.
            meta as "_meta": NotificationMeta,
        }
    }
}

/// The severities of RFC 5424, least severe first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for a developer.
    Debug,
    /// Normal operation.
    Info,
    /// Normal, but worth noting.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

impl FromJson for LogLevel {}

impl Shaped for LogLevel {
    const SHAPE: Shape = Shape::read_as::<Self>();
}

impl Cancelled {
    /// Whether the client gave up waiting, rather than being told to stop.
    ///
    /// The protocol has only free text for that. The TypeScript and Python SDKs write "timed out",
    /// rmcp "timeout", and the Go SDK "deadline exceeded".
    pub fn is_timeout(&self) -> bool {
        let reason = self.reason.as_deref().unwrap_or_default().to_lowercase();
        ["timed out", "timeout", "time-out", "deadline"].iter().any(|words| reason.contains(words))
    }
}
