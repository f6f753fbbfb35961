//! The replay engine: a handler that has to wait is dropped, and runs again from the top when it
//! can go on. Its finished steps and earlier answers then come from a journal. The same engine
//! serves a request, whose journal travels in `requestState`, and a task, whose journal is stored.
//!
//! An unanswered question is a future that does not complete. The engine, which polls the handler,
//! sees that it is stuck on one and stops it. No error travels through the handler, so none can be
//! swallowed, and `join!` puts several questions into one round unaided.

mod checkpoints;
mod claim;
mod drive;
mod effects;
mod error;
mod journal;
mod ledger;
mod questions;
mod round;
mod sleep;
mod state;
mod steps;
mod timeline;
mod used_states;

pub(crate) use claim::{Claim, Claimed, RETRY_PAUSE, WANTED_EVERY};
pub(crate) use drive::{Drive, Stop};
pub use error::AskError;
pub(crate) use error::{Refused, journal_mismatch};
pub(crate) use journal::{Entry, Journal, Kind, Written};
pub(crate) use ledger::Ledger;
pub(crate) use round::{Phase, Report, Round};
pub(crate) use state::{Binding, Opened, Resumed, Seed};
pub(crate) use timeline::Happening;
pub(crate) use used_states::UsedStates;
