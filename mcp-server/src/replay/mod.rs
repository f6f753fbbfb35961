//! The replay engine: a handler that asks a question is dropped, and runs again from the top when
//! the answer arrives. Its finished steps and earlier answers then come from a journal.
//!
//! An unanswered question is a future that does not complete. The engine, which polls the handler,
//! sees that it is stuck on one and replies `input_required`. No error travels through the handler,
//! so none can be swallowed, and `join!` puts several questions into one round unaided.

mod digest;
mod drive;
mod error;
mod form;
mod journal;
mod questions;
mod state;
mod steps;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;

pub(crate) use drive::Drive;
pub use error::AskError;
pub(crate) use error::Refused;
pub(crate) use journal::Journal;
use journal::Kind;
use mcpbelt_core::InputRequest;
pub(crate) use state::{Binding, Resumed};
use tokio::sync::Notify;

/// One run of a handler, shared by its `Context` and the `Drive` that polls it.
pub(crate) struct Round {
    state: Mutex<RoundState>,
    phase_changed: Notify,
}

#[derive(Default)]
struct RoundState {
    journal: Journal,
    /// How often this run has come to each step and each question.
    reached: BTreeMap<(Kind, String), u32>,
    /// The questions that wait for an answer, by their keys on the wire.
    open: BTreeMap<String, InputRequest>,
    steps_running: usize,
    phase: Phase,
    driver: Option<Waker>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// The caller has left, and the steps in flight are being let finish.
    Settling,
    /// The handler's future is gone.
    Over,
}

impl Round {
    pub(crate) fn new(journal: Journal) -> Self {
        let state = RoundState { journal, ..RoundState::default() };
        Self { state: Mutex::new(state), phase_changed: Notify::new() }
    }

    fn lock(&self) -> MutexGuard<'_, RoundState> {
        crate::lock(&self.state)
    }

    /// Makes a change that the driver has to see, which it may not if a spawned task made it.
    fn update<T>(&self, change: impl FnOnce(&mut RoundState) -> T) -> T {
        let mut state = self.lock();
        let (output, driver) = (change(&mut state), state.driver.take());
        drop(state);
        driver.into_iter().for_each(Waker::wake);
        output
    }

    pub(crate) fn phase(&self) -> Phase {
        self.lock().phase
    }

    fn enter(&self, phase: Phase) {
        self.lock().phase = phase;
        self.phase_changed.notify_waiters();
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        loop {
            let changed = self.phase_changed.notified();
            if self.phase() >= phase {
                return;
            }
            changed.await;
        }
    }

    /// Holds the handler where it is until it is dropped. Only a task that it spawned ever gets
    /// the message, which lets that task end too.
    async fn park(&self) -> mcpbelt_core::RpcError {
        self.reached(Phase::Over).await;
        mcpbelt_core::RpcError::internal("This round of the call is over.")
    }

    pub(crate) fn take_journal(&self) -> Journal {
        std::mem::take(&mut self.lock().journal)
    }
}

impl RoundState {
    /// Counts an arrival at a step or a question, from 1.
    fn reach(&mut self, kind: Kind, key: &str) -> u32 {
        let times = self.reached.entry((kind, key.to_owned())).or_default();
        *times += 1;
        *times
    }
}
