//! The calls that are parked in this process: finding one, and keeping within the limits.

use std::sync::{Arc, Mutex};

use mcpbelt_client::protocol::{CallToolParams, Charge, parsed_size};
use mcpbelt_client::toolbox::{CallControl, UpstreamWork};
use serde::Serialize;

use super::parked::{CallId, Follower, Mirror, ParkedCall, Phase};
use super::recovery::GatewayId;
use super::slow::SlowCalls;
use crate::config::Config;
use crate::lock;
use crate::request::Request;

#[derive(Default)]
pub(crate) struct ParkedCalls {
    /// The oldest first.
    entries: Mutex<Vec<Entry>>,
    pub(super) slow: SlowCalls,
    pub(super) gateway: GatewayId,
}

struct Entry {
    call: Arc<ParkedCall>,
    params_bytes: usize,
    /// For its open questions, or its result.
    phase: Charge,
}

impl ParkedCalls {
    /// `None` if there is no room.
    pub(super) fn add(
        &self,
        request: &Request,
        params: Arc<CallToolParams>,
        control: Arc<CallControl>,
    ) -> Option<Follower> {
        let (limits, params_bytes) = (&request.config.limits, request.charge.bytes());
        let call = Arc::new(ParkedCall::new(request, params, control));
        let is_callers = |it: &Entry| it.call.owner == call.owner;
        let mut all = lock(&self.entries);
        let full = if !make_room(&mut all, limits.parked_per_caller, 1, |it| is_callers(it).into())
        {
            "parked_per_caller"
        } else if !make_room(&mut all, limits.parked_calls, 1, |_| 1) {
            "parked_calls"
        } else if !make_room(&mut all, limits.parked_bytes, params_bytes, Entry::bytes) {
            "parked_bytes"
        } else {
            all.push(Entry { call: call.clone(), params_bytes, phase: Charge::default() });
            return Some(Follower::new(&call, request));
        };
        tracing::warn!("a call cannot outlast its request, at the limit `{full}`");
        None
    }

    /// Finds room for a call's questions or its result, in place of what it had before.
    pub(super) fn reserve(&self, call: &ParkedCall, bytes: usize, config: &Config) -> bool {
        let mut all = lock(&self.entries);
        let set = |all: &mut Vec<Entry>, charge| {
            if let Some(entry) = all.iter_mut().find(|it| it.call.id == call.id) {
                entry.phase = charge;
            }
        };
        set(&mut all, Charge::default());
        let fits = make_room(&mut all, config.limits.parked_bytes, bytes, Entry::bytes);
        if fits {
            let mut charge = Charge::default();
            charge.force(&config.budget, bytes);
            set(&mut all, charge);
        }
        fits
    }

    pub(super) fn remove(&self, call: &ParkedCall) {
        lock(&self.entries).retain(|it| it.call.id != call.id);
    }

    /// Cancels them all.
    pub(crate) fn close(&self) {
        lock(&self.entries).drain(..).for_each(Entry::evict);
    }

    pub(super) fn follow(&self, request: &Request, id: &CallId) -> Option<Follower> {
        self.find(request, |call| call.id == *id)
    }

    /// The call, without following it.
    pub(super) fn get(&self, request: &Request, id: &CallId) -> Option<Arc<ParkedCall>> {
        let (all, owner) = (lock(&self.entries), request.owner());
        all.iter().map(|it| &it.call).find(|call| call.owner == owner && call.id == *id).cloned()
    }

    pub(super) fn follow_work(&self, request: &Request, work: &UpstreamWork) -> Option<Follower> {
        self.find(request, |call| matches!(&*call.phase().0, Phase::Upstream(it) if it == work))
    }

    /// The call that this one is a retry of, if no request follows that.
    pub(super) fn pick_up(&self, request: &Request, retry: &CallToolParams) -> Option<Follower> {
        self.find(request, |call| call.followers() == 0 && call.is_retried_by(request, retry))
    }

    /// Whether there would be a call to pick up, if the request that waits for it had left.
    pub(super) fn may_be_retry(&self, request: &Request, retry: &CallToolParams) -> bool {
        let is_twin = |Entry { call, .. }: &Entry| {
            call.followers() > 0
                && call.is_retried_by(request, retry)
                && call.owner == request.owner()
        };
        self.slow.has(request, retry) || lock(&self.entries).iter().any(is_twin)
    }

    /// Under one lock, so that two retries side by side do not pick up one call.
    fn find(&self, request: &Request, fits: impl Fn(&ParkedCall) -> bool) -> Option<Follower> {
        let all = lock(&self.entries);
        if all.is_empty() {
            return None;
        }
        let owner = request.owner();
        let found = all.iter().find(|it| it.call.owner == owner && fits(&it.call))?;
        Some(Follower::new(&found.call, request))
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        self.params_bytes + self.phase.bytes()
    }

    /// Whether nothing is lost with it.
    fn is_spare(&self) -> bool {
        let state = self.call.state.borrow();
        let is_kept_elsewhere = match *state.phase {
            Phase::Running | Phase::Asking(_) => return false,
            Phase::Upstream(_) if state.mirror == Mirror::Unwanted => state.is_handed_out,
            _ => state.mirror == Mirror::Complete,
        };
        state.followers == 0 && (state.is_delivered || is_kept_elsewhere)
    }

    fn evict(self) {
        self.call.state.send_modify(|state| state.is_evicted = true);
    }
}

/// Evicts spare entries until `needed` more fits within `limit`, and returns whether it does.
fn make_room(
    all: &mut Vec<Entry>,
    limit: usize,
    needed: usize,
    weigh: impl Fn(&Entry) -> usize,
) -> bool {
    let mut used: usize = all.iter().map(&weigh).sum();
    while needed <= limit && used + needed > limit {
        let Some(spare) = all.iter().position(|it| weigh(it) > 0 && it.is_spare()) else { break };
        used -= weigh(&all[spare]);
        all.remove(spare).evict();
    }
    used + needed <= limit
}

/// About how much memory it takes.
pub(super) fn footprint(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| parsed_size(&json))
}
