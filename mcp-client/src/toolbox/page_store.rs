//! Where the pages of results that were cut are kept.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::{BoxError, lock};

const MAX_BYTES: usize = 64 * 1024 * 1024;

/// Where the pages of results that were cut are kept. Replicas need one that they share.
pub trait PageStore: Send + Sync {
    /// Is asked before the pages of one result are put, and may refuse them all.
    fn reserve(&self, _bytes: usize, _lifetime: Duration) -> Result<(), BoxError> {
        Ok(())
    }

    /// Keeps a page for at least this long, if there is room.
    fn put<'a>(
        &'a self,
        name: &'a str,
        page: &'a str,
        lifetime: Duration,
    ) -> BoxFuture<'a, Result<(), BoxError>>;

    /// The page, if it is still kept.
    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>>;
}

/// The usual [`PageStore`]: up to 64 MiB of this process's memory, of which the oldest goes first.
#[derive(Default)]
pub(crate) struct MemoryPages(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    by_name: HashMap<String, (String, Instant, Duration)>,
    oldest_first: VecDeque<String>,
    bytes: usize,
}

impl PageStore for MemoryPages {
    fn put<'a>(
        &'a self,
        name: &'a str,
        page: &'a str,
        lifetime: Duration,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        let Pages { by_name, oldest_first, bytes } = &mut *lock(&self.0);
        by_name.insert(name.into(), (page.into(), Instant::now(), lifetime));
        oldest_first.push_back(name.into());
        *bytes += page.len();
        while let Some(name) = oldest_first.pop_front_if(|name| {
            *bytes > MAX_BYTES || by_name.get(name).is_none_or(|it| it.1.elapsed() > it.2)
        }) {
            *bytes -= by_name.remove(&name).map_or(0, |(page, ..)| page.len());
        }
        async { Ok(()) }.boxed()
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        let pages = lock(&self.0);
        let kept = pages.by_name.get(name).filter(|(_, at, lifetime)| at.elapsed() <= *lifetime);
        let page = kept.map(|(page, ..)| page.clone());
        async { Ok(page) }.boxed()
    }
}
