//! A server's store: when it is opened, what starts with it, and what a caller is told when it fails.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpbelt_core::RpcError;
use mcpbelt_core::internal::opaque_debug;
use tokio::sync::OnceCell;

use super::changes::relay::Relay;
use super::changes::{Change, Hub};
use super::rate_cache::RateCache;
use super::{
    Given, Location, OpenMode, Pending, Source, Store, Wakeup, later, scheduler, with_timeout,
    within,
};
use crate::base::{Delivery, NEEDS_A_STORE, Services, StoreError, StoreErrorKind, lock};

/// How often a server whose store is not open yet looks whether it can be.
const WATCH_PAUSE: Duration = Duration::from_secs(1);
const REOPEN_PAUSE: Duration = Duration::from_secs(5);

/// A server's store, which is opened when something first needs it.
pub struct LazyStore {
    pub(super) services: Arc<Services>,
    pub(crate) source: Source,
    pub(crate) hub: Arc<Hub>,
    pub(super) rates: Mutex<RateCache>,
    needs: Box<dyn Fn() -> StoreNeeds + Send + Sync>,
    open: OnceCell<OpenStore>,
    on_open: Mutex<Vec<OnOpen>>,
    /// The default one has been tried in vain.
    cannot_be_made: AtomicBool,
    /// Changes wait for it, and it is being tried in the background.
    is_reopening: AtomicBool,
}

opaque_debug!(LazyStore);

type OnOpen = Box<dyn FnOnce(&OpenStore) + Send>;

/// What the server's lists, which may change, ask of its store.
pub(crate) struct StoreNeeds {
    pub(crate) has_task_tools: bool,
    pub(crate) has_events: bool,
    pub(crate) may_gain_tools: bool,
    pub(crate) announces_changes: bool,
}

/// A server's store, once it is open.
#[derive(Clone)]
#[non_exhaustive]
pub struct OpenStore {
    /// The store, which other programs may use too.
    pub store: Arc<dyn Store>,
    /// The name that this server's replicas go by in it.
    pub deployment: String,
    relay: Arc<Relay>,
}

opaque_debug!(OpenStore);

impl LazyStore {
    pub(crate) fn new(
        services: Arc<Services>,
        #[cfg_attr(not(feature = "postgres"), expect(unused_mut))] mut source: Source,
        hub: Arc<Hub>,
        needs: impl Fn() -> StoreNeeds + Send + Sync + 'static,
    ) -> Self {
        #[cfg(feature = "postgres")]
        if let Some(Given::Address(Location::Postgres(address))) = &mut source.given
            && services.platform.is_serverless
        {
            address.fit_to_serverless();
        }
        if source.given.is_some() {
            hub.keep_changes_for_replicas(&*services.runtime);
        }
        let (rates, open, on_open, cannot_be_made, is_reopening) = Default::default();
        Self {
            services,
            source,
            hub,
            rates,
            needs: Box::new(needs),
            open,
            on_open,
            cannot_be_made,
            is_reopening,
        }
    }

    /// Opens the store, and makes the default one if there is none yet. The error is fit for a
    /// caller; its cause is in the log.
    pub async fn open(&self) -> Result<&OpenStore, RpcError> {
        self.try_open(OpenMode::Create).await.map_err(|error| self.conceal(&error))
    }

    /// As [`open`](Self::open), but `None` if the store is the default one and nothing has needed it
    /// yet.
    pub async fn open_existing(&self) -> Result<Option<&OpenStore>, RpcError> {
        self.try_open_existing().await.map_err(|error| self.conceal(&error))
    }

    /// Gives a call to the store the limit `store_timeout`, and its error a form that is fit for a
    /// caller.
    pub async fn call<T>(&self, call: Pending<'_, T>) -> Result<T, RpcError> {
        self.try_call(call).await.map_err(|error| self.conceal(&error))
    }

    /// Says that a task in the store falls due in this long: to the workers of every replica, and to
    /// the [`Scheduler`](super::Scheduler) if there is one.
    pub async fn wake(&self, task: &str, due_in: Duration) {
        self.wake_with(&Change::Work, task, due_in).await;
    }

    /// As [`wake`](Self::wake), for the workers that listen for this `announcement`.
    pub(crate) async fn wake_with(&self, announcement: &Change, task: &str, due_in: Duration) {
        if self.is_scheduled() {
            self.hub.publish_locally(announcement);
        } else {
            self.hub.publish(announcement);
        }
        // The task is stored, so its caller must not be told that it failed.
        if let Err(error) = self.schedule(Some(task), due_in).await {
            tracing::error!("a task waits until something else wakes the deployment: {error}");
        }
    }

