//! The Tokio task of a parked call: it runs the call's rounds, and keeps what comes of them for a while.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::protocol::{CallToolResult, InputRequired, JsonObject, Outcome};
use tokio::time::{sleep, timeout};

use super::Waiter;
use super::mirror::Mirrored;
use super::parked::{ParkedCall, Phase, State};
use super::registry::{ParkedCalls, footprint};
use crate::request::Request;
use crate::tools::{MAX_ROUNDS, RoundEnd, RunningRound};

/// A state without questions means "not yet".
const NOT_YET_PAUSE: Duration = Duration::from_millis(250);

/// Dropping it takes the call out of the registry.
struct Driver {
    /// The one that has made the call, whose caller and audit log its further rounds have too.
    request: Arc<Request>,
    parked: Arc<ParkedCalls>,
    call: Arc<ParkedCall>,
}

/// `round` is `None` for a call that its server holds already.
pub(super) fn spawn(waiter: &Waiter, call: &Arc<ParkedCall>, round: Option<RunningRound>) {
    let Waiter { request, parked, .. } = waiter;
    let driver = Driver { request: request.clone(), parked: parked.clone(), call: call.clone() };
    // A request may be dropped with its runtime.
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(driver.run(round));
    }
}

impl Driver {
    async fn run(self, round: Option<RunningRound>) {
        let Self { request, call, .. } = &self;
        let work = async {
            if let Some(round) = round {
                tokio::select! {
                    biased;
                    () = call.until(|state| !state.phase.is_live()) => {}
                    end = self.run_rounds(round) => call.enter(end),
                }
            }
        };
        let mirror = Mirrored::new(request, &call.id);
        tokio::select! {
            biased;
            () = self.expired() => {}
            _ = async { tokio::join!(work, mirror.keep_up(call), pending::<()>()) } => {}
        }
        self.parked.remove(call);
        let is_known = call.state.borrow().is_handed_out;
        if !is_known && let Phase::Upstream(work) = &*call.phase().0 {
            let _ = request.round().cancel(work).await;
        }
    }

    async fn run_rounds(&self, mut round: RunningRound) -> Phase {
        for _ in 0..MAX_ROUNDS {
            let asked = match round.await {
                RoundEnd::Reply(Ok(Outcome::InputRequired(asked))) => *asked,
                RoundEnd::Upstream(work) => return Phase::Upstream(work),
                RoundEnd::Reply(reply) if self.reserve(footprint(&reply)) => {
                    return Phase::Ended(reply);
                }
                RoundEnd::Reply(_) => {
                    return self.failure(
                        "The call has ended, but the gateway has no room to keep its result (the \
                         limit `parked_bytes`). What it has done stays done.",
                    );
                }
            };
            if !self.reserve(footprint(&asked)) {
                drop(Unanswered { request: &self.request, state: asked.request_state });
                return self.failure(
                    "The call was stopped, since the gateway has no room to keep its question (the \
                     limit `parked_bytes`). What it had done stays done.",
                );
            }
            let mut params = (*self.call.params).clone();
            (params.request_state, params.input_responses) = self.ask(asked).await;
            round = self.request.start_round(params, &self.call.control);
        }
        self.failure("The call was stopped, since it has asked in too many rounds.")
    }

    /// Returns the state and the answers for the next round.
    async fn ask(&self, asked: InputRequired) -> (Option<String>, Option<JsonObject>) {
        let mut unanswered = Unanswered { request: &self.request, state: asked.request_state };
        let mut answers = None;
        if let Some(questions) = asked.input_requests.filter(|all| !all.is_empty()) {
            self.call.enter(Phase::Asking(questions));
            self.call.until(|state| state.answers.is_some()).await;
            self.call.state.send_modify(|state| answers = state.answers.take());
        } else {
            sleep(NOT_YET_PAUSE).await;
        }
        (unanswered.state.take(), answers)
    }

    fn reserve(&self, bytes: usize) -> bool {
        self.parked.reserve(&self.call, bytes, &self.request.config)
    }

    fn failure(&self, why: &str) -> Phase {
        let result = self.request.rewrite_result(CallToolResult::error(why), None);
        Phase::Ended(Ok(Outcome::Complete(result)))
    }

    /// Completes when there is no more reason to run the call, or to keep it.
    async fn expired(&self) {
        let mut changes = self.call.state.subscribe();
        loop {
            let left = self.time_left(&changes.borrow_and_update());
            match left {
                Some(Duration::ZERO) => return,
                Some(left) => _ = timeout(left, changes.changed()).await,
                None => _ = changes.changed().await,
            }
        }
    }

    fn time_left(&self, state: &State) -> Option<Duration> {
        let limits = &self.request.config.limits;
        if state.is_evicted {
            Some(Duration::ZERO)
        } else if state.followers > 0 {
            None
        } else if !state.is_handed_out {
            let window = if state.is_delivered { Duration::ZERO } else { limits.parked_grace };
            Some(window.saturating_sub(state.left_at.elapsed()))
        } else if matches!(*state.phase, Phase::Running) {
            // The time-outs of its server or its script end it.
            None
        } else {
            Some(limits.parked_ttl.saturating_sub(state.changed_at.elapsed()))
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.call.enter(Phase::Cancelled);
        self.call.state.send_modify(|state| state.is_evicted = true);
        self.parked.remove(&self.call);
    }
}

/// Questions that are out. If this is dropped with their state, what waits for the answers is ended.
struct Unanswered<'r> {
    request: &'r Request,
    state: Option<String>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(state) = &self.state {
            self.request.round().abandon(state);
        }
    }
}
