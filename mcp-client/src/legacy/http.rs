//! Streamable HTTP as it was until 2025-11-25: a session id, a stream on GET, streams that are
//! resumed where they broke off, and cancellation by notification.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use backon::{Backoff, BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryFutureExt, stream};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use mcpbelt_core::Revision;
use mcpbelt_core::internal::legacy::InitializeParams;
use mcpbelt_core::{ErrorCode, Message, Method as _, Request, RequestId, headers};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cancel::{self, PendingCancellations};
use crate::unparsed::Place;
use crate::wire::events::{self, Events, Reply};
use crate::wire::{Channel, Endpoint, Incoming, Listener, encode, is_cancellable};
use crate::{AbortOnDrop, Error, lock};

/// The pause before a stream is opened again, unless the server names one.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(30);

/// How often in a row a call's stream may fail to be resumed.
const MAX_RESUMPTIONS: u32 = 3;

/// How long the end of the session may take.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

struct Streamable {
    session: Arc<HttpSession>,
    /// The stream on GET, and whether the server has one.
    stream: OnceLock<(AbortOnDrop, watch::Receiver<Option<bool>>)>,
}

struct HttpSession {
    endpoint: Endpoint,
    listener: Arc<dyn Listener>,
    /// The session's id and revision.
    headers: Mutex<HeaderMap>,
    is_closed: AtomicBool,
    cancellations: PendingCancellations,
}

pub(super) fn open(endpoint: Endpoint, listener: Arc<dyn Listener>) -> Arc<dyn Channel> {
    let (headers, is_closed, cancellations) = Default::default();
    let session = Arc::new(HttpSession { endpoint, listener, headers, is_closed, cancellations });
    Arc::new(Streamable { session, stream: OnceLock::new() })
}

/// Whether a refusal may mean that the server has forgotten the session. The specification asks
/// for 404, but servers that follow the TypeScript SDK's examples send 400.
pub(super) fn is_session_expired(error: &Error) -> bool {
    let has_run =
        matches!(error.code(), Some(ErrorCode::INVALID_PARAMS | ErrorCode::INTERNAL_ERROR));
    let names_session = || !has_run && error.to_string().to_lowercase().contains("session");
    error.status().is_some_and(|status| status == 404 || status == 400 && names_session())
}

impl HttpSession {
    async fn request(
        &self,
        method: Method,
        more: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Reply, Error> {
        let mut headers = lock(&self.headers).clone();
        headers.extend(more);
        self.endpoint.request(method, None, headers, body).await
    }

    /// Ends the session if `outcome` shows that the server has.
    fn check<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        let has_session = lock(&self.headers).contains_key(headers::SESSION_ID);
        if has_session && outcome.as_ref().is_err_and(is_session_expired) {
            self.is_closed.store(true, Ordering::Relaxed);
            self.listener.on_interrupted();
        }
        outcome
    }

    async fn notify(&self, message: Vec<u8>) -> Result<(), Error> {
        match self.request(Method::POST, HeaderMap::new(), message).await?.accepted().await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => self.check(Err(error)),
            outcome => outcome,
        }
    }

    async fn close(&self) {
        let has_session = lock(&self.headers).contains_key(headers::SESSION_ID);
        self.cancellations.sent().await;
        let was_over = self.is_closed.swap(true, Ordering::Relaxed);
        self.listener.on_interrupted();
        if has_session && !was_over {
            let delete = self.request(Method::DELETE, HeaderMap::new(), Vec::new());
            let _ = timeout(CLOSE_TIMEOUT, delete).await;
        }
    }

    /// Reads the stream on GET for as long as the session lasts.
    async fn listen(self: Arc<Self>, exists: watch::Sender<Option<bool>>) {
        let mut position = StreamPosition::default();
        let mut pauses = position.backoff();
        while !self.is_closed.load(Ordering::Relaxed) {
            let has_existed = *exists.borrow() == Some(true);
            match position.resume(&self).await {
                Ok(mut events) => {
                    exists.send_replace(Some(true));
                    if has_existed && position.last_id.is_none() {
                        self.listener.on_interrupted();
                    }
                    while let Some(event) = events.next().await {
                        let Ok(event) = event else {
                            // To resume before an event that cannot be read would only fetch it again.
                            if !matches!(event, Err(Error::Connection(_))) {
                                position.last_id = None;
                            }
                            break;
                        };
                        position.advance(&event.sse);
                        let Some(data) = events::data(event.sse) else { continue };
                        match self.endpoint.intake.parse(&data, event.charge, || None).await {
                            Ok(parsed) => {
                                for message in parsed.messages.into_iter().flatten() {
                                    self.listener.on_message(message);
                                }
                            }
                            Err(error) => {
                                tracing::warn!("a message was skipped: {error}");
                                self.listener.on_interrupted();
                            }
                        }
                    }
                    pauses = position.backoff();
                }
                // A server without a route for GET says 404 too, so only a later one is an expiry.
                Err(error) if !has_existed && !error.is_transient() => {
                    exists.send_replace(Some(false));
                    return;
                }
                Err(error) => {
                    // The server may no longer know that event.
                    if error.status().is_some() {
                        position.last_id = None;
                    }
                    tracing::debug!("the server's stream is lost: {error}");
                    let _ = self.check::<()>(Err(error));
                }
            }
            sleep(pauses.next().unwrap_or(MAX_RETRY)).await;
        }
    }
}

