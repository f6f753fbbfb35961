//! Whether a request's client is still there, and if not, why it left.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use mcpbelt_core::Cancelled;
use tokio::sync::watch;

use super::Request;
use crate::base::{Services, lock};

/// A reply has to get out before the platform's deadline.
const REPLY_MARGIN: Duration = Duration::from_secs(1);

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
pub(crate) struct DepartureCell(Arc<Mutex<Option<Departure>>>);

impl DepartureCell {
    pub(crate) fn set(&self, departure: Departure) {
        *lock(&self.0) = Some(departure);
    }

    pub(crate) fn get(&self) -> Departure {
        lock(&self.0).unwrap_or(Departure::GaveUp)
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

impl Request {
    /// When the client sent it, if its transport says. All rounds of a legacy request have one time.
    pub fn began(&self) -> Option<SystemTime> {
        self.presence.as_ref().map(|it| it.began)
    }

    /// For a layer that passes it on: a function that says why it was dropped, once it has been.
    pub fn watch_departure(&self) -> impl Fn() -> Departure + Send + Sync + use<> {
        let departure = self.departure();
        move || departure.get()
    }

    pub(crate) fn departure(&self) -> DepartureCell {
        self.presence.as_ref().map(|it| it.departure.clone()).unwrap_or_default()
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.presence.as_ref().is_some_and(|it| it.is_legacy)
    }

    /// How much longer it may wait for long work. `None` for as long as that takes.
    pub(crate) fn task_wait(&self, services: &Services) -> Option<Duration> {
        self.left_of(services.task_wait.into_iter().chain(self.meta.task_wait()).min(), services)
    }

    /// What is left of a `wait` that began with it, within the platform's limit.
    pub(crate) fn left_of(&self, wait: Option<Duration>, services: &Services) -> Option<Duration> {
        let runtime = &services.runtime;
        let waited = |presence: &Arc<Presence>| runtime.now().duration_since(presence.began).ok();
        let waited = self.presence.as_ref().and_then(waited).unwrap_or_default();
        let by_setting = wait.map(|wait| wait.saturating_sub(waited));
        [by_setting, self.time_left(services)].into_iter().flatten().min()
    }

    /// How much longer the platform lets it wait, if that ends requests.
    pub(crate) fn time_left(&self, services: &Services) -> Option<Duration> {
        let left = services.runtime.until(self.delivery.deadline?);
        Some(left - REPLY_MARGIN.min(left / 4))
    }
}
