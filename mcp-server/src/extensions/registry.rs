//! The lists of tools, prompts, resources, templates and event types: lookup, pages, and change while running.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{
    Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{CacheScope, ListCapability, RpcError};
use serde::Serialize;
use serde_json::Value;

use super::lister::Lister;
use crate::base::{Error, lock, write_json};
use crate::dispatch::{Access, Protected, Registrar};
use crate::handler::{CheckLevel, HandlerEnv, Listing, Reply, Request};
use crate::store::changes::{Change, Hub};

/// Something that a server lists.
pub(crate) trait Listed: Send + Sync + 'static {
    /// The field of the list's result that holds the items.
    const FIELD: &'static str;

    /// What it is looked up and ordered by.
    fn key(&self) -> &str;

    fn definition(&self) -> &impl Serialize;

    fn access(&self) -> Access<'_>;

    fn check(&self, env: &HandlerEnv, level: CheckLevel) -> Result<(), String>;
}

impl<T: Listed> Protected for Arc<T> {
    fn access(&self) -> impl IntoIterator<Item = Access<'_>> {
        [T::access(self)]
    }
}

/// Items in the order of their keys, so that every replica cuts the same pages, and a cursor keeps
/// its place while items come and go.
pub(crate) struct Registry<T> {
    items: RwLock<Items<T>>,
    live: AtomicBool,
    /// Of the one server that has this list.
    pub(crate) hub: Arc<Hub>,
    /// What a handle to it reaches.
    subtree: Subtree<T>,
    /// The ids of the lists that it was forked from.
    ancestors: Vec<u64>,
}

/// The lists that have been forked from one first list, as servers were built from one another.
struct Family<T> {
    members: Mutex<Vec<Weak<Registry<T>>>>,
    last_id: AtomicU64,
}

/// One server's list, and those of all servers that are built from that one.
pub(crate) struct Subtree<T> {
    family: Arc<Family<T>>,
    root: u64,
}

impl<T> Subtree<T> {
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Registry<T>)) {
        for member in lock(&self.family.members).iter().filter_map(Weak::upgrade) {
            if self.has(&member) {
                visit(&member);
            }
        }
    }

    /// `member` is of the same family.
    pub(crate) fn has(&self, member: &Registry<T>) -> bool {
        member.subtree.root == self.root || member.ancestors.contains(&self.root)
    }
}

impl<T> Clone for Subtree<T> {
    fn clone(&self) -> Self {
        Self { family: self.family.clone(), root: self.root }
    }
}

struct Items<T> {
    by_key: BTreeMap<String, Arc<T>>,
    implies: Option<Box<Implies<T>>>,
    joined: OnceLock<Joined>,
}

/// The definitions of what the server itself offers beside these items, by their keys.
type Implies<T> = dyn Fn(&BTreeMap<String, Arc<T>>) -> Vec<(String, Value)> + Send + Sync;

impl<T> Items<T> {
    fn new(by_key: BTreeMap<String, Arc<T>>) -> RwLock<Self> {
        RwLock::new(Self { by_key, implies: None, joined: OnceLock::new() })
    }
}

/// Every definition, serialized once, each followed by a comma. A page is a slice of it.
#[derive(Default)]
struct Joined {
    json: Bytes,
    /// Each key, and where its comma is.
    ends: Vec<(String, usize)>,
    /// Whether an item is only for some groups or roles.
    hides: bool,
}

impl<T: Listed> Registry<T> {
    pub(crate) fn new(hub: &Arc<Hub>) -> Arc<Self> {
        Arc::new_cyclic(|first| {
            let family = Family { members: vec![first.clone()].into(), last_id: 0.into() };
            Self {
                items: Items::new(BTreeMap::new()),
                live: false.into(),
                hub: hub.clone(),
                subtree: Subtree { family: Arc::new(family), root: 0 },
                ancestors: Vec::new(),
            }
        })
    }

