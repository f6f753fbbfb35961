//! Running a round that brings answers, under the claim on its state: once, to its end even if a
//! proxy hangs up to send it again, and with its reply kept for the copies.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use mcpbelt_core::{ErrorCode, InputRequired, Outcome, RpcError, Task};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::conclude::Conclusion;
use super::error::SettledError;
use super::function::Run;
use super::{Context, Departure, ToolError};
use crate::base::{OnDrop, Services};
use crate::replay::{Claim, Phase, RETRY_PAUSE, Stop, WANTED_EVERY};

/// For how long one sign from a waiting copy counts.
const WANTED_FOR: Duration = WANTED_EVERY.saturating_mul(3);

/// A reply as a state's ledger has it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Recorded<R> {
    Complete(R),
    InputRequired(Box<InputRequired>),
    Task(Box<Task>),
    Failed(SettledError),
    TooLarge,
}

impl<R> Recorded<R> {
    fn new(services: &Services, reply: Result<Outcome<R>, ToolError>) -> Self {
        match reply {
            Ok(Outcome::Complete(result)) => Self::Complete(result),
            Ok(Outcome::InputRequired(asked)) => Self::InputRequired(asked),
            Ok(Outcome::Task(task)) => Self::Task(task),
            Ok(_) => unreachable!("core has no other outcome"),
            Err(error) => Self::Failed(error.settle(services)),
        }
    }

    fn into_reply(self) -> Result<Outcome<R>, ToolError> {
        match self {
            Self::Complete(result) => Ok(Outcome::Complete(result)),
            Self::InputRequired(asked) => Ok(Outcome::InputRequired(asked)),
            Self::Task(task) => Ok(Outcome::Task(task)),
            Self::Failed(error) => Err(error.into()),
            Self::TooLarge => Err(RpcError::invalid_params(
                "This answer has already had its effect. Its reply was too large to be kept, or \
                 cannot be read here.",
            )
            .into()),
        }
    }
}

/// The reply that an earlier copy of the request got.
pub(super) fn first_reply<R: DeserializeOwned>(json: &[u8]) -> Result<Outcome<R>, ToolError> {
    serde_json::from_slice(json).unwrap_or(Recorded::TooLarge).into_reply()
}

/// Why a run was stopped from outside.
enum Interrupted {
    /// Its client has cancelled it, or has left and not come back.
    Abandoned,
    TakenOver,
}

/// If the future is dropped, the run goes on in the background.
pub(super) fn run_once<R: Serialize + Send + 'static>(
    cx: Context,
    claim: Claim,
    handler: Result<Run<R>, ToolError>,
    conclusion: Conclusion<'static>,
) -> impl Future<Output = Result<Outcome<R>, ToolError>> {
    let (is_there, has_left) = oneshot::channel();
    OnDrop::new(Box::pin(run(cx.clone(), claim, handler, conclusion, has_left)), move |rest| {
        cx.0.round.set_attended(false);
        drop(is_there);
        let services = cx.services();
        let shutdown_waits = services.shutdown.hold();
        services.runtime.spawn(Box::pin(rest.map(|_| drop(shutdown_waits)).in_current_span()));
    })
}

async fn run<R: Serialize + Send + 'static>(
    cx: Context,
    mut claim: Claim,
    handler: Result<Run<R>, ToolError>,
    conclusion: Conclusion<'static>,
    has_left: oneshot::Receiver<()>,
) -> Result<Outcome<R>, ToolError> {
    let (services, round) = (cx.services(), &cx.0.round);
    round.saved(claim.lease());
    let handler = handler.unwrap_or_else(|error| Box::pin(async { Err(error) }));
    // A panic is a reply like any other: the effects before it are not to be had again.
    let drive = std::panic::AssertUnwindSafe(cx.drive(handler)).catch_unwind();
    let stop = tokio::select! {
        biased;
        stop = drive => Ok(stop.unwrap_or_else(|panic| {
            Stop::Failed(services.conceal_panic("The request", &*panic))
        })),
        why = Supervisor::new(&cx, &mut claim, has_left).run() => Err(why),
    };
    claim.add_steps(round.take_unsaved());
    let stop = match stop {
        Ok(stop) => stop,
        Err(Interrupted::Abandoned) => Stop::Failed(RpcError::invalid_params(
            "This answer was taken, and the call was then cancelled. It may have done part of its \
             work. Send the request again without its requestState, to start over.",
        )),
        Err(Interrupted::TakenOver) => {
            round.enter(Phase::Over);
            let advice = "Another copy of this request has taken the call over. Send it again.";
            return Err(RpcError::unavailable(advice).into());
        }
    };
    let asks_again = matches!(stop, Stop::Asks(_)) && conclusion.has_no_answer;
    // A run that takes over before the task is recorded must not repeat the last step.
    let saved = if matches!(stop, Stop::Yields) { claim.save_steps().await } else { Ok(()) };
    let reply = match saved {
        Ok(()) => conclusion.reach(&cx, stop).await,
        Err(error) => Err(error.into()),
    };

    match &reply {
        Ok(_) if asks_again => claim.reopen(&round.taken_answers()).await,
        Err(error) if error.as_protocol_error().is_some() && round.has_invalid_answer() => {
            claim.reopen(&round.taken_answers()).await;
        }
        Err(error) if invites_another_try(error) => claim.release().await,
        _ => {
            let recorded = Recorded::new(services, reply);
            let json =
                to_raw_value(&recorded).ok().filter(|it| it.get().len() <= claim.reply_bytes());
            claim.record(json.map_or_else(|| to_raw_value(&Recorded::<R>::TooLarge), Ok)?).await;
            return recorded.into_reply();
        }
    }
    reply
}

