//! Running a call inside its request, and parking it if that ends first.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mcpbelt_client::protocol::{CallToolParams, Outcome};
use mcpbelt_client::toolbox::{CallControl, Callee, UpstreamWork};
use mcpbelt_server::Departure;
use tokio::time::timeout;

use super::followed::Followed;
use super::parked::{CallId, Follower, Phase};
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

enum Waited {
    Ended(RoundEnd),
    /// Its host has left, and the server keeps the request running for copies of it.
    Parked(CallId),
}

impl Waiter {
    pub(super) async fn attend(&self, params: CallToolParams) -> RawResult {
        let params = Arc::new(params);
        let (round, control) = self.start_recoverable(&params);
        let mut call = Attended { waiter: self, params, control, round: Some(round), slow: None };
        let mut end = match self.within_wait(call.run()).await {
            Some(Waited::Ended(end)) => Some(end),
            Some(Waited::Parked(id)) => {
                drop(call);
                return Box::pin(self.follow_for_copies(&Followed::Parked(id))).await;
            }
            None => None,
        };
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
            RoundEnd::Reply(Ok(Outcome::InputRequired(asked)))
                if let Some(work) = call.control.work() =>
            {
                call.register_work(&work);
                self.ask_for_work(*asked, work, None)
            }
            RoundEnd::Reply(reply) => reply,
            RoundEnd::Upstream(work) => {
                call.register_work(&work);
                Box::pin(self.leave_upstream(work)).await
            }
        }
    }
}

impl Attended<'_> {
    async fn run(&mut self) -> Waited {
        let (waiter, control) = (self.waiter, self.control.clone());
        tokio::select! {
            biased;
            end = waiter.releasing_at_stop(&control, self.end_noting_slow()) => return Waited::Ended(end),
            () = waiter.request.cx.unattended() => {}
        }
        match self.park_for_retry() {
            Some(follower) => Waited::Parked(follower.call.id.clone()),
            None => Waited::Ended(self.end().await),
        }
    }

    async fn end_noting_slow(&mut self) -> RoundEnd {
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

    /// Only so that the same call finds the work, instead of starting it again.
    fn register_work(&self, work: &UpstreamWork) {
        if let Some(follower) = self.register() {
            follower.call.enter(Phase::Upstream(work.clone()));
            drive::spawn(self.waiter, &follower.call, None);
        }
    }

    fn park(&mut self) -> Option<Follower> {
        let follower = self.register()?;
        drive::spawn(self.waiter, &follower.call, self.round.take());
        Some(follower)
    }

    /// For a call whose host has left. One that cannot be parked is not held either.
    fn park_for_retry(&mut self) -> Option<Follower> {
        if self.waiter.request.cx.departure() == Departure::Cancelled {
            return None;
        }
        let follower = self.register()?;
        self.control.hold(true);
        drive::spawn(self.waiter, &follower.call, self.round.take());
        Some(follower)
    }
}

impl Drop for Attended<'_> {
    fn drop(&mut self) {
        if self.round.is_some() && !std::thread::panicking() {
            self.park_for_retry();
        }
    }
}
