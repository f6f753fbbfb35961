//! Calls that say they are not finished. The bridge follows one for as long as its host can wait,
//! and then passes that result on, so that the host's model calls `wait_for_task` in time.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpbelt_client::protocol::{
    CallToolParams, CallToolResult, JsonObject, Method, Outcome, TaskTools, UNFINISHED_KEY,
    Unfinished, from_object, to_object,
};
use mcpbelt_client::{Client, Era, Error, drop_as_timeout};
use mcpbelt_server::Departure;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::forwarded::Forwarded;

/// Modern HTTP cancels by closing the connection, which a server with long work takes for a
/// time-out. To cancel takes the task's id, so the server is asked for that early.
const WAIT_FOR_ID: Duration = Duration::from_secs(1);

/// The least time from one wait to the next, for a server that answers at once.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// How late a server may be with its own "not finished".
const GRACE: Duration = Duration::from_secs(2);

/// How long a call waits to see whether the same call, which is still followed, has timed out. A host
/// may try again at once, and its cancellation takes a moment to get there.
const OVERTAKING: Duration = Duration::from_millis(500);

/// How many open questions, and how many calls that timed out, are remembered.
const REMEMBERED: usize = 256;

/// For how long the same call is taken for a retry, as on a server with the default `retry_window`.
const RETRY_WINDOW: Duration = Duration::from_mins(30);

/// How long a server may fail a host that waits for ever, before that host is told.
const OUTAGE: Duration = Duration::from_mins(2);

pub struct LongWork {
    /// How long the host's request is kept waiting. `None` for ever.
    wait: Option<Duration>,
    is_over_http: bool,
    hasher: RandomState,
    /// How many states of its own it has given out.
    states: AtomicU64,
    /// The calls that have asked, by their [`question_key`](Self::question_key).
    asking: Recent,
    /// The calls whose host timed out, by their key. Once a server has told an anonymous caller a
    /// task's id, it no longer gives that task to the same call, so the bridge has to.
    timed_out: Recent,
    /// The keys of the calls whose tasks are being followed.
    followed: watch::Sender<Vec<u64>>,
}

/// A host's call, in all its rounds.
#[derive(Clone)]
struct HostCall {
    /// A hash of its tool, its arguments, and the answers that it got before it became a task.
    key: u64,
    task: Option<Unfinished>,
    /// The last result that said it is not finished.
    unfinished: Option<JsonObject>,
    /// The server's own `requestState`, if a wait has asked with one.
    wait_state: Option<String>,
    /// When its host stopped waiting, until the server has shown that it still has the task.
    left: Option<Instant>,
}

impl HostCall {
    fn new(key: u64, task: Option<Unfinished>) -> Self {
        Self { key, task, unfinished: None, wait_state: None, left: None }
    }
}

#[derive(Default)]
struct Recent(Mutex<VecDeque<(u64, HostCall)>>);

impl Recent {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(u64, HostCall)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, key: u64, call: HostCall) {
        let mut all = self.lock();
        all.truncate(REMEMBERED - 1);
        all.push_front((key, call));
    }

    fn get(&self, key: u64) -> Option<HostCall> {
        self.lock().iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
    }

    fn take(&self, key: u64) -> Option<HostCall> {
        let mut all = self.lock();
        let at = all.iter().position(|entry| entry.0 == key)?;
        all.remove(at).map(|entry| entry.1)
    }
}

impl LongWork {
    pub fn new(wait: Option<Duration>, is_over_http: bool) -> Self {
        let (hasher, states, asking, timed_out, followed) = Default::default();
        Self { wait, is_over_http, hasher, states, asking, timed_out, followed }
    }

