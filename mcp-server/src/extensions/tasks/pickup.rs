//! Finding the unattended task that a call is the retry of.
//!
//! A task whose follower has just died looks like one that is followed. So the call waits until each
//! such follower has shown that it lives, has left, or has let its lease run out.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::SystemTime;

use mcpbelt_core::{RpcError, TaskStatus};
use serde_json::json;

use super::attendance::{Attended, Follower, follower_lease, heartbeat};
use crate::base::digest;
use crate::handler::HandlerEnv;
use crate::store::changes::Change;
use crate::store::{Put, Row, TaskRecord};

/// A task whose result nobody has had.
struct Marked {
    made: SystemTime,
    follower: Option<Follower>,
}

/// `new` is the place of the task that the call would make otherwise.
pub(super) async fn pick_up(
    new: &Attended,
    tool: &str,
    owner: Option<&str>,
) -> Result<Option<TaskRecord>, RpcError> {
    let HandlerEnv { services, store, .. } = &*new.env;
    let (limits, runtime) = (&services.limits, &services.runtime);
    let Some(namespace) = &new.namespace else { return Ok(None) };
    let mut latest = read(new, namespace).await?;
    // What each follower that is in doubt last showed. Tasks that are made from now on are not in doubt.
    let mut in_doubt =
        BTreeMap::from_iter(latest.iter().map(|(id, it)| (id.clone(), it.follower.clone())));
    // A retry can overtake the news that its first try is over, so an early sign of life is no proof.
    let signs_count_from = runtime.now() + heartbeat(limits) / 4;
    let (mut do_signs_count, mut registration) = (false, None);
    loop {
        for (id, before) in std::mem::take(&mut in_doubt) {
            let Some(Marked { made, follower }) = latest.remove(&id) else { continue };
            let is_young = runtime.now() < made + follower_lease(limits);
            match &follower {
                Some(Follower::Answering) => {}
                Some(Follower::Here(_)) if do_signs_count && follower != before => {}
                Some(Follower::Here(_)) => _ = in_doubt.insert(id, follower),
                None if is_young => _ = in_doubt.insert(id, follower),
                None | Some(Follower::Left(_)) => {
                    let attended = Attended { id, ..new.clone() };
                    if let Some(task) = take(&attended, follower, tool, owner).await? {
                        return Ok(Some(task));
                    }
                }
            }
        }
        if in_doubt.is_empty() {
            return Ok(None);
        }
        do_signs_count = signs_count_from <= runtime.now();
        let registration = registration
            .get_or_insert_with(|| store.hub.join_in_background([Change::Note(namespace.clone())]));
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
    let is_of_use = |task: &TaskRecord| {
        let idle = services.runtime.now().duration_since(task.updated).unwrap_or_default();
        let is_stale = task.due.is_none() && idle > services.limits.retry_window;
        task.status != TaskStatus::Cancelled && !is_stale
    };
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
