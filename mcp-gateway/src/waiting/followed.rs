//! A call that has outlasted a round, wherever it is, and what becomes of it when its host leaves.

use std::future::pending;
use std::time::Duration;

use mcpbelt_client::toolbox::UpstreamWork;
use tokio::time::sleep;

use super::Waiter;
use super::parked::{CallId, Phase};
use crate::request::RawResult;

/// How long a result is left for a copy of the request that may have just arrived.
const COPY_RACE: Duration = Duration::from_secs(1);

pub(super) enum Followed {
    Parked(CallId),
    /// `id` is the one that the host knows the work by.
    Upstream {
        work: UpstreamWork,
        id: Option<String>,
    },
}

impl Waiter {
    pub(super) async fn follow(&self, followed: &Followed) -> RawResult {
        match followed {
            Followed::Parked(id) => match self.parked.follow(&self.request, id) {
                Some(follower) => Box::pin(self.follow_local(follower)).await,
                None => Box::pin(self.follow_remote(id)).await,
            },
            Followed::Upstream { work, id } => {
                Box::pin(self.follow_upstream(work.clone(), id.clone(), None)).await
            }
        }
    }

    pub(super) async fn cancel_followed(&self, followed: &Followed) -> RawResult {
        match followed {
            Followed::Parked(id) => match self.parked.follow(&self.request, id) {
                Some(follower) => self.cancel_local(follower).await,
                None => self.cancel_remote(id).await,
            },
            Followed::Upstream { work, id } => {
                self.cancel_upstream(work, id.as_deref().unwrap_or_default()).await
            }
        }
    }

    /// The server keeps a round with answers running after its host has left. That round must not
    /// follow the call meanwhile, or the host's retry could not pick it up.
    pub(super) async fn while_attended(
        &self,
        following: impl Future<Output = RawResult>,
        followed: &Followed,
    ) -> RawResult {
        tokio::select! {
            biased;
            reply = following => return reply,
            () = self.request.cx.unattended() => {}
        }
        self.follow_for_copies(followed).await
    }

    /// Follows the call whenever a copy of this request waits for its reply.
    pub(super) async fn follow_for_copies(&self, followed: &Followed) -> RawResult {
        let cx = &self.request.cx;
        loop {
            tokio::select! {
                biased;
                () = cx.attended() => {}
                reply = self.undelivered_result(followed) => return reply,
            }
            tokio::select! {
                biased;
                reply = self.follow(followed) => return reply,
                () = cx.unattended() => {}
            }
        }
    }

    /// The result of a call that ends in this process, for the server to keep for later copies. Since
    /// none may come, the same call still picks it up.
    async fn undelivered_result(&self, followed: &Followed) -> RawResult {
        if let Followed::Parked(id) = followed
            && let Some(call) = self.parked.get(&self.request, id)
        {
            call.until(|state| !state.phase.is_live()).await;
            sleep(COPY_RACE).await;
            if let Phase::Ended(reply) = &*call.phase().0 {
                return reply.clone();
            }
        }
        pending().await
    }

    /// A legacy host's request stays open while it is asked, and to cancel that is to cancel the call.
    pub(super) fn cancel_with_asked_request(&self, followed: Followed) {
        if let Some(is_cancelled) = self.request.cx.cancelled_while_asking() {
            let waiter = self.clone();
            tokio::spawn(async move {
                if is_cancelled.await {
                    let _ = waiter.cancel_followed(&followed).await;
                }
            });
        }
    }
}
