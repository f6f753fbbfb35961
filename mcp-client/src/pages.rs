//! Lists, as streams of pages.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{
    Charge, JsonObject, Prompt, Resource, ResourceTemplate, Tool, Ttl, excerpt, from_value,
    object_size,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::connection::Connection;
use crate::round::Round;
use crate::wire::SKIPPED;

/// A list, as a stream of [`Page`]s that are fetched as they are read.
///
/// ```
/// # async fn example(client: mcpbelt_client::Client) -> Result<(), mcpbelt_client::BoxError> {
/// for tool in client.tools().all().await?.items {
///     println!("{}", tool.name);
/// }
/// # Ok(()) }
/// ```
#[must_use = "nothing is fetched until the stream is read"]
pub struct Pages<T>(BoxStream<'static, Result<Page<T>, Error>>);

opaque_debug!(Pages<T>);

/// Part of a list, or all of it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items, without any that an earlier page had.
    pub items: Vec<T>,
    /// The items that could not be used. One bad item never hides the others.
    pub skipped: Vec<Skipped>,
    /// How long the server says that it stays fresh.
    pub ttl: Duration,
    /// What its items are charged to the client's budget.
    pub(crate) charges: Vec<Arc<Charge>>,
}

/// An item that was left out of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name or URI, if it had one.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), skipped: Vec::new(), ttl: Duration::ZERO, charges: Vec::new() }
    }
}

impl<T> Pages<T> {
    /// Fetches every page, and joins them.
    pub async fn all(mut self) -> Result<Page<T>, Error> {
        let mut all = self.try_next().await?.unwrap_or_default();
        while let Some(page) = self.try_next().await? {
            all.items.extend(page.items);
            all.skipped.extend(page.skipped);
            all.charges.extend(page.charges);
            all.ttl = all.ttl.min(page.ttl);
        }
        Ok(all)
    }

    /// The items one by one.
    pub fn items(self) -> impl Stream<Item = Result<T, Error>> + Unpin {
        self.map_ok(|page| stream::iter(page.items).map(Ok)).try_flatten()
    }

    pub(crate) fn empty() -> Self
    where
        T: ListItem,
    {
        Self(stream::empty().boxed())
    }

    pub(crate) fn new(connection: &Arc<Connection>, timeout: Option<Duration>) -> Self
    where
        T: ListItem,
    {
        let (cursors, keys) = Default::default();
        let pager = Pager {
            connection: connection.clone(),
            timeout,
            next: Some(None),
            cursors,
            keys,
            items: 0,
            bytes: 0,
        };
        let pages = stream::try_unfold(pager, |mut pager| async move {
            let Some(cursor) = pager.next.take() else { return Ok(None) };
            match pager.fetch(cursor).await {
                Ok(page) => Ok(Some((page, pager))),
                Err(error) => {
                    // The pages before may hold a cursor that the server no longer knows.
                    pager.connection.cache.invalidate(T::METHOD, None);
                    Err(error)
                }
            }
        });
        Self(pages.boxed())
    }
}

impl<T> Stream for Pages<T> {
    type Item = Result<Page<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

/// Something that a server lists.
pub(crate) trait ListItem: DeserializeOwned + Send + 'static {
    const METHOD: &str;
    /// The result's field that holds the items.
    const FIELD: &str;
    /// The item's field that tells it from the others.
    const KEY: &str;

    fn validate(&self, _: &Connection) -> Result<(), String> {
        Ok(())
    }
}

impl ListItem for Tool {
    const METHOD: &str = "tools/list";
    const FIELD: &str = "tools";
    const KEY: &str = "name";

    fn validate(&self, connection: &Connection) -> Result<(), String> {
        connection.tools.insert(self, connection.wire.endpoint().is_some())
    }
}

impl ListItem for Prompt {
    const METHOD: &str = "prompts/list";
    const FIELD: &str = "prompts";
    const KEY: &str = "name";
}

impl ListItem for Resource {
    const METHOD: &str = "resources/list";
    const FIELD: &str = "resources";
    const KEY: &str = "uri";
}

