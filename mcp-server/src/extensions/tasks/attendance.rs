//! Whether a request follows a task, and what becomes of the task when that request is gone.
//!
//! The tasks of calls with one fingerprint share a namespace of the store's values:
//!
//! | Key | Value | Is there |
//! |---|---|---|
//! | `task ID` | When it was made | Until someone has had the task's result |
//! | `seen ID` | A [`Follower`] | From a second into the task, so a short one never writes it |
//! | `pickup DIGEST` | Nothing | For a moment after a retry has picked a task up |

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::RpcError;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;

use super::change::{cancel, pause};
use super::id::fingerprint_in;
use crate::base::{Limits, digest};
use crate::handler::{Departure, DepartureCell, HandlerEnv, Request};
use crate::store::changes::Change;
use crate::store::{OpenStore, Put, Store};

/// Each has a random text, so that one who looks again sees whether it has been written anew.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Follower {
    Here(String),
    /// An anonymous client has the task's question, and is the only one to go on with it.
    Answering,
    Left(String),
}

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
        self.env.store.call(self.store.put(&put)).await?;
        self.env.store.hub.publish_locally(&Change::Note(put.namespace));
        Ok(())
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

    async fn leave(&self) -> Result<Follower, RpcError> {
        let (limits, runtime) = (&self.env.services.limits, &self.env.services.runtime);
        let left = Follower::Left(runtime.random_id());
        let ttl = limits.unattended_grace.saturating_add(limits.task_lease);
        self.set_follower(&left, ttl).await.map(|()| left)
    }

    async fn part(&self, parting: Parting) -> Result<(), RpcError> {
        match parting {
            Parting::ForGood => self.unmark().await,
            Parting::Unattended => self.leave().await.map(drop),
            Parting::Answering => {
                let ttl = self.env.services.limits.retry_window;
                self.set_follower(&Follower::Answering, ttl).await
            }
        }
    }

    /// What follows when a request is dropped.
    async fn depart(&self, departure: Departure, may_pause: bool) -> Result<(), RpcError> {
        let HandlerEnv { services, store, .. } = &*self.env;
        let shutdown_waits = services.shutdown.hold();
        let task = async || store.call(self.store.get_task(&self.id)).await;
        if departure == Departure::Cancelled {
            if let Some(task) = task().await? {
                cancel(&self.env, task).await?;
            }
            return self.unmark().await;
        }
        let left = self.leave().await?;
        drop(shutdown_waits);
        if departure == Departure::Disconnected || !may_pause {
            return Ok(());
        }
        // The client may have meant to cancel, and has no id to do that with.
        let grace = services.runtime.sleep(services.limits.unattended_grace);
        if services.shutdown.unless_begun(grace).await.is_some()
            && self.follower().await? == Some(left)
            && let Some(task) = task().await?
        {
            pause(&self.env, task).await?;
        }
        Ok(())
    }
}

/// How a request that has its reply leaves its task.
#[derive(Clone, Copy)]
pub(super) enum Parting {
    /// No retry picks it up any more.
    ForGood,
    Unattended,
    Answering,
}

/// A request follows a task for as long as it has this.
pub(super) struct Attendance(oneshot::Sender<(Parting, oneshot::Sender<()>)>);

impl Attendance {
    /// For the request that makes the task, whose mark is its first sign of life.
    pub(super) fn begin(attended: Attended, request: &Request) -> Self {
        let first_beat = heartbeat(&attended.env.services.limits);
        Self::spawn(attended, request.departure(), true, first_beat)
    }

    /// For the same call, come again.
    pub(super) fn join(attended: Attended, request: &Request) -> Self {
        Self::spawn(attended, request.departure(), true, Duration::ZERO)
    }

    /// For a request that names the task, and so could cancel it by that name.
    pub(super) fn join_by_id(attended: Attended, request: &Request) -> Self {
        Self::spawn(attended, request.departure(), false, Duration::ZERO)
    }

    fn spawn(attended: Attended, why: DepartureCell, may_pause: bool, mut beat: Duration) -> Self {
        let ((part, parted), services) = (oneshot::channel(), attended.env.services.clone());
        services.runtime.spawn(Box::pin(async move {
            let (services, mut parted) = (&attended.env.services, pin!(parted));
            // Each failure is in the log, and costs no more than a retry that starts over.
            let parted: Result<(Parting, oneshot::Sender<()>), _> = loop {
                if let Some(parted) = services.runtime.within(beat, &mut parted).await {
                    break parted;
                }
                let _ = attended.show_life().await;
                beat = heartbeat(&services.limits);
            };
            let _ = match parted {
                Ok((parting, _done)) => attended.part(parting).await,
                Err(_) => attended.depart(why.get(), may_pause).await,
            };
        }));
        Self(part)
    }

    /// Returns once the next call would see it.
    pub(super) async fn part(self, parting: Parting) {
        let (done, is_done) = oneshot::channel();
        let _ = self.0.send((parting, done));
        let _ = is_done.await;
    }
}
