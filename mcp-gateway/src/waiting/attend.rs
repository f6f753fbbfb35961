//! Running a call inside its request, and parking it if that ends first.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mcpbelt_client::protocol::CallToolParams;
use mcpbelt_client::toolbox::{CallControl, Callee};
use mcpbelt_server::Departure;
use tokio::time::timeout;

use super::parked::{Follower, Phase};
use super::slow::SlowCall;
use super::{Waiter, drive};
use crate::request::RawResult;
use crate::tools::{RoundEnd, RunningRound};

/// No host times out sooner.
const SLOW_AFTER: Duration = Duration::from_secs(1);

/// A call that its request still waits for. If that is dropped, the call is parked for a retry.
struct Attended<'w> {
    waiter: &'w Waiter,
    params: Arc<CallToolParams>,
    control: Arc<CallControl>,
    /// `None` once it has ended or is parked.
    round: Option<RunningRound>,
    slow: Option<SlowCall<'w>>,
}

impl Waiter {
    pub(super) async fn attend(&self, params: CallToolParams) -> RawResult {
        let control = Arc::<CallControl>::default();
        let round = Some(self.request.start_round(params.clone(), &control));
        let mut call =
            Attended { waiter: self, params: Arc::new(params), control, round, slow: None };
        let mut end = self.within_wait(call.run()).await;
        if end.is_none() && !call.is_for_view() {
            call.control.release();
            // Work that its server can hold is let go at once.
            end = call.end().now_or_never();
        }
        let end = match end {
            Some(end) => end,
            None => match call.park() {
                Some(follower) => return Box::pin(self.hand_out(&follower)).await,
                None => call.end().await,
            },
        };
        match end {
            RoundEnd::Reply(reply) => reply,
            RoundEnd::Upstream(work) => {
                // Only so that the same call finds it, instead of starting it again.
                let phase = Phase::Upstream(work.clone());
                if let Some(follower) = call.register() {
                    follower.call.enter(phase);
                    drive::spawn(self, &follower.call, None);
                }
                Box::pin(self.leave_upstream(work)).await
            }
        }
    }
}

impl Attended<'_> {
    async fn run(&mut self) -> RoundEnd {
        if let Ok(end) = timeout(SLOW_AFTER, self.end()).await {
            return end;
        }
        let Waiter { request, parked, .. } = self.waiter;
        self.slow = Some(parked.slow.add(request, &self.params));
        self.end().await
    }

    async fn end(&mut self) -> RoundEnd {
        let end = self.round.as_mut().expect("a round that has ended is not waited for").await;
        self.round = None;
        end
    }

    fn is_for_view(&self) -> bool {
        self.control.callee() == Some(&Callee::View)
    }

    /// `None` if nothing can be left in this process, or there is no room.
    fn register(&self) -> Option<Follower> {
        let Waiter { request, parked, .. } = self.waiter;
        if request.cx.is_serverless() || self.is_for_view() {
            return None;
        }
        parked.add(request, self.params.clone(), self.control.clone())
    }

    fn park(&mut self) -> Option<Follower> {
        let follower = self.register()?;
        drive::spawn(self.waiter, &follower.call, self.round.take());
        Some(follower)
    }
}

impl Drop for Attended<'_> {
    fn drop(&mut self) {
        let may_be_retried = || {
            self.waiter.request.cx.departure() != Departure::Cancelled && !std::thread::panicking()
        };
        if self.round.is_some() && may_be_retried() {
            self.control.hold(true);
            self.park();
        }
    }
}
