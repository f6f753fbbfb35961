//! The stdio transport: one message a line, many requests at once. It works over any stream too.

mod lines;
mod streams;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use lines::Lines;
use mcpbelt_core::internal::is_subscription;
use mcpbelt_core::{Cancelled, ErrorCode, Message, Notification, Rejection, RequestId, RpcError};
use streams::{BATCH_BYTES, Channels};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, unconstrained};

use super::Backend;
use super::admission::{Admission, Admitted};
use super::exchange::Exchange;
use super::legacy::pipe::{LegacyPipe, Routed};
use super::legacy::{Edge, Parsed};
use crate::base::{Charge, Delivery, Error, NoRoom, Services, lock, write_json};
use crate::handler::{Departure, DepartureCell, Output, Presence, Request, write_error};

/// How often a line that waits for memory looks whether there is some.
const MEMORY_POLL: Duration = Duration::from_millis(5);

/// Serves stdin and stdout. Their end is the server's.
pub(crate) fn serve_stdio(
    backend: &Arc<Backend>,
    legacy: Option<Arc<Edge>>,
) -> BoxFuture<'_, Result<(), Error>> {
    Box::pin(async move {
        let Channels { input, output } = streams::standard(&backend.services.shutdown)?;
        let Services { shutdown, runtime, limits, .. } = &*backend.services;
        let delivery = Delivery { has_one_client: true, ..Delivery::default() };
        let mut pipe = Pipe::new(backend, legacy, output, delivery);
        pipe.serve(input).await;
        // The writer ends, and so lets the server stop, once every sender is gone.
        tokio::spawn(async move { pipe.flush().await });
        // Short work is let finish. Longer work is handed over, in case the host is restarting us.
        runtime.within(limits.handover_grace, pin!(shutdown.unpostponed())).await;
        backend.services.stop().await;
        Ok(())
    })
}

