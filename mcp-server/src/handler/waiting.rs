//! What a request knows of its client's patience: how long it may wait, and why it was dropped.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Departure, DepartureCell, Presence, Request};
use crate::base::Services;

/// A reply has to get out before the platform's deadline.
const REPLY_MARGIN: Duration = Duration::from_secs(1);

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

    /// For a layer that passes it on, and may reply with questions. A legacy client's request stays
    /// open while it is asked, and the future says why that was dropped before its next round, if it
    /// was. Each round has to call this. `None` for any other client.
    pub fn departure_while_asking(
        &self,
    ) -> Option<impl Future<Output = Option<Departure>> + Send + Sync + use<>> {
        let departure = self.is_legacy().then(|| self.departure().watch())?;
        Some(async { departure.await.ok() })
    }

    pub(crate) fn departure(&self) -> DepartureCell {
        self.presence.as_ref().map(|it| it.departure.clone()).unwrap_or_default()
    }

    /// The id of the task that it follows, once it does.
    pub(crate) fn followed_task(&self) -> Option<String> {
        self.presence.as_ref()?.task.borrow().clone()
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.presence.as_ref().is_some_and(|it| it.is_legacy)
    }

    /// How much longer it may wait for long work. `None` for as long as that takes.
    pub(crate) fn task_wait(&self, services: &Services) -> Option<Duration> {
        self.left_of(self.whole_wait(services), services)
    }

    /// The server's setting, or less if the client asks for that.
    pub(crate) fn whole_wait(&self, services: &Services) -> Option<Duration> {
        services.task_wait.into_iter().chain(self.meta.task_wait()).min()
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
