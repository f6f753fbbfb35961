//! A parked call's copy in the store, through which other replicas wait, answer and cancel.
//!
//! Its process writes the record and a heartbeat. The others write answers, a cancellation, and that
//! a host has had the result. Each is sealed, under a name that only its caller's requests arrive at.

use std::time::Duration;

use mcpbelt_client::protocol::{JsonObject, Progress, RpcError};
use mcpbelt_client::toolbox::{Callee, UpstreamWork};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::parked::{CallId, Mirror, ParkedCall, Phase};
use crate::request::Request;

/// How often a call's process looks for an answer or a cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) callee: Option<Callee>,
    pub(super) turn: u32,
    pub(super) phase: Phase,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) progress: Option<Progress>,
}

pub(super) struct Mirrored<'r> {
    request: &'r Request,
    name: String,
}

/// What a call's process has written so far.
#[derive(Default)]
struct Written {
    /// With the turn, and whether it names the callee.
    record: Option<(Instant, (u32, bool))>,
    heartbeat: Option<(Instant, Option<Progress>)>,
}

impl<'r> Mirrored<'r> {
    pub(super) fn new(request: &'r Request, id: &CallId) -> Self {
        Self { request, name: id.as_str().into() }
    }

    /// Of work that its server holds, only its delivery is noted.
    pub(super) fn of_work(request: &'r Request, work: &UpstreamWork) -> Self {
        Self { request, name: json!(work).to_string() }
    }

    /// The 1 is the version of all the parts.
    fn name(&self, part: &str) -> String {
        format!("parked 1 {} {part}", self.name)
    }

    async fn read<T: DeserializeOwned>(&self, part: &str) -> Result<Option<T>, RpcError> {
        let text = self.request.cx.recall(&self.name(part)).await?;
        let unreadable = |_| RpcError::internal("The call was parked by another release.");
        text.map(|text| serde_json::from_str(&text).map_err(unreadable)).transpose()
    }

    async fn write(
        &self,
        part: &str,
        value: impl Serialize,
        ttl: Duration,
    ) -> Result<(), RpcError> {
        let text = serde_json::to_string(&value).unwrap_or_default();
        self.request.cx.remember(&self.name(part), &text, ttl).await
    }

    fn ttl(&self) -> Duration {
        self.request.config.limits.parked_ttl
    }

    pub(super) async fn record(&self) -> Result<Option<Record>, RpcError> {
        self.read("record").await
    }

    /// `None` once its process has been silent for the limit `parked_lease`.
    pub(super) async fn heartbeat(&self) -> Result<Option<Heartbeat>, RpcError> {
        self.read("heartbeat").await
    }

    pub(super) async fn answers(&self, turn: u32) -> Result<Option<JsonObject>, RpcError> {
        self.read(&format!("answers {turn}")).await
    }

    /// The first answers stay. Returns them, if these are not the first.
    pub(super) async fn answer(
        &self,
        turn: u32,
        answers: &JsonObject,
    ) -> Result<Option<JsonObject>, RpcError> {
        let (name, text) = (self.name(&format!("answers {turn}")), json!(answers).to_string());
        if self.request.cx.remember_if_absent(&name, &text, self.ttl()).await? {
            return Ok(None);
        }
        self.answers(turn).await
    }

    pub(super) async fn cancel(&self) -> Result<(), RpcError> {
        self.write("cancelled", true, self.ttl()).await
    }

    pub(super) async fn is_delivered(&self) -> Result<bool, RpcError> {
        Ok(self.read("delivered").await?.unwrap_or(false))
    }

    /// So that the call's own process takes the same call for a new one from now on.
    pub(super) async fn mark_delivered(&self) {
        let Request { cx, config, .. } = self.request;
        // Only then would that process look.
        if cx.has_shared_store() && self.request.is_identified() && !config.audience.is_one_host() {
            // The store has logged the failure, and the host must still get its result.
            let _ = self.write("delivered", true, self.ttl()).await;
        }
    }

    /// Keeps the copy of this process's call current, from when it is wanted until it has the end.
    pub(super) async fn keep_up(&self, call: &ParkedCall) {
        call.until(|state| state.mirror == Mirror::Wanted).await;
        let set = |mirror| call.state.send_modify(|state| state.mirror = mirror);
        let (lease, mut written) = (self.request.config.limits.parked_lease, Written::default());
        loop {
            let (phase, turn) = call.phase();
            let synced = self.sync(call, (&phase, turn), &mut written).await;
            if synced.is_ok() && !phase.is_live() {
                return set(Mirror::Complete);
            }
            if call.state.borrow().mirror == Mirror::Wanted {
                set(Mirror::Begun);
            }
            if synced.is_ok() {
                let changed = call.until(|state| state.turn != turn);
                let _ = timeout(POLL_INTERVAL.min(lease / 4), changed).await;
            } else if written.heartbeat.is_some() || self.request.cx.has_shared_store() {
                sleep(lease / 3).await;
            } else {
                // There is no store, so the call is this process's alone.
                return;
            }
        }
    }

    async fn sync(
        &self,
        call: &ParkedCall,
        (phase, turn): (&Phase, u32),
        written: &mut Written,
    ) -> Result<(), RpcError> {
        // First, since a record without a heartbeat says that the call is lost.
        let (lease, progress) = (self.request.config.limits.parked_lease, call.progress.latest());
        let is_fresh = |(at, last): &(Instant, _)| at.elapsed() < lease / 4 && *last == progress;
        if !written.heartbeat.as_ref().is_some_and(is_fresh) {
            let now = Instant::now();
            self.write("heartbeat", Heartbeat { progress: progress.clone() }, lease).await?;
            written.heartbeat = Some((now, progress));
        }
        let callee = call.control.callee().cloned();
        let version = (turn, callee.is_some());
        let is_fresh = |(at, last): (Instant, _)| at.elapsed() < self.ttl() / 2 && last == version;
        if !written.record.is_some_and(is_fresh) {
            let now = Instant::now();
            self.write("record", Record { callee, turn, phase: phase.clone() }, self.ttl()).await?;
            written.record = Some((now, version));
        }
        if phase.is_live() && self.read("cancelled").await?.unwrap_or(false) {
            call.enter(Phase::Cancelled);
        } else if let Phase::Asking(_) = phase
            && let Some(answers) = self.answers(turn).await?
        {
            call.answer(turn, answers);
        }
        Ok(())
    }
}
