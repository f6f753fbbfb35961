//! Following a call that is parked in another process, through the store.

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::protocol::{JsonObject, Notification, RpcError};
use mcpbelt_server::Departure;
use tokio::time::{sleep, timeout};

use super::Waiter;
use super::mirror::{Mirrored, Record};
use super::parked::{CallId, Phase};
use super::results::ask;
use crate::request::{RawResult, Request};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How a call stands, as far as the store tells.
enum Standing {
    Known(Box<Record>),
    /// It needs its process, which has fallen silent.
    Lost,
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
        let record = match self.within_wait(self.next_turn(&mirrored)).await {
            Some(Standing::Known(record)) => *record,
            Some(Standing::Lost) => return self.lost(),
            Some(Standing::Unknown) => return self.unknown(id),
            None => return self.not_finished(id.as_str(), self.request.progress.latest()),
        };
        match record.phase {
            Phase::Running => self.not_finished(id.as_str(), self.request.progress.latest()),
            Phase::Asking(questions) => ask(id, record.turn, questions),
            Phase::Ended(reply) => {
                mirrored.mark_delivered().await;
                reply
            }
            Phase::Upstream(work) => self.follow_upstream(work, None, None).await,
            Phase::Cancelled => self.was_cancelled(),
        }
    }

    pub(super) async fn answer_remote(
        &self,
        id: &CallId,
        turn: u32,
        answers: JsonObject,
    ) -> RawResult {
        let mirrored = Mirrored::new(&self.request, id);
        let Some(record) = mirrored.record().await? else { return self.unknown(id) };
        if let Some(refusal) = self.refusal(record.callee.as_ref()).await {
            return refusal;
        }
        mirrored.answer(turn, answers).await?;
        self.follow_remote(id).await
    }

    pub(super) async fn cancel_remote(&self, id: &CallId) -> RawResult {
        let mirrored = Mirrored::new(&self.request, id);
        let stopped = async {
            let mut is_told = false;
            loop {
                match self.standing(&mirrored).await? {
                    Standing::Known(record) if record.phase.is_live() => {}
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
            Standing::Lost => self.lost(),
            Standing::Unknown => self.unknown(id),
        }
    }

    /// Polls until there is something to tell the host. An outage of the store is waited out.
    async fn next_turn(&self, mirrored: &Mirrored<'_>) -> Standing {
        loop {
            match self.news(mirrored).await {
                Ok(Some(standing)) => return standing,
                Ok(None) => sleep(POLL_INTERVAL).await,
                // The call's process needs a while to renew its heartbeat afterwards.
                Err(_) => sleep(self.request.config.limits.parked_lease / 2).await,
            }
        }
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
            let Some(heartbeat) = heartbeat else { return Ok(Standing::Lost) };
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
