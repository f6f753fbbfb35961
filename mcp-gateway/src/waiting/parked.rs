//! A call that goes on in this process after its request has ended, and the requests that follow it.

use std::collections::BTreeMap;
use std::sync::Arc;

use data_encoding::HEXLOWER;
use mcpbelt_client::protocol::{CallToolParams, InputRequest, JsonObject};
use mcpbelt_client::toolbox::{CallControl, Round, UpstreamWork};
use mcpbelt_server::{Context, Departure};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::limits::Limits;
use crate::progress::Relay;
use crate::request::{RawResult, Request};

/// What a host knows a parked call by. It is looked up among its caller's calls alone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CallId(String);

impl CallId {
    const PREFIX: &str = "call-";

    fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        Self(format!("{}{}", Self::PREFIX, HEXLOWER.encode(&bytes)))
    }

    pub(super) fn read(text: &str) -> Option<Self> {
        let bytes = HEXLOWER.decode(text.strip_prefix(Self::PREFIX)?.as_bytes()).ok()?;
        (bytes.len() == 16).then(|| Self(text.into()))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Phase {
    Running,
    Asking(BTreeMap<String, InputRequest>),
    Ended(RawResult),
    /// Its server holds it from here on.
    Upstream(UpstreamWork),
    Cancelled,
}

impl Phase {
    /// Whether the call needs its process.
    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Asking(_))
    }
}

/// How far the call's copy in the store is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mirror {
    Unwanted,
    Wanted,
    /// The first write has been tried.
    Begun,
    /// The store has its end, so this process need not keep it.
    Complete,
}

pub(super) struct State {
    pub(super) phase: Arc<Phase>,
    /// How often the phase has changed, and when it last did.
    pub(super) turn: u32,
    pub(super) changed_at: Instant,
    /// The answers to the last questions, until the call takes them.
    pub(super) answers: Option<JsonObject>,
    pub(super) followers: usize,
    pub(super) left_at: Instant,
    /// Whether a host has an id for it, or a question of its, and so can come back to it.
    pub(super) is_handed_out: bool,
    /// Whether a host has had its result.
    pub(super) is_delivered: bool,
    /// Whether one may have had it from another replica, so that the same call is a new one.
    pub(super) is_superseded: bool,
    pub(super) is_evicted: bool,
    pub(super) mirror: Mirror,
}

impl State {
    /// Whether it has changed, or been left, so lately that a retry is still expected.
    pub(super) fn is_recent(&self, limits: &Limits) -> bool {
        self.left_at.max(self.changed_at).elapsed() < limits.parked_grace
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.turn, self.changed_at) = (phase.into(), self.turn + 1, Instant::now());
    }
}

pub(super) struct ParkedCall {
    pub(super) id: CallId,
    pub(super) owner: Option<String>,
    /// Whose it is among the callers of a gateway in front of this one.
    caller_key: Option<String>,
    /// As they were in the round that was parked.
    pub(super) params: Arc<CallToolParams>,
    pub(super) control: Arc<CallControl>,
    pub(super) progress: Arc<Relay>,
    pub(super) state: watch::Sender<State>,
}

impl ParkedCall {
    pub(super) fn new(
        request: &Request,
        params: Arc<CallToolParams>,
        control: Arc<CallControl>,
    ) -> Self {
        let state = watch::Sender::new(State {
            phase: Phase::Running.into(),
            turn: 0,
            changed_at: Instant::now(),
            answers: None,
            followers: 0,
            left_at: Instant::now(),
            is_handed_out: false,
            is_delivered: false,
            is_superseded: false,
            is_evicted: false,
            mirror: Mirror::Unwanted,
        });
        let (owner, progress) = (request.owner(), request.progress.clone());
        let caller_key = request.cx.meta().caller_key().map(Into::into);
        Self { id: CallId::random(), owner, caller_key, params, control, progress, state }
    }

    pub(super) fn phase(&self) -> (Arc<Phase>, u32) {
        let state = self.state.borrow();
        (state.phase.clone(), state.turn)
    }

    pub(super) fn followers(&self) -> usize {
        self.state.borrow().followers
    }

    /// Whether a call of its own caller's is the same as this one, whose result nobody has had.
    pub(super) fn is_retried_by(&self, request: &Request, retry: &CallToolParams) -> bool {
        let (first, state) = (&*self.params, self.state.borrow());
        // A round with answers goes on with its own call, and with no other that is like it.
        let is_same_round = retry.request_state.is_none()
            || (&first.request_state, &first.input_responses)
                == (&retry.request_state, &retry.input_responses);
        // Anonymous callers cannot be told apart. The one with the id will come for it, and what one
        // of them has told a call must not reach the next.
        let may_be_anyones = || {
            let holds_no_answers =
                first.request_state.as_deref().is_none_or(Round::is_for_approval);
            !state.is_handed_out && (holds_no_answers || retry.request_state.is_some())
        };
        // Only its server knows whether its work still runs.
        let may_be_running = state.phase.is_live() || matches!(*state.phase, Phase::Upstream(_));
        !state.is_delivered
            && !state.is_superseded
            && !matches!(*state.phase, Phase::Cancelled)
            && is_same_round
            && (&first.name, &first.arguments) == (&retry.name, &retry.arguments)
            && self.caller_key.as_deref() == request.cx.meta().caller_key()
            && (request.is_identified() || may_be_anyones())
            && (may_be_running || state.followers > 0 || state.is_recent(&request.config.limits))
    }

    pub(super) async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    /// Does nothing to a call that has ended or was cancelled.
    pub(super) fn enter(&self, phase: Phase) {
        self.state.send_if_modified(|state| {
            let is_live = state.phase.is_live();
            if is_live {
                state.enter(phase);
            }
            is_live
        });
    }

    /// Only the first answers to the questions of this turn count.
    pub(super) fn answer(&self, turn: u32, answers: JsonObject) {
        self.state.send_if_modified(|state| {
            let is_open = state.turn == turn && matches!(*state.phase, Phase::Asking(_));
            if is_open {
                state.answers = Some(answers);
                state.enter(Phase::Running);
            }
            is_open
        });
    }

    pub(super) fn mark_delivered(&self) {
        self.state.send_modify(|state| state.is_delivered = true);
    }
}

/// A request that waits for a parked call. To cancel the request is to cancel the call.
pub(super) struct Follower {
    pub(super) call: Arc<ParkedCall>,
    cx: Context,
}

impl Follower {
    pub(super) fn new(call: &Arc<ParkedCall>, request: &Request) -> Self {
        call.state.send_modify(|state| state.followers += 1);
        Self { call: call.clone(), cx: request.cx.clone() }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.cx.departure() == Departure::Cancelled {
            self.call.enter(Phase::Cancelled);
            self.call.mark_delivered();
        }
        self.call.state.send_modify(|state| {
            (state.followers, state.left_at) = (state.followers - 1, Instant::now());
            // Its host may have meant to cancel it, so it starts nothing new.
            self.call.control.hold(state.followers == 0 && !state.is_handed_out);
        });
    }
}
