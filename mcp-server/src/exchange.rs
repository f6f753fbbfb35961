//! One request as a transport sees it: some notifications, then the reply.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use mcpbelt_core::Notification;

use crate::{Reply, Request, Server, lock};

/// Drives a request's handler. Nothing is spawned: the handler runs when this is polled, waits
/// when the client does not read, and is cancelled when this is dropped.
pub(crate) struct Exchange {
    outbox: Option<Arc<Outbox>>,
    handler: Option<BoxFuture<'static, Reply>>,
    reply: Option<Reply>,
    /// A subscription may drop nothing, so it runs only when all that it sent has been taken.
    paced: bool,
}

pub(crate) enum Output {
    Notification(Box<Notification>),
    Reply(Reply),
}

impl Exchange {
    /// `streams` is whether the transport can carry notifications before the reply.
    pub(crate) fn new(server: Server, mut request: Request, streams: bool) -> Self {
        let paced = request.method == "subscriptions/listen";
        let wanted =
            paced || request.meta.progress_token.is_some() || request.meta.log_level.is_some();
        let outbox = (streams && wanted).then(Arc::<Outbox>::default);
        request.outbox.clone_from(&outbox);
        let handler = Box::pin(async move { server.handle(request).await });
        Self { outbox, handler: Some(handler), reply: None, paced }
    }
}

impl Stream for Exchange {
    type Item = Output;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Output>> {
        let Self { outbox, handler, reply, paced } = &mut *self;
        let queued = |cx: &Context| outbox.as_ref()?.pop(cx.waker());
        if *paced && let Some(notification) = queued(cx) {
            return Poll::Ready(Some(notification));
        }
        if let Some(running) = handler
            && let Poll::Ready(finished) = running.as_mut().poll(cx)
        {
            (*handler, *reply) = (None, Some(finished));
            outbox.iter().for_each(|outbox| outbox.close());
        }
        match queued(cx).or_else(|| reply.take().map(Output::Reply)) {
            None if handler.is_some() => Poll::Pending,
            output => Poll::Ready(output),
        }
    }
}

/// The notifications of one request that have not been sent yet.
#[derive(Default)]
pub(crate) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Notification>,
    reader: Option<Waker>,
    last_progress: Option<f64>,
    closed: bool,
}

impl Outbox {
    /// Queues a notification, from any thread. It never waits: once `room` are waiting, progress
    /// replaces older progress, and anything else is dropped.
    pub(crate) fn push(&self, notification: Notification, room: usize) {
        let mut queue = lock(&self.0);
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
                    queue.waiting.retain(|older| !matches!(older, Notification::Progress(_)));
                }
            }
            _ if is_full => return,
            _ => {}
        }
        queue.waiting.push_back(notification);
        let reader = queue.reader.take();
        drop(queue);
        reader.into_iter().for_each(Waker::wake);
    }

    fn pop(&self, reader: &Waker) -> Option<Output> {
        let mut queue = lock(&self.0);
        let next = queue.waiting.pop_front();
        if next.is_none() {
            queue.reader = Some(reader.clone());
        }
        next.map(|notification| Output::Notification(Box::new(notification)))
    }

    /// Nothing may follow the reply, even from a thread that the handler left running.
    fn close(&self) {
        lock(&self.0).closed = true;
    }
}
