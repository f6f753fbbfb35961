//! The routes beside the endpoint: those of sign-in, and those that connect a caller's account.

use std::sync::Arc;

use http::header::ALLOW;
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};

use super::Auth;
use super::browser::{Incoming, Problem};
use super::connect::Linker;
use super::fetch::check_url;
use super::sign_in::{AuthorizationServer, Returned};
use crate::base::Error;
use crate::base::variables::PUBLIC_URL;
use crate::store::{LazyStore, SealedStore};
use crate::transport::http::body::{Body, empty};
use crate::transport::http::{HttpEndpoint, read, site};

const BODY_BYTES: usize = 64 * 1024;

const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";

/// The parts of a running server that have routes of their own.
#[derive(Clone, Default)]
pub(crate) struct Flows {
    pub(crate) sign_in: Option<Arc<AuthorizationServer>>,
    linker: Option<Arc<Linker>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Metadata,
    Register,
    Authorize,
    Callback,
    Token,
    Revoke,
    Connect,
    Connected,
}

impl Route {
    fn methods(self) -> &'static str {
        match self {
            Self::Metadata => "GET, HEAD, OPTIONS",
            Self::Register | Self::Token | Self::Revoke => "POST, OPTIONS",
            Self::Authorize => "GET, POST",
            Self::Callback | Self::Connect | Self::Connected => "GET",
        }
    }
}

impl Flows {
    pub(crate) fn new(auth: &Auth, store: &Arc<LazyStore>) -> Self {
        let store = SealedStore::new(store);
        let sign_in = auth.sign_in.clone().map(|it| AuthorizationServer::new(it, store.clone()));
        let linker = auth.connector.clone().map(|it| Linker::new(it, store, sign_in.clone()));
        Self { sign_in, linker }
    }

    /// By the end of the path, since a platform may put a prefix in front.
    pub(crate) fn route(&self, path: &str) -> Option<Route> {
        if path == "/mcp" {
            return None;
        }
        if self.linker.is_some() {
            if path.contains("/connect/callback/") {
                return Some(Route::Connected);
            }
            if path.ends_with("/connect") {
                return Some(Route::Connect);
            }
        }
        self.sign_in.as_ref()?;
        if path.contains(SERVER_METADATA) {
            return Some(Route::Metadata);
        }
        Some(match path.rsplit_once("/oauth/")?.1 {
            "register" => Route::Register,
            "authorize" => Route::Authorize,
            "callback" => Route::Callback,
            "token" => Route::Token,
            "revoke" => Route::Revoke,
            _ => return None,
        })
    }

    /// The routes, as axum writes them.
    #[cfg(feature = "axum")]
    pub(crate) fn patterns(&self) -> impl Iterator<Item = &'static str> {
        let of_sign_in = self.sign_in.as_ref().map(|_| {
            let for_path = "/.well-known/oauth-authorization-server/{*issuer}";
            ["/mcp/oauth/{route}", SERVER_METADATA, for_path]
        });
        let of_linker =
            self.linker.as_ref().map(|_| ["/mcp/connect", "/mcp/connect/callback/{service}"]);
        of_sign_in.into_iter().flatten().chain(of_linker.into_iter().flatten())
    }
}

impl HttpEndpoint {
    /// Returns the URL that the routes are under, if the server is fit to send users there.
    pub(crate) fn check_flows(&self) -> Result<&str, Error> {
        if let Some(sign_in) = &self.settings.auth.sign_in {
            sign_in.check()?;
        }
        let url = self.settings.site.url().filter(|url| check_url(url).is_ok());
        let url = url.ok_or_else(|| Error::Setting {
            name: PUBLIC_URL,
            problem: "has to be the server's https URL, or one on loopback, since users' browsers are sent there"
                .into(),
        })?;
        SealedStore::new(&self.backend.store).check_key()?;
        Ok(url.trim_end_matches('/'))
    }

    /// Lets a caller's request hand out links, if the server has a connector.
    pub(crate) fn offer_connections(&self, request: &mut Parts) {
        if let Some((linker, caller)) = self.flows.linker.as_ref().zip(request.extensions.get()) {
            let resource = self.check_flows().map(Into::into).map_err(|error| error.to_string());
            let connections = linker.connections(Clone::clone(caller), resource);
            request.extensions.insert(connections);
        }
    }

    pub(crate) async fn serve_flow<B>(&self, route: Route, head: Parts, body: B) -> Response<Body>
    where
        B: http_body::Body<Error: std::fmt::Display>,
    {
        let is_allowed = route.methods().split(", ").any(|method| method == head.method);
        if !is_allowed || head.method == Method::OPTIONS {
            let status =
                if is_allowed { StatusCode::NO_CONTENT } else { StatusCode::METHOD_NOT_ALLOWED };
            let mut response = empty(status);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(route.methods()));
            // A page for a user has no CORS (OAuth 2.1, section 3.1).
            if route.methods().contains("OPTIONS") {
                site::share_with_all(response.headers_mut());
            }
            return response;
        }
        let (body, _charge) = match read::body(&self.backend.services, body).await {
            Ok(read) => read,
            Err(refusal) => return refusal.into(),
        };
        let served = match self.check_flows() {
            _ if body.len() > BODY_BYTES => {
                let text = format!("Its body is over {BODY_BYTES} bytes.");
                Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "This request is too large", text))
            }
            Ok(resource) => {
                self.flows.serve(route, &Incoming { head: &head, body, resource }).await
            }
            Err(error) => {
                tracing::error!("{error}");
                let title = "The server is set up wrongly";
                Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, title, error.to_string()))
            }
        };
        served.unwrap_or_else(Response::from)
    }
}

impl Flows {
    async fn serve(
        &self,
        route: Route,
        incoming: &Incoming<'_>,
    ) -> Result<Response<Body>, Problem> {
        let absent = || Problem::new(StatusCode::NOT_FOUND, "There is no such page", "");
        let sign_in = || self.sign_in.as_ref().ok_or_else(absent);
        let linker = || self.linker.as_ref().ok_or_else(absent);
        Ok(match route {
            Route::Metadata => sign_in()?.metadata(incoming.resource),
            Route::Register => sign_in()?.register(incoming).await,
            Route::Authorize if incoming.head.method == Method::GET => {
                sign_in()?.ask_for_consent(incoming).await?
            }
            Route::Authorize => sign_in()?.take_consent(incoming).await?,
            Route::Callback => {
                let (returned, cookie) = sign_in()?.take_callback(incoming).await?;
                let response = match returned {
                    Ok(Returned::ToClient(response)) => Ok(response),
                    Ok(Returned::Identified { link, subject }) => {
                        linker()?.open_as(incoming, &link, &subject).await
                    }
                    Err(problem) => Err(problem),
                };
                let mut response = response.unwrap_or_else(Response::from);
                cookie.clear(&mut response);
                response
            }
            Route::Token => sign_in()?.issue_tokens(incoming).await,
            Route::Revoke => sign_in()?.revoke(incoming).await,
            Route::Connect => linker()?.open(incoming).await?,
            Route::Connected => linker()?.take_callback(incoming).await?,
        })
    }
}
