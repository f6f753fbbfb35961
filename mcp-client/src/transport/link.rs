//! A server at the other end of one connection: a child's pipes, or a user's `Duplex`.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{Sink, SinkExt, Stream, StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use mcpbelt_core::{Flaw, FlawKind, Request};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::OpenOptions;
use super::indented::IndentedMessage;
use super::stderr_tail::StderrTail;
use crate::throttle::LogThrottle;
use crate::traffic::Tap;
use crate::wire::intake::Intake;
use crate::wire::line::Line;
use crate::wire::multiplex::{Multiplex, Outgoing};
use crate::wire::{Carrier, Incoming, Listener, Wire};
use crate::{Error, Traffic, lock};

/// How long closing waits for a server that does not read.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// The client's handle on one connection.
pub(super) struct Link {
    pub(super) multiplex: Arc<Multiplex>,
    pub(super) stderr_tail: Arc<StderrTail>,
    /// Sending, or dropping, asks for the end.
    end: watch::Sender<()>,
}

/// The other half of a [`Link`], for the task that moves its messages.
pub(super) struct Driver {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
    /// Drop it once the connection has ended.
    pub(super) end_wanted: watch::Receiver<()>,
}

impl Link {
    pub(super) fn new(OpenOptions { limits, intake, one_caller }: &OpenOptions) -> (Self, Driver) {
        let (multiplex, unwritten) = Multiplex::new(limits, intake.clone(), *one_caller);
        let stderr_tail = Arc::new(StderrTail::default());
        let (end, end_wanted) = watch::channel(());
        let reader = Reader {
            multiplex: multiplex.clone(),
            stderr_tail: stderr_tail.clone(),
            intake: intake.clone(),
        };
        let writer = Writer { multiplex: multiplex.clone(), unwritten, tap: intake.tap.clone() };
        (Self { multiplex, stderr_tail, end }, Driver { reader, writer, end_wanted })
    }
}

pub(super) struct Reader {
    multiplex: Arc<Multiplex>,
    stderr_tail: Arc<StderrTail>,
    intake: Intake,
}

impl Reader {
    pub(super) async fn run(
        self,
        messages: impl Stream<Item = io::Result<Line>>,
    ) -> io::Result<()> {
        let Intake { message_bytes, memory, flaws, tap, .. } = self.intake;
        let (mut messages, mut indented) =
            (pin!(messages), IndentedMessage::new(message_bytes, memory));
        while let Some(Line { bytes, length, charge }) = messages.try_next().await? {
            if length > message_bytes {
                let limit = Error::Limit { name: "message_bytes", value: message_bytes };
                return Err(io::Error::other(limit));
            }
            let message = Bytes::from(bytes);
            match charge {
                Ok(charge) => {
                    tap.show(Traffic::Received { message: &message[..length], status: None });
                    // A banner or a log line is no reason to give up.
                    if !self.multiplex.receive(&message, charge).await && length > 0 {
                        self.stderr_tail.push(&message);
                        flaws.report(&Flaw::new(FlawKind::StrayText, ""));
                        if let Some((whole, charge)) = indented.push(&message) {
                            self.multiplex.receive_doubtful(&whole, charge).await;
                        }
                    }
                }
                Err(no_room) => self.multiplex.refuse(&message, no_room.into()),
            }
            // One read may bring thousands of lines, and a flood must not keep the thread.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }
}

pub(super) struct Writer {
    multiplex: Arc<Multiplex>,
    unwritten: mpsc::UnboundedReceiver<Outgoing>,
    tap: Tap,
}

impl Writer {
    pub(super) async fn run(
        mut self,
        sink: impl Sink<String, Error = io::Error>,
    ) -> io::Result<()> {
        let mut sink = pin!(sink);
        while let Some(mut outgoing) = self.unwritten.recv().await {
            if let Some(message) = self.multiplex.take(&mut outgoing) {
                self.tap.show(Traffic::Sent { message: &message, headers: None });
                sink.feed(String::from_utf8(message).map_err(io::Error::other)?).await?;
            }
            if self.unwritten.is_empty() {
                sink.flush().await?;
            }
            self.multiplex.written(outgoing, Ok(()));
        }
        Ok(())
    }
}

type Reopen = Box<dyn Fn() -> Result<Link, Error> + Send + Sync>;

/// Sends every request over the current link.
pub(super) struct LinkWire {
    /// `None` once the client is closed.
    link: Mutex<Option<Arc<Link>>>,
    reopen: Option<Reopen>,
    pub(super) startup_hint: Option<&'static str>,
    log: LogThrottle,
}

impl LinkWire {
    /// Once this link has ended, every request fails.
    pub(super) fn once(link: Link) -> Self {
        Self {
            link: Mutex::new(Some(Arc::new(link))),
            reopen: None,
            startup_hint: None,
            log: LogThrottle::new(),
        }
    }

    /// Opens a link now, and another for the first request after that has ended.
    pub(super) fn reopening(
        open: impl Fn() -> Result<Link, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let first = Self::once(open()?);
        Ok(Self { reopen: Some(Box::new(open)), ..first })
    }

    fn multiplex(&self) -> Result<Arc<Multiplex>, Error> {
        let mut link = lock(&self.link);
        let link = link.as_mut().ok_or_else(|| Error::Connection("the client is closed".into()))?;
        if let Some(reopen) = &self.reopen
            && let Some(closed) = link.multiplex.closed()
        {
            if let Some(note) = self.log.admit() {
                tracing::info!("{}\nConnecting again.{note}", Error::from(closed));
            }
            *link = Arc::new(reopen()?);
        }
        Ok(link.multiplex.clone())
    }
}

impl Wire for LinkWire {
    fn send(&self, request: &Request, _: &HeaderMap) -> Incoming {
        match self.multiplex() {
            Ok(multiplex) => multiplex.request(request),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn carrier(&self, listener: Arc<dyn Listener>) -> Result<Carrier<'_>, Error> {
        let multiplex = self.multiplex()?;
        multiplex.set_listener(&listener);
        Ok(Carrier::Connection(Arc::new(multiplex)))
    }

    fn stderr_tail(&self) -> String {
        lock(&self.link).as_ref().map(|link| link.stderr_tail.text()).unwrap_or_default()
    }

    fn startup_hint(&self) -> Option<&'static str> {
        self.startup_hint
    }

    fn is_closed(&self) -> bool {
        let has_ended =
            |link: &Arc<Link>| self.reopen.is_none() && link.multiplex.closed().is_some();
        lock(&self.link).as_ref().is_none_or(has_ended)
    }

    fn reset(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            if self.reopen.is_none() {
                return false;
            }
            let link = lock(&self.link).clone();
            end(link).await;
            true
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(end(lock(&self.link).take()))
    }
}

async fn end(link: Option<Arc<Link>>) {
    if let Some(link) = link {
        // A cancellation has to arrive, since a server keeps long work whose client has only gone.
        let _ = timeout(FLUSH_TIMEOUT, link.multiplex.flush()).await;
        link.end.send_replace(());
        link.end.closed().await;
    }
}
