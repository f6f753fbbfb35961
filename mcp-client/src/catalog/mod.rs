//! Many servers as one: what each offers, kept current, and a search over all their tools.
//!
//! A tool's name is `SERVER/TOOL`. One server's failure never reaches the others: it shows in that
//! server's [`Status`], and the server is tried again in the background.
//!
//! ```no_run
//! use mcpbelt_client::catalog::{Catalog, Source};
//! use mcpbelt_client::config::{Config, Variables};
//!
//! # async fn run() -> Result<(), mcpbelt_client::BoxError> {
//! let sources = Source::all(&Config::read("mcp.json")?, &Variables::from_env());
//! let catalog = Catalog::builder().cache_in("cache").start(sources);
//! for tool in catalog.search("rename a file", 5, |_| true).await.tools {
//!     println!("{}", tool.name());
//! }
//! # Ok(()) }
//! ```

mod breaker;
mod builder;
mod caller;
mod disk;
mod entry;
mod error;
mod events;
mod fetch;
mod forward;
mod index;
mod listing;
#[cfg(feature = "embeddings")]
mod meaning;
mod server_tools;
mod settings;
mod snapshot;
mod source;
mod supervisor;
mod upstream;
mod watchdog;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

pub use builder::Builder;
pub use caller::{AuditCallback, Caller};
pub use entry::Entry;
pub use error::ForwardError;
use futures_util::future::join_all;
use futures_util::{Stream, stream};
pub use index::Found;
use index::LiveIndex;
pub use listing::Listing;
pub use settings::Limits;
use settings::Settings;
pub(crate) use snapshot::Snapshot;
pub use source::Source;
use supervisor::Supervised;
pub use upstream::{Health, Status, Upstream};

use crate::lock;

/// Many servers as one. A clone is cheap, and dropping the last one ends the servers it started.
///
/// ```
/// use mcpbelt_client::Http;
/// use mcpbelt_client::catalog::{Catalog, Source};
///
/// # async fn example() -> Result<(), mcpbelt_client::BoxError> {
/// let catalog = Catalog::start([Source::new("wiki", Http::new("https://wiki.example.com/mcp"))]);
/// catalog.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

struct Shared {
    settings: Arc<Settings>,
    servers: Mutex<Vec<Supervised>>,
    /// One whose servers are this one's too.
    base: Option<Catalog>,
    /// With the generation in which it was last found to be current.
    snapshot: Mutex<Option<(u64, Arc<Snapshot>)>>,
    index: LiveIndex,
}

impl Catalog {
    /// Begins to connect to these servers, side by side. It needs Tokio's runtime.
    pub fn start(sources: impl IntoIterator<Item = Source>) -> Self {
        Self::builder().start(sources)
    }

    /// Begins a catalog with settings of your own.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Another catalog, which has these servers beside this one's, and shares its connections to those.
    pub fn overlay(&self, sources: impl IntoIterator<Item = Source>) -> Self {
        let (settings, base) = (self.0.settings.clone(), Some(self.clone()));
        let (servers, snapshot, index) = Default::default();
        let catalog = Self(Arc::new(Shared { settings, servers, base, snapshot, index }));
        catalog.set(sources);
        catalog
    }

    /// Makes these the catalog's own servers. Those that are as before stay connected, and the others'
    /// calls in flight go on. Of two with one name, the last counts.
    pub fn set(&self, sources: impl IntoIterator<Item = Source>) {
        let mut servers = lock(&self.0.servers);
        let mut before: HashMap<_, _> =
            servers.drain(..).map(|it| (it.upstream.name().to_owned(), it)).collect();
        let by_name = sources.into_iter().map(|source| (source.name.clone(), source));
        let mut has_changed = false;
        for (name, source) in std::collections::BTreeMap::from_iter(by_name) {
            let same = before.remove(&name).filter(|it| it.upstream.source.is_same(&source));
            has_changed |= same.is_none();
            servers.push(same.unwrap_or_else(|| Supervised::start(source, &self.0.settings)));
        }
        drop(servers);
        if has_changed || !before.is_empty() {
            self.0.settings.announce_change();
        }
    }

    /// The servers, in the order of their names.
    pub fn servers(&self) -> Vec<Arc<Upstream>> {
        let mut all = Vec::from_iter(lock(&self.0.servers).iter().map(|it| it.upstream.clone()));
        if let Some(base) = &self.0.base {
            all.extend(base.servers());
            all.sort_by(|one, other| one.name().cmp(other.name()));
            all.dedup_by(|one, other| one.name() == other.name());
        }
        all
    }

    /// The server of this name.
    pub fn server(&self, name: &str) -> Option<Arc<Upstream>> {
        let servers = lock(&self.0.servers);
        let at = servers.binary_search_by(|it| it.upstream.name().cmp(name)).ok();
        at.map(|at| servers[at].upstream.clone()).or_else(|| self.0.base.as_ref()?.server(name))
    }

