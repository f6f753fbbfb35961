//! One round of a request: through the cache, onto the wire, and back within its time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use mcpbelt_core::internal::trace::{self, Ending, Operation, RequestSpan};
use mcpbelt_core::internal::{is_about_events, is_cacheable};
use mcpbelt_core::{
    CallToolParams, CompleteParams, DiscoverParams, ErrorCode, GetPromptParams, JsonObject,
    ListEventsParams, Message, Method, Notification, PROTOCOL_VERSION, Request, RequestMeta,
    TraceContext, excerpt,
};
use serde_json::json;

use crate::connection::Connection;
use crate::wire::{Incoming, is_complete};
use crate::{Error, cancel};

const RESEND_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2));

pub(crate) type Observer<T> = Box<dyn FnMut(&T) + Send>;

pub(crate) struct Round {
    pub(crate) connection: Arc<Connection>,
    pub(crate) method: String,
    pub(crate) params: JsonObject,
    pub(crate) meta: RequestMeta,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Option<Duration>,
    pub(crate) wants_progress: bool,
    /// The furthest that it has been said to have got.
    pub(crate) progress: Option<f64>,
    /// Each request that follows a task begins by saying again where that stands.
    pub(crate) progress_must_grow: bool,
    pub(crate) observers: Vec<Observer<Notification>>,
    pub(crate) on_outage: Option<Observer<Error>>,
    pub(crate) fresh: bool,
    pub(crate) resends: usize,
}

impl Round {
    pub(crate) fn new(connection: &Arc<Connection>, method: &str, params: JsonObject) -> Self {
        Self {
            connection: connection.clone(),
            method: method.to_owned(),
            params,
            meta: connection.meta.clone(),
            headers: HeaderMap::new(),
            timeout: None,
            // Progress keeps a long tool from timing out, whether or not anyone watches it.
            wants_progress: method == CallToolParams::NAME,
            progress: None,
            progress_must_grow: false,
            observers: Vec::new(),
            on_outage: None,
            fresh: false,
            resends: connection.limits.resends,
        }
    }

    /// Another request on behalf of this one, with its `_meta`, its headers and its time limit.
    pub(crate) fn related(&self, method: &str, params: JsonObject) -> Self {
        let (meta, headers) = (self.meta.clone(), self.headers.clone());
        Self { meta, headers, timeout: self.timeout, ..Self::new(&self.connection, method, params) }
    }

