//! One run of a handler: what its `Context`, the `Drive` that polls it and, in a task, the worker
//! that stores its journal all have to see.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::SystemTime;

use mcpbelt_core::{InputRequest, RpcError};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::timeline::{self, Happening, Timeline};
use super::{Journal, Kind, Written};
use crate::base::Services;

pub(crate) struct Round {
    pub(crate) services: Arc<Services>,
    /// Whether a worker stores its journal.
    pub(super) is_task: bool,
    state: Mutex<RoundState>,
    /// The phase, `saved` or the lease has changed.
    changed: Notify,
    /// Something waits for the journal to be stored.
    wants_saving: Notify,
}

#[derive(Default)]
pub(super) struct RoundState {
    pub(super) journal: Journal,
    /// How often this run has come to each step, sleep and question.
    pub(super) reached: BTreeMap<(Kind, String), u32>,
    /// The questions that wait for an answer, by their keys on the wire.
    pub(super) open: BTreeMap<String, InputRequest>,
    /// The sleeps under way, by their keys, and the end of each that is worth giving up a worker for.
    pub(super) sleeps: BTreeMap<String, Option<SystemTime>>,
    /// The checkpoints from which this run's loops have resumed, and the latest turn among them.
    pub(super) resumed: BTreeSet<String>,
    pub(super) turn: u64,
    /// Such a loop is between two checkpoints, so a handover waits for it as for a step.
    pub(super) is_mid_turn: bool,
    pub(super) steps_running: usize,
    /// Those outside its steps.
    pub(super) effects: Option<Box<Effects>>,
    /// What ends the run, whatever the handler would make of it.
    pub(super) fault: Option<RpcError>,
    /// The keys of the answers that the handler has been given, in their order, but for those that did
    /// not fit their questions.
    pub(super) taken_answers: Vec<String>,
    has_invalid_answer: bool,
    /// Under a claim: its request is gone, and no copy of that waits.
    is_unattended: bool,
    pub(super) phase: Phase,
    pub(super) driver: Option<Waker>,
    /// How many batches of entries have been taken to be stored, and how many of them are.
    taken: u64,
    saved: u64,
    /// In a task or under a claim, until when steps may begin: no other run can have taken over.
    lease: Option<SystemTime>,
    /// A task's latest report, and whether the worker has yet to take it.
    report: (Report, bool),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// The call is to go on elsewhere. No step begins, and those in flight still count.
    Yielding,
    /// Nobody wants the result. The steps in flight are let finish, but are not remembered.
    Settling,
    /// The handler's future is gone, or is about to be.
    Over,
}

/// What has been done in one attempt at a step, or outside all steps, since the last checkpoint.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) step: Option<String>,
    pub(super) checkpoint: Option<(String, u64)>,
    /// The latest turn of each checkpoint that the run has come to.
    pub(super) turns: HashMap<String, u64>,
    pub(super) counts: HashMap<String, u32>,
}

/// How far a task has got.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) done: Option<u64>,
    pub(crate) total: Option<u64>,
    pub(crate) message: Option<String>,
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    pub(crate) timeline: Timeline,
}

