//! Finding the unattended task that a call is the retry of.
//!
//! A task whose follower has just died looks like one that is followed. So the call waits until each
//! such follower has shown that it lives, has left, or has let its lease run out.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::SystemTime;

use mcpbelt_core::{RpcError, TaskStatus};
use serde_json::json;

use super::attendance::{Attended, Follower, follower_lease, heartbeat, is_stale};
use crate::base::{Services, digest};
use crate::handler::HandlerEnv;
use crate::store::changes::Change;
use crate::store::{Put, Row, TaskRecord};

/// A task whose result nobody has had.
struct Marked {
    made: SystemTime,
    follower: Option<Follower>,
}

/// What a call makes of a task that may be its own.
enum Verdict {
    /// Another request lives, and has it.
    Followed,
    InDoubt,
    Unattended,
}

impl Marked {
    /// `before` is its follower as the call has last seen that, and `is_proof` whether a sign of life
    /// since then counts.
    fn judge(&self, before: Option<&Follower>, is_proof: bool, services: &Services) -> Verdict {
        let has_changed = self.follower.as_ref() != before;
        let is_young = services.runtime.now() < self.made + follower_lease(&services.limits);
        match self.follower {
            Some(Follower::Answering) => Verdict::Followed,
            Some(Follower::Asked(_)) if has_changed => Verdict::Followed,
            Some(Follower::Here(_)) if has_changed && is_proof => Verdict::Followed,
            Some(Follower::Here(_)) => Verdict::InDoubt,
            None if is_young => Verdict::InDoubt,
            None | Some(Follower::Asked(_) | Follower::Left(_)) => Verdict::Unattended,
        }
    }
}

/// `new` is the place of the task that the call would make otherwise.
pub(super) async fn pick_up(
    new: &Attended,
    tool: &str,
    owner: Option<&str>,
) -> Result<Option<TaskRecord>, RpcError> {
    let HandlerEnv { services, store, .. } = &*new.env;
    let Services { limits, runtime, .. } = &**services;
    let Some(namespace) = &new.namespace else { return Ok(None) };
    let registration = store.hub.join_in_background([Change::Note(namespace.clone())]);
    let mut latest = read(new, namespace).await?;
    // Tasks that are made from now on are never in doubt.
    let mut in_doubt =
        Vec::from_iter(latest.iter().map(|(id, it)| (id.clone(), it.follower.clone())));
    // A retry can overtake the news that its first try is over, so an early sign of life is no proof.
    let (proof_from, mut is_proof) = (runtime.now() + heartbeat(limits) / 4, false);
    loop {
        for (id, before) in std::mem::take(&mut in_doubt) {
            let Some(marked) = latest.remove(&id) else { continue };
            match marked.judge(before.as_ref(), is_proof, services) {
                Verdict::Followed => {}
                Verdict::InDoubt => in_doubt.push((id, marked.follower)),
                Verdict::Unattended => {
                    let attended = Attended { id, ..new.clone() };
                    if let Some(task) = take(&attended, marked.follower, tool, owner).await? {
                        return Ok(Some(task));
                    }
                }
            }
        }
        if in_doubt.is_empty() {
            return Ok(None);
        }
        is_proof = proof_from <= runtime.now();
        runtime.within(heartbeat(limits) / 10, pin!(registration.changes())).await;
        latest = read(new, namespace).await?;
    }
}

async fn read(place: &Attended, namespace: &str) -> Result<BTreeMap<String, Marked>, RpcError> {
    let rows = place.env.store.call(place.store.list_values(namespace)).await?;
    let rows = BTreeMap::from_iter(rows.into_iter().map(|Row { key, value }| (key, value)));
    let marked = |(key, made): (&String, &String)| {
        let id = key.strip_prefix("task ")?;
        let follower = rows.get(&format!("seen {id}"));
        let follower = follower.and_then(|json| serde_json::from_str(json).ok());
        Some((id.to_owned(), Marked { made: serde_json::from_str(made).ok()?, follower }))
    };
    Ok(rows.iter().filter_map(marked).collect())
}

/// The task, if it is worth following and no other retry has just taken it.
async fn take(
    attended: &Attended,
    last_follower: Option<Follower>,
    tool: &str,
    owner: Option<&str>,
) -> Result<Option<TaskRecord>, RpcError> {
    let HandlerEnv { services, store, .. } = &*attended.env;
    let is_of_use =
        |task: &TaskRecord| task.status != TaskStatus::Cancelled && !is_stale(task, services);
    let found = store.call(attended.store.get_task(&attended.id)).await?;
    let Some(task) = found.filter(is_of_use) else { return attended.unmark().await.map(|()| None) };
    let is_same_call = task.tool == tool && task.owner.as_deref() == owner;
    let Some(namespace) = attended.namespace.clone().filter(|_| is_same_call) else {
        return Ok(None);
    };
    // All that have seen the same follower go race for the same key.
    let key = format!("pickup {}", digest([&json!([attended.id, last_follower])]));
    let race = Put { namespace, key, value: String::new(), ttl: follower_lease(&services.limits) };
    Ok(store.call(attended.store.put_if_absent(&race)).await?.then_some(task))
}
