//! Running a round that brings answers, under the claim on its state: once, to its end even if a
//! proxy hangs up to send it again, and with its reply kept for the copies.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use mcpbelt_core::{InputRequired, Outcome, RpcError, Task};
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
    StoreIsDown(RpcError),
}

/// If the future is dropped, the run goes on in the background.
pub(super) fn run_once<R: Serialize + Send + 'static>(
    cx: Context,
    claim: Claim,
    handler: Result<Run<R>, ToolError>,
    conclusion: Conclusion<'static>,
) -> impl Future<Output = Result<Outcome<R>, ToolError>> {
    let (services, (is_there, has_left)) = (cx.0.env.services.clone(), oneshot::channel());
    OnDrop::new(Box::pin(run(cx, claim, handler, conclusion, has_left)), move |rest| {
        drop(is_there);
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
    let asks_again = matches!(stop, Ok(Stop::Asks(_))) && conclusion.has_no_answer;
    let reply = match stop {
        // A run that takes over before the task is recorded must not repeat the last step.
        Ok(Stop::Yields) if let Err(error) = claim.save_steps().await => Err(error.into()),
        Ok(stop) => conclusion.reach(&cx, stop).await,
        Err(Interrupted::Abandoned) => Err(RpcError::invalid_params(
            "This answer was taken, and the call was then cancelled. It may have done part of its \
             work. Send the request again without its requestState, to start over.",
        )
        .into()),
        Err(Interrupted::StoreIsDown(error)) => Err(error.into()),
        Err(Interrupted::TakenOver) => {
            round.enter(Phase::Over);
            let advice = "Another copy of this request has taken the call over. Send it again.";
            return Err(RpcError::unavailable(advice).into());
        }
    };

    let refusal = reply.as_ref().err().and_then(ToolError::as_protocol_error);
    if asks_again || refusal.is_some() && round.has_invalid_answer() {
        claim.release(false).await;
        return reply;
    }
    if refusal.is_some_and(invites_another_try) {
        claim.release(true).await;
        return reply;
    }
    let recorded = Recorded::new(services, reply);
    let json = to_raw_value(&recorded).ok().filter(|it| it.get().len() <= claim.reply_bytes());
    claim.record(json.map_or_else(|| to_raw_value(&Recorded::<R>::TooLarge), Ok)?).await;
    recorded.into_reply()
}

/// Whether the error tells the client to send the same request again, later or with more rights.
fn invites_another_try(error: &RpcError) -> bool {
    error.is_retryable()
        || error.required_scopes().is_some()
        || error.code == mcpbelt_core::ErrorCode::MISSING_CLIENT_CAPABILITY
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

    async fn run(mut self) -> Interrupted {
        let (Services { limits, runtime, .. }, round) = (self.cx.services(), &self.cx.0.round);
        let mut last_success = runtime.now();
        loop {
            let pause = if self.orphan.is_some() { RETRY_PAUSE } else { limits.task_lease / 4 };
            tokio::select! {
                biased;
                _ = &mut self.has_left, if self.orphan.is_none() => {
                    let now = runtime.now();
                    self.orphan = Some(Orphan { last_wanted: now, steps_may_begin_until: now, sign: None });
                    round.lease_until(now);
                }
                _ = runtime.within(pause, Box::pin(round.wants_saving())) => {}
            }
            loop {
                match self.keep_claim().await {
                    Ok(None) => break last_success = runtime.now(),
                    Ok(Some(why)) => return why,
                    Err(error) if self.since(last_success) > limits.store_timeout => {
                        return Interrupted::StoreIsDown(error);
                    }
                    Err(_) => runtime.sleep(RETRY_PAUSE).await,
                }
            }
        }
    }

    fn since(&self, then: SystemTime) -> Duration {
        self.cx.services().runtime.now().duration_since(then).unwrap_or_default()
    }

    async fn keep_claim(&mut self) -> Result<Option<Interrupted>, RpcError> {
        let (Services { limits, runtime, .. }, round) = (self.cx.services(), &self.cx.0.round);
        if self.orphan.is_some() && self.cx.departure() == Departure::Cancelled {
            return Ok(Some(Interrupted::Abandoned));
        }
        self.claim.add_steps(round.take_unsaved());
        self.claim.save_steps().await?;
        let is_due = runtime.until(self.claim.lease()) <= limits.task_lease / 4 * 3;
        if is_due && !self.claim.renew().await? {
            return Ok(Some(Interrupted::TakenOver));
        }
        let mut lease = self.claim.lease();
        if let Some(orphan) = &mut self.orphan {
            let (sign, now) = (self.claim.wanted().await?, runtime.now());
            if sign != orphan.sign {
                let steps_may_begin_until = now + 3 * WANTED_EVERY;
                *orphan = Orphan { last_wanted: now, steps_may_begin_until, sign };
            }
            let patience = limits.step_grace.max(3 * WANTED_EVERY);
            if now.duration_since(orphan.last_wanted).is_ok_and(|since| since >= patience) {
                return Ok(Some(Interrupted::Abandoned));
            }
            lease = lease.min(orphan.steps_may_begin_until);
        }
        round.saved(lease);
        Ok(None)
    }
}
