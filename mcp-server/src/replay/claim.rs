//! Claiming a `requestState`, so that its answers count once however often it is sent.
//!
//! A state's [`Ledger`] has these rows. A quick round writes only `run 1` and `reply`.
//!
//! | Key | Value |
//! |---|---|
//! | `run N` | A [`Run`]. Whoever adds the next number takes over from a run that has died |
//! | `step DIGEST` | An entry of the journal, written before the next step begins |
//! | `wanted` | A value that a waiting copy keeps changing |
//! | `reply` | What every copy gets |

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use mcpbelt_core::{JsonObject, RpcError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::state::start_over;
use super::used_states::Rows;
use super::{Entry, Kind, Ledger, Written};
use crate::base::{Services, digest};

const RUN: &str = "run ";
const STEP: &str = "step ";
const WANTED: &str = "wanted";
const REPLY: &str = "reply";

/// A waiting copy reads the ledger after this long, and then less and less often.
const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// How often a waiting copy says that it is there.
pub(crate) const WANTED_EVERY: Duration = Duration::from_secs(1);

/// How soon a write that failed is made again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// For how long a serverless function makes it again before it replies.
const RETRIES_BEFORE_REPLY: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Run {
    answers: Answers,
    /// Until when it counts as alive. `None` once it has given up.
    lease: Option<SystemTime>,
}

/// Which answers may come with the state from now on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answers {
    /// Those with this digest.
    Exactly(String),
    /// Any that have these digests under these keys. The handler could not use the others.
    Including(BTreeMap<String, String>),
}

impl Answers {
    fn exactly(answers: &JsonObject) -> Self {
        Self::Exactly(digest([&json!(answers)]))
    }

    fn allow(&self, answers: &JsonObject) -> bool {
        match self {
            Self::Exactly(all) => *all == digest([&json!(answers)]),
            Self::Including(some) => some
                .iter()
                .all(|(key, kept)| answers.get(key).is_some_and(|it| digest([it]) == *kept)),
        }
    }
}

pub(crate) enum Claimed {
    /// This request runs the handler, from the steps that earlier runs have finished.
    Run(Claim, Vec<Entry>),
    /// Another has, and this is the JSON of its reply.
    Replied(Vec<u8>),
}

/// The right to go on from a state.
pub(crate) struct Claim {
    ledger: Ledger,
    answers: JsonObject,
    number: u32,
    lease: SystemTime,
    /// Finished steps that the ledger does not have yet, by their keys there.
    unwritten: BTreeMap<String, Written>,
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, RpcError> {
    serde_json::from_slice(json).map_err(|_| start_over("was used with another release"))
}

fn last_run(rows: &Rows) -> Result<Option<(u32, Run)>, RpcError> {
    let numbered = |(key, json): (&String, _)| Some((key.strip_prefix(RUN)?.parse().ok()?, json));
    let last = rows.iter().filter_map(numbered).max_by_key(|(number, _)| *number);
    last.map(|(number, json)| Ok((number, parse(json)?))).transpose()
}

impl Claim {
    /// Claims the state for these answers, or waits for the reply of the request that has.
    pub(crate) async fn take(ledger: Ledger, answers: JsonObject) -> Result<Claimed, RpcError> {
        let (lease, unwritten) = (SystemTime::UNIX_EPOCH, BTreeMap::new());
        let mut claim = Self { ledger, answers, number: 0, lease, unwritten };
        if claim.begin_run(1).await? {
            return Ok(Claimed::Run(claim, Vec::new()));
        }
        loop {
            let number = match claim.wait_for_last_run().await? {
                Waited::Replied(reply) => return Ok(Claimed::Replied(reply)),
                Waited::Ended(number) => number,
            };
            if claim.begin_run(number + 1).await? {
                let mut rows = claim.ledger.read().await?;
                if let Some(reply) = rows.remove(REPLY) {
                    return Ok(Claimed::Replied(reply));
                }
                let steps = rows.iter().filter(|(key, _)| key.starts_with(STEP));
                let steps = steps.map(|(_, json)| parse(json)).collect::<Result<_, _>>()?;
                return Ok(Claimed::Run(claim, steps));
            }
        }
    }

    async fn wait_for_last_run(&self) -> Result<Waited, RpcError> {
        let (runtime, registration) = (&self.services().runtime, self.ledger.watch());
        let (mut pause, mut next_wanted, mut had_lapsed) = (FIRST_POLL, runtime.now(), false);
        loop {
            let mut rows = self.ledger.read().await?;
            let Some((number, run)) = last_run(&rows)? else { return Ok(Waited::Ended(0)) };
            let has_lapsed = run.lease.is_some_and(|end| end <= runtime.now());
            let (reply, is_allowed) = (rows.remove(REPLY), run.answers.allow(&self.answers));
            // A run with no answers will most likely only ask again.
            let may_reopen =
                reply.is_none() && run.lease.is_some() && run.answers.allow(&JsonObject::new());
            if !is_allowed && !may_reopen {
                return Err(start_over("has already been used, with a different answer"));
            }
            if let Some(reply) = reply {
                return Ok(Waited::Replied(reply));
            }
            if run.lease.is_none() || has_lapsed && had_lapsed {
                return Ok(Waited::Ended(number));
            }
            had_lapsed = has_lapsed;
            if has_lapsed {
                // The run may be alive, and only have waited for a store that is back this instant.
                pause = 2 * RETRY_PAUSE;
            } else if next_wanted <= runtime.now() {
                self.ledger.put(WANTED, &runtime.random_id()).await?;
                next_wanted = runtime.now() + WANTED_EVERY;
            }
            runtime.within(pause, pin!(registration.changes())).await;
            pause = (2 * pause).min(SLOWEST_POLL);
        }
    }

