//! From an exchange to its response: plain JSON, or a stream of events.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

use super::accept::Accepted;
use super::body::{Body, empty, json};
use super::refusal::{Refusal, status_of};
use crate::base::{Charge, Services};
use crate::handler::{Output, Reply};
use crate::transport::admission::charged;
use crate::transport::exchange::Exchange;

/// The first output decides the status. A handler that stays silent for long gets a stream, whose
/// comments keep proxies from hanging up.
pub(super) async fn respond_with(
    services: &Arc<Services>,
    mut exchange: Exchange,
    takes: Accepted,
    charge: Charge,
) -> Response<Body> {
    let first = if takes.events {
        services.runtime.within(services.limits.keep_alive, exchange.next()).await
    } else {
        Some(exchange.next().await)
    };
    match first {
        Some(Some(Output::Reply(id, Reply::Error(error))))
            if takes.json || status_of(&error) != StatusCode::OK =>
        {
            Refusal::answering(*error).of(id).into()
        }
        Some(Some(Output::Reply(id, reply))) if takes.json => {
            json(Body::reply(reply, &id, services))
        }
        Some(Some(Output::Written(reply))) if takes.json => {
            json(Body::whole(charged(reply, &services.budget)))
        }
        Some(None) => empty(StatusCode::ACCEPTED),
        first => events(first.flatten(), exchange, services.clone(), charge),
    }
}

/// A response that streams `first` and the rest of an exchange. Silence becomes a comment.
pub(super) fn events(
    first: Option<Output>,
    exchange: Exchange,
    services: Arc<Services>,
    charge: Charge,
) -> Response<Body> {
    let first = event(first, &services);
    let rest = stream::unfold((exchange, services, charge), |mut held| async move {
        let (exchange, services, _) = &mut held;
        let output =
            match services.runtime.within(services.limits.keep_alive, exchange.next()).await {
                Some(next) => Some(next?),
                None => None,
            };
        Some((event(output, services), held))
    });
    let mut response = Response::new(Body::events(stream::iter([first]).chain(rest).boxed()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    // Without this, nginx holds events back until its buffer is full.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn event(output: Option<Output>, services: &Services) -> Bytes {
    let Some(output) = output else { return Bytes::from_static(b":\n\n") };
    let mut bytes = match &output {
        Output::Event(id, _) => format!("id: {id}\ndata: ").into_bytes(),
        _ => b"data: ".to_vec(),
    };
    output.write(&mut bytes, services);
    bytes.extend(b"\n\n");
    charged(bytes, &services.budget)
}
