//! Following work that its server holds. The id has all that is needed to find it, sealed for its
//! caller, so any replica can.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpbelt_client::protocol::{
    CallToolResult, ErrorCode, InputRequired, JsonObject, Outcome, RpcError,
};
use mcpbelt_client::toolbox::{CallControl, Cancellation, RoundOutcome, UpstreamWork};
use mcpbelt_server::{Context, Departure};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Waiter;
use super::followed::Followed;
use super::mirror::Mirrored;
use super::question::OpenQuestion;
use crate::request::RawResult;
use crate::tools::RoundEnd;

/// Names the version of what is sealed too.
const PURPOSE: &str = "unfinished 1";

/// How long past the wait a result that has just come may take to be cut and stored.
const RELEASE_GRACE: Duration = Duration::from_millis(500);

/// A result that comes this soon is taken for that of work which had ended before it was asked for.
const AT_ONCE: Duration = Duration::from_secs(1);

/// So that a client which waits again at once does not spin while a server is down.
const FAILED_WAIT_PAUSE: Duration = Duration::from_secs(1);

/// What a wait comes to. `None` if the server does not know the work.
type Waited = Result<Option<RoundOutcome>, RpcError>;

/// The `requestState` of the work's last questions, and their answers.
type Answered = (String, JsonObject);

/// One wait at the server. Dropping it cancels the work, unless the host can come back to that.
struct UpstreamWait {
    /// `None` once it has ended.
    round: Option<BoxFuture<'static, Waited>>,
    control: Arc<CallControl>,
    cx: Context,
    has_id: bool,
}

impl Waiter {
    pub(super) async fn unseal_work(&self, id: &str) -> Result<Option<UpstreamWork>, RpcError> {
        let plain = self.request.cx.unseal(PURPOSE, id).await?;
        Ok(plain.and_then(|plain| serde_json::from_str(&plain).ok()))
    }

    /// With neither a secret nor a store there is no key to seal with. The id is then one that only
    /// this process knows, if it has room for that.
    async fn id_for(&self, work: &UpstreamWork) -> Option<String> {
        let sealed = self.request.cx.seal(PURPOSE, &json!(work).to_string()).await.ok();
        sealed
            .or_else(|| Some(self.parked.follow_work(&self.request, work)?.call.id.as_str().into()))
    }

    /// For a call whose wait has run out already.
    pub(super) async fn leave_upstream(&self, work: UpstreamWork) -> RawResult {
        match self.id_for(&work).await {
            Some(id) => self.hand_out_work(&work, &id),
            None => self.follow_upstream(work, None, None).await,
        }
    }

    fn hand_out_work(&self, work: &UpstreamWork, id: &str) -> RawResult {
        self.mark_work_handed_out(work);
        self.not_finished(id, self.request.progress.latest())
    }

    /// Passes the work's questions on, with a state that leads back to it as an id does.
    pub(super) fn ask_for_work(
        &self,
        mut asked: InputRequired,
        work: UpstreamWork,
        id: Option<String>,
    ) -> RawResult {
        self.mark_work_handed_out(&work);
        self.cancel_with_asked_request(Followed::Upstream { work: work.clone(), id: id.clone() });
        let state = asked.request_state.take().unwrap_or_default();
        Ok(asked.request_state(OpenQuestion::Upstream { work, id, state }.write()).into())
    }

    /// `id` is the sealed one, if the host has given that. If none can be made, the request follows
    /// the work to its end.
    pub(super) async fn follow_upstream(
        &self,
        work: UpstreamWork,
        id: Option<String>,
        answered: Option<Answered>,
    ) -> RawResult {
        let _following = self.parked.follow_work(&self.request, &work);
        let id = match id {
            Some(id) => Some(id),
            None => self.id_for(&work).await,
        };
        let waited = self.wait_out(self.start_wait(&work, answered, id.is_some()), &work).await;
        self.conclude(waited, work, id).await
    }

    /// Follows the work, unless its server says that it is over.
    pub(super) async fn follow_if_running(&self, work: &UpstreamWork) -> Option<RawResult> {
        match self.within_wait(self.request.round().is_running(work)).await.flatten() {
            Some(true) => Some(self.follow_upstream(work.clone(), None, None).await),
            Some(false) => None,
            None => self.follow_unless_over_at_once(work).await,
        }
    }

