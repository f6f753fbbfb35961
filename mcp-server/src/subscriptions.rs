//! `subscriptions/listen`: telling the clients that asked about changes.

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::select;
use mcpbelt_core::{
    Acknowledged, ListChanged, ListenResult, Notification, NotificationMeta, Outcome,
    ResourceUpdated, ResultMeta, RpcError, SubscriptionFilter,
};
use tokio::sync::Notify;

use crate::{Reply, Request, Server, lock};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    Tools,
    Prompts,
    Resources,
    Resource(String),
}

impl Change {
    fn notification(self, meta: NotificationMeta) -> Notification {
        match self {
            Self::Tools => Notification::ToolsChanged(ListChanged::new().meta(meta)),
            Self::Prompts => Notification::PromptsChanged(ListChanged::new().meta(meta)),
            Self::Resources => Notification::ResourcesChanged(ListChanged::new().meta(meta)),
            Self::Resource(uri) => {
                Notification::ResourceUpdated(ResourceUpdated::new(uri).meta(meta))
            }
        }
    }
}

/// The open subscriptions of this process.
#[derive(Default)]
pub(crate) struct Hub {
    /// By the address of each listener.
    listeners: Mutex<HashMap<usize, Arc<Listener>>>,
    announces_updates: AtomicBool,
}

struct Listener {
    wanted: BTreeSet<Change>,
    /// A set, so that a slow client costs no more than its filter and still misses no change.
    unsent: Mutex<BTreeSet<Change>>,
    changed: Notify,
}

/// A listener's place in the hub, given up when dropped.
struct Seat<'h>(&'h Hub, Arc<Listener>);

impl Hub {
    pub(crate) fn announces_updates(&self) -> bool {
        self.announces_updates.load(Ordering::Relaxed)
    }

    pub(crate) fn publish(&self, change: &Change) {
        for listener in lock(&self.listeners).values().filter(|one| one.wanted.contains(change)) {
            lock(&listener.unsent).insert(change.clone());
            listener.changed.notify_one();
        }
    }

    fn join(&self, filter: &SubscriptionFilter) -> Seat<'_> {
        let lists = [
            filter.tools_list_changed.and(Some(Change::Tools)),
            filter.prompts_list_changed.and(Some(Change::Prompts)),
            filter.resources_list_changed.and(Some(Change::Resources)),
        ];
        let resources =
            filter.resource_subscriptions.iter().flatten().cloned().map(Change::Resource);
        let wanted = lists.into_iter().flatten().chain(resources).collect();
        let listener =
            Arc::new(Listener { wanted, unsent: Mutex::default(), changed: Notify::new() });
        lock(&self.listeners).insert(Arc::as_ptr(&listener).addr(), listener.clone());
        Seat(self, listener)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.0.listeners).remove(&Arc::as_ptr(&self.1).addr());
    }
}

/// Tells the clients that listen to this process that a resource has changed.
#[derive(Clone)]
pub struct ResourceUpdates(Arc<Hub>);

impl ResourceUpdates {
    /// Announces that the resource with this URI should be read again.
    pub fn notify(&self, uri: impl Into<String>) {
        self.0.publish(&Change::Resource(uri.into()));
    }
}

impl Server {
    /// A handle that announces changes to single resources. From now on the server declares that
    /// it does.
    pub fn resource_updates(&self) -> ResourceUpdates {
        self.0.shared.hub.announces_updates.store(true, Ordering::Relaxed);
        ResourceUpdates(self.0.shared.hub.clone())
    }

    /// The part of a filter that can ever fire.
    fn honoured(&self, asked: SubscriptionFilter) -> Result<SubscriptionFilter, RpcError> {
        let (shared, limit) = (&self.0.shared, self.0.limits.subscribed_resources);
        if asked.resource_subscriptions.as_ref().is_some_and(|uris| uris.len() > limit) {
            return Err(RpcError::invalid_params(format!(
                "A subscription may name {limit} resources, the server's limit \
                 `subscribed_resources`. Open several."
            )));
        }
        let mut filter = SubscriptionFilter::new();
        filter.tools_list_changed =
            asked.tools_list_changed.filter(|&on| on && shared.tools.is_live());
        filter.prompts_list_changed =
            asked.prompts_list_changed.filter(|&on| on && shared.prompts.is_live());
        filter.resources_list_changed =
            asked.resources_list_changed.filter(|&on| on && shared.resources.is_live());
        filter.resource_subscriptions =
            asked.resource_subscriptions.filter(|_| shared.hub.announces_updates());
        Ok(filter)
    }
}

pub(crate) async fn listen(server: &Server, mut request: Request) -> Result<Reply, RpcError> {
    let filter = server.honoured(request.require("notifications")?)?;
    let outbox = request.outbox.ok_or_else(|| {
        RpcError::invalid_request("A subscription is a stream. Add text/event-stream to `Accept`.")
    })?;
    let meta = || NotificationMeta::new().subscription_id(request.id.clone());
    // This future runs only once the outbox has been emptied, so the filter bounds what waits.
    let send = |notification| outbox.push(notification, usize::MAX);

    let seat = server.0.shared.hub.join(&filter);
    let can_fire = !filter.is_empty();
    send(Notification::Acknowledged(Acknowledged::new(filter).meta(meta())));
    if can_fire {
        let relay = pin!(async {
            loop {
                seat.1.changed.notified().await;
                let changes = std::mem::take(&mut *lock(&seat.1.unsent));
                changes.into_iter().for_each(|change| send(change.notification(meta())));
            }
        });
        let stopping = pin!(server.0.shared.shutdown.begun());
        server.0.runtime.within(server.0.limits.listen_lifetime, select(relay, stopping)).await;
    }
    let ended = ResultMeta::new().subscription_id(request.id.clone());
    Ok(Outcome::Complete(ListenResult::new(ended)).into())
}