impl Round {
    pub(crate) fn new(services: Arc<Services>, journal: Journal, is_task: bool) -> Self {
        let state = Mutex::new(RoundState { journal, ..RoundState::default() });
        Self { services, is_task, state, changed: Notify::new(), wants_saving: Notify::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, RoundState> {
        crate::base::lock(&self.state)
    }

    /// Makes a change that the driver has to see, which it may not if a spawned task made it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut RoundState) -> T) -> T {
        let mut state = self.lock();
        let (output, driver) = (change(&mut state), state.driver.take());
        drop(state);
        driver.into_iter().for_each(Waker::wake);
        output
    }

    pub(crate) fn phase(&self) -> Phase {
        self.lock().phase
    }

    /// Moves on to `phase`, unless the run is past it.
    pub(crate) fn enter(&self, phase: Phase) {
        self.update(|round| round.phase = round.phase.max(phase));
        self.changed.notify_waiters();
    }

    async fn until(&self, holds: impl Fn(&RoundState) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.lock()) {
                return;
            }
            changed.await;
        }
    }

    pub(crate) fn set_attended(&self, is_attended: bool) {
        self.lock().is_unattended = !is_attended;
        self.changed.notify_waiters();
    }

    pub(crate) async fn until_attended(&self, is_attended: bool) {
        self.until(|round| round.is_unattended != is_attended).await;
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        self.until(|round| round.phase >= phase).await;
    }

    /// Holds the handler where it is until it is dropped. Only a task that it spawned ever gets
    /// the message, which lets that task end too.
    pub(crate) async fn park(&self) -> RpcError {
        self.reached(Phase::Over).await;
        RpcError::internal("This round of the call is over.")
    }

    /// Ends the run with an error that the handler cannot swallow.
    pub(crate) async fn fail(&self, error: RpcError) -> RpcError {
        self.update(|round| _ = round.fault.get_or_insert(error));
        self.park().await
    }

    /// Has the run stop when it comes to its next step or turn, and not before.
    pub(crate) fn yield_at_next_step(&self) {
        self.lock().is_mid_turn = true;
        self.enter(Phase::Yielding);
    }

    /// The answer that [`ask`](Self::ask) has just returned does not fit its question.
    pub(crate) fn note_invalid_answer(&self) {
        let mut round = self.lock();
        round.taken_answers.pop();
        round.has_invalid_answer = true;
    }

    pub(crate) fn taken_answers(&self) -> BTreeSet<String> {
        self.lock().taken_answers.iter().cloned().collect()
    }

    pub(crate) fn has_invalid_answer(&self) -> bool {
        self.lock().has_invalid_answer
    }

    pub(crate) fn take_journal(&self) -> Journal {
        std::mem::take(&mut self.lock().journal)
    }

    /// In a task or under a claim, waits until the store has all that is in the journal, or never will.
    pub(super) async fn save(&self) {
        let batch = {
            let round = self.lock();
            round.taken + u64::from(round.journal.has_unsaved())
        };
        let is_done = |round: &RoundState| round.saved >= batch || round.phase >= Phase::Settling;
        if !is_done(&self.lock()) {
            self.save_soon();
            self.until(is_done).await;
        }
    }

    pub(super) fn save_soon(&self) {
        self.wants_saving.notify_one();
    }

    pub(crate) async fn wants_saving(&self) {
        self.wants_saving.notified().await;
    }

    /// The entries that are new. Call [`saved`](Self::saved) once they are stored.
    pub(crate) fn take_unsaved(&self) -> Vec<Written> {
        let mut round = self.lock();
        let entries = round.journal.take_unsaved();
        round.taken += u64::from(!entries.is_empty());
        entries
    }

    /// The store has all that was taken, and the task is this worker's until `lease`.
    pub(crate) fn saved(&self, lease: SystemTime) {
        let mut round = self.lock();
        (round.saved, round.lease) = (round.taken, Some(lease));
        drop(round);
        self.changed.notify_waiters();
    }

    /// Cuts the lease short.
    pub(crate) fn lease_until(&self, end: SystemTime) {
        self.lock().lease = Some(end);
    }

    /// Whether work may begin. A worker that has been paused or cut off waits here for its lease to
    /// be renewed, since another may have done that work meanwhile.
    pub(crate) async fn is_leased(&self) -> bool {
        let runtime = &self.services.runtime;
        let is_sure = |round: &RoundState| round.lease.is_none_or(|end| runtime.now() < end);
        self.until(|round| is_sure(round) || round.phase >= Phase::Settling).await;
        is_sure(&self.lock())
    }

    pub(crate) fn report(&self, change: impl FnOnce(&mut Report)) {
        let (report, is_new) = &mut self.lock().report;
        let before = report.clone();
        change(report);
        *is_new |= *report != before;
    }

    /// Goes on from the report that earlier runs have left.
    pub(crate) fn resume_timeline(&self, earlier: Report, is_takeover: bool) {
        let is_first_run = earlier.timeline.is_empty();
        self.report(|report| *report = earlier);
        let finished = Vec::from_iter(self.lock().journal.keys(Kind::Step).map(str::to_owned));
        if is_first_run {
            finished.iter().for_each(|step| self.record(Happening::StepFinished, step));
        }
        let kind = if is_takeover { Happening::Takeover } else { Happening::Run };
        self.record(kind, format_args!("finished steps in its journal: {}", finished.len()));
    }

    /// Adds to the task's timeline, if it has one.
    pub(crate) fn record(&self, kind: Happening, text: impl ToString) {
        if self.is_task && self.services.keeps_timeline {
            let (now, text) = (self.services.runtime.since_epoch(), text.to_string());
            self.report(|report| timeline::append(&mut report.timeline, now, kind, &text));
        }
    }

    /// The latest report, if it has changed.
    pub(crate) fn take_report(&self) -> Option<Report> {
        let (report, is_new) = &mut self.lock().report;
        std::mem::take(is_new).then(|| report.clone())
    }
}

impl RoundState {
    /// Counts an arrival at a step, a sleep or a question, from 1.
    pub(super) fn reach(&mut self, kind: Kind, key: &str) -> u32 {
        let times = self.reached.entry((kind, key.to_owned())).or_default();
        *times += 1;
        *times
    }

    /// Names an arrival at a sleep or a question. A loop that resumes from a checkpoint skips its
    /// earlier arrivals, so counting alone would give this one an earlier turn's answer.
    pub(super) fn occasion(&mut self, kind: Kind, key: &str) -> String {
        let key = format!("{key}.{}", self.turn);
        format!("{key}.{}", self.reach(kind, &key))
    }
}

/// Takes a question or a sleep back when its future is dropped, as the loser of a `select!` is.
pub(super) struct Withdraw<'r, F: FnMut(&mut RoundState)>(pub(super) &'r Round, pub(super) F);

impl<F: FnMut(&mut RoundState)> Drop for Withdraw<'_, F> {
    fn drop(&mut self) {
        (self.1)(&mut self.0.lock());
    }
}