    fn services(&self) -> &Services {
        &self.ledger.services
    }

    fn fresh_lease(&self) -> (SystemTime, Run) {
        let Services { runtime, limits, .. } = self.services();
        let lease = runtime.now() + limits.task_lease;
        (lease, Run { answers: Answers::exactly(&self.answers), lease: Some(lease) })
    }

    /// Returns whether it was the first to begin the run of this number.
    async fn begin_run(&mut self, number: u32) -> Result<bool, RpcError> {
        let (lease, run) = self.fresh_lease();
        let is_first = self.ledger.put_if_absent(&format!("{RUN}{number}"), &run).await?;
        if is_first {
            (self.number, self.lease) = (number, lease);
        }
        Ok(is_first)
    }

    /// Until when no other run can have taken over.
    pub(crate) fn lease(&self) -> SystemTime {
        self.lease
    }

    /// Returns whether the state is still this run's.
    pub(crate) async fn renew(&mut self) -> Result<bool, RpcError> {
        let (lease, run) = self.fresh_lease();
        self.ledger.put(&format!("{RUN}{}", self.number), &run).await?;
        if self.services().runtime.now() < self.lease {
            self.lease = lease;
            return Ok(true);
        }
        // A copy may have seen the lease run out, so this run takes over from itself, as that would.
        self.begin_run(self.number + 1).await
    }

    /// Takes what the journal has gained. The next run makes up its questions and answers itself.
    pub(crate) fn add_steps(&mut self, entries: Vec<Written>) {
        for entry in entries {
            if matches!(entry.0, Kind::Step | Kind::Checkpoint | Kind::Sleep) {
                let key = format!("{STEP}{}", digest([&json!([entry.0, entry.1])]));
                self.unwritten.insert(key, entry);
            }
        }
    }

    /// Makes the steps that were added survive this process, if anything does.
    pub(crate) async fn save_steps(&mut self) -> Result<(), RpcError> {
        if self.ledger.is_durable() { self.write_steps().await } else { Ok(()) }
    }

    async fn write_steps(&mut self) -> Result<(), RpcError> {
        try_join_all(self.unwritten.iter().map(|(key, entry)| self.ledger.put(key, entry))).await?;
        self.unwritten.clear();
        Ok(())
    }

    /// A value that keeps changing for as long as a copy waits for the reply.
    pub(crate) async fn wanted(&self) -> Result<Option<Vec<u8>>, RpcError> {
        Ok(self.ledger.read().await?.remove(WANTED))
    }

    /// Lets the next copy with the same answers run at once, from the finished steps.
    pub(crate) async fn release(self) {
        let answers = Answers::exactly(&self.answers);
        self.end(Ending::Release(Run { answers, lease: None })).await;
    }

    /// As [`release`](Self::release), and only the answers under the keys `taken` have to stay.
    pub(crate) async fn reopen(self, taken: &BTreeSet<String>) {
        let kept = self.answers.iter().filter(|(key, _)| taken.contains(*key));
        let answers =
            Answers::Including(kept.map(|(key, it)| (key.clone(), digest([it]))).collect());
        self.end(Ending::Release(Run { answers, lease: None })).await;
    }

    /// The size of the largest reply that can be recorded.
    pub(crate) fn reply_bytes(&self) -> usize {
        self.ledger.reply_bytes()
    }

    pub(crate) async fn record(self, reply: Box<RawValue>) {
        self.end(Ending::Reply(reply)).await;
    }

    /// The round has had its effects, so its caller gets the reply even if the store is down. How it
    /// ended is then written as soon as that is back.
    async fn end(mut self, ending: Ending) {
        if self.write_ending(&ending).await.is_ok() || !self.ledger.is_durable() {
            return;
        }
        let services = self.ledger.services.clone();
        let (lifetime, shutdown_waits) = (self.ledger.lifetime(), services.shutdown.hold());
        let mut retries = Box::pin(async move {
            while self.write_ending(&ending).await.is_err() {
                self.services().runtime.sleep(RETRY_PAUSE).await;
            }
        });
        // A function may be frozen once it has replied.
        let before_reply =
            if services.platform.is_serverless { RETRIES_BEFORE_REPLY } else { Duration::ZERO };
        if services.runtime.within(before_reply, &mut retries).await.is_none() {
            services.runtime.clone().spawn(Box::pin(async move {
                services.runtime.within(lifetime, retries).await;
                drop(shutdown_waits);
            }));
        }
    }

    async fn write_ending(&mut self, ending: &Ending) -> Result<(), RpcError> {
        match ending {
            Ending::Reply(reply) => _ = self.ledger.put_if_absent(REPLY, reply).await?,
            Ending::Release(run) => {
                self.write_steps().await?;
                self.ledger.put(&format!("{RUN}{}", self.number), run).await?;
            }
        }
        self.ledger.announce();
        Ok(())
    }
}

enum Ending {
    Reply(Box<RawValue>),
    Release(Run),
}

enum Waited {
    Replied(Vec<u8>),
    /// The run of this number has died or given up.
    Ended(u32),
}