    pub(crate) fn send(&mut self) -> BoxFuture<'_, Result<JsonObject, Error>> {
        Box::pin(async move {
            // A header of its own may make it someone else's request.
            let slot = self.connection.cache.slot(&self.method, &self.params, &self.meta);
            let Some(slot) = slot.filter(|_| self.headers.is_empty()) else {
                return self.exchange(&HeaderMap::new()).await;
            };
            let token = self.connection.wire.token().await;
            let slot = slot.for_token(token.as_deref());
            if let Some(result) = slot.get().filter(|_| !self.fresh) {
                return Ok(result);
            }
            let result = self.exchange(&HeaderMap::new()).await?;
            if self.connection.wire.token().await == token {
                slot.put(&result);
            }
            Ok(result)
        })
    }

    pub(crate) async fn exchange(&mut self, mirrored: &HeaderMap) -> Result<JsonObject, Error> {
        if self.meta.traceparent.is_none()
            && let Some(context) = TraceContext::current()
        {
            context.write(&mut self.meta);
        }
        let span = operation(&self.method, &self.params).span();
        if span.is_disabled() && !trace::is_exporting() {
            return self.exchange_in_time(mirrored).await;
        }
        Box::pin(self.exchange_in_span(span, mirrored)).await
    }

    /// A call's rounds are siblings, or where it has no parent, children of the first.
    async fn exchange_in_span(
        &mut self,
        span: tracing::Span,
        mirrored: &HeaderMap,
    ) -> Result<JsonObject, Error> {
        let parent = TraceContext::of(&self.meta);
        let operation = operation(&self.method, &self.params);
        let mut span = RequestSpan::begin(span, operation, &mut self.meta);
        let outcome = span.scope(self.exchange_in_time(mirrored)).await;
        if let Some(parent) = parent {
            parent.write(&mut self.meta);
        }

        let is_tools = |result: &&JsonObject| result.contains_key("content");
        let content = || outcome.as_ref().ok().filter(is_tools).map(|it| json!(it).to_string());
        span.end(match &outcome {
            Ok(result) if result.get("isError").is_some_and(|it| it == true) => Ending::ToolFailed,
            Ok(_) => Ending::Answered(&content),
            Err(Error::Rpc { error, .. }) => Ending::Refused(error),
            Err(Error::Timeout { .. }) => Ending::Lost("timeout"),
            Err(Error::Unreachable(_) | Error::Connection(_)) => Ending::Lost("connection"),
            Err(_) => Ending::Lost("_OTHER"),
        });
        outcome
    }

    async fn exchange_in_time(&mut self, mirrored: &HeaderMap) -> Result<JsonObject, Error> {
        let after = self.timeout.unwrap_or(self.connection.limits.call_timeout);
        let connection = self.connection.clone();
        let attempts = async {
            match self.attempt(mirrored).await {
                // A server that refuses a version and yet lists it is replicas being updated.
                Err(error) if offers_our_version(&error) => self.attempt(mirrored).await,
                Err(error) if self.may_resend(&error) => {
                    Box::pin(self.resend(mirrored, error)).await
                }
                outcome => outcome,
            }
        };
        let outcome = connection.within(after, attempts).await;
        outcome.ok_or_else(|| connection.wire.timed_out(&self.method, after))?
    }

    /// The specification has a request sent again when its stream breaks. That is done where it cannot
    /// repeat an effect, nor use an answer twice. The probe's failure says something of the era.
    fn may_resend(&self, error: &Error) -> bool {
        let only_reads = match self.method.as_str() {
            DiscoverParams::NAME => false,
            CompleteParams::NAME | GetPromptParams::NAME | ListEventsParams::NAME => true,
            method => is_cacheable(method),
        };
        matches!(error, Error::Connection(_))
            && only_reads
            && !self.params.contains_key("requestState")
            && !self.params.contains_key("inputResponses")
            && !self.connection.wire.is_closed()
    }

    /// If the server stays away, the error is the first, which says why it went.
    async fn resend(&mut self, mirrored: &HeaderMap, first: Error) -> Result<JsonObject, Error> {
        for pause in RESEND_PAUSES.with_max_times(self.resends).build() {
            tokio::time::sleep(pause).await;
            match self.attempt(mirrored).await {
                Err(Error::Connection(_) | Error::Unreachable(_)) => {}
                outcome => return outcome,
            }
        }
        Err(first)
    }

    async fn attempt(&mut self, mirrored: &HeaderMap) -> Result<JsonObject, Error> {
        let mut incoming = self.open(mirrored);
        loop {
            match self.next(&mut incoming).await? {
                Message::Response(response) => {
                    let result = response.result.map_err(Error::rpc)?;
                    return Ok(self.connection.flaws.mend_result(&self.method, result));
                }
                Message::Notification(notification) => self.notify(&notification),
                Message::Request(_) => return Err(Error::protocol("it sent a request of its own")),
            }
        }
    }

    /// The result of a method that can neither ask nor become a task, without its `resultType`.
    pub(crate) fn complete(&self, mut result: JsonObject) -> Result<JsonObject, Error> {
        match (is_complete(&result), result.remove("resultType")) {
            (false, Some(kind)) => Err(Error::protocol(format_args!(
                "the result of `{}` cannot have the resultType {}",
                self.method,
                excerpt(&kind.to_string(), 60)
            ))),
            _ => Ok(result),
        }
    }

    pub(crate) fn notify(&mut self, notification: &Notification) {
        if let Notification::Progress(report) = notification {
            if self.progress.is_none_or(|furthest| report.progress > furthest) {
                self.progress = Some(report.progress);
            } else if self.progress_must_grow {
                return;
            }
        }
        self.observers.iter_mut().for_each(|observer| observer(notification));
    }

    /// Sends the request under a new id. Dropping the stream cancels it.
    pub(crate) fn open(&self, mirrored: &HeaderMap) -> Incoming {
        let id = self.connection.next_id.fetch_add(1, Ordering::Relaxed);
        let mut meta = Box::new(self.meta.clone());
        meta.progress_token = self.wants_progress.then(|| id.into());
        if is_about_events(&self.method) {
            let declared = meta.client_capabilities.take().unwrap_or_default();
            meta.client_capabilities = Some(declared.with_events());
        }
        let request = Request {
            id: id.into(),
            method: self.method.clone(),
            meta,
            params: self.params.clone(),
        };
        if let Some(layers) = &self.connection.layers {
            return layers.send(request, self.headers.clone());
        }
        let mut headers = mirrored.clone();
        headers.extend(self.headers.clone());
        self.connection.wire.send(&request, &headers)
    }

    /// The next message about the request, unless the server is silent for too long.
    pub(crate) async fn next(&mut self, incoming: &mut Incoming) -> Result<Message, Error> {
        let after = self.timeout.unwrap_or(self.connection.limits.silence);
        match self.connection.within(after, incoming.next()).await {
            Some(message) => message.unwrap_or_else(|| Err(Error::stream_ended(&self.method))),
            None => {
                cancel::as_timeout(|| *incoming = stream::empty().boxed());
                Err(self.connection.wire.timed_out(&self.method, after))
            }
        }
    }
}

fn offers_our_version(error: &Error) -> bool {
    let Error::Rpc { error, .. } = error else { return false };
    let supported = error.data.as_ref().and_then(|data| data["supported"].as_array());
    error.code == ErrorCode::UNSUPPORTED_VERSION
        && supported
            .is_some_and(|versions| versions.iter().any(|version| version == PROTOCOL_VERSION))
}

fn operation<'o>(method: &'o str, params: &'o JsonObject) -> Operation<'o> {
    Operation { is_served: false, method, params, id: None, caller: None }
}
