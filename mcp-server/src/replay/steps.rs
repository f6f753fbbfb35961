//! Steps: the parts of a handler that are done once and remembered.

use mcpbelt_core::{RpcError, from_value};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::unreadable;
use super::{Happening, Kind, Phase, Round};
use crate::base::{digest, handler_bug};

impl Round {
    /// Does `work`, unless the journal has its result.
    pub(crate) async fn step<T, E, Fut>(
        &self,
        key: &str,
        work: impl FnOnce() -> Fut,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<RpcError> + From<serde_json::Error>,
        Fut: Future<Output = Result<T, E>>,
    {
        let result = match self.begin_step(key)? {
            Begun::Remembered(result) => Ok(result),
            Begun::Running(step) if self.may_begin_step().await => {
                self.record(Happening::StepBegan, key);
                let result = self.inside_step(key, work()).await;
                let result = result.and_then(|result| Ok(serde_json::to_value(result)?));
                match &result {
                    Ok(result) => step.finish(result).await,
                    Err(_) => self.record(Happening::StepFailed, key),
                }
                result
            }
            too_late => {
                drop(too_late);
                return Err(self.park().await.into());
            }
        };
        if self.phase() >= Phase::Settling {
            return Err(self.park().await.into());
        }
        // The first run also gets its result by way of JSON, so that every run gets the same.
        let problem = match from_value(result?) {
            Ok(result) => return Ok(result),
            Err(error) => unreadable(&format!("the step `{key}`"), error),
        };
        Err(self.fail(problem).await.into())
    }

    pub(crate) fn idempotency_key(&self, step: &str) -> String {
        let call = self.lock().journal.call_id(&*self.services.runtime);
        digest([&call, &step.into()])
    }
}

enum Begun<'r> {
    Remembered(Value),
    Running(RunningStep<'r>),
    /// The run is ending.
    TooLate,
}

/// Counts as a step in flight until it is dropped.
struct RunningStep<'r> {
    round: &'r Round,
    key: &'r str,
}

impl Round {
    fn begin_step<'r>(&'r self, key: &'r str) -> Result<Begun<'r>, RpcError> {
        self.forbid_inside_step(key)?;
        let mut round = self.lock();
        if round.phase > Phase::Running || round.fault.is_some() {
            // Nor can a loop get to its next checkpoint.
            round.is_mid_turn = false;
            return Ok(Begun::TooLate);
        }
        // Numbering them instead would hand one item's result to another when a list changes.
        if round.reach(Kind::Step, key) > 1 {
            return Err(handler_bug(format!(
                "Two steps of one call have the key `{key}`. In a loop, put the item into the key."
            )));
        }
        if let Some(result) = round.journal.get(Kind::Step, key) {
            return Ok(Begun::Remembered(result));
        }
        round.steps_running += 1;
        Ok(Begun::Running(RunningStep { round: self, key }))
    }

    /// A request stores a step only when another follows, so that its last goes with its reply.
    async fn may_begin_step(&self) -> bool {
        if !self.is_task {
            self.save().await;
        }
        self.is_leased().await && self.phase() < Phase::Settling
    }

    /// A replay skips what is inside a finished step, and a step that asked could never finish.
    pub(crate) fn forbid_inside_step(&self, key: &str) -> Result<(), RpcError> {
        if !self.is_inside_step() {
            return Ok(());
        }
        Err(handler_bug(format!(
            "`{key}` is inside a step, which may not contain steps, sleeps or questions. Move it \
             out."
        )))
    }
}

impl RunningStep<'_> {
    /// A task's step is in flight until it is stored, so nothing that follows it can begin before.
    async fn finish(&self, result: &Value) {
        {
            let mut round = self.round.lock();
            // Work that has been told to stop may have broken off anywhere.
            if round.phase < Phase::Settling {
                round.journal.append(Kind::Step, self.key, result);
            }
        }
        self.round.record(Happening::StepFinished, self.key);
        if self.round.is_task { self.round.save().await } else { self.round.save_soon() }
    }
}

impl Drop for RunningStep<'_> {
    fn drop(&mut self) {
        self.round.update(|round| {
            round.steps_running -= 1;
            // A step that did not finish may be tried again under its key.
            if !round.journal.has(Kind::Step, self.key) {
                round.reached.remove(&(Kind::Step, self.key.to_owned()));
            }
        });
    }
}
