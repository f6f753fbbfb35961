//! Streamable HTTP as it was until 2025-11-25: session ids, streams on GET, and calls that end
//! when they are cancelled, not when the client hangs up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use mcpbelt_core::Revision;
use mcpbelt_core::{Message, Principal, excerpt, headers};
use tokio::sync::oneshot;

use super::accept::Accepted;
use super::body::{Body, empty};
use super::mirrored::check_mirrored;
use super::refusal::Refusal;
use super::response::{events, respond_with};
use crate::base::{Charge, Delivery, OnDrop};
use crate::handler::{Outbox, Output, Request};
use crate::transport::admission::Admitted;
use crate::transport::exchange::Exchange;
use crate::transport::legacy::{
    Edge, HangUp, LastEvent, Parsed, Session, SessionParams, begins_session,
};

/// What a stream on GET takes, without the resources that it follows.
const OPEN_STREAM: usize = 12 * 1024;

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

#[derive(Clone)]
pub(super) struct LegacyHttp {
    edge: Arc<Edge>,
    /// How many calls go on although their clients have hung up.
    abandoned: Arc<AtomicUsize>,
}

fn header<'p>(parts: &'p Parts, name: &HeaderName) -> Option<&'p str> {
    parts.headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

fn caller(parts: &Parts) -> Option<&Principal> {
    parts.extensions.get()
}

/// Whether the headers are those of a legacy client after its `initialize`.
pub(super) fn continues(parts: &Parts) -> bool {
    parts.headers.contains_key(headers::SESSION_ID)
        || header(parts, &headers::PROTOCOL_VERSION).and_then(Revision::legacy).is_some()
}

/// A request that carries its own version is modern, whatever its headers.
pub(super) fn is_legacy(parts: &Parts, message: &Parsed) -> bool {
    match message {
        Ok(Message::Request(request)) if request.meta.protocol_version.is_some() => false,
        Ok(Message::Request(request)) if begins_session(request) => true,
        _ => continues(parts),
    }
}

impl LegacyHttp {
    pub(super) fn new(edge: Arc<Edge>) -> Self {
        Self { edge, abandoned: Arc::default() }
    }

    async fn session(&self, parts: &Parts, delivery: Delivery) -> Result<Arc<Session>, Refusal> {
        let named = header(parts, &headers::PROTOCOL_VERSION).map(|name| {
            Revision::legacy(name).ok_or_else(|| {
                let advice = format!(
                    "MCP-Protocol-Version `{}` is unknown. Send the one that \
                     `initialize` returned.",
                    excerpt(name, 40)
                );
                Refusal::new(StatusCode::BAD_REQUEST, advice)
            })
        });
        let named = named.transpose()?.unwrap_or(Revision::WITHOUT_VERSION_HEADER);
        let params = match header(parts, &headers::SESSION_ID) {
            None => SessionParams::only(named),
            Some(id) => SessionParams::open(&self.edge.backend, caller(parts), id).await?.ok_or_else(|| {
                let advice = "The session is not found: its id was changed, is another caller's, \
                              or was sealed with a key that this server does not have (replicas \
                              need the same MCPBELT_SECRET). Send `initialize` again.";
                Refusal::new(StatusCode::NOT_FOUND, advice)
            })?,
        };
        Ok(Session::over_http(&self.edge, params, delivery))
    }

