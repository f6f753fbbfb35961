//! Streamable HTTP: the edge between an HTTP request and the dispatcher.

mod accept;
pub(crate) mod auth;
mod body;
mod card;
mod legacy;
#[cfg(feature = "http")]
pub(crate) mod listener;
#[cfg(feature = "http")]
mod metered;
mod mirrored;
mod read;
mod refusal;
mod response;
mod service;
mod site;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use accept::Accepted;
use auth::{Auth, DPOP_NONCE};
pub use body::Body;
use http::request::Parts;
use http::{Method, Response, StatusCode};
use mcpbelt_core::Message;
pub(crate) use refusal::Refusal;
use response::respond_with;
pub use service::HttpService;
pub(crate) use site::Site;
#[cfg(feature = "lambda")]
pub(crate) use site::is_loopback;

use super::Backend;
use super::admission::{Admission, Admitted};
use super::exchange::Exchange;
use super::legacy::Edge;
use crate::base::Delivery;
use crate::base::variables::{API_KEYS, ISSUER, SIGN_IN};
use crate::handler::Request;

/// The paths of the endpoint. Both are served, since a redirect would lose a token behind TLS.
#[cfg(any(feature = "http", feature = "axum"))]
const PATHS: [&str; 2] = ["/mcp", "/mcp/"];

#[cfg(any(feature = "http", feature = "axum"))]
const CARD_PATHS: [&str; 3] = {
    use mcpbelt_core::internal::cards::{AI_CATALOG_PATH, ARD_PATH};
    ["/mcp/server-card", AI_CATALOG_PATH, ARD_PATH]
};

/// What the author and the operator have said of the endpoint.
#[derive(Clone, Default)]
pub(crate) struct HttpSettings {
    pub(crate) site: Site,
    pub(crate) auth: Auth,
    pub(crate) hides_card: bool,
    /// The card's `extensionsInfo`.
    pub(crate) extensions_info: mcpbelt_core::JsonObject,
    /// Whether a reply gets through in pieces, if that was said.
    pub(crate) streams: Option<bool>,
}

/// One server over HTTP.
#[derive(Clone)]
pub(crate) struct HttpEndpoint {
    pub(crate) backend: Arc<Backend>,
    pub(crate) settings: HttpSettings,
    /// `None` if the server refuses legacy clients.
    legacy: Option<legacy::LegacyHttp>,
    #[cfg(feature = "sign-in")]
    flows: auth::routes::Flows,
    has_warned: Arc<AtomicBool>,
}

impl HttpEndpoint {
    pub(crate) fn new(
        backend: Arc<Backend>,
        settings: HttpSettings,
        edge: Option<Arc<Edge>>,
    ) -> Self {
        let legacy = edge.map(legacy::LegacyHttp::new);
        Self {
            backend,
            settings,
            legacy,
            #[cfg(feature = "sign-in")]
            flows: Default::default(),
            has_warned: Arc::default(),
        }
    }

    #[cfg(feature = "sign-in")]
    pub(crate) fn with_flows(self, flows: auth::routes::Flows) -> Self {
        Self { flows, ..self }
    }

    /// How replies get out, where a platform does not say that for each request.
    fn delivery(&self) -> Delivery {
        Delivery { can_stream: self.settings.streams.unwrap_or(true), ..Delivery::default() }
    }

