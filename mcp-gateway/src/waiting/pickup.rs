//! Going on with a call of this process that a new one is the same as, unless its result has been had.

use mcpbelt_client::protocol::RpcError;

use super::Waiter;
use super::mirror::Mirrored;
use super::parked::{Follower, ParkedCall, Phase};
use crate::request::RawResult;

/// Whether a call that looks unattended here still owes its host a result.
enum Owed {
    Yes,
    No,
    /// If it has ended, a host may have had its result, or has long stopped waiting for that.
    IfRunning,
}

impl Waiter {
    /// `None` if the new call is not its retry after all.
    pub(super) async fn pick_up(&self, follower: Follower) -> Option<RawResult> {
        let call = follower.call.clone();
        let reply = match (self.is_owed(&call).await, &*call.phase().0) {
            (Err(error), _) => Some(Err(error)),
            (Ok(Owed::Yes), _) => Some(self.follow_local(follower).await),
            (Ok(Owed::IfRunning), Phase::Upstream(work)) => self.follow_if_running(work).await,
            (Ok(Owed::IfRunning | Owed::No), _) => None,
        };
        if reply.is_none() {
            call.state.send_modify(|state| state.is_superseded = true);
        }
        reply
    }

    async fn is_owed(&self, call: &ParkedCall) -> Result<Owed, RpcError> {
        let (request, phase) = (&*self.request, call.phase().0);
        if phase.is_live() {
            return Ok(Owed::Yes);
        }
        if call.state.borrow().is_handed_out && !request.config.audience.is_one_host() {
            // Without a store that replicas share there is no telling, and a new call must not be swallowed.
            if !request.cx.has_shared_store() {
                return Ok(Owed::IfRunning);
            }
            let mirrored = match &*phase {
                Phase::Upstream(work) => Mirrored::of_work(request, work),
                _ => Mirrored::new(request, &call.id),
            };
            if mirrored.is_delivered().await? {
                return Ok(Owed::No);
            }
        }
        let is_recent = call.state.borrow().is_recent(&request.config.limits);
        Ok(if is_recent { Owed::Yes } else { Owed::IfRunning })
    }
}