/// Serves one connection, of which the server may have many.
pub(crate) async fn serve_io(
    backend: &Arc<Backend>,
    legacy: Option<Arc<Edge>>,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> Result<(), Error> {
    let Services { shutdown, runtime, limits, .. } = &*backend.services;
    let (Channels { input, output }, reading, writing) = streams::over(reader, writer);
    let _shutdown_waits = shutdown.hold();
    let mut pipe = Pipe::new(backend, legacy, output, Delivery::default());
    let running = CancelAll(pipe.running.clone());
    let serving = async {
        tokio::select! {
            () = pipe.serve(input) => {}
            Err(error) = reading => return Err(Error::io("read a request")(error)),
        }
        lock(&running.0)
            .values()
            .filter(|call| matches!(call.kind, CallKind::Endless))
            .for_each(|it| it.task.abort());
        let finishing = pin!(async move {
            pipe.flush().await;
            drop(pipe);
            std::future::pending::<()>().await;
        });
        runtime.within(limits.shutdown_grace, finishing).await;
        Ok(())
    };
    // The writer ends once every sender is gone, which is when the last call has replied.
    tokio::select! {
        written = writing => written.map_err(Error::io("write a reply")),
        served = serving => served,
    }
}

/// The requests that did not finish at once, which are those that can be cancelled.
type Running = Arc<Mutex<HashMap<RequestId, RunningCall>>>;

struct RunningCall {
    task: AbortHandle,
    kind: CallKind,
}

enum CallKind {
    Plain,
    /// A subscription, which is not waited for when its connection ends.
    Endless,
    /// It wants to know why it is cancelled.
    MayOutlast(DepartureCell),
}

/// Ends a connection's calls with it.
struct CancelAll(Running);

impl Drop for CancelAll {
    fn drop(&mut self) {
        lock(&self.0).values().for_each(|call| call.task.abort());
    }
}

struct Pipe {
    backend: Arc<Backend>,
    /// Room for more requests.
    calls: Arc<Semaphore>,
    /// The last wait for room was in vain, so requests are refused until there is some.
    is_jammed: bool,
    running: Running,
    output: mpsc::Sender<Vec<u8>>,
    unsent: Vec<u8>,
    legacy: LegacyPipe,
    delivery: Delivery,
}

impl Pipe {
    fn new(
        backend: &Arc<Backend>,
        legacy: Option<Arc<Edge>>,
        output: mpsc::Sender<Vec<u8>>,
        delivery: Delivery,
    ) -> Self {
        let limits = &backend.services.limits;
        Self {
            backend: backend.clone(),
            calls: Arc::new(Semaphore::new(limits.stdio_calls.clamp(1, Semaphore::MAX_PERMITS))),
            is_jammed: false,
            running: Running::default(),
            output,
            unsent: Vec::new(),
            legacy: LegacyPipe::new(legacy, delivery),
            delivery,
        }
    }

    /// Takes requests until either side is closed, or the server is told to stop.
    async fn serve(&mut self, mut input: mpsc::Receiver<Vec<u8>>) {
        let (services, output) = (self.backend.services.clone(), self.output.clone());
        let mut lines = Lines::new(services.limits.message_bytes);
        let reading = async {
            while let Some(bytes) = input.recv().await {
                for line in lines.push(&bytes) {
                    self.receive(line).await;
                }
                self.flush().await;
            }
            self.receive(lines.finish()).await;
        };
        tokio::select! {
            () = reading => {}
            () = output.closed() => {}
            () = services.shutdown.begun() => {}
        }
    }

    async fn receive(&mut self, line: Vec<u8>) {
        let is_cut = line.len() > self.backend.services.limits.message_bytes;
        if !is_cut && line.trim_ascii().is_empty() {
            return;
        }
        let line = Bytes::from(line);
        let parsed = if is_cut {
            Err(self.backend.services.limits.too_large())
        } else {
            self.parse(&line).await
        };
        let (message, Admitted { mut params, open }, whole) = match parsed {
            // Whoever waits on a line that is not JSON is told at once, if its id can be seen.
            Ok((Err(it), admitted))
                if it.id.is_none() && it.error.code == ErrorCode::PARSE_ERROR =>
            {
                (Err(Rejection::new(&line, *it.error)), admitted, &line[..])
            }
            Ok((message, admitted)) => (message, admitted, &line[..]),
            Err(error) => {
                let mut rejection = Rejection::new(&line, error);
                // Its id may lie beyond the part that was kept.
                rejection.expects_response |= is_cut && line.starts_with(b"{");
                // Nor is it to be parsed as a batch.
                (Err(rejection), Admitted::default(), &[][..])
            }
        };
        match self.legacy.receive(message, whole, &mut params).await {
            Routed::Modern(Ok(Message::Request(request))) => {
                let mut request =
                    Request { delivery: self.delivery, charge: params, ..request.into() };
                let (id, kind) = (request.id.clone(), self.classify(&mut request));
                self.start(id, open, Exchange::new(&self.backend, request, true), kind).await;
            }
            Routed::Modern(Ok(Message::Notification(Notification::Cancelled(it)))) => {
                self.cancel(&it.request_id, Departure::from(&it));
            }
            Routed::Modern(Err(it)) if it.expects_response => self.refuse(it.id, *it.error),
            Routed::Modern(Err(it)) => tracing::warn!("a line on stdin was skipped: {it}"),
            Routed::Modern(Ok(_)) | Routed::Nothing => {}
            Routed::Start(id, exchange) => self.start(id, open, exchange, CallKind::Plain).await,
            Routed::Replace(id, exchange) => {
                self.cancel(&id, Departure::Cancelled);
                self.start(id, open, exchange, CallKind::Endless).await;
            }
            Routed::Write(response) => {
                write_line(&mut self.unsent, Output::Written(response), &self.backend.services)
            }
        }
        if self.unsent.len() >= BATCH_BYTES {
            self.flush().await;
        }
    }

    /// A large line waits for room first. A small one may be the cancellation that makes room.
    async fn parse(&mut self, line: &Bytes) -> Result<(Parsed, Admitted), RpcError> {
        let (services, mut admission) =
            (self.backend.services.clone(), Admission::new(line, Charge::default()));
        let early = admission.is_small().then(|| admission.parse_here(&services.budget, line));
        if let Some(message @ Ok(Message::Notification(_) | Message::Response(_))) = early {
            return Ok((message, Admitted::default()));
        }
        let mut reserved = admission.reserve(&services.budget, line.len());
        if let Err(NoRoom::Now { .. }) = reserved {
            let freed = async {
                loop {
                    services.runtime.sleep(MEMORY_POLL).await;
                    if admission.reserve(&services.budget, line.len()).is_ok() {
                        return Ok(());
                    }
                }
            };
            reserved = self.hold_back(freed).await.unwrap_or(reserved);
        }
        reserved?;
        let message = match early {
            Some(message) => message,
            None => admission.parse(&services, line).await,
        };
        let admitted = admission.admit(&services.budget, message.as_ref().ok())?;
        Ok((message, admitted))
    }

    fn classify(&self, request: &mut Request) -> CallKind {
        if is_subscription(&request.method) {
            return CallKind::Endless;
        }
        if !self.backend.may_ask(request) {
            return CallKind::Plain;
        }
        request.presence = Some(Presence::new(self.backend.services.runtime.now(), false));
        CallKind::MayOutlast(request.departure())
    }

    fn cancel(&self, id: &RequestId, why: Departure) {
        if let Some(call) = lock(&self.running).remove(id) {
            if let CallKind::MayOutlast(departure) = call.kind {
                departure.set(why);
            }
            call.task.abort();
        }
    }

    fn refuse(&mut self, id: Option<RequestId>, error: RpcError) {
        write_error(&mut self.unsent, id, error);
        self.unsent.push(b'\n');
    }

    /// Runs an exchange as far as it goes without waiting, and only then gives it a task.
    async fn start(
        &mut self,
        id: RequestId,
        charge: Charge,
        mut exchange: Exchange,
        kind: CallKind,
    ) {
        if lock(&self.running).contains_key(&id) {
            let reused = "This id belongs to a request that is still in flight. Use a new one.";
            return self.refuse(Some(id), RpcError::invalid_request(reused));
        }
        // A subscription would keep its place for good. The memory that it is charged bounds those.
        let mut room = None;
        if !matches!(kind, CallKind::Endless) {
            room = self.hold_back(self.calls.clone().acquire_owned()).await;
            if room.is_none() {
                let busy = "The server has too much in flight (its limit `stdio_calls`). Nothing was \
                            run; wait for a reply, or cancel a request.";
                return self.refuse(Some(id), RpcError::internal(busy));
            }
        }
        if let Some(first) = exchange.next().now_or_never() {
            let finished = first.as_ref().is_none_or(Output::is_reply);
            if let Some(first) = first {
                write_line(&mut self.unsent, first, &self.backend.services);
            }
            if finished {
                return;
            }
            self.flush().await;
        }

        let (services, output, running) =
            (self.backend.services.clone(), self.output.clone(), self.running.clone());
        // Held across the spawn, so that the task cannot take its id out before it is in.
        let mut calls = lock(&self.running);
        let key = id.clone();
        let task = tokio::spawn(async move {
            loop {
                let next = exchange.next().await;
                let is_last = next.as_ref().is_none_or(Output::is_reply);
                // The client may use the id again as soon as it has the reply.
                let is_wanted = !is_last || lock(&running).remove(&id).is_some();
                let Some(next) = next.filter(|_| is_wanted) else { break };
                let mut line = Vec::new();
                write_line(&mut line, next, &services);
                let mut unsent = Charge::default();
                unsent.force(&services.budget, line.len());
                if output.send(line).await.is_err() || is_last {
                    break;
                }
            }
            drop((room, charge));
        });
        calls.insert(key, RunningCall { task: task.abort_handle(), kind });
    }

    /// Waits for room for one more request, which holds back the host. But nothing is read in the
    /// meantime, not even a cancellation or the end, so the wait is given up if no call ends.
    async fn hold_back<T>(&mut self, room: impl Future<Output = T>) -> Option<T> {
        let mut room = pin!(room);
        let mut found = unconstrained(&mut room).now_or_never();
        while found.is_none() && !self.is_jammed {
            self.flush().await;
            found =
                tokio::time::timeout(self.backend.services.limits.io_timeout, &mut room).await.ok();
            // Calls that only wait for the host to read will end as soon as it does.
            self.is_jammed = self.output.capacity() > 0;
        }
        self.is_jammed = found.is_none();
        found
    }

    async fn flush(&mut self) {
        // Reserving first loses nothing if this future is dropped while it waits.
        if !self.unsent.is_empty()
            && let Ok(place) = self.output.reserve().await
        {
            place.send(std::mem::take(&mut self.unsent));
        }
    }
}

fn write_line(out: &mut Vec<u8>, output: Output, services: &Services) {
    let ended_subscription = match &output {
        Output::Reply(id, reply) if reply.ends_subscription() => Some(id.clone()),
        _ => None,
    };
    output.write(out, services);
    out.push(b'\n');
    // The specification's page on subscriptions asks for the result, and that on cancellation for
    // this. A client ignores the cancellation of a request that has ended, so both are sent.
    if let Some(id) = ended_subscription {
        write_json(out, &Notification::Cancelled(Cancelled::new(id)));
        out.push(b'\n');
    }
}
