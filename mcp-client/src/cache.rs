//! Results that may be used again, for as long and by whom the server said.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpbelt_core::internal::{is_cacheable, opaque_debug};
use mcpbelt_core::{CacheScope, JsonObject, RequestMeta, Ttl};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::lock;
use crate::wire::is_complete;

/// However long a server says, nothing is kept for longer.
const MAX_TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// Keeps lists and resources for their `ttlMs`.
///
/// Each client has its own unless it is given one. Clients that share one, and a URL, share the
/// results whose `cacheScope` is `public`; a `private` result goes back only to the client that got
/// it, while that has the same token. They also share the finding that a server is of the legacy era.
///
/// ```
/// use mcpbelt_client::{Cache, Client};
///
/// let shared = Cache::new(8 << 20);
/// let builders = [Client::builder().cache(shared.clone()), Client::builder().cache(shared)];
/// ```
#[derive(Clone)]
pub struct Cache(Arc<Mutex<Entries>>);

opaque_debug!(Cache);

#[derive(Default)]
struct Entries {
    by_key: HashMap<Arc<Key>, Entry>,
    /// The same keys, the first to expire first.
    by_expiry: BTreeMap<Expiry, Arc<Key>>,
    bytes: usize,
    capacity: usize,
    stored: u64,
    /// Grows with every invalidation, so that a result that was overtaken by one is not kept.
    generation: u64,
    legacy_servers: HashSet<Arc<str>>,
}

/// A time, and a number that tells equal times apart.
type Expiry = (Instant, u64);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    server: Arc<str>,
    method: String,
    uri: Option<String>,
    /// Everything else in the request that may shape the result.
    request: String,
    /// The client that a private result belongs to, and a digest of its token.
    owner: Option<(u64, Option<String>)>,
}

struct Entry {
    json: Arc<str>,
    expiry: Expiry,
}

impl Cache {
    /// A cache that holds up to this many bytes of results. With 0 it holds nothing.
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Entries { capacity, ..Entries::default() })))
    }
}

impl Default for Cache {
    /// A cache of 32 MiB.
    fn default() -> Self {
        Self::new(32 * 1024 * 1024)
    }
}

impl Entries {
    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.by_key.remove(key) {
            self.by_expiry.remove(&entry.expiry);
            self.bytes -= key.request.len() + entry.json.len();
        }
    }

    fn insert(&mut self, key: Key, json: Arc<str>, ttl: Duration) {
        let (size, now) = (key.request.len() + json.len(), Instant::now());
        if size > self.capacity {
            return;
        }
        while let Some(((expires, _), first)) = self.by_expiry.first_key_value()
            && (*expires <= now || self.bytes + size > self.capacity)
        {
            self.remove(&first.clone());
        }
        (self.bytes, self.stored) = (self.bytes + size, self.stored + 1);
        let (key, expiry) = (Arc::new(key), (now + ttl.min(MAX_TTL), self.stored));
        self.by_expiry.insert(expiry, key.clone());
        self.by_key.insert(key, Entry { json, expiry });
    }
}

/// One client's part of a cache.
#[derive(Clone)]
pub(crate) struct ClientCache {
    cache: Cache,
    server: Arc<str>,
    client: u64,
}

impl ClientCache {
    /// A server without a URL is reached by this client alone.
    pub(crate) fn new(cache: Cache, url: Option<&str>) -> Self {
        static CLIENTS: AtomicU64 = AtomicU64::new(0);
        let client = CLIENTS.fetch_add(1, Ordering::Relaxed);
        Self { cache, server: url.map_or_else(|| client.to_string().into(), Arc::from), client }
    }

    pub(crate) fn is_legacy(&self) -> bool {
        lock(&self.cache.0).legacy_servers.contains(&self.server)
    }

    pub(crate) fn set_legacy(&self, is_legacy: bool) {
        let servers = &mut lock(&self.cache.0).legacy_servers;
        if is_legacy && self.server.contains("://") {
            servers.insert(self.server.clone());
        } else {
            servers.remove(&self.server);
        }
    }

    /// Where this request's result belongs, if it may be kept at all.
    pub(crate) fn slot(
        &self,
        method: &str,
        params: &JsonObject,
        meta: &RequestMeta,
    ) -> Option<CacheSlot> {
        let answers = params.contains_key("inputResponses") || params.contains_key("requestState");
        if !is_cacheable(method) || answers {
            return None;
        }
        let public = Key {
            server: self.server.clone(),
            method: method.to_owned(),
            uri: params.get("uri").and_then(Value::as_str).map(str::to_owned),
            request: json!([params, meta.client_capabilities, meta.extra]).to_string(),
            owner: None,
        };
        let private = Key { owner: Some((self.client, None)), ..public.clone() };
        Some(CacheSlot {
            cache: self.cache.clone(),
            public,
            private,
            generation: lock(&self.cache.0).generation,
        })
    }

    /// Drops a method's results: all of them, or those for one URI.
    pub(crate) fn invalidate(&self, method: &str, uri: Option<&str>) {
        let mut entries = lock(&self.cache.0);
        entries.generation += 1;
        let is_stale = |key: &&Arc<Key>| {
            key.server == self.server
                && key.method == method
                && uri.is_none_or(|_| key.uri.as_deref() == uri)
        };
        let stale: Vec<_> = entries.by_key.keys().filter(is_stale).cloned().collect();
        for key in stale {
            entries.remove(&key);
        }
    }
}

pub(crate) struct CacheSlot {
    cache: Cache,
    public: Key,
    private: Key,
    generation: u64,
}

impl CacheSlot {
    /// Keeps a private result from whoever the client sends another token for.
    pub(crate) fn for_token(mut self, token: Option<&str>) -> Self {
        if let Some((_, owners_token)) = &mut self.private.owner {
            *owners_token = token.map(str::to_owned);
        }
        self
    }

    pub(crate) fn get(&self) -> Option<JsonObject> {
        let json = {
            let entries = lock(&self.cache.0);
            let mut found =
                [&self.private, &self.public].into_iter().filter_map(|key| entries.by_key.get(key));
            found.find(|entry| Instant::now() < entry.expiry.0)?.json.clone()
        };
        serde_json::from_str(&json).ok()
    }

    pub(crate) fn put(self, result: &JsonObject) {
        let hint = |name| result.get(name).unwrap_or_default();
        let ttl = Duration::from(Ttl::deserialize(hint("ttlMs")).unwrap_or_default());
        let scope = CacheScope::deserialize(hint("cacheScope")).unwrap_or_default();
        let may_keep = is_complete(result) && !ttl.is_zero() && lock(&self.cache.0).capacity > 0;
        let json = if may_keep { serde_json::to_string(result).ok() } else { None };

        let mut entries = lock(&self.cache.0);
        entries.remove(&self.private);
        entries.remove(&self.public);
        if let Some(json) = json.filter(|_| entries.generation == self.generation) {
            let key = if scope == CacheScope::Public { self.public } else { self.private };
            entries.insert(key, json.into(), ttl);
        }
    }
}
