//! An anonymous survey of a snapshot's hosted endpoints.

mod log;
mod readings;
mod visit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use mcpbelt_client::Zone;
use mcpbelt_client::protocol::internal::opaque_debug;
use reqwest::Url;
use sha2::{Digest, Sha256};

use self::log::Log;
use self::readings::Population;
use self::visit::visit;
use crate::{Error, Report, Snapshot};

const HOSTS_AT_ONCE: usize = 16;

/// Parts of the names under which a query carries a credential.
const SECRETS: [&str; 5] = ["key", "token", "secret", "auth", "password"];

/// A survey that has not begun. It asks each endpoint what it is, and nothing else: it calls no
/// tool and sends no credentials.
#[must_use]
pub struct Survey {
    snapshot: Snapshot,
    log: PathBuf,
    counter: String,
    sample: Option<(usize, u64)>,
    zone: Zone,
    pause: Duration,
    timeout: Duration,
    watch: Box<dyn Fn(usize, usize) + Send + Sync>,
    stop: BoxFuture<'static, ()>,
}

opaque_debug!(Survey);

impl Survey {
    /// Begins a survey of the remotes in the latest entry of each server.
    pub fn new(snapshot: Snapshot) -> Self {
        Self {
            log: snapshot.folder().join(Snapshot::ENDPOINTS),
            snapshot,
            counter: crate::TOOL.into(),
            sample: None,
            zone: Zone::Public,
            pause: Duration::from_secs(1),
            timeout: Duration::from_secs(15),
            watch: Box::new(|_, _| ()),
            stop: std::future::pending().boxed(),
        }
    }

    /// Where each finding is kept, instead of `endpoints.jsonl` in the snapshot's folder. An
    /// endpoint that is in that file is not asked again.
    pub fn log(mut self, file: impl Into<PathBuf>) -> Self {
        self.log = file.into();
        self
    }

    /// Who is surveying. By default this tool and its version.
    pub fn counter(mut self, name: impl Into<String>) -> Self {
        self.counter = name.into();
        self
    }

    /// Asks only so many. With the same seed, a larger sample includes a smaller.
    pub fn sample(mut self, size: usize, seed: u64) -> Self {
        self.sample = Some((size, seed));
        self
    }

    /// Also asks this machine and private networks. Link-local addresses are still refused.
    pub fn allow_private(mut self) -> Self {
        self.zone = Zone::Loopback;
        self
    }

    /// The wait between two endpoints of one host. A second by default.
    pub fn pause(mut self, pause: Duration) -> Self {
        self.pause = pause;
        self
    }

    /// How long one endpoint may take. 15 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Calls `watch` with the number of endpoints that are done, and of all.
    pub fn on_progress(mut self, watch: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.watch = Box::new(watch);
        self
    }

    /// Ends early when `stop` does, with lower bounds.
    pub fn until(mut self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        self.stop = stop.boxed();
        self
    }

    /// Asks those that are not in the log yet, and counts.
    pub async fn run(self) -> Result<Report, Error> {
        let (population, chosen) = self.choose()?;
        let Self { snapshot, log, counter, zone, pause, timeout, watch, stop, .. } = self;
        let mut log = Log::open(log, &snapshot.manifest().sha256)?;
        log.visits.retain(|url, it| it.finding.is_final() && chosen.contains_key(url));

        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for (_, url) in chosen.iter().filter(|(text, _)| !log.visits.contains_key(*text)) {
            hosts
                .entry(url.host_str().map(|it| it.trim_end_matches('.').to_owned()))
                .or_default()
                .push(url.clone());
        }
        let log = Mutex::new(log);
        let survey_host = async |urls: Vec<Url>| {
            let mut wait = Duration::ZERO;
            for url in urls {
                tokio::time::sleep(wait).await;
                let finding = visit(&url, zone, timeout).await;
                wait = pause.saturating_mul(finding.pauses());
                let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
                log.add(url.into(), &counter, finding)?;
                watch(log.visits.len(), chosen.len());
            }
            Ok::<_, Error>(())
        };
        // The longest queues begin first, since they decide when it ends.
        let mut hosts = Vec::from_iter(hosts.into_values());
        hosts.sort_by_key(|urls| std::cmp::Reverse(urls.len()));
        let hosts = stream::iter(hosts).map(Ok);
        tokio::select! {
            outcome = hosts.try_for_each_concurrent(HOSTS_AT_ONCE, &survey_host) => outcome?,
            () = stop => {}
        }
        let visits = log.into_inner().unwrap_or_else(PoisonError::into_inner).visits;
        Ok(population.report(&snapshot, &counter, Vec::from_iter(visits.values())))
    }

    fn choose(&self) -> Result<(Population, BTreeMap<String, Url>), Error> {
        let servers = self.snapshot.require_complete()?.servers()?;
        let listed = BTreeSet::from_iter(servers.into_iter().flat_map(|it| it.details.endpoints));
        let (templated, plain): (Vec<_>, Vec<_>) =
            listed.iter().partition(|url| url.contains(['{', '}']));
        let usable = Vec::from_iter(plain.iter().filter_map(|url| usable(url)));
        let (templated, unusable) = (templated.len(), plain.len() - usable.len());

        let mut urls = Vec::from_iter(BTreeSet::from_iter(usable));
        let listed = urls.len() + templated + unusable;
        if let Some((size, seed)) = self.sample {
            urls.sort_by_cached_key(|url| Sha256::digest(format!("{seed} {url}")));
            urls.truncate(size);
        }
        let seed = self.sample.map(|(_, seed)| seed);
        let population = Population { listed, templated, unusable, chosen: urls.len(), seed };
        Ok((population, urls.into_iter().map(|url| (url.to_string(), url)).collect()))
    }
}

/// A name and password in a URL would be sent as credentials, and so would a key in its query.
fn usable(url: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_fragment(None);
    let is_secret = |name: &str| SECRETS.iter().any(|word| name.to_lowercase().contains(word));
    let has_key = url.query_pairs().any(|(name, _)| is_secret(&name));
    (url.username().is_empty() && url.password().is_none() && !has_key).then_some(url)
}
