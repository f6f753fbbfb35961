//! Setting a catalog up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::DiscoverResult;
use mcpbelt_core::internal::opaque_debug;
use tokio::sync::{Semaphore, watch};

use super::settings::{Limits, Settings};
use super::{Catalog, Shared, Source, disk};
use crate::{Cache, Client};

/// How many servers are first connected to at once.
const MAX_CONCURRENT_STARTS: usize = 24;

/// A catalog that has no servers yet. [`Catalog::builder`] makes one.
#[must_use]
pub struct Builder(Settings);

opaque_debug!(Builder);

impl Default for Builder {
    fn default() -> Self {
        Self(Settings {
            client: Client::builder(),
            limits: Limits::default(),
            tool_silence: None,
            folder: None,
            exclude_if: Box::new(|_| None),
            #[cfg(feature = "embeddings")]
            model: None,
            first_syncs: Semaphore::new(MAX_CONCURRENT_STARTS),
            generation: watch::Sender::new(0),
        })
    }
}

impl Builder {
    /// What each server's client is made from: its limits, and its handlers for questions.
    pub fn client(mut self, client: crate::Builder) -> Self {
        self.0.client = client;
        self
    }

    /// Changes limits: `.limits(|limits| limits.retries = 0)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.0.limits);
        self
    }

    /// Lets a call of a tool go this long without a reply or progress, in place of the client's
    /// `silence`. A `timeout` in its server's entry comes before either.
    pub fn tool_silence(mut self, silence: Duration) -> Self {
        self.0.tool_silence = Some(silence);
        self
    }

    /// Keeps the lists of stdio servers in this folder, so that next time a server is started only
    /// when it is called.
    pub fn cache_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.folder = Some(folder.into());
        self
    }

    /// Searches by meaning too. While the model cannot be had, searches go by words and say why.
    #[cfg(feature = "embeddings")]
    pub fn embeddings(mut self, model: crate::search::Model) -> Self {
        self.0.model = Some(model);
        self
    }

    /// Leaves out a server if, by what it says of itself, `reason` gives a reason to.
    pub fn exclude_if(
        mut self,
        reason: impl Fn(&DiscoverResult) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.0.exclude_if = Box::new(reason);
        self
    }

    /// Begins to connect to these servers, side by side. It needs Tokio's runtime.
    pub fn start(self, sources: impl IntoIterator<Item = Source>) -> Catalog {
        // The catalog itself decides how long a list is good for.
        let settings = Arc::new(Settings { client: self.0.client.cache(Cache::new(0)), ..self.0 });
        if let Some(folder) = settings.folder.clone() {
            tokio::task::spawn_blocking(move || disk::sweep(&folder));
        }
        let (servers, snapshot, index) = Default::default();
        let catalog = Catalog(Arc::new(Shared { settings, servers, base: None, snapshot, index }));
        catalog.set(sources);
        catalog
    }
}
