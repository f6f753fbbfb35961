//! The pages of results that were cut. They go into the server's store, so that the next request may
//! reach any replica.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_client::BoxError;
use mcpbelt_client::toolbox::PageStore;
use mcpbelt_server::Context;
use tokio::time::Instant;

use crate::lock;

/// What this process has stored, the oldest first.
#[derive(Default)]
pub(crate) struct PageLedger(Mutex<Stored>);

#[derive(Default)]
struct Stored {
    results: VecDeque<(Instant, usize)>,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the pages of earlier results fill the limit `stored_page_bytes` of {0}, until they expire. \
     Ask the tool for less."
)]
struct Full(usize);

pub(crate) struct StoredPages {
    pub(crate) cx: Context,
    pub(crate) ledger: Arc<PageLedger>,
    pub(crate) limit: usize,
}

impl PageStore for StoredPages {
    fn reserve(&self, needed: usize, lifetime: Duration) -> Result<(), BoxError> {
        let limit = self.limit;
        let Stored { results, bytes } = &mut *lock(&self.ledger.0);
        while let Some((_, freed)) = results.pop_front_if(|(at, _)| at.elapsed() > lifetime) {
            *bytes -= freed;
        }
        if needed > limit - *bytes {
            return Err(Full(limit).into());
        }
        if needed > 0 {
            results.push_back((Instant::now(), needed));
            *bytes += needed;
        }
        Ok(())
    }

    fn put<'a>(
        &'a self,
        name: &'a str,
        page: &'a str,
        lifetime: Duration,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move { Ok(self.cx.remember(name, page, lifetime).await?) })
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        Box::pin(async move { Ok(self.cx.recall(name).await?) })
    }
}
