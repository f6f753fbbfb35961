//! The index with a model's vectors, whose making goes on after a search has stopped waiting for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::time::{Instant, timeout};

use super::Settings;
use super::entry::pairs;
use super::server_tools::ServerTools;
use crate::search::{Model, Semantic, text};
use crate::{AbortOnDrop, lock};

/// How long a failure stands before the model is tried again.
const RETRY: Duration = Duration::from_mins(5);

type Building = Shared<BoxFuture<'static, Result<Arc<Semantic>, String>>>;

#[derive(Default)]
pub(super) struct SemanticIndex(Mutex<Option<Attempt>>);

struct Attempt {
    building: Building,
    begun: Instant,
    _task: AbortOnDrop,
}

impl Attempt {
    fn begin(servers: Vec<Arc<ServerTools>>, model: Model) -> Self {
        let task = tokio::spawn(async move {
            let vectors = servers.iter().map(|server| server.vectors.clone()).collect();
            let texts = move |at: usize| pairs(&servers[at].entries).iter().map(text).collect();
            let built = Semantic::new(&model, vectors, texts).await;
            built.map(Arc::new).map_err(|error| error.to_string())
        });
        let _task = AbortOnDrop(task.abort_handle());
        let building = task.map(|built| built.map_err(|error| error.to_string()).flatten());
        Self { building: building.boxed().shared(), begun: Instant::now(), _task }
    }
}

impl SemanticIndex {
    /// `None` if there is no model.
    pub(super) async fn get(
        &self,
        servers: impl FnOnce() -> Vec<Arc<ServerTools>>,
        settings: &Settings,
    ) -> Result<Option<Arc<Semantic>>, String> {
        let Some(model) = &settings.model else { return Ok(None) };
        let built = timeout(settings.limits.model_wait, self.building(servers, model)).await;
        built.map_err(|_| "the model is still being made ready")?.map(Some)
    }

    fn building(&self, servers: impl FnOnce() -> Vec<Arc<ServerTools>>, model: &Model) -> Building {
        let mut attempt = lock(&self.0);
        attempt
            .take_if(|it| matches!(it.building.peek(), Some(Err(_))) && it.begun.elapsed() > RETRY);
        attempt.get_or_insert_with(|| Attempt::begin(servers(), model.clone())).building.clone()
    }
}
