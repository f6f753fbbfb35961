//! Reading the body of an HTTP reply: one document, or server-sent events.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderName, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use mcpbelt_core::{Charge, Flaw, FlawKind, Message, Rejection, RequestId, Response, excerpt};
use sse_stream::{Sse, SseByteStream};

use super::damaged::DamagedReply;
use super::intake::{Intake, Parsed};
use super::lossy::LossyUtf8;
use crate::throttle::LogThrottle;
use crate::unparsed::Place;
use crate::{BoxError, Error, Traffic, lock};

pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(crate) type Events = BoxStream<'static, Result<Event, Error>>;

/// One server-sent event, and the charge for its data.
pub(crate) struct Event {
    pub(crate) sse: Sse,
    pub(crate) charge: Charge,
}

/// What the parser has been given since its last event.
#[derive(Default)]
struct Buffered {
    bytes: usize,
    charge: Charge,
}

/// A reply whose body has not been read yet.
pub(crate) struct Reply {
    pub(crate) head: http::response::Parts,
    pub(super) body: Body,
    pub(super) intake: Intake,
}

impl Reply {
    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    fn media_type(&self) -> String {
        self.header(CONTENT_TYPE).unwrap_or("no content type").to_ascii_lowercase()
    }

    pub(crate) fn is_stream(&self) -> bool {
        const EVENTS: &str = "text/event-stream";
        let start = self.header(CONTENT_TYPE).and_then(|sent| sent.get(..EVENTS.len()));
        self.head.status.is_success() && start.is_some_and(|it| it.eq_ignore_ascii_case(EVENTS))
    }

    /// Reads the reply to a message that has no response.
    pub(crate) async fn accepted(self) -> Result<(), Error> {
        if self.head.status.is_success() {
            Ok(())
        } else {
            self.into_message(None, None).await.map(drop)
        }
    }

