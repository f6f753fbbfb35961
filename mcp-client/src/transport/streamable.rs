//! Streamable HTTP, over anything that can turn an HTTP request into a response.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use mcpbelt_core::{ErrorCode, Message, Request, RequestId, Response, excerpt, headers};
use sse_stream::SseByteStream;

use super::{Incoming, Wire, encode};
use crate::{BoxError, Error};

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(super) type Post = dyn Fn(HeaderMap, Vec<u8>) -> BoxFuture<'static, Result<http::Response<Body>, Error>>
    + Send
    + Sync;

pub(super) struct Streamable {
    pub(super) post: Box<Post>,
    pub(super) headers: HeaderMap,
    pub(super) url: Option<String>,
    pub(super) message_bytes: usize,
}

/// The user's own headers. Their values may be secrets, so they are never shown.
pub(super) fn parse_headers(given: Vec<(String, String)>) -> Result<HeaderMap, Error> {
    let parse = |(name, value): (String, String)| {
        let invalid = |part| Error::Invalid(format!("the header `{name}` has an invalid {part}"));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(&name).map_err(|_| invalid("name"))?, value))
    };
    given.into_iter().map(parse).collect()
}

impl Wire for Streamable {
    fn send(&self, request: &Request, mirrored: &HeaderMap) -> Incoming {
        let mut all = self.headers.clone();
        all.extend(mirrored.clone());
        all.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        all.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers::write(request, &mut all);
        let (id, limit) = (request.id.clone(), self.message_bytes);
        let response = (self.post)(all, encode(request));
        response.and_then(move |response| read(response, id, limit)).try_flatten_stream().boxed()
    }

    fn has_headers(&self) -> bool {
        true
    }

    fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }
}

async fn read(
    response: http::Response<Body>,
    id: RequestId,
    limit: usize,
) -> Result<Incoming, Error> {
    let (head, body) = response.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let media_type = header(CONTENT_TYPE).unwrap_or("no content type").to_ascii_lowercase();
    let status = head.status;
    if status.is_success() && media_type.starts_with("text/event-stream") {
        return Ok(events(body, id, limit, status));
    }
    let body: Body = Limited::new(body, limit).boxed_unsync();
    let bytes = body.collect().await.map_err(|error| broken(error, limit))?.to_bytes();
    let text = || excerpt(String::from_utf8_lossy(&bytes).trim(), 300).into_owned();
    match Message::parse(&bytes) {
        // A refusal counts whatever its id: servers make one up for a request that they did not read.
        Ok(Message::Response(response)) if response.result.is_err() || response.id == Some(id) => {
            Ok(stream::iter([with_status(response, status)]).boxed())
        }
        _ if !status.is_success() => {
            let moved = header(LOCATION).map(|to| format!("it has moved to {}", excerpt(to, 200)));
            Err(Error::Http { status, body: moved.unwrap_or_else(text) })
        }
        Ok(_) => Err(Error::protocol("its reply is not the response to the request")),
        Err(why) => Err(Error::protocol(format_args!(
            "its reply ({status}, {media_type}) is not MCP. {}. It begins: {}",
            why.error.message,
            text()
        ))),
    }
}

fn events(body: Body, id: RequestId, limit: usize, status: StatusCode) -> Incoming {
    // The parser would buffer an event without end, so the bytes since the last one are counted.
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = unparsed.clone();
    let chunks = body.into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| broken(error, limit))?;
        match counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() {
            bytes if bytes > limit => Err(too_large(limit)),
            _ => Ok(chunk),
        }
    });
    let messages = SseByteStream::new(chunks).map_err(|error| match error {
        sse_stream::Error::Body(error) => {
            error.downcast().map_or_else(Error::protocol, |ours| *ours)
        }
        error => Error::protocol(error),
    });
    let messages = messages.try_filter_map(move |event| {
        unparsed.store(0, Ordering::Relaxed);
        let is_message = event.event.as_deref().is_none_or(|name| matches!(name, "" | "message"));
        let data = event.data.filter(|data| is_message && !data.trim().is_empty());
        ready(match data.map(|data| Message::parse(data.as_bytes())) {
            Some(Ok(Message::Response(other))) if other.id.as_ref().is_some_and(|of| *of != id) => {
                Ok(None)
            }
            Some(Ok(Message::Response(response))) => with_status(response, status).map(Some),
            // A notification that cannot be read is no reason to lose the result.
            Some(Err(why)) if why.id.is_none() && why.error.code == ErrorCode::INVALID_PARAMS => {
                tracing::warn!("a notification was skipped: {why}");
                Ok(None)
            }
            message => message.transpose().map_err(|why| Error::protocol(&why.error.message)),
        })
    });
    messages.boxed()
}

fn with_status(response: Response, status: StatusCode) -> Result<Message, Error> {
    match response.result {
        Ok(_) => Ok(Message::Response(response)),
        Err(error) => Err(Error::Rpc { error: Box::new(error), status: Some(status) }),
    }
}

fn broken(error: BoxError, limit: usize) -> Error {
    if error.is::<LengthLimitError>() {
        return too_large(limit);
    }
    Error::connection("the server's reply broke off", &*error)
}

fn too_large(limit: usize) -> Error {
    Error::Limit { name: "message_bytes", value: limit }
}
