//! Reading a registry into a snapshot: in parallel, within its limit, and without losing an entry.

mod engine;
mod keyspace;
mod page;
mod plan;
mod range;
mod rate_limit;
mod reader;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpbelt_client::protocol::internal::opaque_debug;
use reqwest::Url;

use self::engine::Engine;
pub(crate) use self::page::Body;
use self::plan::{Base, Plan};
use self::reader::RangeReader;
use crate::fetch::{Get, over_http};
use crate::snapshot::Draft;
use crate::{Error, Snapshot};

/// The origin of the official registry.
pub const OFFICIAL_REGISTRY: &str = "https://registry.modelcontextprotocol.io";

/// A crawl that has not begun. On a folder with an unfinished one, it goes on with that.
///
/// ```
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let snapshot = registry_probe::Crawl::new("2026-12").run().await?;
/// println!("complete: {}", snapshot.manifest().is_complete());
/// # Ok(()) }
/// ```
#[must_use]
pub struct Crawl {
    folder: PathBuf,
    registry: Option<String>,
    counter: Option<String>,
    since: Option<Snapshot>,
    get: Option<Get>,
    stop: BoxFuture<'static, ()>,
    options: CrawlOptions,
}

opaque_debug!(Crawl);

struct CrawlOptions {
    parallel: usize,
    patience: Duration,
    watch: Box<dyn Fn(Progress) + Send + Sync>,
}

/// How far a crawl has come. The registry does not say how far there is to go.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'p> {
    /// Rows so far, with any that came twice.
    pub entries: u64,
    /// Requests of this run.
    pub requests: u64,
    /// Ranges that are still open.
    pub ranges: usize,
    /// What the last request failed with, if it did.
    pub trouble: Option<&'p str>,
}

impl Crawl {
    /// Begins a crawl whose snapshot goes into `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let options = CrawlOptions {
            parallel: 12,
            patience: Duration::from_secs(120),
            watch: Box::new(|_| ()),
        };
        let (folder, stop) = (folder.into(), std::future::pending().boxed());
        Self { folder, registry: None, counter: None, since: None, get: None, stop, options }
    }

    /// The registry's origin. By default that of the unfinished crawl, else the official one.
    pub fn registry(mut self, origin: impl Into<String>) -> Self {
        self.registry = Some(origin.into());
        self
    }

    /// Who is counting, for every reading to name. By default this tool and its version.
    pub fn counter(mut self, name: impl Into<String>) -> Self {
        self.counter = Some(name.into());
        self
    }

    /// Fetches only what has changed since a complete snapshot of the same registry.
    pub fn since(mut self, earlier: Snapshot) -> Self {
        self.since = Some(earlier);
        self
    }

    /// The most requests in flight. 12 by default.
    pub fn parallel(mut self, requests: usize) -> Self {
        self.options.parallel = requests.max(1);
        self
    }

    /// How long a range may keep failing before it becomes a gap. Two minutes by default.
    pub fn patience(mut self, time: Duration) -> Self {
        self.options.patience = time;
        self
    }

    /// Calls `watch` after each request.
    pub fn on_progress(mut self, watch: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.options.watch = Box::new(watch);
        self
    }

    /// Ends early when `stop` does, with a snapshot that has gaps. Sorting that takes time with every
    /// entry. To end at once, drop the future of [`run`](Self::run), which loses nothing.
    pub fn until(mut self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        self.stop = stop.boxed();
        self
    }

    /// Makes each `GET` with this function, which returns the decoded body: to add credentials, say.
    pub fn through<F>(mut self, get: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<http::Response<Vec<u8>>>> + Send + 'static,
    {
        self.get = Some(crate::fetch::through(get));
        self
    }

    /// Crawls. Check [`Manifest::is_complete`](crate::Manifest::is_complete): failures of the
    /// registry end in gaps, not in an error. It blocks while it reads and sorts its files.
    pub async fn run(mut self) -> Result<Snapshot, Error> {
        let named = self.registry.as_deref().map(Origin::parse).transpose()?;
        let (mut draft, checkpoint) = Draft::open(&self.folder)?;
        let (mut plan, list) = self.plan(named, checkpoint, &mut draft)?;
        let get = self.get.take().map_or_else(|| over_http(&list), Ok)?;
        plan.list = Some(list);

        let mut engine = Engine::new(&get, &self.options, &mut draft, &mut plan);
        tokio::select! {
            outcome = read_all(&mut engine) => outcome?,
            () = self.stop => {}
        }
        let gaps = engine.gaps();
        drop(engine);
        let inherited = plan.base.as_ref().map_or(0, |base| base.bytes);
        draft.seal(plan.manifest(gaps), inherited)
    }

    fn plan(
        &self,
        named: Option<Origin>,
        checkpoint: Option<String>,
        draft: &mut Draft,
    ) -> Result<(Plan, Url), Error> {
        let resumed = checkpoint.map(|it| Plan::resume(&it, draft)).transpose()?;
        let earlier = self.since.as_ref().map(Snapshot::require_complete).transpose()?;
        let crawled = earlier.and_then(|it| Some((it.folder(), it.manifest().registry.as_ref()?)));
        let bound_to = resumed.as_ref().map(|plan| (&*self.folder, &plan.source)).or(crawled);
        let usual = bound_to.map_or(OFFICIAL_REGISTRY, |(_, registry)| registry);
        let origin = named.map_or_else(|| Origin::parse(usual), Ok)?;
        if let Some((folder, other)) = bound_to.filter(|(_, registry)| **registry != origin.shown) {
            let folder = folder.display();
            return Err(Error::Invalid(format!(
                "{folder} is a crawl of another registry, {other}. Use another folder, or delete it"
            )));
        }

        let is_new = resumed.is_none();
        let mut plan = resumed.unwrap_or_else(|| Plan::new(origin.shown));
        if let Some(earlier) = earlier.filter(|_| is_new) {
            plan.base = Some(Base::inherit(earlier, draft)?);
        }
        plan.counter = self.counter.clone().unwrap_or(plan.counter);
        Ok((plan, origin.list))
    }
}

async fn read_all(engine: &mut Engine<'_>) -> Result<(), Error> {
    engine.run().await?;
    let is_whole = engine.gaps().is_empty();
    if let Some(base) = engine.plan.base.as_mut().filter(|base| is_whole && !base.is_mended) {
        let orphans = base.orphans(engine.draft)?;
        base.is_mended = true;
        for range in orphans {
            engine.open(RangeReader::new(range));
        }
        engine.run().await?;
    }
    Ok(())
}

struct Origin {
    /// Without a password.
    shown: String,
    list: Url,
}

impl Origin {
    fn parse(text: &str) -> Result<Self, Error> {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut list = url.ok_or_else(|| {
            Error::Invalid("the registry must begin with http:// or https://".into())
        })?;
        // People paste the list's own URL.
        let path = list.path().trim_end_matches('/').trim_end_matches("/servers");
        let path = path.trim_end_matches("/v0.1").trim_end_matches("/v0").to_owned();
        list.set_path(&format!("{path}/v0.1/servers"));
        list.set_query(None);
        Ok(Self { shown: format!("{}{path}", list.origin().ascii_serialization()), list })
    }
}