    /// Says once, of a server that looks deployed, that it checks nobody.
    pub(crate) fn warn_if_open(&self) {
        let (auth, platform) = (&self.settings.auth, &self.backend.services.platform);
        if !auth.is_on()
            && (platform.looks_deployed() || auth.meant_by.is_some())
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "anyone who can reach this server can call it; set {SIGN_IN}, {ISSUER} or \
                 {API_KEYS}, unless the platform, a proxy or a layer checks its callers"
            );
        }
    }

    pub(crate) async fn respond<B>(
        &self,
        request: http::Request<B>,
        delivery: Delivery,
    ) -> Response<Body>
    where
        B: http_body::Body<Error: std::fmt::Display>,
    {
        let (mut parts, body) = request.into_parts();
        #[cfg(feature = "sign-in")]
        if let Some(route) = self.flows.route(parts.uri.path()) {
            return Box::pin(self.serve_flow(route, parts, body)).await;
        }
        if let Some(document) = self.public_document(&parts) {
            return document;
        }
        let origin = match self.settings.site.check(&parts) {
            Ok(origin) => origin,
            Err(refusal) => return refusal.into(),
        };
        // A browser sends no credentials with its preflight.
        let authenticated = if self.settings.auth.is_on() && parts.method != Method::OPTIONS {
            self.authenticate(&mut parts).await
        } else {
            Ok(None)
        };
        let (nonce, mut response) = match authenticated {
            Err(failure) => (None, self.refuse_credentials(failure)),
            Ok(nonce) => {
                #[cfg(feature = "sign-in")]
                self.offer_connections(&mut parts);
                (nonce, self.by_method(parts, body, delivery).await.unwrap_or_else(Response::from))
            }
        };
        if let Some(nonce) = nonce {
            response.headers_mut().insert(DPOP_NONCE, nonce);
        }
        if response.status() == StatusCode::FORBIDDEN {
            self.step_up(&mut response);
        }
        if let Some(origin) = origin {
            site::share_with(origin, response.headers_mut());
        }
        response
    }

    /// A document that anyone may read, if the request is for one.
    fn public_document(&self, request: &Parts) -> Option<Response<Body>> {
        #[cfg(feature = "auth")]
        if let Some(metadata) = self.resource_metadata(request) {
            return Some(metadata);
        }
        if let Some(card) = self.card(request) {
            return Some(card);
        }
        if !self.backend.services.platform.is_serverless {
            return None;
        }
        // A function gets every path, and behind a prefix that it is not told.
        let path = request.uri.path();
        if path.ends_with("/healthz") {
            return Some(Response::new(Body::whole("ok\n")));
        }
        let absent = || Refusal::new(StatusCode::NOT_FOUND, "There is no such document.").into();
        path.contains("/.well-known/").then(absent)
    }

    async fn by_method<B>(
        &self,
        parts: Parts,
        body: B,
        delivery: Delivery,
    ) -> Result<Response<Body>, Refusal>
    where
        B: http_body::Body<Error: std::fmt::Display>,
    {
        match (&parts.method, &self.legacy) {
            (&Method::POST, _) => self.post(parts, body, delivery).await,
            (&Method::OPTIONS, _) => Ok(site::preflight(&parts.headers)),
            (&Method::GET, Some(legacy)) if delivery.can_stream && legacy::continues(&parts) => {
                legacy.get(parts, delivery).await
            }
            // DELETE too: no replica keeps a session that it could end.
            _ => {
                let advice =
                    "This MCP endpoint takes POST. For changes, POST subscriptions/listen.";
                Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, advice))
            }
        }
    }

    async fn post<B>(
        &self,
        parts: Parts,
        body: B,
        delivery: Delivery,
    ) -> Result<Response<Body>, Refusal>
    where
        B: http_body::Body<Error: std::fmt::Display>,
    {
        let (services, mut takes) = (&self.backend.services, Accepted::read(&parts.headers)?);
        if !delivery.can_stream {
            takes = Accepted { json: true, events: false };
        }
        let (bytes, charge) = read::body(services, body).await?;
        let head = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let on_the_wire = head.sum::<usize>() + bytes.len();
        let mut admission = Admission::new(&bytes, charge);
        let refuse = |no_room| Refusal::of_unread(no_room, &bytes);
        admission.reserve(&services.budget, on_the_wire).map_err(refuse)?;
        let message = admission.parse(services, &bytes).await;
        let admitted = admission.admit(&services.budget, message.as_ref().ok()).map_err(refuse)?;
        if let Some(legacy) = self.legacy.as_ref().filter(|_| legacy::is_legacy(&parts, &message)) {
            return legacy.post(parts, (message, bytes, admitted), takes, delivery).await;
        }
        drop(bytes);
        let request = match message? {
            Message::Request(request) => request,
            // This revision has none that means anything over HTTP.
            Message::Notification(_) => return Ok(body::empty(StatusCode::ACCEPTED)),
            Message::Response(_) => {
                let advice = "This server sends no requests, so it takes no responses. \
                              Answer a question by sending the request again with `inputResponses`.";
                return Err(Refusal::new(StatusCode::BAD_REQUEST, advice));
            }
        };
        if let Err(error) = mirrored::check_headers(&self.backend, &request, &parts.headers) {
            return Err(Refusal::with_error(StatusCode::BAD_REQUEST, error).of(request.id));
        }
        let Parts { headers, extensions, .. } = parts;
        let Admitted { params: charge, open } = admitted;
        let request = Request { headers, extensions, delivery, charge, ..request.into() };
        let exchange = Exchange::new(&self.backend, request, takes.events);
        Ok(respond_with(services, exchange, takes, open).await)
    }
}