    /// The server of `SERVER/ITEM`, and the item. Where servers' own names have slashes in them,
    /// the longest that fits is meant.
    pub fn owner<'n>(&self, name: &'n str) -> Option<(Arc<Upstream>, &'n str)> {
        let servers = lock(&self.0.servers);
        let own = |it: &Supervised| {
            it.upstream.source.item_of(name).map(|item| (it.upstream.clone(), item))
        };
        // The servers are in order, so those whose names begin alike are found without a scan.
        let beginning_with = |start: String| {
            let at = servers.partition_point(|it| it.upstream.name() < start.as_str());
            servers[at..].iter().take_while(move |it| it.upstream.name().starts_with(&start))
        };
        let first = name.split('/').next().unwrap_or_default();
        let likely =
            beginning_with(first.into()).take(1).chain(beginning_with(format!("{first}/")));
        let found = likely.filter_map(own).min_by_key(|(_, item)| item.len());
        // What is left is a server that has no prefix.
        let found = found.or_else(|| servers.iter().find_map(own));
        let shared = self.0.base.as_ref().and_then(|base| base.owner(name));
        found.into_iter().chain(shared).min_by_key(|(_, item)| item.len())
    }

    /// The servers, once each has been listed, has failed or is late, and lists that are past their
    /// time have had a moment to be read again.
    pub async fn current(&self) -> Vec<Arc<Upstream>> {
        let servers = self.servers();
        let unsettled = servers.iter().filter(|server| !server.is_current());
        join_all(unsettled.map(|server| server.make_current())).await;
        servers
    }

    /// Starts and lists each server whose lists have come from disk, and waits for that.
    pub async fn refresh_dormant(&self) {
        let servers = self.current().await;
        let dormant = servers.iter().filter(|server| server.status().health == Health::Dormant);
        join_all(dormant.map(|server| server.refresh())).await;
    }

    /// Every tool, by server and then in its server's order.
    pub async fn tools(&self) -> Vec<Arc<Entry>> {
        self.snapshot().await.tools().filter(|it| it.skill().is_none()).cloned().collect()
    }

    /// The tools and [skills](Entry::skill) that best fit a query, among those that `admit` lets through.
    pub async fn search(&self, query: &str, limit: usize, admit: impl Fn(&Entry) -> bool) -> Found {
        self.search_in(&self.snapshot().await, query, limit, admit).await
    }

    pub(crate) async fn search_in(
        &self,
        snapshot: &Arc<Snapshot>,
        query: &str,
        limit: usize,
        admit: impl Fn(&Entry) -> bool,
    ) -> Found {
        self.0.index.search(snapshot, query, limit, admit, &self.0.settings).await
    }

    /// Yields whenever a server has come or gone, or what one offers has changed.
    pub fn changes(&self) -> impl Stream<Item = ()> + use<> {
        stream::unfold(self.0.settings.generation.subscribe(), async |mut generation| {
            generation.changed().await.ok().map(|()| ((), generation))
        })
    }

    /// Ends the servers that it started and its legacy sessions, and waits for that.
    pub async fn close(&self) {
        let servers = std::mem::take(&mut *lock(&self.0.servers));
        join_all(servers.into_iter().map(Supervised::close)).await;
    }

    pub(crate) async fn snapshot(&self) -> Arc<Snapshot> {
        self.current().await;
        self.snapshot_now()
    }

    /// What has been listed so far.
    pub(crate) fn snapshot_now(&self) -> Arc<Snapshot> {
        let generation = *self.0.settings.generation.borrow();
        let mut latest = lock(&self.0.snapshot);
        let snapshot = match latest.take() {
            Some((seen, snapshot)) if seen == generation => snapshot,
            old => {
                let (old, owner) = (old.map(|it| it.1), |name: &str| Some(self.owner(name)?.0));
                let new = Snapshot::new(&self.servers(), owner, old.as_deref());
                // The change may have been another caller's.
                old.filter(|old| old.has_the_tools_of(&new)).unwrap_or_else(|| Arc::new(new))
            }
        };
        latest.insert((generation, snapshot)).1.clone()
    }

    /// The server of a tool that is named in full or by its flat name, and its own name there.
    pub(crate) async fn locate(&self, name: &str) -> Option<(Arc<Upstream>, String)> {
        if !name.contains('/') && self.snapshot_now().by_flat_name(name).is_none() {
            self.current().await;
        }
        self.locate_now(name)
    }

    /// The same, by what has been listed so far.
    pub(crate) fn locate_now(&self, name: &str) -> Option<(Arc<Upstream>, String)> {
        let owner = |name: &str| self.owner(name).map(|(it, own)| (it, own.to_owned()));
        if name.contains('/') {
            return owner(name);
        }
        self.snapshot_now()
            .by_flat_name(name)
            .and_then(|it| owner(it.name()))
            .or_else(|| owner(name))
    }

    pub(crate) fn client(&self) -> &crate::Builder {
        &self.0.settings.client
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.servers()).finish()
    }
}
