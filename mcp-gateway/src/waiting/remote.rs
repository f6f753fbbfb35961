//! Following a call that is parked in another process, through the store.

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::protocol::{JsonObject, Notification, RpcError};
use mcpbelt_server::Departure;
use tokio::time::{Instant, sleep, timeout};

use super::Waiter;
use super::mirror::{Mirrored, Record};
use super::parked::{CallId, Phase};
use crate::request::{RawResult, Request};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

const OUTAGE_PAUSE: Duration = Duration::from_secs(2);

/// How a call stands, as far as the store tells.
enum Standing {
    Known(Box<Record>),
    /// It needs its process, which has fallen silent.
    Silent,
    Unknown,
}

impl Waiter {
    pub(super) async fn follow_remote(&self, id: &CallId) -> RawResult {
        let mirrored = Mirrored::new(&self.request, id);
        let Some(first) = mirrored.record().await? else { return self.unknown(id) };
        if let Some(refusal) = self.refusal(first.callee.as_ref()).await {
            return refusal;
        }
        let _following = CancelWithRequest(self.request.clone(), id.clone());
        let record = loop {
            match self.within_wait_or_stop(self.next_turn(&mirrored)).await {
                Some(Standing::Known(record)) => break *record,
                Some(Standing::Silent) if self.stays_silent(&mirrored).await => return self.lost(),
                Some(Standing::Silent) => {}
                Some(Standing::Unknown) => return self.unknown(id),
                None => return self.not_finished(id.as_str(), self.request.progress.latest()),
            }
        };
        match record.phase {
            Phase::Running => self.not_finished(id.as_str(), self.request.progress.latest()),
            Phase::Asking(questions) => self.ask(id, record.turn, questions),
            Phase::Ended(reply) => {
                mirrored.mark_delivered().await;
                reply
            }
            Phase::Upstream(work) => self.follow_upstream(work, None, None).await,
            Phase::Cancelled => self.was_cancelled(),
        }
    }

    /// Returns what the host gets instead, if its answers are refused.
    pub(super) async fn answer_remote(
        &self,
        id: &CallId,
        turn: u32,
        answers: JsonObject,
    ) -> Result<Option<RawResult>, RpcError> {
        let mirrored = Mirrored::new(&self.request, id);
        let Some(record) = mirrored.record().await? else { return Ok(Some(self.unknown(id))) };
        if let Some(refusal) = self.refusal(record.callee.as_ref()).await {
            return Ok(Some(refusal));
        }
        mirrored.answer(turn, &answers).await?;
        Ok(None)
    }

    pub(super) async fn cancel_remote(&self, id: &CallId) -> RawResult {
        let mirrored = Mirrored::new(&self.request, id);
        let stopped = async {
            let mut is_told = false;
            loop {
                match self.standing(&mirrored).await? {
                    Standing::Known(record) if record.phase.is_live() => {}
                    Standing::Silent if !self.stays_silent(&mirrored).await => {}
                    standing => return Ok::<_, RpcError>(standing),
                }
                if !std::mem::replace(&mut is_told, true) {
                    mirrored.cancel().await?;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        // By then its process has either heard of it, or been found lost.
        let patience = self.request.config.limits.parked_lease.saturating_mul(2);
        let Ok(standing) = timeout(patience, stopped).await else {
            return Err(RpcError::unavailable("The call has not stopped yet. Try again."));
        };
        match standing? {
            Standing::Known(record) => match &record.phase {
                Phase::Upstream(work) => self.cancel_upstream(work, id.as_str()).await,
                Phase::Ended(_) => self.too_late_to_cancel(),
                _ => self.cancelled(),
            },
            Standing::Silent => self.lost(),
            Standing::Unknown => self.unknown(id),
        }
    }

    /// Polls until there is something to tell the host. An outage of the store is waited out.
    async fn next_turn(&self, mirrored: &Mirrored<'_>) -> Standing {
        loop {
            match self.news(mirrored).await {
                Ok(Some(standing)) => return standing,
                Ok(None) => sleep(POLL_INTERVAL).await,
                Err(_) => sleep(OUTAGE_PAUSE).await,
            }
        }
    }

    /// Whether the call is lost. A heartbeat also runs out while the store is down, and its process
    /// needs a while to renew it afterwards. This may outlast the wait, or a short one could never tell.
    async fn stays_silent(&self, mirrored: &Mirrored<'_>) -> bool {
        let since = Instant::now();
        while since.elapsed() < self.request.config.limits.parked_lease / 2 {
            sleep(POLL_INTERVAL).await;
            if !matches!(self.standing(mirrored).await, Ok(Standing::Silent)) {
                return false;
            }
        }
        true
    }

    async fn news(&self, mirrored: &Mirrored<'_>) -> Result<Option<Standing>, RpcError> {
        let standing = self.standing(mirrored).await?;
        let Standing::Known(record) = &standing else { return Ok(Some(standing)) };
        let goes_on = match record.phase {
            Phase::Running => true,
            Phase::Asking(_) => mirrored.answers(record.turn).await?.is_some(),
            _ => false,
        };
        Ok((!goes_on).then_some(standing))
    }

    /// Also passes the call's progress on.
    async fn standing(&self, mirrored: &Mirrored<'_>) -> Result<Standing, RpcError> {
        // In this order, a call that ends in between is not taken for lost.
        let heartbeat = mirrored.heartbeat().await?;
        let Some(record) = mirrored.record().await? else { return Ok(Standing::Unknown) };
        if record.phase.is_live() {
            let Some(heartbeat) = heartbeat else { return Ok(Standing::Silent) };
            if let Some(progress) = heartbeat.progress {
                self.request.progress.notify(Notification::Progress(progress));
            }
        }
        Ok(Standing::Known(Box::new(record)))
    }
}

/// To cancel a request is to cancel the call that it follows.
struct CancelWithRequest(Arc<Request>, CallId);

impl Drop for CancelWithRequest {
    fn drop(&mut self) {
        if self.0.cx.departure() == Departure::Cancelled
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (request, id) = (self.0.clone(), self.1.clone());
            runtime.spawn(async move { Mirrored::new(&request, &id).cancel().await });
        }
    }
}
