//! Steering a call that may outlast the request which made it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// Steers a call from outside, through all the [rounds](super::Round::control) that it is given to.
#[derive(Debug, Default)]
pub struct CallControl {
    callee: OnceLock<Callee>,
    signals: watch::Sender<Signals>,
}

#[derive(Debug, Default)]
struct Signals {
    is_held: bool,
    is_released: bool,
}

/// What a call has turned out to run, and so what the policy judges its result by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Callee {
    /// A server's tool, for a model.
    #[non_exhaustive]
    Tool {
        /// The server's name in the catalog.
        server: String,
        /// That server's name for the tool.
        tool: String,
    },
    /// A script.
    Script,
    /// A server's tool, for a view. A view cannot be told that its call is not finished.
    View,
}

impl CallControl {
    /// What the call runs, once that is known. A look-up, such as a search, runs nothing.
    pub fn callee(&self) -> Option<&Callee> {
        self.callee.get()
    }

    /// With `true`, no further call of a tool is sent, as while nobody waits for the result. Those in
    /// flight go on.
    pub fn hold(&self, is_held: bool) {
        self.signals.send_modify(|signals| signals.is_held = is_held);
    }

    /// From now on, the round ends as [`Unfinished`](super::RoundOutcome::Unfinished) as soon as its
    /// server can go on without it. A script never does.
    pub fn release(&self) {
        self.signals.send_modify(|signals| signals.is_released = true);
    }

    pub(super) fn set_callee(&self, callee: impl FnOnce() -> Callee) {
        self.callee.get_or_init(callee);
    }

    /// Whether the request that made the call still waits for it.
    pub(super) fn is_attended(&self) -> bool {
        let signals = self.signals.borrow();
        !signals.is_held && !signals.is_released
    }

    pub(super) async fn until_not_held(&self) {
        let _ = self.signals.subscribe().wait_for(|signals| !signals.is_held).await;
    }

    pub(super) async fn until_released(&self) {
        let _ = self.signals.subscribe().wait_for(|signals| signals.is_released).await;
    }
}
