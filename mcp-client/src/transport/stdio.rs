//! Reaching a server that is a child process: many requests share its two pipes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use mcpbelt_core::{Cancelled, Message, Notification, Request, RequestId};
use tokio::process::Command;
use tokio::sync::mpsc;

use super::child::{self, Child};
use super::{Incoming, Transport, Wire, encode};
use crate::{Error, Limits, lock};

/// A server that is started as a child process, and ended with its own children when the client
/// is closed or dropped.
#[must_use]
pub struct Stdio {
    command: Command,
    show_stderr: bool,
}

impl Stdio {
    /// Runs `program` directly, not through a shell.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { command: Command::new(program), show_stderr: false }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Sets an environment variable. The child also inherits this process's.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it in this folder.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Copies its stderr to ours. Either way, the last lines appear in the error if it ends.
    pub fn show_stderr(mut self, show: bool) -> Self {
        self.show_stderr = show;
        self
    }
}

impl From<Stdio> for Transport {
    fn from(Stdio { mut command, show_stderr }: Stdio) -> Self {
        Self::new(move |limits: &Limits| {
            // Inherited, this would make a server built on our own crate listen instead.
            if !command.as_std().get_envs().any(|(name, _)| name == "MCPBELT_LISTEN") {
                command.env_remove("MCPBELT_LISTEN");
            }
            let waiting = Arc::new(Waiting {
                room: limits.queued_notifications,
                calls: Mutex::new(Ok(HashMap::new())),
            });
            let child = child::start(command, show_stderr, limits.message_bytes, waiting.clone())?;
            Ok(Pipes { child, waiting })
        })
    }
}

struct Pipes {
    child: Child,
    waiting: Arc<Waiting>,
}

/// The requests that wait for the child, or why there will be no more replies.
pub(super) struct Waiting {
    calls: Mutex<Result<HashMap<RequestId, Call>, String>>,
    room: usize,
}

struct Call {
    messages: mpsc::Sender<Result<Message, Error>>,
    wants_logs: bool,
    /// The request, until it is written. One that is cancelled before that is never sent.
    unsent: Option<Vec<u8>>,
}

impl Wire for Pipes {
    fn send(&self, request: &Request, _: &HeaderMap) -> Incoming {
        // One place more than the limit, so that the last message always fits.
        let (messages, mut received) = mpsc::channel(self.waiting.room.clamp(1, 1 << 24) + 1);
        let call = Call {
            messages,
            wants_logs: request.meta.log_level.is_some(),
            unsent: Some(encode(request)),
        };
        match &mut *lock(&self.waiting.calls) {
            Ok(calls) => calls.insert(request.id.clone(), call),
            Err(gone) => return stream::iter([Err(Error::Connection(gone.clone()))]).boxed(),
        };
        let _ = self.child.stdin.send(Outgoing::Request(request.id.clone()));
        let cancel = CancelOnDrop {
            id: request.id.clone(),
            waiting: self.waiting.clone(),
            stdin: self.child.stdin.clone(),
        };
        let messages = stream::poll_fn(move |cx| {
            let _lives_as_long_as_the_stream = &cancel;
            received.poll_recv(cx)
        });
        messages.boxed()
    }

    fn has_headers(&self) -> bool {
        false
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.child.end())
    }
}

struct CancelOnDrop {
    id: RequestId,
    waiting: Arc<Waiting>,
    stdin: mpsc::UnboundedSender<Outgoing>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let call = lock(&self.waiting.calls).as_mut().ok().and_then(|calls| calls.remove(&self.id));
        if call.is_some_and(|call| call.unsent.is_none()) {
            let _ = self.stdin.send(Outgoing::Cancellation(self.id.clone()));
        }
    }
}

/// What is to be written to the child.
pub(super) enum Outgoing {
    Request(RequestId),
    Cancellation(RequestId),
}

impl Waiting {
    /// The message to write, if it is still wanted.
    pub(super) fn take(&self, outgoing: Outgoing) -> Option<Vec<u8>> {
        match outgoing {
            Outgoing::Request(id) => lock(&self.calls).as_mut().ok()?.get_mut(&id)?.unsent.take(),
            Outgoing::Cancellation(id) => {
                Some(encode(&Notification::Cancelled(Cancelled::new(id))))
            }
        }
    }

    /// Hands a message to the request that it is about. One about no request is dropped.
    pub(super) fn deliver(&self, message: Message) {
        let Ok(calls) = &mut *lock(&self.calls) else { return };
        match message {
            Message::Response(ref response) => {
                // An error without an id can only be about the request, if there is just one.
                let only = || calls.keys().next().filter(|_| calls.len() == 1).cloned();
                if let Some(call) =
                    response.id.clone().or_else(only).and_then(|id| calls.remove(&id))
                {
                    let _ = call.messages.try_send(Ok(message));
                }
            }
            Message::Notification(notification) => self.notify(calls, notification),
            Message::Request(request) => {
                tracing::debug!("a request was ignored: {}", request.method)
            }
        }
    }

    #[expect(deprecated, reason = "logging is deprecated, but has to work")]
    fn notify(&self, calls: &HashMap<RequestId, Call>, notification: Notification) {
        let about = match &notification {
            Notification::Progress(progress) => calls.get(&progress.progress_token),
            Notification::Cancelled(cancelled) => calls.get(&cancelled.request_id),
            other => other.subscription_id().and_then(|id| calls.get(&id)),
        };
        let is_log = matches!(notification, Notification::Log(_));
        let logged = is_log.then(|| calls.values().filter(|call| call.wants_logs));
        for call in about.into_iter().chain(logged.into_iter().flatten()) {
            // Progress and logs can be spared. A change cannot, so its reader is told of the loss.
            let _ = if call.messages.capacity() > 1 {
                call.messages.try_send(Ok(Message::Notification(notification.clone())))
            } else if notification.subscription_id().is_some() {
                call.messages
                    .try_send(Err(Error::Limit { name: "queued_notifications", value: self.room }))
            } else {
                continue;
            };
        }
    }

    /// Fails one request, whose reply could not be read.
    pub(super) fn fail(&self, id: &RequestId, error: Error) {
        if let Some(call) = lock(&self.calls).as_mut().ok().and_then(|calls| calls.remove(id)) {
            let _ = call.messages.try_send(Err(error));
        }
    }

    /// Fails every request, now and from now on.
    pub(super) fn fail_all(&self, why: &str) {
        let calls = std::mem::replace(&mut *lock(&self.calls), Err(why.to_owned()));
        for call in calls.into_iter().flat_map(HashMap::into_values) {
            let _ = call.messages.try_send(Err(Error::Connection(why.to_owned())));
        }
    }
}
