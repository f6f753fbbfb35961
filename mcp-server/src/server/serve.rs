//! Serving, running tasks, and stopping.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;

use super::Server;
use crate::base::{Error, Export};
use crate::extensions::tasks::Role;
use crate::handler::{Reply, Request};
use crate::store::changes::Change;
use crate::transport::function::{Alarms, FunctionService};
use crate::transport::http::HttpService;
#[cfg(feature = "run")]
use crate::transport::stdio;

impl Server {
    /// Answers one request, with no transport. Dropping the future cancels the request. It sends no
    /// notifications.
    pub async fn handle(&self, request: Request) -> Reply {
        self.app().backend.dispatcher.handle(request).await
    }

    /// The server as a tower service, to mount in any HTTP stack or to call in memory.
    ///
    /// A server with tasks opens its store in the background, and runs them until
    /// [`stop`](Self::stop).
    pub fn into_service(self) -> HttpService {
        HttpService::start(self.app().http.clone())
    }

    /// The server as a [serverless](Self::serverless) function that runs its tasks after its replies,
    /// for a platform that has a `wait_until`, as Vercel does. A [`scheduler`](Self::scheduler) of
    /// your own is still told of every wake-up. With the feature `telemetry`, spans are sent before
    /// each invocation ends.
    pub fn into_function(self) -> Result<FunctionService, Error> {
        let mut server = self.serverless()?;
        let alarms = Arc::new(Alarms::new(server.0.config.store.scheduler.clone()));
        if server.0.config.role == Role::All {
            server = server.scheduler(alarms.clone());
        }
        let (app, export) = (server.app(), Export::start(&server.0.config.info.name)?);
        Ok(FunctionService::start(app.http.clone(), app.tasks.clone(), alarms, export))
    }

    /// The server as an axum router that answers at `/mcp`, for its [card](Self::card) and for its
    /// OAuth metadata, to merge into your own.
    #[cfg(feature = "axum")]
    pub fn into_router<S: Clone + Send + Sync + 'static>(self) -> axum::Router<S> {
        self.into_service().into_router()
    }

    /// Serves HTTP/1.1 at `/mcp`, with `/healthz` beside it, until [`shutdown`](Self::shutdown).
    #[cfg(feature = "http")]
    pub async fn serve(self, listener: std::net::TcpListener) -> Result<(), Error> {
        let typed = self.0.config.listen.as_deref();
        crate::transport::http::listener::serve(&self.app().http, listener, typed).await
    }

    /// Serves stdin and stdout until stdin ends or [`shutdown`](Self::shutdown), then lets the
    /// calls in flight finish. Nothing else may write to stdout.
    #[cfg(feature = "run")]
    pub async fn serve_stdio(self) -> Result<(), Error> {
        let app = self.app();
        app.backend.dispatcher.start().await?;
        stdio::serve_stdio(&app.backend, app.legacy.clone()).await
    }

    /// Serves one connection as stdio is served, with a message on each line, over any reader and
    /// writer such as the halves of a Unix socket. Call it on a clone for each connection.
    ///
    /// It returns once the reader has ended and the calls in flight have finished, and does not stop
    /// the server. As over stdio, there is no caller, and nobody's credentials are checked.
    #[cfg(feature = "run")]
    pub async fn serve_io(
        self,
        reader: impl tokio::io::AsyncRead + Unpin,
        writer: impl tokio::io::AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        let app = self.app();
        app.backend.dispatcher.start().await?;
        stdio::serve_io(&app.backend, app.legacy.clone(), reader, writer).await
    }

    /// Runs tasks until [`shutdown`](Self::shutdown), then hands them over. It serves nothing.
    pub async fn work(&self) -> Result<(), Error> {
        self.work_as(Role::Work, None).await
    }

    /// Runs tasks until none is due and none is running here, and sweeps. A task that sleeps, waits
    /// for an answer or is held by another worker is not waited for.
    pub async fn drain(&self) -> Result<(), Error> {
        self.work_as(Role::Drain, None).await
    }

    /// As [`drain`](Self::drain), for a run that is cut off at `deadline`. No step begins in the last
    /// quarter of the time, and one in flight has most of that to end. The next run goes on from there.
    pub async fn drain_until(&self, deadline: SystemTime) -> Result<(), Error> {
        self.work_as(Role::Drain, Some(deadline)).await
    }

    fn work_as(
        &self,
        role: Role,
        deadline: Option<SystemTime>,
    ) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            self.app().events.take_emits();
            self.app().tasks.work(role, deadline).await
        })
    }

    /// Tells a [drain](Self::drain) that runs in this process that another task has fallen due, which it
    /// would otherwise find within a second.
    pub fn notify_due(&self) {
        self.0.lists.hub.publish_locally(&Change::Work);
        #[cfg(feature = "webhooks")]
        self.0.lists.hub.publish_locally(&Change::Deliveries);
    }

    /// Tells the server to stop, and with it every server that is built from the same
    /// `Server::new`: subscriptions end, tasks are handed over, and a
    /// transport of the server's own takes no more requests and returns once the calls in flight
    /// have finished.
    ///
    /// `run` calls this on SIGTERM and Ctrl-C. Call it yourself when your own application stops,
    /// or its open subscriptions will keep that waiting.
    pub fn shutdown(&self) {
        self.0.config.shutdown.begin();
    }

    /// As [`shutdown`](Self::shutdown), and waits until the tasks that run here have been handed
    /// over, at most for the limit `shutdown_grace`. Await it before your own application exits, or
    /// they go on only when their leases have run out.
    pub async fn stop(&self) {
        self.app().backend.services.stop().await;
    }
}
