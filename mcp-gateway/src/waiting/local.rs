//! Following a call that is parked in this process.

use mcpbelt_client::protocol::{JsonObject, RpcError};

use super::Waiter;
use super::mirror::Mirrored;
use super::parked::{Follower, Mirror, ParkedCall, Phase};
use crate::request::RawResult;

impl Waiter {
    pub(super) async fn follow_local(&self, follower: Follower) -> RawResult {
        let call = &*follower.call;
        if let Some(refusal) = self.refusal(call.control.callee()).await {
            return refusal;
        }
        call.control.hold(false);
        call.progress.redirect(self.request.cx.notifier());
        let stopped_running = call.until(|state| !matches!(*state.phase, Phase::Running));
        self.within_wait(self.releasing_at_stop(&call.control, stopped_running)).await;
        let (phase, turn) = call.phase();
        match &*phase {
            Phase::Running => self.hand_out(&follower).await,
            Phase::Asking(questions) => {
                share(call).await;
                self.ask(&call.id, turn, questions.clone())
            }
            Phase::Ended(reply) => {
                call.mark_delivered();
                reply.clone()
            }
            Phase::Upstream(work) => self.follow_upstream(work.clone(), None, None).await,
            Phase::Cancelled => self.was_cancelled(),
        }
    }

    pub(super) async fn hand_out(&self, Follower { call, .. }: &Follower) -> RawResult {
        call.control.release();
        share(call).await;
        self.not_finished(call.id.as_str(), call.progress.latest())
    }

    pub(super) async fn cancel_local(&self, follower: Follower) -> RawResult {
        let call = &*follower.call;
        call.enter(Phase::Cancelled);
        match &*call.phase().0 {
            Phase::Upstream(work) => self.cancel_upstream(work, call.id.as_str()).await,
            Phase::Ended(_) => self.too_late_to_cancel(),
            _ => self.cancelled(),
        }
    }

    /// Returns what the host gets instead, if its answers are refused.
    pub(super) async fn answer_local(
        &self,
        call: &ParkedCall,
        turn: u32,
        answers: JsonObject,
    ) -> Result<Option<RawResult>, RpcError> {
        if let Some(refusal) = self.refusal(call.control.callee()).await {
            return Ok(Some(refusal));
        }
        // Another replica may have taken an answer that this process has not read yet.
        let first = match Mirrored::new(&self.request, &call.id).answer(turn, &answers).await {
            Ok(earlier) => earlier.unwrap_or(answers),
            Err(error) if self.request.cx.has_shared_store() => return Err(error),
            // There is no store, so the call is this process's alone.
            Err(_) => answers,
        };
        call.answer(turn, first);
        Ok(None)
    }
}

/// The host's next request may reach any replica, so the store has to know of the call first.
async fn share(call: &ParkedCall) {
    call.state.send_modify(|state| {
        if state.mirror == Mirror::Unwanted {
            state.mirror = Mirror::Wanted;
        }
    });
    call.until(|state| state.mirror != Mirror::Wanted || state.is_evicted).await;
    call.state.send_modify(|state| state.is_handed_out = true);
}