    async fn follow_unless_over_at_once(&self, work: &UpstreamWork) -> Option<RawResult> {
        let id = self.id_for(work).await;
        let mut wait = self.start_wait(work, None, id.is_some());
        let waited = match timeout(AT_ONCE, wait.end()).await {
            Ok(Ok(None | Some(RoundOutcome::Complete { .. }))) => return None,
            Ok(waited) => waited,
            Err(_) => self.wait_out(wait, work).await,
        };
        Some(self.conclude(waited, work.clone(), id).await)
    }

    async fn wait_out(&self, mut wait: UpstreamWait, work: &UpstreamWork) -> Waited {
        if !wait.has_id {
            return wait.end().await;
        }
        if let Some(waited) = self.within_wait_or_stop(wait.end()).await {
            return waited;
        }
        wait.control.release();
        let unfinished = |_| Ok(Some(RoundOutcome::Unfinished(work.clone())));
        timeout(RELEASE_GRACE, wait.end()).await.unwrap_or_else(unfinished)
    }

    /// Only what the work's server says of the work itself counts as its delivery.
    async fn conclude(&self, waited: Waited, work: UpstreamWork, id: Option<String>) -> RawResult {
        let end = match (waited, &id) {
            (Ok(Some(outcome)), _) => self.request.round_end(outcome).await,
            (Ok(None), id) => RoundEnd::Reply(self.not_found(id.as_deref().unwrap_or_default())),
            (Err(error), Some(id)) if error.is_retryable() => {
                sleep(FAILED_WAIT_PAUSE).await;
                self.mark_work_handed_out(&work);
                return self.not_reached(id, &error.message);
            }
            (Err(error), _) if error.code == ErrorCode::MISSING_CLIENT_CAPABILITY => {
                return Err(error);
            }
            (Err(error), _) => return self.refuse(error),
        };
        match end {
            RoundEnd::Upstream(now) => match id.filter(|_| now == work) {
                Some(id) => self.hand_out_work(&work, &id),
                None => Box::pin(self.leave_upstream(now)).await,
            },
            RoundEnd::Reply(Ok(Outcome::InputRequired(asked))) => {
                self.ask_for_work(*asked, work, id)
            }
            RoundEnd::Reply(reply) => {
                self.mark_work_delivered(&work).await;
                reply
            }
        }
    }

    fn start_wait(
        &self,
        work: &UpstreamWork,
        answered: Option<Answered>,
        has_id: bool,
    ) -> UpstreamWait {
        let control = Arc::<CallControl>::default();
        let (request, work, steered) = (self.request.clone(), work.clone(), control.clone());
        let (state, answers) = answered.unzip();
        let round = async move {
            let round = request.round().control(steered);
            round.wait_for(&work, state, answers.unwrap_or_default()).await
        };
        UpstreamWait { round: Some(round.boxed()), control, cx: self.request.cx.clone(), has_id }
    }

    pub(super) async fn cancel_upstream(&self, work: &UpstreamWork, id: &str) -> RawResult {
        match self.request.round().cancel(work).await {
            Ok(Cancellation::Cancelled) => {
                self.mark_work_delivered(work).await;
                self.cancelled()
            }
            Ok(Cancellation::TooLate) => self.too_late_to_cancel(),
            Ok(Cancellation::NotFound) => self.not_found(id),
            Err(error) => self.reply(CallToolResult::error(format!(
                "The call may still be running, since it could not be cancelled. {error}"
            ))),
        }
    }

    fn mark_work_handed_out(&self, work: &UpstreamWork) {
        if let Some(follower) = self.parked.follow_work(&self.request, work) {
            follower.call.state.send_modify(|state| state.is_handed_out = true);
        }
    }

    async fn mark_work_delivered(&self, work: &UpstreamWork) {
        if let Some(follower) = self.parked.follow_work(&self.request, work) {
            follower.call.mark_delivered();
        } else {
            Mirrored::of_work(&self.request, work).mark_delivered().await;
        }
    }
}

impl UpstreamWait {
    async fn end(&mut self) -> Waited {
        let end = self.round.as_mut().expect("a wait that has ended is not waited for").await;
        self.round = None;
        end
    }
}

impl Drop for UpstreamWait {
    fn drop(&mut self) {
        let goes_on = self.has_id && self.cx.departure() != Departure::Cancelled;
        if let Some(round) = self.round.take().filter(|_| goes_on && !std::thread::panicking())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            // It ends by itself, once any answers have been passed on.
            self.control.release();
            runtime.spawn(round);
        }
    }
}
