//! Following a call that is parked in this process.

use mcpbelt_client::protocol::RpcError;

use super::Waiter;
use super::mirror::Mirrored;
use super::parked::{Follower, Mirror, ParkedCall, Phase};
use super::results::ask;
use crate::request::RawResult;

impl Waiter {
    pub(super) async fn follow_local(&self, follower: Follower) -> RawResult {
        let call = &*follower.call;
        if let Some(refusal) = self.refusal(call.control.callee()).await {
            return refusal;
        }
        call.control.hold(false);
        call.progress.redirect(self.request.cx.notifier());
        self.within_wait(call.until(|state| !matches!(*state.phase, Phase::Running))).await;
        let (phase, turn) = call.phase();
        match &*phase {
            Phase::Running => self.hand_out(&follower).await,
            Phase::Asking(questions) => {
                share(call).await;
                ask(&call.id, turn, questions.clone())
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

    /// Whether no other replica has given a host the result of a call that looks unattended here.
    pub(super) async fn is_still_unattended(&self, follower: &Follower) -> Result<bool, RpcError> {
        let (call, request) = (&*follower.call, &*self.request);
        let (phase, is_handed_out) = (call.phase().0, call.state.borrow().is_handed_out);
        if !is_handed_out || phase.is_live() || request.config.audience.is_one_host() {
            return Ok(true);
        }
        let mirrored = match &*phase {
            Phase::Upstream(work) => Mirrored::of_work(request, work),
            _ => Mirrored::new(request, &call.id),
        };
        // Without a store that they share there is no telling, and a new call must not be swallowed.
        let is_delivered = !request.cx.has_shared_store() || mirrored.is_delivered().await?;
        if is_delivered {
            call.state.send_modify(|state| state.is_superseded = true);
        }
        Ok(!is_delivered)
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
