//! Downloads of packages, from npm's and PyPI's public statistics.

mod found;
mod package;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use mcpbelt_client::protocol::internal::opaque_debug;
use reqwest::Url;
use tokio::time::{Instant, sleep_until};

use self::found::Found;
pub use self::package::{Index, Package};
use self::service::{DELAY_DAYS, Reply};
use crate::fetch::{FetchError, Get, Retries, in_time, over_http};
use crate::log::Log;
use crate::reading::Tally;
use crate::time::day_of;
use crate::{Error, Incomparable, Report, Snapshot, Window};

const USUAL_DAYS: i32 = 30;

/// A count of downloads that has not begun. The services' replies are kept in the snapshot's folder, in
/// `downloads.jsonl`, and what is there is not asked for again.
///
/// ```
/// use registry_probe::{Downloads, Snapshot};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let report = Downloads::new(Snapshot::open("2026-12")?).package("pypi:mcp".parse()?).run().await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Downloads {
    snapshot: Snapshot,
    packages: Vec<Package>,
    listed: BTreeSet<Index>,
    window: Window,
    has_ratios: bool,
    counter: String,
    origins: BTreeMap<Index, String>,
    patience: Duration,
    get: Option<Get>,
    watch: Box<dyn Fn(usize, usize) + Send + Sync>,
}

opaque_debug!(Downloads);

impl Downloads {
    /// Begins with no package, and the 30 days that end two days before the snapshot's.
    pub fn new(snapshot: Snapshot) -> Self {
        let last = snapshot.manifest().date().0.saturating_sub(DELAY_DAYS.days());
        Self {
            window: Window { first: last.saturating_sub((USUAL_DAYS - 1).days()), last },
            snapshot,
            packages: Vec::new(),
            listed: BTreeSet::new(),
            has_ratios: false,
            counter: crate::TOOL.into(),
            origins: BTreeMap::new(),
            patience: Duration::from_mins(2),
            get: None,
            watch: Box::new(|_, _| ()),
        }
    }

    /// Counts this package.
    pub fn package(mut self, package: Package) -> Self {
        self.packages.push(package);
        self
    }

    /// Counts each package on this index that the snapshot's servers name, and their sum.
    pub fn listed(mut self, index: Index) -> Self {
        self.listed.insert(index);
        self
    }

    /// The days to sum, for a package that names none.
    pub fn window(mut self, window: Window) -> Self {
        self.window = window;
        self
    }

    /// Also gives the first package's downloads over each other's. It fails if their windows differ.
    pub fn ratios(mut self) -> Self {
        self.has_ratios = true;
        self
    }

    /// Who is counting. By default this tool and its version.
    pub fn counter(mut self, name: impl Into<String>) -> Self {
        self.counter = name.into();
        self
    }

    /// Asks this origin in place of the public service. A note then says so.
    pub fn origin(mut self, index: Index, origin: &str) -> Self {
        self.origins.insert(index, origin.trim_end_matches('/').into());
        self
    }

    /// How long a service may keep failing before it is given up. Two minutes by default.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Calls `watch` with the number of a service's requests that are done, and of all.
    pub fn on_progress(mut self, watch: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.watch = Box::new(watch);
        self
    }

