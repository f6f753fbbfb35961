//! Delivery by webhook: subscribing, and what is posted beside events.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::DeliveryMode;
use crate::read::FromJson;
use crate::shape::{Shape, Shaped};
use crate::{JsonObject, ResultMeta, RpcError, Ttl};

/// Where a receiver's origin may list the paths that take webhooks.
pub const WEBHOOK_RECEIVER_PATH: &str = "/.well-known/mcp-webhook-receiver.json";

/// Why a webhook was not delivered. It never has more of the endpoint's reply than this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeliveryError {
    /// No connection was made, or none may be made to that address.
    ConnectionRefused,
    /// No reply came in time.
    Timeout,
    /// The TLS handshake failed.
    TlsError,
    /// It was refused, or redirected.
    #[serde(rename = "http_4xx")]
    Http4xx,
    /// The endpoint failed.
    #[serde(rename = "http_5xx")]
    Http5xx,
    /// The endpoint did not echo the challenge.
    ChallengeFailed,
}

/// As on the wire.
impl fmt::Display for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromJson for DeliveryError {}

impl Shaped for DeliveryError {
    const SHAPE: Shape = Shape::read_as::<Self>();
}

/// A secret as it is sent, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct SecretText(pub String);

crate::opaque_debug!(SecretText);

impl From<String> for SecretText {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl FromJson for SecretText {}

impl Shaped for SecretText {
    const SHAPE: Shape = Shape::Text;
}

object! {
    /// Where webhooks go.
    pub struct WebhookDelivery {
        required {
            /// The endpoint.
            url: String,
        }
        optional {
            /// Always `webhook`.
            mode: DeliveryMode,
            /// What they are signed with: `whsec_` and 24 to 64 bytes in Base64. A subscription needs it.
            secret: SecretText,
        }
    }

    /// The parameters of `events/subscribe`, which also refreshes a subscription.
    pub struct SubscribeParams {
        required {
            /// The event type.
            name: String,
            /// Where its events go.
            delivery: WebhookDelivery,
        }
        optional {
            /// The subscription's arguments.
            arguments: JsonObject,
            /// Where to go on from, if the server does not have the subscription. Without one, from now.
            cursor: String,
            /// Older events than this are skipped.
            max_age_ms: Ttl,
            /// How long the client would have it last. `Some(None)` asks for no expiry.
            ttl_ms or null: Option<Ttl>,
        }
    }

    /// A subscription as the server has granted it.
    pub struct SubscribeResult {
        required {
            /// What its deliveries have in `X-MCP-Subscription-Id`.
            id: String,
            /// When it expires, in ISO 8601. `None` for never.
            refresh_before: Option<String>,
        }
        optional {
            /// Everything up to here is delivered or given up on.
            cursor: String,
            /// Events were skipped after the request's cursor.
            truncated: bool,
            /// How its deliveries have fared.
            delivery_status: DeliveryStatus,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }

    /// How a subscription's deliveries have fared. Its times are in ISO 8601.
    pub struct DeliveryStatus {
        required {
            /// If not, they were suspended after failures, until this refresh.
            active: bool,
        }
        optional {
            /// When the endpoint last accepted one.
            last_delivery_at: String,
            /// Why the last attempt failed, if it did.
            last_error: DeliveryError,
            /// Since when they have all failed.
            failed_since: String,
            /// The server is holding them back.
            throttled: bool,
            /// For how much longer.
            retry_after_ms: Ttl,
        }
    }

    /// The parameters of `events/unsubscribe`.
    pub struct UnsubscribeParams {
        required {
            /// The event type.
            name: String,
            /// Where its events went.
            delivery: WebhookDelivery,
        }
        optional {
            /// The subscription's arguments.
            arguments: JsonObject,
        }
    }

    /// Says that events were skipped.
    #[derive(Default)]
    pub struct WebhookGap {
        optional {
            /// Where delivery goes on from.
            cursor: String,
        }
    }

    /// Says that the subscription no longer exists.
    pub struct WebhookTermination {
        required {
            /// Why.
            error: RpcError,
        }
    }

    /// What a server asks an endpoint to echo, and the endpoint's reply.
    pub struct WebhookChallenge {
        required {
            /// A text that is used once.
            challenge: String,
        }
    }
}

tagged! {
    /// A webhook's body that is no [`Event`](crate::Event). Only these have a `type`.
    pub enum WebhookControl by "type" {
        /// Events were skipped.
        "gap" => Gap(WebhookGap),
        /// The subscription has ended.
        "terminated" => Terminated(WebhookTermination),
        /// The endpoint is to show that it wants deliveries.
        "verification" => Verification(WebhookChallenge),
    }
}
