//! The ways to reach a server. Each sends a request and yields the messages about it.

#[cfg(feature = "stdio")]
mod child;
mod in_memory;
#[cfg(feature = "http")]
mod remote;
#[cfg(feature = "stdio")]
mod stdio;
mod streamable;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use http::HeaderMap;
pub use in_memory::InMemory;
use mcpbelt_core::{Message, Request};
#[cfg(feature = "http")]
pub use remote::Http;
#[cfg(feature = "stdio")]
pub use stdio::Stdio;

use crate::{Error, Limits};

/// A way to reach a server: made with `into()` from an `Http`, a `Stdio` or an [`InMemory`].
pub struct Transport(Box<Open>);

type Open = dyn FnOnce(&Limits) -> Result<Box<dyn Wire>, Error> + Send;

impl Transport {
    fn new<W: Wire + 'static>(
        open: impl FnOnce(&Limits) -> Result<W, Error> + Send + 'static,
    ) -> Self {
        Self(Box::new(|limits| Ok(Box::new(open(limits)?))))
    }

    pub(crate) fn open(self, limits: &Limits) -> Result<Box<dyn Wire>, Error> {
        self.0(limits)
    }
}

/// The notifications about one request, then its response. Dropping it cancels the request.
pub(crate) type Incoming = BoxStream<'static, Result<Message, Error>>;

pub(crate) trait Wire: Send + Sync {
    /// `mirrored` holds the request's `Mcp-Param-*` headers.
    fn send(&self, request: &Request, mirrored: &HeaderMap) -> Incoming;

    fn has_headers(&self) -> bool;

    /// Where other clients would find the same server.
    fn url(&self) -> Option<&str> {
        None
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

fn encode(message: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("wire types have string keys")
}