    /// One round of a host's `tools/call`. `tools` are the server's, if the call is of one of them.
    pub async fn call_tool(
        self: &Arc<Self>,
        client: &Client,
        request: &Forwarded,
        tools: Option<TaskTools>,
    ) -> Result<Outcome<JsonObject>, Error> {
        let wait = self.wait.into_iter().chain(request.meta.task_wait()).min();
        let deadline = wait.and_then(|wait| request.began.checked_add(wait));
        let (call, params) = self.resume(&request.params, tools).await;
        let mut guard = HostGuard {
            work: self,
            client,
            request,
            call,
            is_following: false,
            has_replied: false,
        };
        let mut outcome = guard.follow(params, deadline).await;
        guard.has_replied = !outcome.as_ref().is_err_and(may_pass);
        if let Ok(Outcome::InputRequired(asked)) = &mut outcome {
            // A wait names its task, and so may ask with no state by which to know the answer.
            if guard.call.task.is_some() {
                // Hashed, so that an answer from before a restart is taken for no other's.
                let number = self.states.fetch_add(1, Ordering::Relaxed);
                let ours = format!("bridge {:x}", self.hasher.hash_one(number));
                guard.call.wait_state = asked.request_state.replace(ours);
            }
            if let Some(state) = &asked.request_state {
                self.asking.put(self.question_key(&request.params, state), guard.call.clone());
            }
            if let Some(departure) = request.departure_while_asking() {
                let (work, client, call) = (self.clone(), client.clone(), guard.call.clone());
                tokio::spawn(async move {
                    if let Some(departure) = departure.await {
                        work.leave(&client, &call, departure == Departure::Cancelled);
                    }
                });
            }
        }
        outcome
    }

    /// Deals with the task of a call whose host has left before its result.
    fn leave(&self, client: &Client, call: &HostCall, is_cancelled: bool) {
        let Some(task) = &call.task else { return };
        if is_cancelled {
            tokio::spawn(client.call_tool(&task.tools.cancel, task.arguments()).into_future());
        } else {
            self.timed_out.put(call.key, HostCall { left: Some(Instant::now()), ..call.clone() });
        }
    }

    fn question_key(&self, params: &JsonObject, state: &str) -> u64 {
        let call = json!([params.get("name"), params.get("arguments")]);
        self.hasher.hash_one((call.to_string(), state))
    }

    /// The call that a request goes on with, and what to send for it first.
    async fn resume(
        &self,
        params: &JsonObject,
        tools: Option<TaskTools>,
    ) -> (HostCall, JsonObject) {
        let field = |name| params.get(name).unwrap_or_default();
        let state = field("requestState").as_str();
        let earlier = state.and_then(|state| self.asking.get(self.question_key(params, state)));
        if let Some(call) = &earlier
            && let Some(task) = &call.task
        {
            // The question came from a wait, so the answer goes to one.
            let mut wait = wait_params(task);
            wait.insert("inputResponses".into(), field("inputResponses").clone());
            wait.extend(call.wait_state.clone().map(|state| ("requestState".into(), state.into())));
            return (call.clone(), wait);
        }
        let asked = json!([field("name"), field("arguments"), field("inputResponses")]);
        let key = self.hasher.hash_one((earlier.map(|call| call.key), asked.to_string()));
        let _ = timeout(OVERTAKING, self.followed.subscribe().wait_for(|all| !all.contains(&key)))
            .await;
        if let Some(call) = self.timed_out.take(key)
            && call.left.is_some_and(|left| left.elapsed() < RETRY_WINDOW)
            && let Some(params) = call.task.as_ref().map(wait_params)
        {
            return (call, params);
        }
        let waited_for = tools
            .filter(|tools| *field("name") == *tools.wait)
            .zip(field("arguments")["taskId"].as_str());
        let task = waited_for.and_then(|(tools, id)| tools.unfinished(id, None).unfinished());
        (HostCall::new(key, task), params.clone())
    }
}

/// A host's request while it is open. Dropped before its reply, it deals with the call's task.
struct HostGuard<'r> {
    work: &'r LongWork,
    client: &'r Client,
    request: &'r Forwarded,
    call: HostCall,
    is_following: bool,
    /// With anything but an error after which the host may try again.
    has_replied: bool,
}