    pub(super) fn post(
        &self,
        parts: Parts,
        (message, bytes, Admitted { params: mut charge, open }): (Parsed, bytes::Bytes, Admitted),
        takes: Accepted,
        delivery: Delivery,
    ) -> BoxFuture<'_, Result<Response<Body>, Refusal>> {
        Box::pin(async move {
            let backend = &self.edge.backend;
            let (session, new_id) = match &message {
                Ok(Message::Request(request)) if begins_session(request) => {
                    let refuse = |error| Refusal::from(error).of(request.id.clone());
                    let mut params =
                        SessionParams::new(&backend.services, &request.params).map_err(refuse)?;
                    let id = params.seal(backend, caller(&parts)).await.map_err(refuse)?;
                    (
                        Session::over_http(&self.edge, params, delivery),
                        HeaderValue::try_from(id).ok(),
                    )
                }
                _ => (self.session(&parts, delivery).await?, None),
            };
            let Parts { headers, extensions, .. } = parts;
            // A proxy may have routed on these, so they must be true even where they are not required.
            let is_mirrored = |name: &str| {
                matches!(name, "mcp-method" | "mcp-name") || name.starts_with("mcp-param-")
            };
            let has_mirrored = headers.keys().any(|name| is_mirrored(name.as_str()));
            let exchange = match message {
                Ok(Message::Request(request)) => {
                    if has_mirrored && let Err(error) = check_mirrored(backend, &request, &headers)
                    {
                        return Err(Refusal::from(error).of(request.id));
                    }
                    let request = Request { headers, extensions, charge, ..request.into() };
                    self.outliving(takes.events, open, |outbox, hang_up| async move {
                        session.answer_resumably(request, outbox.as_deref(), hang_up).await
                    })
                }
                Ok(other) => {
                    return Ok(session.hear(other).await.map(|()| empty(StatusCode::ACCEPTED))?);
                }
                Err(rejection) => {
                    let batch = session
                        .read_batch(&bytes, &mut charge)
                        .filter(|_| !has_mirrored)
                        .ok_or(rejection)??;
                    let adopt = move |request: mcpbelt_core::Request| Request {
                        headers: headers.clone(),
                        extensions: extensions.clone(),
                        ..request.into()
                    };
                    self.outliving(takes.events, open, |outbox, _| async move {
                        let _parsed = charge;
                        session.answer_batch(batch, adopt, outbox.as_deref()).await
                    })
                }
            };
            drop(bytes);
            let mut response =
                respond_with(&backend.services, exchange, takes, Charge::default()).await;
            response.headers_mut().extend(new_id.map(|id| (headers::SESSION_ID, id)));
            Ok(response)
        })
    }

    /// Resumes a call's stream, or opens the stream of changes. A server that announces none has none, so that a serverless
    /// function is not kept running, and billed, for nothing.
    pub(super) fn get(
        &self,
        parts: Parts,
        delivery: Delivery,
    ) -> BoxFuture<'_, Result<Response<Body>, Refusal>> {
        Box::pin(async move {
            let session = self.session(&parts, delivery).await?;
            let last_event = header(&parts, &LAST_EVENT_ID).and_then(LastEvent::parse);
            let (services, mut charge) = (self.edge.backend.services.clone(), Charge::default());
            charge.add_lasting(&services.budget, OPEN_STREAM)?;
            let mut like = Request {
                headers: parts.headers,
                extensions: parts.extensions,
                ..Request::blank()
            };
            match last_event {
                Some(LastEvent::OfCall(cursor)) => {
                    let mut rest = self.outliving(true, charge, |outbox, hang_up| async move {
                        session.resume(like, *cursor, outbox.as_deref(), hang_up).await
                    });
                    let first = rest.next().now_or_never().flatten();
                    return Ok(events(first, rest, services, Charge::default()));
                }
                // The one status on which clients stop trying.
                Some(LastEvent::Ended) => {
                    return Err(Refusal::new(
                        StatusCode::METHOD_NOT_ALLOWED,
                        "That stream has ended.",
                    ));
                }
                None => session.modernize(&mut like),
            }
            let filter = session.announced(&like).await?.ok_or_else(|| {
                Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "This server announces no changes.")
            })?;
            let mut changes = session.stream(like, filter).await;
            let first = changes.next().now_or_never().flatten();
            Ok(events(first, changes, services, charge))
        })
    }

    /// A call that goes on in the background if its client hangs up.
    fn outliving<F: Future<Output = Option<Output>> + Send + 'static>(
        &self,
        streams: bool,
        charge: Charge,
        answer: impl FnOnce(Option<Arc<Outbox>>, HangUp) -> F,
    ) -> Exchange {
        let (services, abandoned) = (self.edge.backend.services.clone(), self.abandoned.clone());
        let (is_connected, hang_up) = oneshot::channel();
        Exchange::paced(streams.then(|| Outbox::new(services.clone())), |outbox| {
            OnDrop::new(Box::pin(answer(outbox.clone(), hang_up)), move |call| {
                drop(is_connected);
                outbox.iter().for_each(|outbox| outbox.close());
                let one_more = |now| (now < services.limits.abandoned_calls).then_some(now + 1);
                if abandoned.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_err() {
                    return tracing::warn!(
                        "a call was ended with its client, at the limit `abandoned_calls`"
                    );
                }
                let held = (charge, services.shutdown.hold());
                services.runtime.spawn(Box::pin(async move {
                    call.await;
                    abandoned.fetch_sub(1, Ordering::Relaxed);
                    drop(held);
                }));
            })
        })
    }
}
