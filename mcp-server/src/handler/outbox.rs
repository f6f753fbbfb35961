//! What a request sends before its reply.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use mcpbelt_core::{Notification, RequestId};

use super::Reply;
use crate::base::{Services, lock, write_json};

pub(crate) enum Output {
    Notification(Box<Notification>),
    Reply(RequestId, Reply),
    /// A question for a legacy client.
    Request(Box<mcpbelt_core::Request>),
    /// The reply to a legacy client.
    Written(Vec<u8>),
    /// An event with an id, from which a legacy client can resume. It need not have a message.
    Event(String, Option<Box<Self>>),
}

impl Output {
    /// Appends the message, on one line.
    pub(crate) fn write(self, out: &mut Vec<u8>, services: &Services) {
        match self {
            Self::Notification(notification) => write_json(out, &notification),
            Self::Reply(id, reply) => reply.write(out, &id, Some(services)),
            Self::Request(request) => write_json(out, &request),
            Self::Written(reply) => out.extend_from_slice(&reply),
            Self::Event(_, message) => message.into_iter().for_each(|it| it.write(out, services)),
        }
    }

    pub(crate) fn is_reply(&self) -> bool {
        matches!(self, Self::Reply(..) | Self::Written(_))
    }
}

/// What one request has to say before its reply, and has not sent yet.
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    pub(super) services: Arc<Services>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Output>,
    reader: Option<Waker>,
    last_progress: Option<f64>,
    closed: bool,
}

impl Outbox {
    pub(crate) fn new(services: Arc<Services>) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), services })
    }

    /// Queues a notification, from any thread. It never waits: once `room` are waiting, progress
    /// replaces older progress, and anything else is dropped.
    pub(crate) fn push(&self, notification: Notification, room: usize) {
        let mut queue = lock(&self.queue);
        let is_full = queue.waiting.len() >= room;
        match &notification {
            _ if queue.closed => return,
            Notification::Progress(report) => {
                // The specification requires progress to grow.
                if queue.last_progress.is_some_and(|last| report.progress <= last) {
                    return;
                }
                queue.last_progress = Some(report.progress);
                if is_full {
                    queue.waiting.retain(|older| {
                        !matches!(older, Output::Notification(it) if matches!(**it, Notification::Progress(_)))
                    });
                }
            }
            _ if is_full => return,
            _ => {}
        }
        queue.waiting.push_back(Output::Notification(Box::new(notification)));
        let reader = queue.reader.take();
        drop(queue);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    /// Queues a message and yields, which in a paced exchange lasts until it has been taken.
    pub(crate) async fn send(&self, message: Output) {
        let mut message = Some(message);
        poll_fn(|cx| {
            let Some(message) = message.take() else { return Poll::Ready(()) };
            let mut queue = lock(&self.queue);
            if !queue.closed {
                queue.waiting.push_back(message);
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    pub(crate) fn pop(&self, reader: &Waker) -> Option<Output> {
        let mut queue = lock(&self.queue);
        let next = queue.waiting.pop_front();
        if next.is_none() {
            queue.reader = Some(reader.clone());
        }
        next
    }

    /// Nothing may follow the reply, even from a thread that the handler left running.
    pub(crate) fn close(&self) {
        lock(&self.queue).closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.queue).closed
    }
}