impl ListItem for ResourceTemplate {
    const METHOD: &str = "resources/templates/list";
    const FIELD: &str = "resourceTemplates";
    const KEY: &str = "uriTemplate";
}

struct Pager {
    connection: Arc<Connection>,
    timeout: Option<Duration>,
    /// `None` after the last page, and `Some(None)` before the first.
    next: Option<Option<String>>,
    cursors: HashSet<String>,
    keys: HashSet<String>,
    items: usize,
    bytes: usize,
}

impl Pager {
    async fn fetch<T: ListItem>(&mut self, cursor: Option<String>) -> Result<Page<T>, Error> {
        let limits = &self.connection.limits;
        if cursor.as_ref().is_some_and(|cursor| !self.cursors.insert(cursor.clone())) {
            return Err(Error::protocol(format_args!(
                "`{}` gave the same cursor twice",
                T::METHOD
            )));
        }
        if self.cursors.len() >= limits.pages {
            return Err(Error::Limit { name: "pages", value: limits.pages });
        }
        let params = JsonObject::from_iter(cursor.map(|cursor| ("cursor".into(), cursor.into())));
        let mut round = Round::new(&self.connection, T::METHOD, params);
        round.timeout = self.timeout;
        let mut result = round.send().await.and_then(|result| round.complete(result))?;
        self.bytes += crate::wire::encode(&result).len();
        if self.bytes > limits.list_bytes {
            return Err(Error::Limit { name: "list_bytes", value: limits.list_bytes });
        }
        let charges = vec![Arc::new(limits.memory.lasting(|| object_size(&result))?)];

        let invalid =
            |problem| Error::protocol(format_args!("the result of `{}` {problem}", T::METHOD));
        let items = match result.remove(T::FIELD) {
            Some(Value::Array(items)) => items,
            // Go writes an empty list like this.
            Some(Value::Null) => Vec::new(),
            _ => return Err(invalid(format!("has no array `{}`", T::FIELD))),
        };
        let cursor: Option<String> = from_value(result.remove("nextCursor").unwrap_or_default())
            .map_err(|error| invalid(format!("has a bad `nextCursor`: {error}")))?;
        self.next = cursor.map(Some);
        self.items += items.len();
        if self.items > limits.items {
            return Err(Error::Limit { name: "items", value: limits.items });
        }
        let ttl = from_value::<Ttl>(result.remove("ttlMs").unwrap_or_default());
        let mut page = self.read(items);
        let left_out =
            result.get_mut("_meta").and_then(|meta| meta.get_mut(SKIPPED)).map(Value::take);
        let left_out: Vec<(String, String)> =
            left_out.and_then(|it| from_value(it).ok()).unwrap_or_default();
        let shown = |text: String| excerpt(&text, 400).into_owned();
        page.skipped.extend(
            left_out
                .into_iter()
                .map(|(name, why)| Skipped { name: shown(name), reason: shown(why) }),
        );
        Ok(Page { ttl: ttl.unwrap_or_default().into(), charges, ..page })
    }

    fn read<T: ListItem>(&mut self, items: Vec<Value>) -> Page<T> {
        let mut page = Page { items: Vec::with_capacity(items.len()), ..Page::default() };
        for item in items {
            let key = item[T::KEY].as_str().unwrap_or_default().to_owned();
            let item = if self.keys.contains(&key) {
                Err("it is listed twice, and only the first counts".into())
            } else {
                from_value::<T>(item).map_err(|error| error.to_string())
            };
            match item.and_then(|item| item.validate(&self.connection).map(|()| item)) {
                Ok(item) => {
                    self.keys.insert(key);
                    page.items.push(item);
                }
                Err(reason) => {
                    let name = excerpt(&key, 200).into_owned();
                    self.connection
                        .log
                        .warn(format_args!("`{name}` is left out of {}: {reason}", T::METHOD));
                    page.skipped.push(Skipped { name, reason });
                }
            }
        }
        page
    }
}