    /// A copy for a server that is built from this one's. Handles to this list reach the copy too.
    pub(crate) fn fork(&self, hub: &Arc<Hub>) -> Arc<Self> {
        let family = &self.subtree.family;
        // Held throughout, so that a change through a handle is either copied or delivered.
        let mut members = lock(&family.members);
        let id = family.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let fork = Arc::new(Self {
            items: Items::new(self.read().by_key.clone()),
            live: self.is_live().into(),
            hub: hub.clone(),
            subtree: Subtree { family: family.clone(), root: id },
            ancestors: [&self.ancestors[..], &[self.subtree.root]].concat(),
        });
        members.retain(|member| member.strong_count() > 0);
        members.push(Arc::downgrade(&fork));
        fork
    }

    pub(crate) fn subtree(&self) -> Subtree<T> {
        self.subtree.clone()
    }

    fn read(&self) -> RwLockReadGuard<'_, Items<T>> {
        self.items.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self) -> RwLockWriteGuard<'_, Items<T>> {
        let mut items = self.items.write().unwrap_or_else(PoisonError::into_inner);
        items.joined.take();
        items
    }

    /// Lists more definitions, for every caller, beside whatever items it has at the time.
    pub(crate) fn imply(
        &self,
        implies: impl Fn(&BTreeMap<String, Arc<T>>) -> Vec<(String, Value)> + Send + Sync + 'static,
    ) {
        self.change().implies = Some(Box::new(implies));
    }

    /// Returns the item that it replaced.
    pub(crate) fn insert(&self, item: Arc<T>) -> Option<Arc<T>> {
        self.change().by_key.insert(item.key().to_owned(), item)
    }

    pub(crate) fn remove(&self, key: &str) -> Option<Arc<T>> {
        self.change().by_key.remove(key)
    }

    #[track_caller]
    pub(crate) fn register(&self, item: T) {
        if let Some(first) = self.insert(Arc::new(item)) {
            panic!("`{}` is registered twice among the server's {}", first.key(), T::FIELD);
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<Arc<T>> {
        self.read().by_key.get(key).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<T>> {
        self.read().by_key.values().cloned().collect()
    }

    pub(crate) fn find_map<U>(&self, pick: impl Fn(&T) -> Option<U>) -> Option<U> {
        self.read().by_key.values().find_map(|item| pick(item))
    }

    pub(crate) fn keys_where(&self, holds: impl Fn(&T) -> bool) -> Vec<String> {
        let items = self.read();
        items.by_key.iter().filter(|(_, item)| holds(item)).map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.live.load(Ordering::Relaxed)
    }

    pub(crate) fn is_offered(&self) -> bool {
        self.is_live() || !self.read().by_key.is_empty()
    }

    pub(crate) fn capability(&self) -> ListCapability {
        let mut capability = ListCapability::new();
        capability.list_changed = self.is_live().then_some(true);
        capability
    }

    pub(crate) fn mark_live(&self) {
        self.live.store(true, Ordering::Relaxed);
    }

    /// Has its items checked with the server.
    pub(crate) fn register_check(self: &Arc<Self>, registrar: &mut Registrar) {
        let (registry, env) = (self.clone(), registrar.env.clone());
        registrar.check(move |level| {
            registry.all().iter().try_for_each(|item| {
                item.check(&env, level).map_err(|problem| Error::definition(item.key(), problem))
            })
        });
    }

    /// Answers a list request.
    pub(crate) fn page(&self, lister: &Lister, mut request: Request) -> Result<Reply, RpcError> {
        let cursor = request.take::<String>("cursor")?.filter(|cursor| !cursor.is_empty());
        let after = cursor.map(|cursor| Self::read_cursor(&cursor)).transpose()?;
        let items = self.read();
        let Joined { json, ends, hides } = items.joined.get_or_init(|| items.join());

        let first = after.map_or(0, |after| ends.partition_point(|(key, _)| *key <= after));
        let start = |at: usize| at.checked_sub(1).map_or(0, |before| ends[before].1 + 1);
        let (authorizer, (ttl, mut scope)) =
            (&lister.authorizer, lister.cache_hints(&request, self.is_live()));
        let size = authorizer.services.limits.page_size.max(1);
        let (page, last) = if *hides || authorizer.policy.is_some() {
            scope = CacheScope::Private;
            let is_shown = |at: &usize| {
                let item = items.by_key.get(&ends[*at].0);
                item.is_none_or(|item| authorizer.shows(request.principal(), T::access(item)))
            };
            let mut shown = (first..ends.len()).filter(is_shown);
            let page = Vec::from_iter(shown.by_ref().take(size));
            let fragments = Vec::from_iter(page.iter().map(|&at| &json[start(at)..ends[at].1]));
            (fragments.join(&b',').into(), shown.next().and(page.last().copied()))
        } else if first < ends.len() {
            let last = ends.len().min(first.saturating_add(size)) - 1;
            (json.slice(start(first)..ends[last].1), Some(last).filter(|at| at + 1 < ends.len()))
        } else {
            Default::default()
        };
        let next_cursor = last.map(|at| Self::cursor(&ends[at].0));
        Ok(Reply::Listing(Listing { field: T::FIELD, items: page, next_cursor, ttl, scope }))
    }

    fn cursor(last_key: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{}:{last_key}", T::FIELD))
    }

    fn read_cursor(cursor: &str) -> Result<String, RpcError> {
        let text =
            BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|b| String::from_utf8(b).ok());
        match text.as_ref().and_then(|text| text.split_once(':')) {
            Some((field, key)) if field == T::FIELD => Ok(key.to_owned()),
            _ => Err(RpcError::invalid_params(
                "Invalid cursor. Send this list's `nextCursor` unchanged, or none to start again.",
            )),
        }
    }
}

impl<T: Listed> Items<T> {
    fn join(&self) -> Joined {
        let (mut json, mut ends) = (Vec::new(), Vec::with_capacity(self.by_key.len()));
        let implied = self.implies.iter().flat_map(|implies| implies(&self.by_key));
        let implied = BTreeMap::from_iter(implied);
        for key in BTreeSet::from_iter(self.by_key.keys().chain(implied.keys())) {
            match self.by_key.get(key) {
                Some(item) => write_json(&mut json, item.definition()),
                None => write_json(&mut json, &implied[key]),
            }
            ends.push((key.clone(), json.len()));
            json.push(b',');
        }
        let hides = self.by_key.values().any(|item| T::access(item).requirements.hides());
        Joined { json: json.into(), ends, hides }
    }
}

/// Changes a server's tools, prompts, resources or event types while it runs, and tells the clients that listen.
///
/// It changes the server that it was taken from and every server that is built from that one, and no
/// other. The list changes in this process only, so give every replica the same change. Word of it
/// reaches the clients of all replicas that share a store.
///
/// ```
/// use mcpbelt_server::{Server, Tool};
///
/// let server = Server::new("shop", "1.0.0");
/// let tools = server.live_tools();
/// tools.insert(Tool::new("sale", "Today's offers", async || "Tea is half price."));
/// tools.remove("sale");
/// ```
pub struct Live<T> {
    lists: Subtree<T>,
    change: Change,
}

opaque_debug!(Live<T>);

#[expect(private_bounds, reason = "only the server hands these out, for its own lists")]
impl<T: Listed> Live<T> {
    pub(crate) fn new(registry: &Registry<T>, change: Change) -> Self {
        let lists = registry.subtree();
        lists.for_each(Registry::mark_live);
        Self { lists, change }
    }

    /// Adds an item, or replaces the one of the same name or URI.
    pub fn insert(&self, item: T) {
        let item = Arc::new(item);
        self.lists.for_each(|list| {
            list.insert(item.clone());
            list.hub.publish(&self.change);
        });
    }

    /// Removes the item of this name or URI, and returns whether there was one. Its calls in flight
    /// go on.
    pub fn remove(&self, key: &str) -> bool {
        let mut was_there = false;
        self.lists.for_each(|list| {
            if list.remove(key).is_some() {
                was_there = true;
                list.hub.publish(&self.change);
            }
        });
        was_there
    }
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self { lists: self.lists.clone(), change: self.change.clone() }
    }
}
