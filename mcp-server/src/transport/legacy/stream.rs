//! A call's stream over HTTP, which may break and be resumed on any replica.
//!
//! A call that has become a task needs nothing of this process: the event's id names the task, and
//! the next replica follows it. Any other call goes on here, and leaves in notes what its client has
//! missed, for `resume` to read.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::{FutureExt, StreamExt};
use mcpbelt_core::Notification;
use mcpbelt_core::internal::legacy::TASK_RESULT;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use super::cursor::{Cursor, last_event_id};
use super::{Session, running};
use crate::handler::{Departure, Outbox, Output, Presence, Reply, Request};
use crate::transport::exchange::Exchange;

/// A task that is quicker than this is answered in plain JSON.
const WORTH_RESUMING: Duration = Duration::from_millis(100);

/// How often a call shows a resumed stream that it lives, and for how long that counts.
const HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

/// How long what a client has missed waits for it.
const MISSED_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// Completes when the client's connection is gone.
pub(crate) type HangUp = oneshot::Receiver<()>;

/// What a call has for a client whose stream broke. Each is the JSON of a message.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Missed {
    /// The call lives, and this is its latest progress.
    Alive(Option<(f64, String)>),
    /// Its latest question, and how many that makes.
    Question(u32, String),
    /// Its reply, or none since it was cancelled.
    Reply(Option<String>),
    /// The id of the task that it has become.
    Task(String),
}

pub(super) fn resumed(stream: &str) -> String {
    format!("resumed {stream}")
}

pub(super) fn missed(stream: &str) -> String {
    format!("missed {stream}")
}

/// The sending end of a stream.
pub(super) struct Events<'s> {
    pub(super) session: &'s Session,
    pub(super) wire: Option<&'s Outbox>,
    pub(super) cursor: Cursor,
    /// Whether the client has been sent an id.
    pub(super) is_resumable: bool,
}

impl Events<'_> {
    /// `None` sends only an id, to a client whose revision allows for that.
    pub(super) async fn send(&mut self, message: Option<Output>) {
        let (session, runtime) = (self.session, &*self.session.services().runtime);
        let is_understood = message.is_some() || session.params.revision.has_priming_events();
        let Some(wire) = self.wire.filter(|_| is_understood) else { return };
        if self.cursor.stream.is_empty() {
            self.cursor.stream = runtime.random_id();
        }
        let can_resume = session.params.id.is_some() && session.can_keep_notes();
        match (self.cursor.event_id(runtime).filter(|_| can_resume), message) {
            (Some(id), message) => {
                self.is_resumable = true;
                wire.send(Output::Event(id, message.map(Box::new))).await;
            }
            (None, Some(message)) => wire.send(message).await,
            (None, None) => {}
        }
    }

    /// Returns whether the client has not had as much yet.
    pub(super) fn advance(&mut self, progress: f64) -> bool {
        let has_grown = self.cursor.progress.is_none_or(|last| progress > last);
        self.cursor.progress = has_grown.then_some(progress).or(self.cursor.progress);
        has_grown
    }

    /// The stream's last event.
    pub(super) fn end(&self, reply: Option<Output>) -> Option<Output> {
        let is_understood = reply.is_some() || self.session.params.revision.has_priming_events();
        if !self.is_resumable || !is_understood {
            return reply;
        }
        // `tasks/result` has to block until its task ends, which it can do on another connection.
        let is_passing =
            matches!(&reply, Some(Output::Reply(_, Reply::Error(it))) if it.is_retryable());
        if self.cursor.blocks && is_passing {
            return None;
        }
        Some(Output::Event(last_event_id(&*self.session.services().runtime), reply.map(Box::new)))
    }
}

