//! The servers that each caller reaches by a connection of their own, with their own credentials.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mcpbelt_client::toolbox::Toolbox;
use mcpbelt_server::Principal;

use crate::config::Config;

/// A caller's servers are ended after this long without a request, or to make room for another's.
const IDLE_TIMEOUT: Duration = Duration::from_mins(30);
const MAX_CALLERS: usize = 256;

/// How long a caller's entries are used before the list, and the files that it names, are read again.
const RELOAD_AFTER: Duration = Duration::from_secs(10);

/// By owner: the subject within its issuer and tenant.
#[derive(Default)]
pub(crate) struct PerCaller(Mutex<HashMap<String, CallerToolbox>>);

struct CallerToolbox {
    toolbox: Arc<Toolbox>,
    loaded_at: Option<Instant>,
}

impl PerCaller {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, CallerToolbox>> {
        crate::lock(&self.0)
    }

    /// The shared toolbox, with the caller's servers beside its own.
    pub(crate) fn toolbox(
        &self,
        shared: &Toolbox,
        caller: &Principal,
        config: &Config,
    ) -> Arc<Toolbox> {
        let owner = caller.owner();
        // The log then says whose server is unavailable.
        let _span = tracing::error_span!(parent: None, "caller", owner).entered();
        let mut all = self.lock();
        if all.len() >= MAX_CALLERS && !all.contains_key(&owner) {
            let oldest = all.iter().min_by_key(|(_, it)| it.loaded_at).map(|it| it.0.clone());
            all.remove(&oldest.unwrap_or_default());
        }
        let new = || CallerToolbox { toolbox: Arc::new(shared.overlay([])), loaded_at: None };
        let own = all.entry(owner).or_insert_with(new);
        if own.loaded_at.is_none_or(|at| at.elapsed() > RELOAD_AFTER) {
            if let Some(sources) = config.sources_for(caller) {
                own.toolbox.catalog().set(sources);
            }
            own.loaded_at = Some(Instant::now());
        }
        own.toolbox.clone()
    }

    /// One that a request still holds is not idle.
    pub(crate) fn close_idle(&self) {
        self.lock().retain(|_, CallerToolbox { toolbox, loaded_at }| {
            loaded_at.is_some_and(|at| at.elapsed() < IDLE_TIMEOUT)
                || Arc::strong_count(toolbox) > 1
        });
    }

    pub(crate) async fn close(&self) {
        let all = std::mem::take(&mut *self.lock());
        join_all(all.values().map(|own| own.toolbox.catalog().close())).await;
    }
}
