//! `notifications/tasks`: the tasks that one subscription follows.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use mcpbelt_core::{Notification, Principal, RequestId, RpcError, TaskStatus};

use super::Tasks;
use super::methods::OwnTask;
use crate::dispatch::Protected;
use crate::handler::Request;
use crate::store::changes::Change;

/// A replica can die between changing a task and announcing that, so a task that is running, or has
/// fallen due, is also read this often.
const REREAD: Duration = Duration::from_secs(10);

/// The others change only when someone answers or cancels. So many of them are read each time, in turn.
const RESTING_PER_REREAD: usize = 10;

pub(crate) struct Watch<'s> {
    tasks: &'s Tasks,
    caller: Option<Principal>,
    /// The tasks that may still change, and what was last sent of each.
    sent: BTreeMap<String, Followed>,
}

struct Followed {
    seen: Option<Seen>,
    read_at: SystemTime,
    /// From when it may change by itself.
    wakes: Option<SystemTime>,
}

#[derive(PartialEq)]
struct Seen(TaskStatus, SystemTime, Option<String>, Option<String>);

impl<'s> Watch<'s> {
    /// Follows those of the tasks that the caller could read.
    pub(crate) async fn new(
        tasks: &'s Tasks,
        request: &Request,
        ids: &[String],
    ) -> Result<Self, RpcError> {
        let mut sent = BTreeMap::new();
        if !ids.is_empty() && tasks.is_offered() {
            request.require_tasks()?;
            for id in ids {
                let Some(task) = tasks.find(id, request.principal()).await? else { continue };
                let allows = |access| tasks.authorizer.allows(request.principal(), access);
                if task.access().into_iter().all(allows) {
                    let read_at = SystemTime::UNIX_EPOCH;
                    sent.insert(id.clone(), Followed { seen: None, read_at, wakes: Some(read_at) });
                }
            }
        }
        Ok(Self { tasks, caller: request.principal().cloned(), sent })
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.sent.keys().cloned().collect()
    }

    /// Sends each task as it is now, so that a client misses nothing between its call and its
    /// subscription, and again whenever it changes. It fails if this replica cannot read one.
    pub(crate) async fn follow(
        mut self,
        subscription: &RequestId,
        send: impl Fn(Notification),
    ) -> Result<(), RpcError> {
        let (hub, runtime) = (&self.tasks.env.store.hub, &self.tasks.env.services.runtime);
        let registration = hub.join(self.ids().into_iter().map(Change::Task));
        let (mut stale, mut reread) = (self.ids(), None);
        while !self.sent.is_empty() {
            for id in std::mem::take(&mut stale) {
                let Some(task) = self.read_if_changed(id).await else { continue };
                let mut task = self.tasks.view(&task)?;
                task.meta.get_or_insert_default().subscription_id = Some(subscription.clone());
                send(Notification::Task(Box::new(task)));
            }
            tokio::select! {
                changes = registration.changes() => stale.extend(changes.into_iter().filter_map(task_of)),
                () = reread.get_or_insert_with(|| runtime.sleep(REREAD)) => {
                    (stale, reread) = (self.worth_rereading(runtime.now()), None);
                }
            }
        }
        Ok(())
    }

    fn worth_rereading(&self, now: SystemTime) -> Vec<String> {
        let (mut awake, mut resting): (Vec<_>, Vec<_>) =
            self.sent.iter().partition(|(_, task)| task.wakes.is_some_and(|wakes| wakes <= now));
        resting.sort_by_key(|(_, task)| task.read_at);
        awake.extend(resting.into_iter().take(RESTING_PER_REREAD));
        awake.into_iter().map(|(id, _)| id.clone()).collect()
    }

    async fn read_if_changed(&mut self, id: String) -> Option<OwnTask> {
        self.sent.get(&id)?;
        let Some(task) = self.tasks.find(&id, self.caller.as_ref()).await.ok()? else {
            return self.sent.remove(&id).and(None);
        };
        let record = &task.record;
        if record.status.is_terminal() {
            return self.sent.remove(&id).and(Some(task));
        }
        let seen = Some(Seen(
            record.status,
            record.updated,
            record.progress.clone(),
            record.detail.clone(),
        ));
        let (followed, now) = (self.sent.get_mut(&id)?, self.tasks.env.services.runtime.now());
        // One that is overdue waits in a queue, which may be long, and rests until a worker takes it.
        let wakes = if record.attempts > 0 {
            Some(now)
        } else {
            record.due.filter(|due| *due + REREAD > now)
        };
        let has_changed = followed.seen != seen;
        *followed = Followed { seen, read_at: now, wakes };
        has_changed.then_some(task)
    }
}

fn task_of(change: Change) -> Option<String> {
    if let Change::Task(id) = change { Some(id) } else { None }
}