impl Session {
    /// As [`answer`](Self::answer), for a client that may hang up and come back.
    pub(crate) async fn answer_resumably(
        self: &Arc<Self>,
        request: Request,
        wire: Option<&Outbox>,
        hang_up: HangUp,
    ) -> Option<Output> {
        let token = request.meta.progress_token.clone();
        let mut cursor = Cursor::new(&*self.services().runtime, request.id.clone(), token);
        cursor.blocks = request.method == TASK_RESULT;
        let events = Events { session: self, wire, cursor, is_resumable: false };
        self.stream_call(request, events, hang_up).await
    }

    pub(super) async fn stream_call(
        self: &Arc<Self>,
        mut request: Request,
        events: Events<'_>,
        hang_up: HangUp,
    ) -> Option<Output> {
        self.modernize(&mut request);
        self.attend(&mut request, events.cursor.began());
        let caller = request.presence.is_some().then(|| Box::new(request.without_params()));
        let (session, outbox) = (self.clone(), events.wire.map(|_| self.outbox()));
        let mut call = Exchange::paced(outbox.clone(), |outbox| async move {
            session.answer_modernized(request, outbox.as_deref()).await
        });
        let first = match call.next().now_or_never() {
            Some(reply) if reply.as_ref().is_none_or(Output::is_reply) => return events.end(reply),
            first => first.flatten(),
        };
        let stream = Stream { events, call, outbox, caller, question: None };
        Box::pin(stream.run(first, hang_up)).await
    }
}

/// A call that did not finish at once.
struct Stream<'s> {
    events: Events<'s>,
    call: Exchange,
    /// What the call sends through.
    outbox: Option<Arc<Outbox>>,
    /// A copy of the request, if that may become a task.
    caller: Option<Box<Request>>,
    /// The latest, which may have been lost on the way.
    question: Option<String>,
}

/// Completes once the call follows a task.
async fn task_of(presence: Option<Arc<Presence>>) -> String {
    let Some(mut task) = presence.map(|it| it.task.subscribe()) else { return pending().await };
    let known = task.wait_for(Option::is_some).await.ok().and_then(|task| task.clone());
    let Some(task) = known else { return pending().await };
    task
}

