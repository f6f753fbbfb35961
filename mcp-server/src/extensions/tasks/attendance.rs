//! Whether a request follows a task, and what becomes of the task when that request is gone.
//!
//! The tasks of calls with one fingerprint share a namespace of the store's values:
//!
//! | Key | Value | Is there |
//! |---|---|---|
//! | `task ID` | When it was made | Until someone has had the task's result |
//! | `seen ID` | A [`Follower`] | From a second into the task, so a short one never writes it |
//! | `pickup DIGEST` | Nothing | For a moment after a retry has picked a task up |

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::RpcError;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use super::change::{cancel, is_paused, pause};
use super::id::fingerprint_in;
use crate::base::{Limits, Services, digest};
use crate::handler::{Departure, DepartureCell, HandlerEnv, Request};
use crate::store::changes::Change;
use crate::store::{OpenStore, Put, Store, TaskRecord};

/// A random text in it shows one who looks again that it has been written anew.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Follower {
    Here(String),
    /// It has passed the task's question on. Its client may come back with the answer, or call anew.
    Asked(String),
    /// The same for an anonymous client, which is the only one to go on with the task.
    Answering,
    Left(String),
}

/// How long a reply waits for the store to learn that its request has parted from the task.
const PARTING_TIME: Duration = Duration::from_secs(1);

/// How often a follower shows that it lives.
pub(super) fn heartbeat(limits: &Limits) -> Duration {
    limits.task_lease / 10
}

/// How long after its last sign it counts as dead.
pub(super) fn follower_lease(limits: &Limits) -> Duration {
    limits.task_lease / 2
}

/// One task's place among those values.
#[derive(Clone)]
pub(super) struct Attended {
    pub(super) env: Arc<HandlerEnv>,
    pub(super) store: Arc<dyn Store>,
    /// `None` for a task that no retry looks for, since its client was given its id.
    pub(super) namespace: Option<String>,
    pub(super) id: String,
}

impl Attended {
    pub(super) fn new(env: &Arc<HandlerEnv>, open: &OpenStore, id: &str) -> Self {
        let namespace =
            fingerprint_in(id).map(|it| digest([&json!(["attendance 1", open.deployment, it])]));
        Self { env: env.clone(), store: open.store.clone(), namespace, id: id.into() }
    }

    async fn put(&self, kind: &str, value: String, ttl: Duration) -> Result<(), RpcError> {
        let Some(namespace) = self.namespace.clone() else { return Ok(()) };
        let put = Put { namespace, key: format!("{kind} {}", self.id), value, ttl };
        self.env.store.call(self.store.put(&put)).await
    }

    /// Tells the calls in this process that are in doubt about the task. Others poll.
    fn announce(&self) {
        if let Some(namespace) = self.namespace.clone() {
            self.env.store.hub.publish_locally(&Change::Note(namespace));
        }
    }

    /// Lets a retry find the task.
    pub(super) async fn mark(&self, ttl: Duration) -> Result<(), RpcError> {
        self.put("task", json!(self.env.services.runtime.now()).to_string(), ttl).await
    }

    pub(super) async fn unmark(&self) -> Result<(), RpcError> {
        self.put("task", String::new(), Duration::ZERO).await
    }

    async fn set_follower(&self, follower: &Follower, ttl: Duration) -> Result<(), RpcError> {
        self.put("seen", json!(follower).to_string(), ttl).await
    }

    async fn follower(&self) -> Result<Option<Follower>, RpcError> {
        let (Some(namespace), key) = (&self.namespace, format!("seen {}", self.id)) else {
            return Ok(None);
        };
        let found = self.env.store.call(self.store.get_value(namespace, &key)).await?;
        Ok(found.and_then(|json| serde_json::from_str(&json).ok()))
    }

    async fn show_life(&self) -> Result<(), RpcError> {
        let services = &self.env.services;
        let here = Follower::Here(services.runtime.random_id());
        self.set_follower(&here, follower_lease(&services.limits)).await
    }

    async fn leave(&self, how: fn(String) -> Follower) -> Result<Follower, RpcError> {
        let Services { limits, runtime, .. } = &*self.env.services;
        let follower = how(runtime.random_id());
        let ttl = limits.unattended_grace.saturating_add(limits.task_lease);
        self.set_follower(&follower, ttl).await?;
        self.announce();
        Ok(follower)
    }

