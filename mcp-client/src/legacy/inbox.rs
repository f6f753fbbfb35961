//! What a legacy server sends without saying which request it is about: its own requests, changes
//! and log messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use mcpbelt_core::{
    ClientCapabilities, ErrorCode, InputRequest, JsonObject, Message, Notification, Request,
    RequestId, Response, RpcError, from_value, may_require_input, to_object,
};
use serde_json::json;
use tokio::sync::{Semaphore, broadcast, mpsc};
use tokio::time::Instant;

use super::Shared;
use crate::answers::Answerers;
use crate::lock;
use crate::transport::{Channel, Listener};

/// The key of a call's first question.
pub(super) const QUESTION: &str = "question";

/// The server's requests that are being answered outside any call. More are dropped.
const ANSWERS_AT_ONCE: usize = 64;

pub(super) struct Inbox {
    channel: Mutex<Option<Weak<dyn Channel>>>,
    calls: Mutex<HashMap<RequestId, Place>>,
    /// `None` says that changes may have been missed.
    pub(super) changes: broadcast::Sender<Option<Arc<Notification>>>,
    declared: ClientCapabilities,
    answerers: Answerers,
    answering: Arc<Semaphore>,
    asking: Arc<Stopwatch>,
    room: usize,
}

struct Place {
    messages: mpsc::Sender<Message>,
    may_ask: bool,
    wants_logs: bool,
}

/// A request's place in the inbox, given up when dropped.
pub(super) struct Seat {
    inbox: Arc<Inbox>,
    id: RequestId,
    pub(super) method: String,
    pub(super) reads_resource: bool,
    pub(super) messages: mpsc::Receiver<Message>,
}

impl Inbox {
    pub(super) fn new(edge: &Shared) -> Arc<Self> {
        let room = edge.limits.queued_notifications.clamp(1, 1 << 16);
        Arc::new(Self {
            channel: Mutex::default(),
            calls: Mutex::default(),
            changes: broadcast::Sender::new(room),
            declared: edge.hello.capabilities.clone().unwrap_or_default(),
            answerers: edge.answerers.clone(),
            answering: Arc::new(Semaphore::new(ANSWERS_AT_ONCE)),
            asking: edge.asking.clone(),
            room,
        })
    }

    pub(super) fn answer_on(&self, channel: &Arc<dyn Channel>) {
        *lock(&self.channel) = Some(Arc::downgrade(channel));
    }

    pub(super) fn seat(self: &Arc<Self>, request: &Request, wants_logs: bool) -> Seat {
        let (id, method) = (request.id.clone(), request.method.clone());
        // One place more than notifications may take, so that a question fits.
        let (sender, messages) = mpsc::channel(self.room + 1);
        let place = Place { messages: sender, may_ask: may_require_input(&method), wants_logs };
        lock(&self.calls).insert(id.clone(), place);
        Seat {
            inbox: self.clone(),
            id,
            reads_resource: method == "resources/read",
            method,
            messages,
        }
    }

    /// The question in a request, if it is one that the client has declared it can answer.
    pub(super) fn question(&self, request: &Request) -> Result<InputRequest, RpcError> {
        let question = json!({"method": request.method, "params": request.params});
        match from_value(question).map_err(|error| RpcError::invalid_params(error.to_string()))? {
            question if self.cannot_answer(&question) => {
                Err(RpcError::new(ErrorCode::METHOD_NOT_FOUND, "The client does not offer this."))
            }
            question => Ok(question),
        }
    }

    fn cannot_answer(&self, question: &InputRequest) -> bool {
        matches!(question, InputRequest::Other(_)) || self.declared.missing_for(question).is_some()
    }

    /// Answers a request that belongs to no call that could pass it on.
    pub(super) fn answer_alone(&self, request: Request) {
        let (answerers, asking) = (self.answerers.clone(), self.asking.clone());
        let question = (request.method != "ping").then(|| self.question(&request));
        self.respond(request.id, async move {
            let Some(question) = question.transpose()? else { return Ok(JsonObject::new()) };
            let _timing = asking.start();
            let answer = answerers.answer(QUESTION, question).await;
            let answer = answer.and_then(|answer| Ok(to_object(answer)?));
            answer.map_err(|cause| {
                tracing::warn!("the server's `{}` was not answered: {cause}", request.method);
                RpcError::internal("The client could not answer.")
            })
        });
    }

    pub(super) fn refuse(&self, id: RequestId, error: RpcError) {
        self.respond(id, async { Err(error) });
    }

    fn respond(
        &self,
        id: RequestId,
        result: impl Future<Output = Result<JsonObject, RpcError>> + Send + 'static,
    ) {
        let channel = lock(&self.channel).clone();
        let Ok(room) = self.answering.clone().try_acquire_owned() else {
            return tracing::warn!("a request of the server's was dropped: too many are open");
        };
        crate::spawn(async move {
            let response = Message::Response(Response { id: Some(id), result: result.await });
            if let Some(channel) = channel.and_then(|channel| channel.upgrade()) {
                let _ = channel.tell(&response).await;
            }
            drop(room);
        });
    }
}

impl Listener for Inbox {
    #[expect(deprecated, reason = "logging is deprecated, but has to work")]
    fn hear(&self, message: Message) {
        let calls = lock(&self.calls);
        let about: Vec<_> = match &message {
            Message::Notification(Notification::Progress(it)) => {
                calls.get(&it.progress_token).into_iter().collect()
            }
            Message::Notification(Notification::Log(_)) => {
                calls.values().filter(|call| call.wants_logs).collect()
            }
            Message::Notification(change) => {
                let _ = self.changes.send(Some(Arc::new(change.clone())));
                return;
            }
            Message::Request(request) => {
                // With several calls in flight, to guess could put one caller's question to another.
                let askers: Vec<_> = calls.values().filter(|call| call.may_ask).take(2).collect();
                let is_passed = request.method != "ping"
                    && matches!(askers[..], [only] if only.messages.try_send(message.clone()).is_ok());
                drop(calls);
                if !is_passed {
                    self.answer_alone(request.clone());
                }
                return;
            }
            Message::Response(_) => return,
        };
        for call in about.into_iter().filter(|call| call.messages.capacity() > 1) {
            let _ = call.messages.try_send(message.clone());
        }
    }

    fn interrupted(&self) {
        let _ = self.changes.send(None);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.inbox.calls).remove(&self.id);
        while let Ok(message) = self.messages.try_recv() {
            if let Message::Request(request) = message {
                self.inbox.answer_alone(request);
            }
        }
    }
}

/// Adds up the time during which a handler has a question that no call is parked for.
#[derive(Default)]
pub(super) struct Stopwatch(Mutex<Laps>);

#[derive(Default)]
struct Laps {
    open: usize,
    since: Option<Instant>,
    before: Duration,
}

struct Timing(Arc<Stopwatch>);

impl Stopwatch {
    fn start(self: Arc<Self>) -> Timing {
        let mut laps = lock(&self.0);
        laps.open += 1;
        laps.since.get_or_insert_with(Instant::now);
        drop(laps);
        Timing(self)
    }

    pub(super) fn total(&self) -> Duration {
        let laps = lock(&self.0);
        laps.before + laps.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        let mut laps = lock(&self.0.0);
        laps.open -= 1;
        if laps.open == 0 {
            let lap = laps.since.take().map(|since| since.elapsed());
            laps.before += lap.unwrap_or_default();
        }
    }
}
