//! The server's own listener, directly on hyper: a router would cost more than a call does.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use http::header::CONNECTION;
use http::{HeaderValue, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use super::metered::Meter;
use super::{Body, CARD_PATHS, HttpEndpoint, HttpSettings, PATHS, Refusal};
use crate::base::Error;

const MAX_HEADER_BYTES: usize = 64 * 1024;

/// hyper adds a time-out to the present unchecked, so `Duration::MAX` would panic.
const LONGEST_WAIT: Duration = Duration::from_hours(365 * 24);

/// How long a refused client may go on sending before its connection is reset.
const LINGER: Duration = Duration::from_secs(2);

/// `typed` is the address as it was given, which may have a name in place of a number.
pub(crate) fn serve<'a>(
    endpoint: &'a HttpEndpoint,
    listener: std::net::TcpListener,
    typed: Option<&'a str>,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        let listener =
            listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
        let listener = listener.map_err(Error::io("take over the listener"))?;
        let address = listener.local_addr().map_err(Error::io("read the listener's address"))?;
        let mut endpoint = endpoint.clone();
        endpoint.settings.site.bind(address, typed);
        let endpoint = Arc::new(endpoint);
        let (HttpSettings { site, auth, .. }, services) =
            (&endpoint.settings, &endpoint.backend.services);
        if site.is_public() {
            services.platform.mark_public();
        }
        auth.check_is_as_meant(services.platform.looks_deployed())?;
        #[cfg(feature = "sign-in")]
        if auth.sign_in.is_some() {
            let resource = endpoint.check_flows()?;
            tracing::info!("the provider has to send users back to {resource}/oauth/callback");
        }
        endpoint.warn_if_open();
        #[cfg(feature = "auth")]
        if let Some(url) = site.url().filter(|_| auth.takes_tokens()) {
            tracing::info!(
                "callers need a token for {url}, by which clients must know this server"
            );
        }
        endpoint.backend.dispatcher.start().await?;
        tracing::info!("{} is listening on http://{address}/mcp", services.info.name);
        tokio::select! {
            never = accept(&endpoint, listener) => match never {},
            () = services.shutdown.begun() => services.stop().await,
        }
        Ok(())
    })
}

async fn accept(endpoint: &Arc<HttpEndpoint>, listener: TcpListener) -> Infallible {
    let services = &endpoint.backend.services;
    let room = Arc::new(Semaphore::new(services.limits.connections.min(Semaphore::MAX_PERMITS)));
    loop {
        if room.available_permits() == 0 {
            tracing::warn!("new connections wait, since the limit `connections` is reached");
        }
        let place = room.clone().acquire_owned().await;
        match listener.accept().await {
            Ok((mut socket, _)) => {
                let (endpoint, shutdown_waits) = (endpoint.clone(), services.shutdown.hold());
                tokio::spawn(async move {
                    serve_connection(&endpoint, &mut socket).await;
                    drop(shutdown_waits);
                    // Closing on unread bytes resets the connection, and a client that is still
                    // sending a refused body would never see the refusal.
                    let mut nowhere = tokio::io::sink();
                    let _ =
                        tokio::time::timeout(LINGER, tokio::io::copy(&mut socket, &mut nowhere))
                            .await;
                    drop(place);
                });
            }
            // Most likely out of file descriptors, which only waiting can mend.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(endpoint: &HttpEndpoint, socket: &mut TcpStream) {
    let services = &endpoint.backend.services;
    let io_timeout = services.limits.io_timeout.min(LONGEST_WAIT);
    let _ = socket.set_nodelay(true);
    let (meter, has_begun) = (Meter::new(&services.budget), AtomicBool::new(false));
    let mut socket = TimeoutWriter::new(meter.watch(socket));
    socket.set_timeout(Some(io_timeout));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(io_timeout)
        .max_header_size(MAX_HEADER_BYTES)
        .serve_connection(
            TokioIo::new(Box::pin(socket)),
            service_fn(|request| {
                has_begun.store(true, Ordering::Relaxed);
                route(endpoint, &meter, request)
            }),
        );
    let mut connection = pin!(connection);
    let ended = tokio::select! {
        biased;
        ended = connection.as_mut() => Some(ended),
        () = meter.over_budget() => None,
        () = polled_when_woken(services.shutdown.begun()) => None,
    };
    let ended = match ended {
        Some(ended) => ended,
        // hyper would wait for the rest of a first request's head.
        None if !has_begun.load(Ordering::Relaxed) => return,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!("a connection ended: {error}");
    }
}

/// A connection's task is woken for each request, and each poll of the shutdown's signal takes a lock
/// that connections share. In a set, a future has a waker of its own, and is polled only for that.
async fn polled_when_woken(future: impl Future<Output = ()>) {
    FuturesUnordered::from_iter([future]).next().await;
}

async fn route(
    endpoint: &HttpEndpoint,
    meter: &Meter<'_>,
    request: http::Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let mut response = match request.uri().path() {
        path if PATHS.contains(&path) => endpoint.respond(request, endpoint.delivery()).await,
        #[cfg(feature = "sign-in")]
        path if endpoint.flows.route(path).is_some() => {
            Box::pin(endpoint.respond(request, endpoint.delivery())).await
        }
        // Probes come with the address of a pod or a container, so the host is not checked.
        "/healthz" => Response::new(Body::whole("ok\n")),
        path => {
            let is_card = CARD_PATHS.contains(&path);
            let (request, _) = request.into_parts();
            let is_known = is_card || request.uri.path().starts_with("/.well-known/");
            let elsewhere = || Refusal::new(StatusCode::NOT_FOUND, "The MCP endpoint is at /mcp.");
            let document = is_known.then(|| endpoint.public_document(&request)).flatten();
            document.unwrap_or_else(|| elsewhere().into())
        }
    };
    if !meter.may_idle() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}
