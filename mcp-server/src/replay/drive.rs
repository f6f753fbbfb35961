//! Polling a handler until it finishes or has to wait, and ending it gently if neither.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{self, Poll};
use std::time::SystemTime;

use mcpbelt_core::{InputRequest, Outcome};

use super::Phase;
use super::round::RoundState;
use crate::handler::Run;
use crate::{Context, ToolError};

pub(crate) struct Drive<R: 'static> {
    cx: Context,
    /// `None` once it has stopped.
    handler: Option<Run<R>>,
}

/// How a run ends.
pub(crate) enum Stop<R> {
    Returned(Result<Outcome<R>, ToolError>),
    Asks(BTreeMap<String, InputRequest>),
    /// Only in a task.
    Sleeps(SystemTime),
    /// It is ready to go on elsewhere: a request as a task, or a task on another worker.
    Yields,
}

impl<R> Drive<R> {
    pub(crate) fn new(cx: Context, handler: Run<R>) -> Self {
        Self { cx, handler: Some(handler) }
    }
}

impl RoundState {
    /// Why a handler that is not ready will never be.
    fn stop<R>(&mut self) -> Option<Stop<R>> {
        if self.steps_running > 0 {
            None
        } else if let Some(fault) = self.fault.take() {
            Some(Stop::Returned(Err(fault.into())))
        } else if !self.open.is_empty() {
            Some(Stop::Asks(std::mem::take(&mut self.open)))
        } else if self.phase == Phase::Yielding && !self.is_mid_turn {
            Some(Stop::Yields)
        } else {
            // A short sleep is a `None`, which comes before any end.
            self.sleeps.values().min().copied().flatten().map(Stop::Sleeps)
        }
    }
}

impl<R> Future for Drive<R> {
    type Output = Stop<R>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Stop<R>> {
        // Taken out while it is polled, so that a handler that panics is never polled again.
        let mut handler = self.handler.take().expect("a finished future is not polled again");
        if let Poll::Ready(output) = handler.as_mut().poll(task) {
            return Poll::Ready(Stop::Returned(output));
        }
        let mut round = self.cx.0.round.lock();
        if let Some(stop) = round.stop() {
            round.phase = round.phase.max(Phase::Settling);
            return Poll::Ready(stop);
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
        let has_steps_to_settle =
            |round: &RoundState| round.steps_running > 0 && round.phase < Phase::Over;
        match self.handler.take().filter(|_| has_steps_to_settle(&round.lock())) {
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