    /// Whether it is a scheduler that starts workers, so that none waits for an announcement.
    pub(crate) fn is_scheduled(&self) -> bool {
        self.services.platform.is_serverless && self.source.scheduler.is_some()
    }

    /// Tells the scheduler alone, if there is one.
    pub(crate) async fn schedule(
        &self,
        task: Option<&str>,
        due_in: Duration,
    ) -> Result<(), StoreError> {
        let (Some(scheduler), Some(open)) = (&self.source.scheduler, self.open.get()) else {
            return Ok(());
        };
        let now = self.services.runtime.now();
        let wakeup = Wakeup {
            deployment: open.deployment.clone(),
            task: task.map(str::to_owned),
            at: later(now, due_in),
        };
        let scheduled = scheduler::schedule(&**scheduler, &*open.store, wakeup, now);
        let scheduled = self.try_call(Box::pin(scheduled)).await;
        scheduled.map_err(|error| error.during("schedule a wake-up"))
    }

    /// As [`call`](Self::call), for work that no client waits for.
    pub(crate) async fn try_call<T>(&self, call: Pending<'_, T>) -> Result<T, StoreError> {
        with_timeout(&self.services, call).await
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.initialized()
    }

    /// Whether it was chosen, so that replicas may share it.
    pub(crate) fn is_given(&self) -> bool {
        self.source.given.is_some()
    }

    /// A serverless function cannot keep the default store's file.
    pub(crate) fn is_lacking(&self) -> bool {
        self.services.platform.is_serverless && !self.is_given()
    }

    /// Whether a client without the Tasks extension can be given a task. Its next request may reach
    /// any replica, and the default store serves only one host.
    pub(crate) fn can_be_followed(&self) -> bool {
        let has_default = cfg!(feature = "sqlite")
            && (self.is_open() || !self.cannot_be_made.load(Ordering::Relaxed));
        self.is_given() || has_default && !self.services.platform.looks_deployed()
    }

    /// Whether there is a store at all, be it down for now. It makes the default one if it can.
    pub(crate) async fn exists(&self) -> bool {
        if self.is_given() || self.is_open() {
            return true;
        }
        if self.is_lacking() || !cfg!(feature = "sqlite") {
            return false;
        }
        let Err(error) = self.try_open(OpenMode::Create).await else { return true };
        let cannot_exist = matches!(error.kind(), StoreErrorKind::Missing | StoreErrorKind::Other);
        if cannot_exist && !self.cannot_be_made.swap(true, Ordering::Relaxed) {
            tracing::warn!("without a store, no call survives its request: {error}");
        }
        !cannot_exist
    }

    /// Whether the use of a `requestState` that is sealed now is recorded here. With a secret a state
    /// outlives this process, so a server that has tasks makes its default store for that.
    pub(crate) async fn keeps_claims(&self) -> bool {
        let would_make_one = self.services.sealer.is_configured() && (self.needs)().has_task_tools;
        self.is_open() || would_make_one && self.exists().await
    }

    /// Whether all replicas seal with the same key, or there are no others.
    pub(crate) fn shares_key(&self) -> bool {
        let Services { sealer, platform, .. } = &*self.services;
        sealer.is_configured() || self.is_given() || !platform.looks_deployed()
    }

    /// A function's changes are made in other instances than its listener's, so without a store
    /// it would only be billed for a stream that stays silent.
    pub(crate) fn can_announce_changes(&self, delivery: Delivery) -> bool {
        delivery.can_stream && !self.is_lacking()
    }

    pub(crate) fn on_open(&self, start: impl FnOnce(&OpenStore) + Send + 'static) {
        lock(&self.on_open).push(Box::new(start));
    }

    /// A server that only announces changes uses a store if it is given one, since it then has
    /// replicas.
    fn is_used(&self) -> bool {
        let needs = (self.needs)();
        needs.has_task_tools || needs.has_events || self.is_given() && needs.announces_changes
    }

    /// Opens it if the server uses it, and it was given or exists.
    pub(crate) async fn open_if_used(&self) -> Result<(), StoreError> {
        if self.is_used() { self.try_open_existing().await.map(drop) } else { Ok(()) }
    }

    /// A serverless function opens it only for a request that needs it.
    pub(crate) fn is_worth_watching(&self) -> bool {
        !self.is_open()
            && !self.services.platform.is_serverless
            && (self.is_used() || (self.needs)().may_gain_tools)
    }

    /// Opens it as soon as there is one and a use for it. Another process may make the default one,
    /// and die with its tasks undone.
    pub(crate) async fn watch(&self) {
        let mut has_logged = false;
        while !self.is_open() {
            if let Err(error) = self.open_if_used().await
                && !has_logged
            {
                has_logged = true;
                tracing::error!("{error}");
            }
            self.services.runtime.sleep(WATCH_PAUSE).await;
        }
    }

