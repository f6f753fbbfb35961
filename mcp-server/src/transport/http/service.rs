//! The server inside another HTTP stack: as a tower service, or as an axum router.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Response;
use mcpbelt_core::internal::opaque_debug;

use super::{Body, HttpEndpoint};
#[cfg(feature = "axum")]
use super::{CARD_PATHS, PATHS};

/// A server as a tower service over HTTP. It answers on whatever path it is mounted at, is always
/// ready, and never fails.
///
/// ```
/// let service = mcpbelt_server::Server::new("shop", "1.0.0").into_service();
/// let app: axum::Router = axum::Router::new().route_service("/mcp", service);
/// ```
#[derive(Clone)]
pub struct HttpService(Arc<HttpEndpoint>);

opaque_debug!(HttpService);

impl HttpService {
    pub(crate) fn start(endpoint: Arc<HttpEndpoint>) -> Self {
        endpoint.warn_if_open();
        endpoint.backend.dispatcher.start_background();
        Self(endpoint)
    }

    #[cfg(feature = "axum")]
    pub(crate) fn into_router<S: Clone + Send + Sync + 'static>(self) -> axum::Router<S> {
        let settings = &self.0.settings;
        let mut paths = Vec::from(PATHS.map(String::from));
        if !settings.hides_card {
            paths.extend(CARD_PATHS.map(String::from));
        }
        #[cfg(feature = "auth")]
        if settings.auth.takes_tokens() {
            let metadata = super::auth::METADATA_PATH;
            paths.extend([metadata.into(), format!("{metadata}/{{*resource}}")]);
        }
        #[cfg(feature = "sign-in")]
        paths.extend(self.0.flows.patterns().map(String::from));
        paths.iter().fold(axum::Router::new(), |router, it| router.route_service(it, self.clone()))
    }

    /// Answers one request, for a platform that has a function of its own to call.
    pub async fn respond<B>(&self, request: http::Request<B>) -> Response<Body>
    where
        B: http_body::Body<Error: std::fmt::Display>,
    {
        self.0.respond(request, self.0.delivery()).await
    }
}

impl<B> tower::Service<http::Request<B>> for HttpService
where
    B: http_body::Body<Data: Send, Error: std::fmt::Display> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let service = self.clone();
        Box::pin(async move { Ok(service.respond(request).await) })
    }
}
