//! Keeping a running gateway in step with its files, and warning of the names in them that fit nothing.

use std::convert::Infallible;
use std::time::Duration;

use mcpbelt_client::suggest;
use mcpbelt_client::toolbox::Toolbox;
use tokio::sync::Notify;

use crate::config::{Config, Stamps};
use crate::per_caller::PerCaller;

/// Polling, unlike the system's events, also notices a file that is replaced or is reached by a link.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Watcher<'w> {
    pub(crate) config: &'w Config,
    pub(crate) toolbox: &'w Toolbox,
    pub(crate) per_caller: &'w PerCaller,
}

impl Watcher<'_> {
    /// `loaded` are the stamps of what the toolbox has. `warm_up` goes before the first warnings.
    pub(crate) async fn run(
        &self,
        loaded: Stamps,
        warm_up: impl Future<Output = ()>,
    ) -> Infallible {
        let reloaded = Notify::new();
        let warn = async {
            warm_up.await;
            loop {
                self.warn_of_unused_names().await;
                reloaded.notified().await;
            }
        };
        tokio::select! {
            never = self.poll_files(loaded, &reloaded) => never,
            never = warn => never,
        }
    }

    async fn poll_files(&self, mut loaded: Stamps, reloaded: &Notify) -> Infallible {
        let mut previous = loaded;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.per_caller.close_idle();
            let now = self.config.stamps();
            // A file that has only just changed may be half written.
            if now == previous && now != loaded {
                // A policy that is read again counts its rate limits from nothing.
                if now.policy != loaded.policy {
                    self.reload_policy();
                }
                self.reload_servers();
                reloaded.notify_one();
                loaded = now;
            }
            previous = now;
        }
    }

    fn reload_policy(&self) {
        match self.config.policy() {
            Ok(policy) => self.toolbox.set_policy(policy),
            Err(error) => tracing::warn!("the policy stays as it was: {error}"),
        }
    }

    fn reload_servers(&self) {
        match self.config.shared_sources() {
            Ok(sources) => self.toolbox.catalog().set(sources),
            Err(error) => tracing::warn!("the servers stay as they were: {error}"),
        }
    }

    /// Tells of the names in the policy and the pins that may be mistyped.
    async fn warn_of_unused_names(&self) {
        let (catalog, policy) = (self.toolbox.catalog(), self.toolbox.current_policy());
        let entries = catalog.tools().await;
        let mut servers = Vec::from_iter(catalog.servers().iter().map(|it| it.name().to_owned()));
        servers.extend(self.config.per_caller.iter().cloned());
        let pins = Vec::from_iter(self.toolbox.unused_pins().await.into_iter().map(String::from));
        // The tools of callers' own servers are not known yet.
        let shared = if self.config.per_caller.is_empty() { "" } else { " that callers share" };
        // Every pattern is held against every tool, which no request should wait for.
        let warnings = tokio::task::spawn_blocking(move || {
            let servers = Vec::from_iter(servers.iter().map(String::as_str));
            let tools = Vec::from_iter(entries.iter().map(|it| (it.server(), it.tool())));
            let mut known = servers.clone();
            known.extend(entries.iter().flat_map(|it| [it.tool().name.as_str(), it.name()]));
            let hint = |pattern: &str| match suggest::nearest(pattern, &known).first() {
                Some(nearest) => format!(". Did you mean {nearest}?"),
                None => String::new(),
            };
            let of_policy = policy.unused(&servers, &tools).into_iter().map(|pattern| {
                format!(
                    "the policy's `{pattern}` fits nothing in the catalog{shared}{}",
                    hint(pattern)
                )
            });
            let of_pins =
                pins.iter().map(|it| format!("the pin `{it}` fits no tool{shared}{}", hint(it)));
            Vec::from_iter(of_policy.chain(of_pins))
        });
        for warning in warnings.await.unwrap_or_default() {
            tracing::warn!("{warning}");
        }
    }
}
