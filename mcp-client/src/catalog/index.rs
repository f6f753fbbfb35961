//! A catalog's search. Its one index of words follows the snapshots, a server at a time.

use std::sync::{Arc, Weak};

use tokio::sync::RwLock;

use super::{Entry, Settings, Snapshot};
use crate::blocking;
use crate::search::{Lexical, Ranking, clip_query};

/// What a search came to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Found {
    /// The best first.
    pub tools: Vec<Arc<Entry>>,
    /// Why the search went by words alone, although there is a model.
    pub warning: Option<String>,
}

#[derive(Default)]
pub(super) struct LiveIndex(Arc<RwLock<Indexed>>);

#[derive(Default)]
struct Indexed {
    snapshot: Weak<Snapshot>,
    lexical: Lexical,
}

impl LiveIndex {
    #[cfg_attr(not(feature = "embeddings"), expect(unused_variables))]
    pub(super) async fn search(
        &self,
        snapshot: &Arc<Snapshot>,
        query: &str,
        limit: usize,
        admit: impl Fn(&Entry) -> bool,
        settings: &Settings,
    ) -> Found {
        #[cfg(not(feature = "embeddings"))]
        let (blend, warning) = (|_: &str, _: &mut [f32]| {}, None);
        #[cfg(feature = "embeddings")]
        let (blend, warning) = {
            let servers = || snapshot.servers.iter().map(|it| it.tools.clone()).collect();
            let (semantic, warning) = match snapshot.semantic.get(servers, settings).await {
                Ok(semantic) => (semantic, None),
                Err(why) => (None, Some(format!("This search went by words alone: {why}"))),
            };
            let blend = move |query: &str, scores: &mut [f32]| {
                if let Some(semantic) = semantic {
                    semantic.blend(query, scores);
                }
            };
            (blend, warning)
        };
        let query = clip_query(query).to_owned();
        let rank = move |index: &Lexical| Ranking::new(index, &query, blend, |position| position);
        let ranked = self.read(snapshot, rank).await.map(|position| snapshot.tool_at(position));
        Found { tools: ranked.filter(|it| admit(it)).take(limit).cloned().collect(), warning }
    }

    /// Runs `rank` on a blocking thread, once the index has the tools of this very snapshot.
    async fn read(
        &self,
        snapshot: &Arc<Snapshot>,
        rank: impl FnOnce(&Lexical) -> Ranking + Send + 'static,
    ) -> Ranking {
        let index = self.0.clone().read_owned().await;
        if index.snapshot.as_ptr() == Arc::as_ptr(snapshot) {
            return blocking::run(move || rank(&index.lexical)).await;
        }
        drop(index);
        let (mut index, snapshot) = (self.0.clone().write_owned().await, snapshot.clone());
        blocking::run(move || {
            index
                .lexical
                .set(&Vec::from_iter(snapshot.servers.iter().map(|it| it.tools.segment())));
            index.snapshot = Arc::downgrade(&snapshot);
            rank(&index.downgrade().lexical)
        })
        .await
    }
}