impl HostGuard<'_> {
    async fn follow(
        &mut self,
        mut params: JsonObject,
        deadline: Option<Instant>,
    ) -> Result<Outcome<JsonObject>, Error> {
        let Self { work, client, request, call, is_following, .. } = self;
        let cancels_by_closing = work.is_over_http && client.era() == Era::Modern;
        let mut outage = None;
        loop {
            let (began, is_wait) = (Instant::now(), call.task.is_some());
            if is_wait && !std::mem::replace(is_following, true) {
                work.followed.send_modify(|all| all.push(call.key));
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(began));
            let for_id = (cancels_by_closing && !is_wait).then_some(WAIT_FOR_ID);
            let caller = request.caller(left.into_iter().chain(for_id).min());
            let round = caller.send(client, CallToolParams::NAME, &params);
            // Whether a wait's end cancels its task is for the guard to say.
            let outcome = match (call.unfinished.as_ref().zip(call.task.as_ref()), deadline) {
                (None, _) => round.await,
                (Some((unfinished, _)), Some(deadline)) => {
                    let late = deadline.max(began) + GRACE;
                    match timeout_at(late, drop_as_timeout(round, || true)).await {
                        Ok(outcome) if !outcome.as_ref().is_err_and(may_pass) => outcome,
                        // The host must get the task's id, with which it can try again.
                        _ => return Ok(Outcome::Complete(unfinished.clone())),
                    }
                }
                (Some((_, task)), None) => match drop_as_timeout(round, || true).await {
                    Err(error)
                        if may_pass(&error)
                            && outage.get_or_insert_with(Instant::now).elapsed() < OUTAGE =>
                    {
                        params = wait_params(task);
                        sleep_until(began + MIN_INTERVAL).await;
                        continue;
                    }
                    outcome => outcome,
                },
            };
            outage = None;
            let was_left = call.left.take().is_some();
            let Ok(Outcome::Complete(result)) = outcome else { return outcome };
            if was_left && call.task.as_ref().is_some_and(|task| is_not_found(&result, task)) {
                (*call, params) = (HostCall::new(call.key, None), request.params.clone());
                continue;
            }
            let Some(task) = unfinished(&result) else { return Ok(Outcome::Complete(result)) };
            params = wait_params(&task);
            (call.task, call.unfinished) = (Some(task), Some(result.clone()));
            let next = if is_wait { began + MIN_INTERVAL } else { began };
            if deadline.is_some_and(|deadline| next.max(Instant::now()) >= deadline) {
                return Ok(Outcome::Complete(result));
            }
            sleep_until(next).await;
        }
    }
}

impl Drop for HostGuard<'_> {
    fn drop(&mut self) {
        let Self { work, client, call, .. } = &*self;
        if !self.has_replied {
            work.leave(client, call, self.request.is_cancelled());
        }
        if self.is_following {
            work.followed.send_modify(|all| {
                if let Some(at) = all.iter().position(|key| *key == call.key) {
                    all.swap_remove(at);
                }
            });
        }
    }
}

fn may_pass(error: &Error) -> bool {
    !matches!(error, Error::Rpc { error, .. } if !error.is_retryable())
}

fn is_not_found(result: &JsonObject, task: &Unfinished) -> bool {
    let text = TaskTools::not_found(&task.task_id).text();
    result.get("content").is_some_and(|content| content[0]["text"] == text.as_str())
}

fn unfinished(result: &JsonObject) -> Option<Unfinished> {
    result.get("_meta")?.get(UNFINISHED_KEY)?;
    from_object::<CallToolResult>(result.clone()).ok()?.unfinished()
}

fn wait_params(task: &Unfinished) -> JsonObject {
    let arguments = Value::from(task.arguments());
    to_object(json!({"name": task.tools.wait, "arguments": arguments})).unwrap_or_default()
}
