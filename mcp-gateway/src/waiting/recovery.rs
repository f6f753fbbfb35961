//! Finding a server's work again when the gateway that followed it died before its host had an id.
//!
//! While a round follows such work, the store has it under the caller, the tool and the arguments,
//! with a beat that shows the round to be alive. Any other call writes nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mcpbelt_client::protocol::{CallToolParams, RpcError};
use mcpbelt_client::toolbox::{CallControl, UpstreamWork};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::Waiter;
use crate::request::Request;
use crate::tools::{RoundEnd, RunningRound};

/// How often a call looks whether the round that follows the same call is alive.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The default store is made on first need, and work that ends sooner than this is none.
const WORTH_A_STORE: Duration = Duration::from_secs(5);

#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    work: UpstreamWork,
    gateway: GatewayId,
    beat: u64,
}

/// Tells a gateway's own notes from others'. Its own calls it finds in its registry.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct GatewayId(u64);

impl Default for GatewayId {
    fn default() -> Self {
        Self(getrandom::u64().expect("the system has a source of randomness"))
    }
}

/// One call's place in the store.
#[derive(Clone)]
struct Recovery {
    request: Arc<Request>,
    params: Arc<CallToolParams>,
    gateway: GatewayId,
}

impl Waiter {
    /// Starts a round whose work at a server outlives a crash of this process, where that can be.
    pub(super) fn start_recoverable(
        &self,
        params: &Arc<CallToolParams>,
    ) -> (RunningRound, Arc<CallControl>) {
        let request = &self.request;
        // A host with Tasks gets the id at once, and a function may be frozen with its note in place.
        let is_recoverable = request.is_identified()
            && (request.cx.has_shared_store() || request.config.audience.is_one_host())
            && !request.cx.is_serverless()
            && !request.cx.meta().client_capabilities.as_ref().is_some_and(|it| it.has_tasks());
        if !is_recoverable {
            let control = Arc::default();
            return (request.start_round((**params).clone(), &control), control);
        }
        let gateway = self.parked.gateway;
        let recovery = Recovery { request: request.clone(), params: params.clone(), gateway };
        let finder = recovery.clone();
        let control = Arc::new(CallControl::recovering(move || {
            let finder = finder.clone();
            // The store has logged a failure, which costs no more than a call that starts over.
            async move { finder.take_orphan().await.unwrap_or_default() }.boxed()
        }));
        let round = request.start_round((**params).clone(), &control);
        (recovery.run(round, control.clone()).boxed(), control)
    }
}

impl Recovery {
    /// The 1 is the version of the note.
    fn name(&self) -> String {
        let (caller, call) = (self.request.cx.meta().caller_key(), &self.params);
        json!(["following 1", caller, call.name, call.arguments]).to_string()
    }

    async fn read(&self, name: &str) -> Result<Option<Note>, RpcError> {
        let text = self.request.cx.recall(name).await?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// The work of the same call, if the gateway that followed it has fallen silent.
    async fn take_orphan(&self) -> Result<Option<UpstreamWork>, RpcError> {
        let (Request { cx, config, .. }, name) = (&*self.request, self.name());
        let Some(note) = self.read(&name).await?.filter(|it| it.gateway != self.gateway) else {
            return Ok(None);
        };
        let since = Instant::now();
        while since.elapsed() < config.limits.parked_lease / 2 {
            sleep(POLL_INTERVAL).await;
            if self.read(&name).await?.as_ref() != Some(&note) {
                return Ok(None);
            }
        }
        // Of retries side by side, one gets it.
        let taken = json!(["taken 1", note]).to_string();
        let is_first = cx.remember_if_absent(&taken, "", config.limits.parked_grace).await?;
        Ok(is_first.then_some(note.work))
    }

    async fn run(self, mut round: RunningRound, control: Arc<CallControl>) -> RoundEnd {
        let is_worth_noting = async {
            control.until_work().await;
            if !self.request.cx.has_shared_store() {
                sleep(WORTH_A_STORE).await;
            }
        };
        tokio::select! {
            biased;
            end = &mut round => return end,
            () = is_worth_noting => {}
        }
        let (is_following, has_ended) = oneshot::channel();
        let noting = tokio::spawn(self.keep_note(control, has_ended));
        let end = round.await;
        drop(is_following);
        // Once a host has the result, the same call is a new one, even if this process ends next.
        if let RoundEnd::Reply(_) = end {
            let _ = noting.await;
        }
        end
    }

    async fn keep_note(self, control: Arc<CallControl>, mut has_ended: oneshot::Receiver<()>) {
        let (Request { cx, config, .. }, name) = (&*self.request, self.name());
        for beat in 0.. {
            let Some(work) = control.work() else { break };
            let note = json!(Note { work, gateway: self.gateway, beat }).to_string();
            let written = cx.remember(&name, &note, config.limits.parked_grace).await;
            if written.is_err() && beat == 0 && !cx.has_shared_store() {
                // There is no store.
                return;
            }
            if timeout(config.limits.parked_lease / 10, &mut has_ended).await.is_ok() {
                break;
            }
        }
        let _ = cx.remember(&name, "", Duration::ZERO).await;
    }
}
