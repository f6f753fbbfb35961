//! Reaching a server that is a tower service, with no socket.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use mcpbelt_core::internal::opaque_debug;
use tower::{Service, ServiceExt};

use super::Transport;
use crate::wire::{Endpoint, Fetch, parse_headers};
use crate::{BoxError, Error};

/// A server that is a tower service over HTTP: `Server::into_service()`, or a whole axum router.
///
/// Requests take the same way as over a network, headers and streams included, and go to `/mcp`.
///
/// ```
/// use mcpbelt_client::{Client, InMemory};
///
/// # async fn example(server: mcpbelt_server::Server) -> Result<(), mcpbelt_client::BoxError> {
/// let client = Client::connect(InMemory::new(server.into_service())).await?;
/// # Ok(()) }
/// ```
#[must_use]
#[derive(Clone)]
pub struct InMemory<S> {
    service: S,
    path: String,
    headers: Vec<(String, String)>,
}

opaque_debug!(InMemory<S>);

impl<S> InMemory<S> {
    /// Reaches `service`.
    pub fn new(service: S) -> Self {
        Self { service, path: "/mcp".into(), headers: Vec::new() }
    }

    /// Sends requests to this path.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

impl<S, B> From<InMemory<S>> for Transport
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn from(InMemory { service, path, headers }: InMemory<S>) -> Self {
        Self::new(move |options| {
            let uri = Uri::try_from(&path)
                .map_err(|_| Error::Invalid(format!("`{path}` is not a path")))?;
            let mut headers = parse_headers(headers)?;
            headers.entry(HOST).or_insert(HeaderValue::from_static("localhost"));
            let fetch = move |Fetch { method, target, headers, body, .. }| {
                let uri = target.and_then(|it| it.parse().ok()).unwrap_or_else(|| uri.clone());
                let mut request = Request::new(Full::from(body));
                (*request.method_mut(), *request.uri_mut()) = (method, uri);
                *request.headers_mut() = headers;
                let response = service.clone().oneshot(request).map(|response| match response {
                    Ok(response) => {
                        Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
                    }
                    Err(error) => Err(Error::connection("the service failed", &*error.into())),
                });
                response.boxed()
            };
            Ok(Endpoint {
                fetch: Arc::new(fetch),
                headers,
                url: None,
                intake: options.intake,
                login: None,
            })
        })
    }
}
