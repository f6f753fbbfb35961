//! Making an HTTP client: its proxy, the certificates that it trusts, and its patience.

use std::time::Duration;

use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use reqwest::{Certificate, Client, ClientBuilder, Proxy, Url};

use crate::Error;
use crate::address::Zone;
use crate::decompress::decompressed;
use crate::error::explain;
use crate::wire::events::Body;

/// Well within a request's own time, so that one which never left is known not to have run.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sooner than our servers close a connection, since a call that is sent just then is lost.
const IDLE: Duration = Duration::from_secs(20);

/// What holds for the way to a server, and to its authorization server too.
#[derive(Clone, Default)]
pub(crate) struct Network {
    pub(crate) proxy: Option<String>,
    pub(crate) authorities: Vec<Vec<u8>>,
}

impl Network {
    /// A client that never leaves the origin of `url`.
    pub(crate) fn client(
        &self,
        url: &Url,
        adjust: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, Error> {
        // Reading the system's certificates takes longer than a local call.
        let has_no_tls = url.scheme() == "http" && self.is_direct(url);
        self.cross_origin_client(url, |client| {
            adjust(if has_no_tls { client.tls_certs_only([]) } else { client })
        })
    }

    /// A client that begins at `url`, and may be sent elsewhere.
    pub(crate) fn cross_origin_client(
        &self,
        url: &Url,
        adjust: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, Error> {
        let built = match adjust(self.builder(url)?).build() {
            // A system may have no certificates, and plain HTTP needs none.
            Err(_) if url.scheme() == "http" => {
                adjust(self.builder(url)?).tls_certs_only([]).build()
            }
            built => built,
        };
        built.map_err(invalid("HTTP cannot be set up"))
    }

    fn builder(&self, url: &Url) -> Result<ClientBuilder, Error> {
        let mut builder = Client::builder()
            .user_agent(concat!("mcpbelt/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE);
        for pem in &self.authorities {
            let found =
                Certificate::from_pem_bundle(pem).map_err(invalid("the PEM text is invalid"))?;
            if found.is_empty() {
                return Err(Error::Invalid("the PEM text holds no `BEGIN CERTIFICATE`".into()));
            }
            builder = builder.tls_certs_merge(found);
        }
        if let Some(proxy) = &self.proxy {
            let proxy = Proxy::all(proxy).map_err(invalid("the proxy's URL is invalid"))?;
            builder = builder.proxy(proxy);
        }
        Ok(if self.is_direct(url) { builder.no_proxy() } else { builder })
    }

    /// What is on this machine may be plain HTTP, so the environment's proxy must not see it.
    fn is_direct(&self, url: &Url) -> bool {
        self.proxy.is_none() && Zone::of_url(url) == Some(Zone::Loopback)
    }
}

/// The connections to one server.
pub(crate) struct ServerHttp {
    pub(crate) client: Client,
    pub(crate) url: Url,
}

impl ServerHttp {
    pub(crate) fn request(
        &self,
        method: Method,
        url: Url,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<reqwest::Request, Error> {
        // Without it any coding is allowed, and a front end that compresses also holds events back.
        headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let request = self.client.request(method, url).body(body).build();
        let mut request = request
            .map_err(|it| Error::Invalid(explain("the URL is invalid", &it.without_url())))?;
        // The builder would copy them one by one. All that it has is a password from the URL.
        let own = std::mem::replace(request.headers_mut(), headers);
        if let Some(password) = own.get(AUTHORIZATION) {
            request.headers_mut().entry(AUTHORIZATION).or_insert(password.clone());
        }
        Ok(request)
    }

    pub(crate) async fn send(&self, request: reqwest::Request) -> Result<reqwest::Response, Error> {
        self.client.execute(request).await.map_err(|error| {
            let (shown, error) = (shown(&self.url), error.without_url());
            if error.is_connect() {
                return Error::unreachable(&shown, &error);
            }
            let what =
                format!("{shown} sent no reply, so it is unknown whether the request has run");
            Error::connection(what, &error)
        })
    }
}

pub(crate) fn into_http(response: reqwest::Response) -> http::Response<Body> {
    decompressed(http::Response::from(response).map(|body| body.map_err(Into::into).boxed_unsync()))
}

/// A URL without its password and its query, which may hold a key.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn invalid(what: &str) -> impl Fn(reqwest::Error) -> Error {
    move |error| Error::Invalid(explain(what, &error.without_url()))
}