impl Stream<'_> {
    fn presence(&self) -> Option<Arc<Presence>> {
        self.caller.as_ref()?.presence.clone()
    }

    fn to_json(&self, message: Output) -> String {
        let mut json = Vec::new();
        message.write(&mut json, self.events.session.services());
        String::from_utf8_lossy(&json).into_owned()
    }

    async fn run(mut self, first: Option<Output>, mut hang_up: HangUp) -> Option<Output> {
        let session = self.events.session;
        let (runtime, limits) = (&session.services().runtime, &session.services().limits);
        if first.is_some() {
            self.forward(first).await;
        }
        let (task, is_open) = (task_of(self.presence()), self.events.is_resumable);
        let mut is_task = pin!(
            async {
                task.await;
                runtime.sleep(if is_open { Duration::ZERO } else { WORTH_RESUMING }).await;
            }
            .fuse()
        );
        // This is when a silent reply becomes a stream.
        let mut silence = runtime.sleep(limits.keep_alive).fuse();
        let (mut is_listening, mut is_resumed) = (false, pin!(Fuse::terminated()));
        loop {
            if self.events.is_resumable && !std::mem::replace(&mut is_listening, true) {
                let subject = resumed(&self.events.cursor.stream);
                is_resumed.set(async move { session.ended(&subject, "").await }.fuse());
            }
            let message = tokio::select! {
                biased;
                _ = &mut hang_up => break,
                // The client has noticed a break that this end has not.
                () = &mut is_resumed => break,
                next = self.call.next() => match next {
                    Some(message) if !message.is_reply() => Some(message),
                    reply => return self.events.end(reply),
                },
                () = &mut is_task => None,
                () = &mut silence => None,
            };
            self.forward(message).await;
        }
        is_task.set(Fuse::terminated());
        self.go_on_alone(is_resumed).await;
        None
    }

    async fn forward(&mut self, mut message: Option<Output>) {
        let task = self.caller.as_ref().and_then(|caller| caller.followed_task());
        self.events.cursor.task = task.or(self.events.cursor.task.take());
        match &message {
            Some(Output::Notification(it)) => {
                if let Notification::Progress(report) = &**it
                    && !self.events.advance(report.progress)
                {
                    message = None;
                }
            }
            Some(Output::Request(question)) => {
                self.events.cursor.questions += 1;
                self.question = Some(json!(question).to_string());
            }
            _ => {}
        }
        self.events.send(message).await;
    }

    /// Runs the call until it ends or has become a task.
    async fn go_on_alone(mut self, mut is_resumed: impl FusedFuture<Output = ()> + Unpin) {
        let runtime = &self.events.session.services().runtime;
        if let Some(outbox) = self.outbox.as_ref().filter(|_| !self.events.is_resumable) {
            outbox.close();
        }
        if let Some(question) = self.question.take() {
            self.leave("question", Missed::Question(self.events.cursor.questions, question)).await;
        }
        let (mut task, mut progress) = (pin!(task_of(self.presence())), None);
        let is_awaited = self.events.is_resumable && is_resumed.is_terminated();
        let mut beat =
            if is_awaited { runtime.sleep(Duration::ZERO).fuse() } else { Fuse::terminated() };
        let task = loop {
            tokio::select! {
                biased;
                next = self.call.next() => match next {
                    Some(Output::Notification(it)) => {
                        if let Notification::Progress(report) = &*it {
                            progress = Some((report.progress, json!(it).to_string()));
                        }
                    }
                    Some(Output::Request(question)) => {
                        self.events.cursor.questions += 1;
                        let question = Missed::Question(self.events.cursor.questions, json!(question).to_string());
                        self.leave("question", question).await;
                    }
                    reply => {
                        let reply = Missed::Reply(reply.map(|reply| self.to_json(reply)));
                        return self.leave("end", reply).await;
                    }
                },
                task = &mut task => break task,
                () = &mut is_resumed => beat = runtime.sleep(Duration::ZERO).fuse(),
                () = &mut beat => {
                    self.leave("alive", Missed::Alive(progress.clone())).await;
                    beat = runtime.sleep(HEARTBEAT).fuse();
                }
            }
        };
        self.leave_task(task).await;
    }

    /// Stops following, so that a retry or a resumed stream can. A client may hang up first and cancel
    /// afterwards, so that is still listened for.
    async fn leave_task(mut self, task: String) {
        let (session, services) = (self.events.session, self.events.session.services());
        let Some(mut caller) = self.caller.take() else { return };
        caller.departure().set(Departure::Disconnected);
        caller.presence = None;
        let may_be_cancelled = !self.events.cursor.blocks && session.params.id.is_some();
        let unattended = async {
            self.call.stop();
            if self.events.cursor.task.is_none() {
                self.leave("end", Missed::Task(task.clone())).await;
            }
            if may_be_cancelled {
                services.runtime.sleep(services.limits.unattended_grace).await;
            }
        };
        // A time-out is left for a replica that the stream has moved to.
        let cancellation = running(&caller.id, Departure::Cancelled);
        tokio::select! {
            biased;
            () = session.ended(&cancellation, ""), if may_be_cancelled => {}
            _ = services.shutdown.unless_begun(unattended) => return,
        }
        let _ = session.cancel_task(&caller, &task).await;
    }

    /// A failure is in the log, and a client that comes back is told that its call was lost.
    fn leave(&self, key: &'static str, what: Missed) -> impl Future<Output = ()> + use<'_> {
        let (session, subject) = (self.events.session, missed(&self.events.cursor.stream));
        let ttl = if matches!(what, Missed::Alive(_)) { SIGN_OF_LIFE } else { MISSED_LIFETIME };
        let is_resumable = self.events.is_resumable;
        async move {
            if is_resumable {
                let _ = session.write(&subject, key, &json!(what).to_string(), ttl).await;
            }
        }
    }
}
