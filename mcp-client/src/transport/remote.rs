//! Reaching a server at a URL.

use std::sync::Arc;

use futures_util::FutureExt;
use http::StatusCode;
use mcpbelt_core::internal::opaque_debug;
use reqwest::Url;
use reqwest::redirect::{Attempt, Policy};

use super::Transport;
use super::cookies::CookieJar;
use crate::Error;
use crate::address::{MAX_REDIRECTS, Zone};
#[cfg(feature = "oauth")]
use crate::auth::{OAuth, Session, authorize};
use crate::network::{Network, ServerHttp, into_http};
#[cfg(feature = "openapi")]
use crate::openapi::{ApiWire, Description};
use crate::wire::events::Body;
use crate::wire::intake::Intake;
use crate::wire::{Endpoint, Fetch, Purpose, parse_headers};

/// A server at a URL.
///
/// The system's certificates are trusted. `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are honoured,
/// except for a server on this machine. Cookies that the server sets are sent back by this client alone.
///
/// ```
/// use mcpbelt_client::{Client, Http};
///
/// # async fn example(key: &str) -> Result<(), mcpbelt_client::BoxError> {
/// let server = Http::new("https://tools.example.com/mcp").header("Authorization", format!("Bearer {key}"));
/// let client = Client::connect(server).await?;
/// # Ok(()) }
/// ```
#[must_use]
#[derive(Clone)]
pub struct Http {
    url: String,
    headers: Vec<(String, String)>,
    network: Network,
    named_from: Option<Zone>,
    is_shared: bool,
    #[cfg(feature = "openapi")]
    pub(super) description: Option<Description>,
    #[cfg(feature = "oauth")]
    pub(crate) oauth: Option<Box<OAuth>>,
}

opaque_debug!(Http);

impl Http {
    /// Reaches the endpoint at `url`, such as `https://tools.example.com/mcp`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            network: Network::default(),
            named_from: None,
            is_shared: false,
            #[cfg(feature = "openapi")]
            description: None,
            #[cfg(feature = "oauth")]
            oauth: None,
        }
    }

    /// Makes it a REST API, whose operations are the tools. The URL is then the API's base, whose query
    /// goes with every request. If that is empty, it is the description's first server.
    ///
    /// ```no_run
    /// # use mcpbelt_client::{Client, Error, Http, openapi::Description};
    /// # async fn pets() -> Result<(), Error> {
    /// let api = Http::new("https://pets.example.com/v1").openapi(Description::at("pets.yaml"));
    /// let client = Client::connect(api.header("X-Key", "k3y")).await?;
    /// let pet = client.call_tool("getPet", serde_json::json!({"id": 7})).await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "openapi")]
    pub fn openapi(self, description: Description) -> Self {
        Self { description: Some(description), ..self }
    }

    /// Changes its description, if it is a REST API.
    #[cfg(feature = "openapi")]
    pub fn map_description(self, change: impl FnOnce(Description) -> Description) -> Self {
        Self { description: self.description.map(change), ..self }
    }

    /// For a client that calls for many users. It keeps only the cookies that are set as it
    /// connects, such as a load balancer's, since one that a call sets may be that user's session.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Adds a header to every request. It is never sent to another origin, and never shown.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Goes through the proxy at this URL, whatever the environment names.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.network.proxy = Some(url.into());
        self
    }

    /// Also trusts the certificate authorities in this PEM text.
    pub fn trust_pem(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.network.authorities.push(pem.into());
        self
    }

    /// For a URL that a stranger has given: refuses an address that [`zone`](Zone::may_name) may not
    /// name, however it is written and whatever its name resolves to.
    pub fn named_from(mut self, zone: Zone) -> Self {
        self.named_from = Some(zone);
        self
    }

    /// What tells it from other servers. It holds their secrets.
    #[cfg(feature = "toolbox")]
    pub(crate) fn identity(&self) -> serde_json::Value {
        #[cfg(feature = "oauth")]
        let oauth = self.oauth.as_ref().map(|oauth| oauth.identity());
        #[cfg(not(feature = "oauth"))]
        let oauth = ();
        let mut identity =
            serde_json::json!({"url": self.url, "headers": self.headers, "oauth": oauth});
        if let Some(description) = &self.description {
            identity["openapi"] = description.place.as_str().into();
        }
        identity
    }

    fn open(self, intake: Intake) -> Result<Endpoint, Error> {
        let sender = Arc::new(Sender {
            http: self.server_http()?,
            cookies: CookieJar::default(),
            is_shared: self.is_shared,
            #[cfg(feature = "oauth")]
            session: self.session()?,
            #[cfg(feature = "oauth")]
            message_bytes: intake.message_bytes,
        });
        Ok(Endpoint {
            #[cfg(feature = "oauth")]
            login: sender.session.clone().map(|session| session as _),
            #[cfg(not(feature = "oauth"))]
            login: None,
            url: Some(sender.http.url.to_string()),
            intake,
            fetch: Arc::new(move |fetch| sender.clone().fetch(fetch).boxed()),
            headers: parse_headers(self.headers)?,
        })
    }

    fn parsed_url(&self) -> Result<Url, Error> {
        #[cfg(feature = "openapi")]
        if self.url.is_empty() && self.description.is_some() {
            return Err(Error::Invalid("for this the API's entry needs its `url`".into()));
        }
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| {
            Error::Invalid("the URL must begin with http:// or https:// and name a host".into())
        })
    }

    pub(super) fn server_http(&self) -> Result<ServerHttp, Error> {
        let url = self.parsed_url()?;
        if let Some(zone) = self.named_from {
            zone.check(&url).map_err(|refusal| Error::Invalid(refusal.to_string()))?;
        }
        let adjust = |mut client| {
            if let Some(zone) = self.named_from {
                client = zone.confine(client, self.network.proxy.as_deref());
            }
            // HTTP/2 has one connection to a host, and past its limit on streams a call would wait
            // unsent behind long calls and subscriptions.
            client.http1_only().redirect(Policy::custom(within_origin))
        };
        Ok(ServerHttp { client: self.network.client(&url, adjust)?, url })
    }

    /// `None` if OAuth is off, or the user has given credentials of their own.
    #[cfg(feature = "oauth")]
    pub(super) fn session(&self) -> Result<Option<Arc<Session>>, Error> {
        let url = self.parsed_url()?;
        let has_own = !url.username().is_empty()
            || url.password().is_some()
            || self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let oauth = self.oauth.as_ref().filter(|_| !has_own);
        Ok(oauth.and_then(|oauth| Session::new(oauth, url, self.network.clone())))
    }

    #[cfg(feature = "oauth")]
    pub(super) fn post_headers(&self) -> Result<http::HeaderMap, Error> {
        let mut headers = parse_headers(self.headers.clone())?;
        crate::wire::describe_post(&mut headers);
        Ok(headers)
    }
}

