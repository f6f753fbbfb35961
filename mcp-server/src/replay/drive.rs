//! Polling a handler until it finishes or is stuck on a question, and ending it gently if neither.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll};

use mcpbelt_core::{InputRequired, Outcome};

use super::Phase;
use crate::handler::Run;
use crate::{Context, ToolError};

pub(crate) struct Drive<R: 'static> {
    cx: Context,
    /// `None` once it has finished.
    handler: Option<Run<R>>,
    /// The state that a raw handler was started with, and needs again when it is replayed.
    own_state: Option<String>,
}

impl<R> Drive<R> {
    pub(crate) fn new(cx: Context, handler: Run<R>, own_state: Option<String>) -> Self {
        Self { cx, handler: Some(handler), own_state }
    }
}

impl<R> Future for Drive<R> {
    type Output = Result<Outcome<R>, ToolError>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        // Taken out while it is polled, so that a handler that panics is never polled again.
        let mut handler = self.handler.take().expect("a finished future is not polled again");
        if let Poll::Ready(output) = handler.as_mut().poll(task) {
            return Poll::Ready(output);
        }
        let mut round = self.cx.0.round.lock();
        if round.steps_running == 0 && !round.open.is_empty() {
            let mut asked = InputRequired::new().input_requests(std::mem::take(&mut round.open));
            asked.request_state.clone_from(&self.own_state);
            round.phase = Phase::Settling;
            return Poll::Ready(Ok(asked.into()));
        }
        round.driver = Some(task.waker().clone());
        drop(round);
        self.handler = Some(handler);
        Poll::Pending
    }
}

impl<R> Drop for Drive<R> {
    fn drop(&mut self) {
        let round = &self.cx.0.round;
        match self.handler.take().filter(|_| round.lock().steps_running > 0) {
            Some(handler) => {
                round.enter(Phase::Settling);
                self.cx.0.server.0.runtime.spawn(Box::pin(settle(self.cx.clone(), handler)));
            }
            None => round.enter(Phase::Over),
        }
    }
}

/// Lets the steps in flight finish, so that a disconnect does not leave one half done.
fn settle<R>(cx: Context, mut handler: Run<R>) -> impl Future<Output = ()> {
    let shutdown_waits = cx.0.server.0.shared.shutdown.hold();
    async move {
        let (server, round) = (&cx.0.server.0, &cx.0.round);
        let settled = poll_fn(move |task| {
            let finished = handler.as_mut().poll(task).is_ready();
            let mut round = round.lock();
            round.driver = Some(task.waker().clone());
            if finished || round.steps_running == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        if server.runtime.within(server.limits.step_grace, settled).await.is_none() {
            tracing::warn!("a step was cut off after its caller left, at the limit `step_grace`");
        }
        round.enter(Phase::Over);
        drop(shutdown_waits);
    }
}