    async fn try_open_existing(&self) -> Result<Option<&OpenStore>, StoreError> {
        match self.try_open(OpenMode::Existing).await {
            Err(error) if error.kind() == StoreErrorKind::Missing && !self.is_given() => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub(crate) async fn try_open(&self, mode: OpenMode) -> Result<&OpenStore, StoreError> {
        if let Some(open) = self.open.get() {
            return Ok(open);
        }
        let mut limit = self.services.limits.store_timeout;
        if let Some(Given::Address(location)) = &self.source.given {
            limit += location.time_to_create();
        }
        let opening = self.open.get_or_try_init(|| self.connect(mode));
        within(&self.services, limit, Box::pin(opening)).await
    }

    fn connect(&self, mode: OpenMode) -> BoxFuture<'_, Result<OpenStore, StoreError>> {
        let Services { info, limits, sealer, runtime, platform, .. } = &*self.services;
        let (source, limit) = (&self.source, limits.store_timeout);
        async move {
            let (store, place) = match &source.given {
                Some(Given::Own(store)) => {
                    (store.clone(), "the store that the program has set".into())
                }
                Some(Given::Address(at)) => {
                    (at.open(OpenMode::Create, limit).await?, at.to_string())
                }
                None if self.is_lacking() => {
                    return Err(StoreError::new(StoreErrorKind::Missing, NEEDS_A_STORE));
                }
                None => {
                    let at = Location::default_for(&info.name, mode)?;
                    (at.open(mode, limit).await?, at.to_string())
                }
            };
            let (deployment, needs) =
                (source.deployment(&info.name, &*store).await?, (self.needs)());
            if needs.has_task_tools || needs.may_gain_tools {
                source.check_for_orphans(&info.name, &deployment, &*store).await?;
            }
            if !sealer.is_configured() {
                let (name, fresh) = (format!("key 1 {deployment}"), runtime.random_key());
                sealer.set_kept(&store.get_or_insert(&name, &fresh).await?);
            }
            let (services, hub) = (self.services.clone(), self.hub.clone());
            let relay =
                Relay { services, hub, store: store.clone(), deployment: deployment.clone() };
            let open = OpenStore { store, deployment, relay: relay.start().await? };
            tracing::info!("using {place}, as the deployment `{}`", open.deployment);
            if !self.is_given() && platform.looks_deployed() {
                tracing::warn!("other hosts cannot see these tasks; replicas need MCPBELT_STORE");
            }
            for start in std::mem::take(&mut *lock(&self.on_open)) {
                start(&open);
            }
            Ok(open)
        }
        .boxed()
    }

    /// Fetches the key in the store, if that is what seals `requestState`.
    pub(crate) async fn fetch_key(&self) -> Result<(), RpcError> {
        if !self.services.sealer.is_configured()
            && (self.is_given() || (self.needs)().has_task_tools)
        {
            self.open_existing().await?;
        }
        Ok(())
    }

    /// Tells the other replicas now of the changes that have been made since this was last called.
    /// Those that cannot be told are tried again in the background, where no request waits for them.
    pub(crate) fn flush_changes(self: &Arc<Self>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if !self.hub.take_has_changed() {
                return;
            }
            match self.try_call(Box::pin(self.try_open(OpenMode::Existing))).await {
                Ok(open) => _ = open.relay.flush().await,
                Err(error) if !self.is_reopening.swap(true, Ordering::Relaxed) => {
                    tracing::error!("other replicas are not told of a change yet: {error}");
                    self.services.spawn(self.clone().keep_trying_to_open());
                }
                Err(_) => {}
            }
        })
    }

    async fn keep_trying_to_open(self: Arc<Self>) {
        while !self.is_open() {
            self.services.runtime.sleep(REOPEN_PAUSE).await;
            let _ = self.try_open(OpenMode::Existing).await;
        }
    }

    pub(crate) fn conceal(&self, error: &StoreError) -> RpcError {
        let reference = self.services.log_failure("A call to the store", error);
        let problem = match error.kind() {
            StoreErrorKind::Unavailable => "cannot be reached",
            StoreErrorKind::Full => "is on a disk that is full",
            StoreErrorKind::Newer => "was written by a newer release",
            StoreErrorKind::Missing | StoreErrorKind::Other => "cannot be used",
        };
        let advice = error.advice().unwrap_or("Stored tasks are safe; try again shortly.");
        RpcError::unavailable(format!(
            "The server's store {problem}. {advice} The server's log has the cause under reference \
             {reference}."
        ))
    }
}