/// Sends a server's requests, with a token where there is a login.
struct Sender {
    http: ServerHttp,
    cookies: CookieJar,
    is_shared: bool,
    #[cfg(feature = "oauth")]
    session: Option<Arc<Session>>,
    #[cfg(feature = "oauth")]
    message_bytes: usize,
}

impl Sender {
    async fn fetch(self: Arc<Self>, fetch: Fetch) -> Result<http::Response<Body>, Error> {
        let Fetch { method, target, mut headers, body, purpose } = fetch;
        let url = match target {
            Some(target) => self.resolve(&target)?,
            None => self.http.url.clone(),
        };
        self.cookies.add_to(&mut headers);
        let response = self.send(self.http.request(method, url, headers, body)?).await?;
        // What is set for one caller of many must not be sent for the next.
        let is_for_all = match purpose {
            Purpose::Opening => true,
            Purpose::Ordinary => !self.is_shared,
            Purpose::OwnHeaders => false,
        };
        if is_for_all {
            self.cookies.store(response.headers());
        }
        Ok(response)
    }

    async fn send(&self, request: reqwest::Request) -> Result<http::Response<Body>, Error> {
        #[cfg(feature = "oauth")]
        if let Some(session) = &self.session
            && !request.headers().contains_key(http::header::AUTHORIZATION)
        {
            return Box::pin(authorize(session, &self.http, request, self.message_bytes)).await;
        }
        self.http.send(request).await.map(into_http)
    }

    fn resolve(&self, target: &str) -> Result<Url, Error> {
        let endpoint = &self.http.url;
        let target = endpoint.join(target).ok().filter(|it| it.origin() == endpoint.origin());
        target.ok_or_else(|| Error::protocol("it names an endpoint on another origin"))
    }
}

/// Follows a redirect only if it keeps the request a POST, and the user's headers at their origin.
fn within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let keeps_method =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_method && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

impl From<Http> for Transport {
    fn from(http: Http) -> Self {
        #[cfg(feature = "openapi")]
        if let Some(description) = http.description.clone() {
            return Self::new(move |options| {
                let (url, network) = (http.url.clone(), http.network.clone());
                let connect = move |url: &str| {
                    Http { url: url.into(), ..http.clone() }.open(options.intake.clone())
                };
                ApiWire::new(description, &url, network, Box::new(connect))
            });
        }
        Self::new(|options| http.open(options.intake))
    }
}