/// Whether the same request may do better later, or with more rights.
fn invites_another_try(error: &ToolError) -> bool {
    let says_so = |error: &RpcError| {
        error.is_retryable()
            || error.required_scopes().is_some()
            || error.code == ErrorCode::MISSING_CLIENT_CAPABILITY
    };
    error.is_transient_extraction_failure() || error.as_protocol_error().is_some_and(says_so)
}

/// Stores a run's steps and renews its claim.
///
/// A request that is dropped may have been cancelled, or be on its way again. So no further step
/// begins until a copy shows up, and without one the run is stopped after `step_grace`.
struct Supervisor<'r> {
    cx: &'r Context,
    claim: &'r mut Claim,
    has_left: oneshot::Receiver<()>,
    /// `None` while the request is there.
    orphan: Option<Orphan>,
}

struct Orphan {
    /// When its request was dropped, or a copy was last seen.
    last_wanted: SystemTime,
    steps_may_begin_until: SystemTime,
    sign: Option<Vec<u8>>,
}

impl<'r> Supervisor<'r> {
    fn new(cx: &'r Context, claim: &'r mut Claim, has_left: oneshot::Receiver<()>) -> Self {
        Self { cx, claim, has_left, orphan: None }
    }

    /// While the store is down, the steps in flight go on and no more begin.
    async fn run(mut self) -> Interrupted {
        let (Services { limits, runtime, .. }, round) = (self.cx.services(), &self.cx.0.round);
        let mut pause = limits.task_lease / 4;
        loop {
            tokio::select! {
                biased;
                _ = &mut self.has_left, if self.orphan.is_none() => {
                    let now = runtime.now();
                    self.orphan = Some(Orphan { last_wanted: now, steps_may_begin_until: now, sign: None });
                    round.lease_until(now);
                }
                _ = runtime.within(pause, Box::pin(round.wants_saving())) => {}
            }
            if self.is_abandoned() {
                return Interrupted::Abandoned;
            }
            pause = match self.keep_claim().await {
                Ok(false) => return Interrupted::TakenOver,
                Ok(true) if self.orphan.is_none() => limits.task_lease / 4,
                Ok(true) | Err(_) => RETRY_PAUSE,
            };
        }
    }

    fn is_abandoned(&self) -> bool {
        let Services { limits, runtime, .. } = self.cx.services();
        let Some(orphan) = &self.orphan else { return false };
        let unwanted = runtime.now().duration_since(orphan.last_wanted).unwrap_or_default();
        self.cx.departure() == Departure::Cancelled || unwanted >= limits.step_grace.max(WANTED_FOR)
    }

    /// Returns whether it is still this run's.
    async fn keep_claim(&mut self) -> Result<bool, RpcError> {
        let (Services { limits, runtime, .. }, round) = (self.cx.services(), &self.cx.0.round);
        self.claim.add_steps(round.take_unsaved());
        self.claim.save_steps().await?;
        let is_due = runtime.until(self.claim.lease()) <= limits.task_lease / 4 * 3;
        if is_due && !self.claim.renew().await? {
            return Ok(false);
        }
        let mut lease = self.claim.lease();
        if let Some(orphan) = &mut self.orphan {
            let (sign, now) = (self.claim.wanted().await?, runtime.now());
            if sign != orphan.sign {
                *orphan =
                    Orphan { last_wanted: now, steps_may_begin_until: now + WANTED_FOR, sign };
            }
            lease = lease.min(orphan.steps_may_begin_until);
            round.set_attended(now < orphan.steps_may_begin_until);
        }
        round.saved(lease);
        Ok(true)
    }
}
