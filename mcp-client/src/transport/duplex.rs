//! Reaching a server over a connection that the user makes.

use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt, TryStreamExt};
use mcpbelt_core::internal::opaque_debug;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::lines::{read_lines, write_lines};
use super::link::{Driver, Link, LinkWire};
use super::{OpenOptions, Transport};
use crate::BoxError;
use crate::error::explain;
use crate::memory::Memory;
use crate::wire::line::Line;
use crate::wire::multiplex::Closed;

/// How long the writer gets to close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// An open connection to a server of either era, such as a Unix socket or a WebSocket.
///
/// Give it to [`Client::connect`](crate::Client::connect). Once it has ended, every request fails;
/// a [`Connector`] connects again instead. It has no HTTP headers, so those of a call are not sent.
///
/// ```
/// use mcpbelt_client::{Client, Duplex};
///
/// # #[tokio::main] async fn main() -> Result<(), mcpbelt_client::Error> {
/// let (ours, theirs) = tokio::io::duplex(4096);
/// let (reader, writer) = tokio::io::split(theirs);
/// tokio::spawn(mcpbelt_server::Server::new("empty", "1.0.0").serve_io(reader, writer));
///
/// let (reader, writer) = tokio::io::split(ours);
/// let client = Client::connect(Duplex::new(reader, writer)).await?;
/// assert_eq!(client.server_info().unwrap().name, "empty");
/// # Ok(()) }
/// ```
#[must_use]
pub struct Duplex {
    incoming: Box<OpenIncoming>,
    outgoing: Pin<Box<dyn Sink<String, Error = io::Error> + Send>>,
}

opaque_debug!(Duplex);

/// Takes the limit on the size of a message, which only the client knows.
type OpenIncoming = dyn FnOnce(usize, Memory) -> BoxStream<'static, io::Result<Line>> + Send;

impl Duplex {
    /// Has a message on each line, as stdio has. Lines that are not MCP are skipped.
    pub fn new(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        Self {
            incoming: Box::new(|limit, memory| read_lines(reader, limit, memory).boxed()),
            outgoing: Box::pin(write_lines(writer)),
        }
    }

    /// For a connection that has its own framing. Each item is the JSON text of one message.
    pub fn from_messages<R: Into<BoxError> + 'static, W: Into<BoxError>>(
        incoming: impl Stream<Item = Result<String, R>> + Send + 'static,
        outgoing: impl Sink<String, Error = W> + Send + 'static,
    ) -> Self {
        let incoming = incoming.map_ok(|it| Line::whole(it.into_bytes())).map_err(io::Error::other);
        Self {
            incoming: Box::new(|_, _| incoming.boxed()),
            outgoing: Box::pin(outgoing.sink_map_err(|error| io::Error::other(error))),
        }
    }
}

/// A transport of your own: it opens connections to one server.
///
/// Give it to [`Client::connect`](crate::Client::connect). The client does the rest: it finds out
/// the era, matches replies to requests, and cancels what is dropped. When a connection ends, the
/// requests in flight fail, and the next one connects again.
///
/// ```
/// use mcpbelt_client::{Connector, Duplex};
///
/// struct Tcp(std::net::SocketAddr);
///
/// impl Connector for Tcp {
///     async fn connect(&self) -> std::io::Result<Duplex> {
///         let (reader, writer) = tokio::net::TcpStream::connect(self.0).await?.into_split();
///         Ok(Duplex::new(reader, writer))
///     }
/// }
/// ```
pub trait Connector: Send + Sync + 'static {
    /// Opens a new connection, within the limit [`startup`](crate::Limits::startup). If that fails,
    /// the requests that wait for it get [`Error::Unreachable`](crate::Error::Unreachable).
    fn connect(&self) -> impl Future<Output = io::Result<Duplex>> + Send;
}

impl From<Duplex> for Transport {
    fn from(duplex: Duplex) -> Self {
        Self::new(|options| Ok(LinkWire::once(start(async { Ok(duplex) }, &options))))
    }
}

impl<C: Connector> From<C> for Transport {
    fn from(connector: C) -> Self {
        let connector = Arc::new(connector);
        Self::new(|options| {
            LinkWire::reopening(move || {
                let connector = connector.clone();
                Ok(start(async move { connector.connect().await }, &options))
            })
        })
    }
}

/// Requests can be sent on the link at once. They wait until `connecting` is done.
fn start(
    connecting: impl Future<Output = io::Result<Duplex>> + Send + 'static,
    options: &OpenOptions,
) -> Link {
    let (link, Driver { reader, writer, mut end_wanted }) = Link::new(options);
    let (multiplex, limits) = (link.multiplex.clone(), options.limits.clone());
    let stderr_tail = link.stderr_tail.clone();
    let run = async move {
        let connecting = timeout(limits.startup, connecting);
        let connected = tokio::select! {
            connected = connecting => connected.unwrap_or_else(|late| Err(late.into())),
            _ = end_wanted.changed() => Err(io::Error::other("the client is closed")),
        };
        let Duplex { incoming, mut outgoing } = match connected {
            Ok(duplex) => duplex,
            Err(error) => {
                return multiplex.fail_all(Closed::Unreachable(explain("cannot connect", &error)));
            }
        };
        // A sink that has failed must not be polled again, not even to close it.
        let (ended, may_close) = tokio::select! {
            read = reader.run(incoming(limits.message_bytes, limits.memory.clone())) => (read, true),
            written = writer.run(&mut outgoing) => (written, false),
            _ = end_wanted.changed() => (Ok(()), true),
        };
        let why = match ended {
            Ok(()) => "the connection has ended".into(),
            Err(error) => explain("the connection has ended", &error),
        };
        multiplex.fail_all(Closed::Lost(why + &stderr_tail.text()));
        if may_close {
            let _ = timeout(CLOSE_TIMEOUT, outgoing.close()).await;
        }
    };
    let multiplex = link.multiplex.clone();
    crate::spawn(async move {
        // Left open, the link would take requests for ever, and answer none.
        if AssertUnwindSafe(run).catch_unwind().await.is_err() {
            multiplex.fail_all(Closed::Lost("the transport has panicked".into()));
        }
    });
    link
}
