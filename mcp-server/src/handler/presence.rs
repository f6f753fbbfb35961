//! Whether a request's client is still there, and if not, why it left.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use mcpbelt_core::Cancelled;
use tokio::sync::{oneshot, watch};

use crate::base::lock;

/// Why a request was dropped before it had its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// The client cancelled it.
    Cancelled,
    /// The client's time-out passed, or it closed the connection. Over HTTP that is how a client of
    /// 2026-07-28 cancels, and also what a proxy does before it tries again.
    GaveUp,
    /// The connection was lost, and the client's revision says that this cancels nothing.
    Disconnected,
}

impl From<&Cancelled> for Departure {
    fn from(cancelled: &Cancelled) -> Self {
        if cancelled.is_timeout() { Self::GaveUp } else { Self::Cancelled }
    }
}

/// Why a request was dropped, once its transport knows.
#[derive(Clone, Default)]
pub(crate) struct DepartureCell(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    departure: Option<Departure>,
    watcher: Option<oneshot::Sender<Departure>>,
}

impl DepartureCell {
    pub(crate) fn set(&self, departure: Departure) {
        let mut known = lock(&self.0);
        known.departure = Some(departure);
        if let Some(watcher) = known.watcher.take() {
            let _ = watcher.send(departure);
        }
    }

    pub(crate) fn get(&self) -> Departure {
        lock(&self.0).departure.unwrap_or(Departure::GaveUp)
    }

    /// Tells of a departure from now on, until [`unwatch`](Self::unwatch).
    pub(crate) fn watch(&self) -> oneshot::Receiver<Departure> {
        let (watcher, departure) = oneshot::channel();
        lock(&self.0).watcher = Some(watcher);
        departure
    }

    pub(crate) fn unwatch(&self) {
        lock(&self.0).watcher = None;
    }
}

/// What a transport shares with a call that may outlast its request. A legacy request has one for
/// all its rounds.
pub(crate) struct Presence {
    /// When the client sent the request, and so started its time-out.
    pub(crate) began: SystemTime,
    pub(crate) departure: DepartureCell,
    /// Whether its rounds are made in this process, so that no client has their states.
    pub(crate) is_legacy: bool,
    /// The task that it follows, once it does.
    pub(crate) task: watch::Sender<Option<String>>,
    /// What one round keeps alive while the client is asked a question.
    held: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Presence {
    pub(crate) fn new(began: SystemTime, is_legacy: bool) -> Arc<Self> {
        let (departure, task, held) = Default::default();
        Arc::new(Self { began, departure, is_legacy, task, held })
    }

    pub(crate) fn hold(&self, value: impl Any + Send) {
        *lock(&self.held) = Some(Box::new(value));
    }

    pub(crate) fn take_held<T: Any>(&self) -> Option<T> {
        lock(&self.held).take()?.downcast().ok().map(|held| *held)
    }
}