    async fn part(&self, parting: Parting) -> Result<(), RpcError> {
        match parting {
            Parting::ForGood => self.unmark().await.map(|()| self.announce()),
            Parting::Unattended => self.leave(Follower::Left).await.map(drop),
            Parting::Asked => self.leave(Follower::Asked).await.map(drop),
            Parting::Answering => {
                let ttl = self.env.services.limits.retry_window;
                self.set_follower(&Follower::Answering, ttl).await
            }
        }
    }

    async fn task(&self) -> Result<Option<TaskRecord>, RpcError> {
        self.env.store.call(self.store.get_task(&self.id)).await
    }

    pub(super) async fn cancel(&self) -> Result<(), RpcError> {
        if let Some(task) = self.task().await? {
            cancel(&self.env, task).await?;
        }
        self.part(Parting::ForGood).await
    }

    /// For a client that may have meant to cancel, and has no id to do that with. Unless its call comes
    /// again, the task is paused, and later cancelled so that it takes no place among the unfinished.
    async fn wind_down(&self, left: Follower) -> Result<(), RpcError> {
        let Services { limits, runtime, .. } = &*self.env.services;
        runtime.sleep(limits.unattended_grace).await;
        let is_unattended = self.follower().await? == Some(left);
        let Some(task) = self.task().await?.filter(|_| is_unattended) else { return Ok(()) };
        pause(&self.env, task).await?;
        loop {
            runtime.sleep((limits.retry_window / 4).max(limits.task_lease)).await;
            let Some(task) = self.task().await?.filter(is_paused) else { return Ok(()) };
            if is_stale(&task, &self.env.services) {
                return self.cancel().await;
            }
        }
    }
}

/// Whether it has stood still for so long that the same call means new work.
pub(super) fn is_stale(task: &TaskRecord, Services { limits, runtime, .. }: &Services) -> bool {
    let idle = runtime.now().duration_since(task.updated).unwrap_or_default();
    task.due.is_none() && idle > limits.retry_window
}

/// How a request has come to its task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// It makes the task, whose mark is its first sign of life.
    Making,
    /// It is the same call again, or a later round of it.
    Again,
    /// It names the task, and so could cancel it by that name.
    ById,
}

/// How a request that has its reply leaves its task. Each but the first leaves a [`Follower`].
#[derive(Clone, Copy)]
pub(super) enum Parting {
    /// No retry picks it up any more.
    ForGood,
    Unattended,
    Asked,
    Answering,
}

/// The sender is dropped once the store has the parting.
type Parted = (Parting, oneshot::Sender<()>);

/// A request follows a task for as long as it has this.
pub(super) struct Attendance {
    services: Arc<Services>,
    part: oneshot::Sender<Parted>,
}

impl Attendance {
    pub(super) fn new(attended: Attended, arrival: Arrival, request: &Request) -> Self {
        let (services, (part, parted)) = (attended.env.services.clone(), oneshot::channel());
        let (departure, shutdown_waits) = (request.departure(), services.shutdown.hold());
        services.runtime.spawn(Box::pin(async move {
            // Each failure is in the log, and costs no more than a retry that starts over.
            let left = attend(&attended, arrival, parted, departure).await;
            drop(shutdown_waits);
            if let Ok(Some(left)) = left {
                attended.env.services.shutdown.unless_begun(attended.wind_down(left)).await;
            }
        }));
        Self { services, part }
    }

    /// Returns once the next call would see it, unless the store hangs.
    pub(super) async fn part(self, parting: Parting) {
        let (done, is_done) = oneshot::channel();
        let _ = self.part.send((parting, done));
        self.services.runtime.within(PARTING_TIME, is_done).await;
    }
}

/// Shows signs of life until the request has its reply or is dropped. Returns how it has left, if the
/// task is to be wound down.
async fn attend(
    attended: &Attended,
    arrival: Arrival,
    mut parted: oneshot::Receiver<Parted>,
    departure: DepartureCell,
) -> Result<Option<Follower>, RpcError> {
    let Services { limits, runtime, .. } = &*attended.env.services;
    let mut beat = if arrival == Arrival::Making { heartbeat(limits) } else { Duration::ZERO };
    loop {
        match runtime.within(beat, &mut parted).await {
            Some(Ok((parting, _done))) => return attended.part(parting).await.map(|()| None),
            Some(Err(_)) => break,
            None => _ = attended.show_life().await,
        }
        beat = heartbeat(limits);
    }
    if departure.get() == Departure::Cancelled {
        return attended.cancel().await.map(|()| None);
    }
    let left = attended.leave(Follower::Left).await?;
    Ok(Some(left).filter(|_| departure.get() == Departure::GaveUp && arrival != Arrival::ById))
}