/// How far a stream has been read.
#[derive(Default)]
struct StreamPosition {
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl StreamPosition {
    fn advance(&mut self, event: &sse_stream::Sse) {
        if let Some(id) = &event.id {
            self.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        self.retry = event.retry.map(Duration::from_millis).or(self.retry);
    }

    fn pause(&self) -> Duration {
        self.retry.unwrap_or(DEFAULT_RETRY).clamp(MIN_RETRY, Duration::from_hours(1))
    }

    /// The pauses before each try to open the stream again. None is shorter than the server asked.
    fn backoff(&self) -> impl Backoff + use<> {
        let (first, last) = (self.pause(), (self.pause() * 32).min(MAX_RETRY).max(self.pause()));
        ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(last)
            .without_max_times()
            .build()
    }

    async fn resume(&self, session: &HttpSession) -> Result<Events, Error> {
        let mut headers = HeaderMap::new();
        if let Some(id) = &self.last_id {
            headers.insert("last-event-id", id.clone());
        }
        let reply = session.request(Method::GET, headers, Vec::new()).await?;
        if reply.is_stream() {
            return Ok(reply.events());
        }
        reply.accepted().await.and(Err(Error::protocol("its reply to GET is not a stream")))
    }
}

/// A request that has been sent. Dropped before its response, it is cancelled.
struct SentRequest {
    session: Arc<HttpSession>,
    id: RequestId,
    place: Option<Place>,
    must_cancel: bool,
    events: Events,
    position: StreamPosition,
    unread: VecDeque<Result<Message, Error>>,
}

impl SentRequest {
    async fn post(mut self, headers: HeaderMap, body: Vec<u8>, opens: bool) -> Result<Self, Error> {
        let reply = self.session.request(Method::POST, headers, body).await;
        let reply = reply.inspect_err(|error| self.must_cancel &= error.status().is_none())?;
        if let Some(id) = reply.head.headers.get(headers::SESSION_ID).filter(|_| opens) {
            let mut id = id.clone();
            id.set_sensitive(true);
            lock(&self.session.headers).insert(headers::SESSION_ID, id);
        }
        if reply.is_stream() {
            self.events = reply.events();
        } else {
            self.must_cancel &= reply.head.status == StatusCode::ACCEPTED;
            let message = reply.into_message(Some(&self.id), self.place).await;
            self.unread.push_back(self.session.check(message));
        }
        Ok(self)
    }

    async fn next(&mut self) -> Option<Result<Message, Error>> {
        let mut failures = 0;
        loop {
            if let Some(message) = self.unread.pop_front() {
                self.must_cancel &=
                    !matches!(message, Ok(Message::Response(_)) | Err(Error::Rpc { .. }));
                return Some(message);
            }
            match self.events.next().await {
                Some(Ok(event)) => {
                    self.position.advance(&event.sse);
                    let intake = &self.session.endpoint.intake;
                    self.unread.extend(events::messages(event, &self.id, intake, self.place).await);
                }
                None | Some(Err(Error::Connection(_))) if self.position.last_id.is_some() => {
                    sleep(self.position.pause()).await;
                    match self.position.resume(&self.session).await {
                        Ok(events) => (self.events, failures) = (events, 0),
                        Err(error) if error.is_transient() && failures < MAX_RESUMPTIONS => {
                            (self.events, failures) = (stream::empty().boxed(), failures + 1);
                        }
                        // Never as a refusal, which would say that the request has not run.
                        Err(error) => {
                            let what = "the server's stream broke off, and cannot be resumed";
                            return Some(Err(Error::connection(what, &error)));
                        }
                    }
                }
                end => return end.and_then(Result::err).map(Err),
            }
        }
    }
}

impl Drop for SentRequest {
    fn drop(&mut self) {
        if self.must_cancel {
            let (session, cancelled) =
                (self.session.clone(), encode(&cancel::notification(self.id.clone())));
            self.session.cancellations.spawn(async move { session.notify(cancelled).await });
        }
    }
}

impl Channel for Streamable {
    fn send(&self, request: &Request, headers: &HeaderMap) -> Incoming {
        let sent = SentRequest {
            session: self.session.clone(),
            id: request.id.clone(),
            place: Place::of(&request.method),
            must_cancel: is_cancellable(request),
            events: stream::empty().boxed(),
            position: StreamPosition::default(),
            unread: VecDeque::new(),
        };
        let opens = request.method == InitializeParams::NAME;
        let sent = sent.post(headers.clone(), encode(request), opens);
        let messages =
            |sent| stream::unfold(sent, async |mut it: SentRequest| Some((it.next().await?, it)));
        sent.map_ok(messages).try_flatten_stream().boxed()
    }

    fn notify(&self, message: &Message) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.session.notify(encode(message)))
    }

    fn set_revision(&self, revision: Revision) {
        let revision = HeaderValue::from_static(revision.name());
        lock(&self.session.headers).insert(headers::PROTOCOL_VERSION, revision);
    }

    fn listen(&self) -> BoxFuture<'_, bool> {
        let (_, exists) = self.stream.get_or_init(|| {
            let (sender, exists) = watch::channel(None);
            (AbortOnDrop(tokio::spawn(self.session.clone().listen(sender)).abort_handle()), exists)
        });
        let mut exists = exists.clone();
        Box::pin(
            async move { exists.wait_for(Option::is_some).await.is_ok_and(|it| *it == Some(true)) },
        )
    }

    fn is_closed(&self) -> bool {
        self.session.is_closed.load(Ordering::Relaxed)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.session.close())
    }
}

impl Drop for Streamable {
    fn drop(&mut self) {
        let session = self.session.clone();
        crate::spawn(async move { session.close().await });
    }
}
