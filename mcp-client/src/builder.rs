//! Setting a client up.

use std::sync::Arc;

use mcpbelt_core::{ClientCapabilities, DiscoverParams, Implementation, RequestMeta};

use crate::answers::Answerers;
use crate::cache::Shelf;
use crate::client::Connection;
use crate::{Cache, Call, Client, Error, Limits, Transport};

/// A client that is not connected yet. [`Client::builder`] makes one.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    info: Implementation,
    limits: Limits,
    cache: Option<Cache>,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) answerers: Answerers,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            info: Implementation::new("mcpbelt", env!("CARGO_PKG_VERSION")),
            limits: Limits::default(),
            cache: None,
            capabilities: ClientCapabilities::new().with_tasks(),
            answerers: Answerers::default(),
        }
    }
}

impl Builder {
    /// How the client introduces itself.
    pub fn info(mut self, info: Implementation) -> Self {
        self.info = info;
        self
    }

    /// Changes limits and time-outs: `.limits(|limits| limits.rounds = 4)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Changes what the client declares, which otherwise is the Tasks extension and what follows
    /// from the handlers set so far.
    pub fn capabilities(mut self, change: impl FnOnce(&mut ClientCapabilities)) -> Self {
        change(&mut self.capabilities);
        self
    }

    /// Uses this cache, perhaps with other clients, instead of one of its own.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Reaches the server and asks what it offers, so that a wrong address fails here.
    pub async fn connect(self, transport: impl Into<Transport>) -> Result<Client, Error> {
        let wire = transport.into().open(&self.limits)?;
        let connection = Arc::new(Connection {
            cache: Shelf::new(self.cache.unwrap_or_default(), wire.url()),
            wire,
            meta: RequestMeta::current(self.capabilities).client_info(self.info),
            limits: self.limits,
            answerers: self.answerers,
            tools: Default::default(),
            next_id: 1.into(),
        });
        match Call::typed(&connection, DiscoverParams::new()).await {
            Ok(server) => Ok(Client { connection, server: Arc::new(server) }),
            Err(error) => {
                connection.wire.close().await;
                Err(error)
            }
        }
    }
}
