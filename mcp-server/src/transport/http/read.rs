//! Reading a request's body within the limits on its size, its time, and the bytes in flight.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;

use bytes::{Buf, BufMut, Bytes};
use http::StatusCode;
use mcpbelt_core::Rejection;

use super::Refusal;
use crate::base::{Charge, NoRoom, Services};

impl From<NoRoom> for Refusal {
    fn from(no_room: NoRoom) -> Self {
        let status = match no_room {
            NoRoom::Now { .. } => StatusCode::SERVICE_UNAVAILABLE,
            NoRoom::Ever { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        };
        Self::with_error(status, no_room.into())
    }
}

impl Refusal {
    /// With the id of the request, which is read without holding any of the rest.
    pub(super) fn of_unread(no_room: NoRoom, message: &[u8]) -> Self {
        let id = Rejection::new(message, no_room.into()).id;
        id.into_iter().fold(no_room.into(), Self::of)
    }
}

/// A body that comes in one piece is not charged yet.
pub(super) async fn body<B>(
    services @ Services { limits, runtime, .. }: &Services,
    body: B,
) -> Result<(Bytes, Charge), Refusal>
where
    B: http_body::Body<Error: Display>,
{
    let limit = limits.io_timeout;
    runtime.within(limit, pin!(collect(services, body))).await.unwrap_or_else(|| {
        let advice =
            format!("The body did not arrive in {limit:?}, the server's limit `io_timeout`.");
        Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, advice))
    })
}

async fn collect<B>(
    Services { limits, budget, .. }: &Services,
    body: B,
) -> Result<(Bytes, Charge), Refusal>
where
    B: http_body::Body<Error: Display>,
{
    let too_large = || Refusal::with_error(StatusCode::PAYLOAD_TOO_LARGE, limits.too_large());
    let promised = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if promised > limits.message_bytes {
        return Err(too_large());
    }
    let (mut body, mut bytes, mut charge) = (pin!(body), Vec::new(), Charge::default());
    while let Some(frame) = poll_fn(|cx| body.as_mut().poll_frame(cx)).await {
        let broken =
            |error| Refusal::new(StatusCode::BAD_REQUEST, format!("The body broke off: {error}"));
        let Ok(mut chunk) = frame.map_err(broken)?.into_data() else { continue };
        let length = bytes.len() + chunk.remaining();
        if length > limits.message_bytes {
            return Err(too_large());
        }
        // Most bodies come in one piece, which need not be copied.
        if bytes.is_empty() && body.is_end_stream() {
            return Ok((chunk.copy_to_bytes(length), charge));
        }
        // Twice, since parsing it will take as much again at the least.
        charge.add(budget, 2 * chunk.remaining())?;
        // Only what has come is charged, so a promise is believed no sooner than it is half kept.
        if promised / 2 <= length {
            bytes.reserve_exact(promised.saturating_sub(bytes.len()));
        }
        bytes.put(chunk);
    }
    Ok((bytes.into(), charge))
}
