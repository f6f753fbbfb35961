//! What a server needs when it stands in front of others: ways to pass notifications on, and to
//! remember things that work on every replica.

use std::time::Duration;

use mcpbelt_core::{Principal, RpcError};
use serde_json::json;

use super::Context;
use crate::base::{Charge, digest};
use crate::handler::{Departure, HandlerEnv, Notifier};
use crate::store::Put;

impl Context {
    /// The way to pass on notifications about this request, if its client takes any.
    pub fn notifier(&self) -> Option<Notifier> {
        self.0.request.notifier()
    }

    /// How much longer this request may wait for long work, before it should say that this is
    /// [not finished](mcpbelt_core::TaskTools::unfinished). `None` for as long as the work takes.
    pub fn task_wait(&self) -> Option<Duration> {
        let (request, services) = (&self.0.request, self.services());
        // A client may ask for less, but not where its next request could miss the work.
        let is_found_again = self.has_shared_store() || request.delivery.has_one_client;
        let wanted = request.meta.task_wait().filter(|_| is_found_again);
        request.left_of(services.task_wait.map(|wait| wait.min(wanted.unwrap_or(wait))), services)
    }

    /// Why this request was dropped. It means something only once it
    /// [is cancelled](Self::is_cancelled), or its handler's future is being dropped.
    pub fn departure(&self) -> Departure {
        self.0.request.departure().get()
    }

    /// Completes while this run goes on with nobody to reply to. Only a round that brings answers
    /// does: if its request is dropped, it is kept for the limit `step_grace` in case a copy arrives.
    pub async fn unattended(&self) {
        self.0.round.until_attended(false).await;
    }

    /// Completes while this request, or a copy of it, waits for the reply.
    pub async fn attended(&self) {
        self.0.round.until_attended(true).await;
    }

    /// For a round that is about to return questions. A legacy client's request stays open while it is
    /// asked, and the future says whether the client cancels that instead of answering. `None` for any
    /// other client, whose request ends with the round.
    pub fn cancelled_while_asking(&self) -> Option<impl Future<Output = bool> + Send + use<>> {
        let (request, services) = (&self.0.request, self.0.env.services.clone());
        let departure = request.is_legacy().then(|| request.departure().watch())?;
        Some(async move {
            let departure = services.runtime.within(services.limits.state_ttl, departure).await;
            departure == Some(Ok(Departure::Cancelled))
        })
    }

    /// Completes when a server that is stopping should say "not finished" of work that goes on
    /// elsewhere: after the limit `handover_grace`.
    pub async fn stopping(&self) {
        let services = self.services();
        services.shutdown.begun().await;
        services.runtime.sleep(services.limits.handover_grace).await;
    }

    /// Whether the process may be frozen or ended as soon as it has replied, so that no work can be
    /// left running in it.
    pub fn is_serverless(&self) -> bool {
        self.services().platform.is_serverless
    }

    /// Whether the server was given a store, which replicas may share, and does not use the default.
    pub fn has_shared_store(&self) -> bool {
        self.0.env.store.is_given()
    }

    /// Counts memory that this request makes the server hold towards the limit `bytes_in_flight`, until
    /// the charge is dropped. [`parsed_size`](mcpbelt_core::parsed_size) says what JSON takes.
    pub fn charge(&self, bytes: usize) -> Result<Charge, RpcError> {
        let mut charge = Charge::default();
        charge.add(&self.services().budget, bytes)?;
        Ok(charge)
    }

    /// Makes a text that the caller can carry, but neither read nor change. It does not expire.
    ///
    /// Without a [secret](crate::Server::secret) the key is the store's, so it outlives this process.
    pub async fn seal(&self, purpose: &str, plain: &str) -> Result<String, RpcError> {
        let HandlerEnv { services, store, .. } = &*self.0.env;
        if !services.sealer.is_configured() {
            store.open().await?;
        }
        Ok(services.sealer.seal(&self.own(purpose), plain.as_bytes(), &*services.runtime))
    }

    /// What [`seal`](Self::seal) has sealed for this purpose and this caller, on any replica.
    pub async fn unseal(&self, purpose: &str, sealed: &str) -> Result<Option<String>, RpcError> {
        let HandlerEnv { services, store, .. } = &*self.0.env;
        if !services.sealer.is_configured() {
            store.open_existing().await?;
        }
        let sealer = &services.sealer;
        // Release 0.1.0 sealed it for the bare subject.
        let for_subject = || {
            let subject = self.0.request.principal().map(Principal::subject);
            sealer.open(&digest([&json!(["own 1", services.info.name, subject, purpose])]), sealed)
        };
        let plain = sealer.open(&self.own(purpose), sealed).or_else(for_subject);
        Ok(plain.and_then(|plain| String::from_utf8(plain).ok()))
    }

    /// Keeps a text in the store for a while, sealed, for this caller's later requests.
    pub async fn remember(
        &self,
        name: &str,
        text: &str,
        lifetime: Duration,
    ) -> Result<(), RpcError> {
        let store = &self.0.env.store;
        let open = store.open().await?;
        store.call(open.store.put(&self.own_value(name, text, lifetime).await?)).await
    }

    /// As [`remember`](Self::remember), unless something is remembered under this name. Of several
    /// such calls at once, on any replicas, exactly one returns `true`.
    pub async fn remember_if_absent(
        &self,
        name: &str,
        text: &str,
        lifetime: Duration,
    ) -> Result<bool, RpcError> {
        let store = &self.0.env.store;
        let open = store.open().await?;
        store.call(open.store.put_if_absent(&self.own_value(name, text, lifetime).await?)).await
    }

    /// How long the client may go on sending this request's `requestState`. `None` if the client
    /// never had it, since the rounds of a legacy request are made in this process.
    pub fn state_lifetime(&self) -> Option<Duration> {
        // A state's expiry is in whole seconds.
        let lifetime = self.services().limits.state_ttl.saturating_add(Duration::from_secs(1));
        (!self.0.request.is_legacy()).then_some(lifetime)
    }

    async fn own_value(&self, name: &str, text: &str, ttl: Duration) -> Result<Put, RpcError> {
        let value = self.seal(name, text).await?;
        Ok(Put { namespace: self.own(name), key: String::new(), value, ttl })
    }

    /// What is [remembered](Self::remember) under this name for this caller.
    pub async fn recall(&self, name: &str) -> Result<Option<String>, RpcError> {
        let store = &self.0.env.store;
        let open = store.open_existing().await?;
        let Some(open) = open else { return Ok(None) };
        match store.call(open.store.get_value(&self.own(name), "")).await? {
            Some(sealed) => self.unseal(name, &sealed).await,
            None => Ok(None),
        }
    }

    /// A name that is neither another caller's nor one of the server's own. The 2 is its version.
    fn own(&self, name: &str) -> String {
        let owner = self.0.request.principal().map(Principal::owner);
        digest([&json!(["own 2", self.services().info.name, owner, name])])
    }
}