    /// Reads a reply that is no stream as the response to `id`.
    pub(crate) async fn into_message(
        self,
        id: Option<&RequestId>,
        place: Option<Place>,
    ) -> Result<Message, Error> {
        let (status, media_type, limit) =
            (self.head.status, self.media_type(), self.intake.message_bytes);
        // What follows the path may be a secret.
        let target = self.header(LOCATION).and_then(|to| to.split(['?', '#']).next());
        let moved = target.map(|to| format!("it has moved to {}", excerpt(to, 200)));
        let coding = self.header(CONTENT_ENCODING).map(|it| excerpt(it, 40).into_owned());
        let announced = http_body::Body::size_hint(&self.body).lower();
        let mut body: Body = Limited::new(self.body, limit).boxed_unsync();
        let (mut bytes, mut charge) = (Vec::new(), Charge::default());
        // A buffer that grows leaves holes behind, which the allocator may not give back.
        let announced = usize::try_from(announced).unwrap_or(usize::MAX).min(limit);
        if self.intake.memory.0.is_some() {
            self.intake.memory.grow(&mut charge, announced)?;
            bytes.reserve_exact(announced);
        }
        while let Some(frame) = body.frame().await {
            if let Some(chunk) = frame.map_err(|error| body_error(error, limit))?.data_ref() {
                self.intake.memory.grow(&mut charge, bytes.len() + chunk.len())?;
                bytes.extend_from_slice(chunk);
            }
        }
        let bytes = Bytes::from(bytes);
        self.intake.tap.show(Traffic::Received { message: &bytes, status: Some(status) });
        let Parsed { mut messages, charge: _held, .. } =
            self.intake.parse(&bytes, charge, || place).await?;
        let start = bytes.trim_ascii_start();
        let start = &start[..start.len().min(4096)];
        let text = || match (str::from_utf8(&bytes), &coding) {
            (Err(_), Some(coding)) => format!("(bytes in the Content-Encoding `{coding}`)"),
            _ => excerpt(String::from_utf8_lossy(start).trim(), 300).into_owned(),
        };
        // Of a batch, the response counts: the one to this request, if that is among them.
        messages.sort_by_key(|message| match message {
            Ok(Message::Response(response)) => Some(response.id.as_ref() == id),
            _ => None,
        });
        match messages.pop().unwrap_or_else(|| Message::parse(start)) {
            // A refusal counts whatever its id: servers make one up for a request that they did not read.
            Ok(Message::Response(it)) if it.result.is_err() || it.id.as_ref() == id => {
                with_status(it, status)
            }
            _ if !status.is_success() => {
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

    pub(crate) fn events(self) -> Events {
        // The parser would buffer an event without end, so the bytes since the last one are counted.
        let (unparsed, limit) = (Arc::<Mutex<Buffered>>::default(), self.intake.message_bytes);
        let (memory, mut utf8) = (self.intake.memory, LossyUtf8::new(self.intake.flaws));
        let (counted, counter) = (unparsed.clone(), unparsed.clone());
        let chunks = self.body.into_data_stream().map_err(move |error| body_error(error, limit));
        let chunks = chunks.map_ok(move |chunk| {
            let mut rest = utf8.push(chunk);
            // What would pass the limit goes line by line, since it may hold many small events.
            let is_over_limit = lock(&counted).bytes + rest.len() > limit;
            stream::iter(std::iter::from_fn(move || {
                let line_end =
                    is_over_limit.then(|| rest.iter().position(|it| b"\r\n".contains(it)));
                let length = line_end.flatten().map_or(rest.len(), |at| at + 1);
                (length > 0).then(|| Ok(rest.split_to(length)))
            }))
        });
        let chunks = chunks.try_flatten().map(move |chunk: Result<Bytes, Error>| {
            let chunk = chunk?;
            let Buffered { bytes, charge } = &mut *lock(&counter);
            *bytes += chunk.len();
            if *bytes > limit {
                return Err(too_large(limit));
            }
            // Once in the parser's buffer, which it keeps, and once in the event.
            memory.grow(charge, bytes.saturating_mul(2))?;
            Ok(chunk)
        });
        let events = SseByteStream::new(chunks).map_err(|error| match error {
            sse_stream::Error::Body(error) => {
                error.downcast().map_or_else(Error::protocol, |ours| *ours)
            }
            error => Error::protocol(error),
        });
        let (tap, status) = (self.intake.tap, Some(self.head.status));
        let with_charge = move |sse: Sse| {
            if let Some(data) = sse.data.as_ref().filter(|data| !data.is_empty()) {
                tap.show(Traffic::Received { message: data.as_bytes(), status });
            }
            let Buffered { bytes, charge } = &mut *lock(&unparsed);
            *bytes = 0;
            Event { charge: charge.split_off(sse.data.as_ref().map_or(0, String::len)), sse }
        };
        let events = events.map_ok(with_charge);
        // A flood of events would otherwise keep the thread for as long as there are any to read.
        events.then(|event| tokio::task::coop::cooperative(std::future::ready(event))).boxed()
    }
}

/// The data of an event that is meant to be a message.
pub(crate) fn data(event: Sse) -> Option<Bytes> {
    let is_message = event.event.as_deref().is_none_or(|name| matches!(name, "" | "message"));
    event.data.filter(|data| is_message && !data.trim().is_empty()).map(Bytes::from)
}

/// The messages in an event on the stream of the request `id`, but for responses to others.
pub(crate) async fn messages(
    Event { sse, charge }: Event,
    id: &RequestId,
    intake: &Intake,
    place: Option<Place>,
) -> Vec<Result<Message, Error>> {
    if sse.event.as_deref() == Some("endpoint") {
        let body = "it has the old HTTP+SSE transport".into();
        return vec![Err(Error::Http { status: StatusCode::METHOD_NOT_ALLOWED, body })];
    }
    let Some(data) = data(sse) else { return Vec::new() };
    let read = |message: Result<Message, Rejection>| match message {
        Ok(Message::Response(other)) if other.id.as_ref().is_some_and(|of| of != id) => None,
        Ok(Message::Response(response)) => Some(with_status(response, StatusCode::OK)),
        Ok(message) => Some(Ok(message)),
        Err(why) if why.expects_response || is_reply_to(id, &data) => {
            Some(Err(Error::protocol(&why.error.message)))
        }
        // A keep-alive, or a notification that cannot be read, is no reason to lose the result.
        Err(why) => {
            static LOG: LogThrottle = LogThrottle::new();
            LOG.warn(format_args!("an event was skipped: {why}"));
            intake.flaws.report(&Flaw::new(FlawKind::StrayText, ""));
            None
        }
    };
    match intake.parse(&data, charge, || place).await {
        Ok(mut parsed) => {
            // What can be read comes first, since it may have the response after all.
            parsed.messages.sort_by_key(Result::is_err);
            let first_error = parsed.messages.iter().position(Result::is_err);
            parsed.messages.truncate(first_error.map_or(usize::MAX, |at| at + 1));
            parsed.messages.into_iter().filter_map(read).collect()
        }
        Err(error) => vec![Err(error)],
    }
}

fn is_reply_to(id: &RequestId, damaged: &[u8]) -> bool {
    DamagedReply::of(damaged).is_some_and(|it| it.begins_line && it.id.is_none_or(|of| of == *id))
}

fn with_status(response: Response, status: StatusCode) -> Result<Message, Error> {
    match response.result {
        Ok(_) => Ok(Message::Response(response)),
        Err(error) => Err(Error::Rpc { error: Box::new(error), status: Some(status) }),
    }
}

fn body_error(error: BoxError, limit: usize) -> Error {
    if error.is::<LengthLimitError>() {
        return too_large(limit);
    }
    Error::connection("the server's reply broke off", &*error)
}

fn too_large(limit: usize) -> Error {
    Error::Limit { name: "message_bytes", value: limit }
}