    /// As [`Crawl::through`](crate::Crawl::through).
    pub fn through<F>(mut self, get: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<http::Response<Vec<u8>>>> + Send + 'static,
    {
        self.get = Some(crate::fetch::through(get));
        self
    }

    /// Asks for what is not kept yet, within each service's limits, and counts.
    pub async fn run(self) -> Result<Report, Error> {
        let named = Vec::from_iter(
            self.packages.iter().map(|it| ((it.index, it.window.unwrap_or(self.window)), &it.name)),
        );
        let mut windows = named.iter().map(|((_, window), _)| *window);
        if let Some(first) = windows.next().filter(|_| self.has_ratios)
            && let Some(other) = windows.find(|it| *it != first)
        {
            return Err(Error::Invalid(Incomparable::Windows(first, other).to_string()));
        }
        let listed = self.listed_packages()?;
        let of_listed = listed
            .iter()
            .flat_map(|(index, names)| names.iter().map(|name| ((*index, self.window), name)));
        let mut all = BTreeMap::from_iter(
            listed.keys().map(|&index| ((index, self.window), Found::new(index, self.window))),
        );
        for ((index, window), name) in named.iter().copied().chain(of_listed) {
            all.entry((index, window))
                .or_insert_with(|| Found::new(index, window))
                .wanted
                .insert(name.clone());
        }

        let mut tally = self.gather(&mut all).await?;
        let mut complete = true;
        for (key, name) in &named {
            complete &= all[key].write_one(&mut tally, name);
        }
        if self.has_ratios {
            add_ratios(&mut tally, named.len());
        }
        for (index, names) in &listed {
            complete &= all[&(*index, self.window)].write_listed(&mut tally, names);
        }
        for (index, origin) in
            self.origins.iter().filter(|(index, origin)| *origin != index.official_origin())
        {
            tally.notes.push(format!("The figures for {} are those of {origin}.", index.name()));
        }
        let mut report = Report::of(&self.snapshot, tally);
        report.complete = complete;
        Ok(report)
    }

    fn listed_packages(&self) -> Result<BTreeMap<Index, BTreeSet<String>>, Error> {
        let servers = if self.listed.is_empty() {
            Vec::new()
        } else {
            self.snapshot.require_complete()?.servers()?
        };
        let on = |index: Index| {
            let packages = servers
                .iter()
                .flat_map(|it| &it.details.packages)
                .filter(|(kind, _)| kind == index.name());
            (index, packages.filter_map(|(_, name)| index.package_name(name)).collect())
        };
        Ok(self.listed.iter().copied().map(on).collect())
    }

    fn origin_of(&self, index: Index) -> &str {
        self.origins.get(&index).map_or(index.official_origin(), String::as_str)
    }

    /// From the log, and then from the services. Returns a tally of the last day and the counters of the replies.
    async fn gather(&self, all: &mut BTreeMap<(Index, Window), Found>) -> Result<Tally, Error> {
        let (mut last, mut counters) = (None, BTreeSet::new());
        let mut take = |found: &mut Found, reply: &Reply| {
            if reply.url.starts_with(&format!("{}/", self.origin_of(reply.index)))
                && found.take(reply)
            {
                last = last.max(Some(reply.at));
                counters.insert(reply.counter.clone());
            }
        };
        let (path, digest) =
            (self.snapshot.folder().join(Snapshot::DOWNLOADS), &self.snapshot.manifest().sha256);
        let mut log = Log::open(path, "log of downloads", digest, |reply| {
            all.values_mut().for_each(|it| take(it, &reply))
        })?;
        let mut turns = BTreeMap::new();
        for (index, window) in Vec::from_iter(all.keys().copied()) {
            let batches = index.batches(all[&(index, window)].missing(), window);
            let mut problem = index.lacks(window, day_of(Timestamp::now())).map(String::from);
            if problem.is_none() && !batches.is_empty() {
                let origin = self.origin_of(index);
                let origin =
                    Url::parse(origin).ok().filter(|it| it.has_host() && it.username().is_empty());
                let origin = origin.ok_or_else(|| {
                    Error::Invalid(format!("give the origin for {} as https://HOST", index.name()))
                })?;
                let own = self.get.is_none().then(|| over_http(&origin)).transpose()?;
                let get = self.get.as_ref().or(own.as_ref()).expect("one of them is there");
                let turn = turns.entry(index).or_insert_with(Instant::now);
                for (done, packages) in batches.iter().enumerate() {
                    (self.watch)(done, batches.len());
                    match self.ask(get, turn, index, window, packages).await {
                        Ok(reply) => {
                            log.add(&reply)?;
                            all.values_mut().for_each(|it| take(it, &reply));
                        }
                        Err(error) => {
                            problem = Some(format!(
                                "the service has failed: {}. Run this again to go on",
                                error.what
                            ));
                            break;
                        }
                    }
                }
            }
            all.entry((index, window)).and_modify(|it| it.problem = problem);
        }
        let counter = if counters.is_empty() {
            self.counter.clone()
        } else {
            Vec::from_iter(counters).join(" and ")
        };
        Ok(Tally::new(day_of(last.unwrap_or_else(Timestamp::now)), &counter, true))
    }

    /// `turn` is when the service may next be asked.
    async fn ask(
        &self,
        get: &Get,
        turn: &mut Instant,
        index: Index,
        window: Window,
        packages: &[String],
    ) -> Result<Reply, FetchError> {
        let url = format!("{}{}", self.origin_of(index), index.path(packages, window));
        let once = async || {
            let response = in_time(get, url.parse().map_err(FetchError::new)?).await?;
            let status = response.status().as_u16();
            if !matches!(status, 200 | 404) {
                return Err(FetchError::of(&response));
            }
            let (body, at) = (String::from_utf8_lossy(response.body()).into(), Timestamp::now());
            let (packages, url, counter) = (packages.into(), url.clone(), self.counter.clone());
            let reply = Reply { index, packages, window, url, at, counter, status, body };
            reply.counts(window).map_err(FetchError::new)?;
            Ok(reply)
        };
        let mut retries = Retries::since(Instant::now());
        loop {
            sleep_until(*turn).await;
            let outcome = once().await;
            *turn = Instant::now() + index.pause();
            let error = match outcome {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            *turn =
                retries.next_try(&error, Instant::now(), self.patience).ok_or(error)?.max(*turn);
        }
    }
}

/// Of the first reading to each other one, if all that were wanted are there.
fn add_ratios(tally: &mut Tally, wanted: usize) {
    let Some((first, others)) =
        tally.readings.split_first().filter(|(_, others)| others.len() + 1 == wanted)
    else {
        return tally.withhold(&["ratios"], "a package has no reading");
    };
    match others.iter().map(|other| first.ratio_to(other)).collect::<Result<Vec<_>, _>>() {
        Ok(ratios) => tally.readings.extend(ratios),
        Err(why) => tally.withhold(&["ratios"], &why.to_string()),
    }
}
