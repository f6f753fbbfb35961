//! An MCP endpoint, over anything that can turn an HTTP request into a response.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mcpbelt_core::{DiscoverParams, Method as _, headers};

use super::events::{Body, Reply};
use super::intake::Intake;
use crate::{Error, Traffic};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");
const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// One HTTP request.
pub(crate) struct Fetch {
    pub(crate) method: Method,
    /// An address that the server named, relative to its endpoint. It must be of the same origin.
    pub(crate) target: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only cookies ask"))]
    pub(crate) purpose: Purpose,
}

/// Whom a request is made for, and so whose the cookies in its reply are.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// It opens the connection.
    Opening,
    Ordinary,
    /// Its call has added headers of its own, which may make it someone else's request.
    OwnHeaders,
}

impl Purpose {
    fn of(target: Option<&str>, added: &HeaderMap) -> Self {
        let is_ours = |name: &str| name.starts_with("mcp-") || name == "last-event-id";
        // A legacy session names its revision in every request after the first.
        let is_first = match added.get(headers::METHOD) {
            Some(method) => method == DiscoverParams::NAME,
            None => target.is_none() && !added.contains_key(headers::PROTOCOL_VERSION),
        };
        if !added.keys().map(HeaderName::as_str).all(is_ours) {
            Self::OwnHeaders
        } else if is_first {
            Self::Opening
        } else {
            Self::Ordinary
        }
    }
}

type Fetcher =
    dyn Fn(Fetch) -> BoxFuture<'static, Result<http::Response<Body>, Error>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) fetch: Arc<Fetcher>,
    pub(crate) headers: HeaderMap,
    /// Where other clients would find the same server.
    pub(crate) url: Option<String>,
    pub(crate) intake: Intake,
    pub(crate) login: Option<Arc<dyn LoginState>>,
}

/// What the client has to know of the OAuth login that an endpoint's requests are sent with.
pub(crate) trait LoginState: Send + Sync {
    /// All the time spent waiting for a person to log in.
    fn user_wait_time(&self) -> Duration;

    /// A digest of the token that a request would be sent with now.
    fn token_digest(&self) -> BoxFuture<'_, Option<String>>;
}

/// The user's own headers. Their values may be secrets, so they are never shown.
pub(crate) fn parse_headers(
    given: impl IntoIterator<Item = (String, String)>,
) -> Result<HeaderMap, Error> {
    let parse = |(name, value): (String, String)| {
        let invalid = |part| Error::Invalid(format!("the header `{name}` has an invalid {part}"));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(&name).map_err(|_| invalid("name"))?, value))
    };
    given.into_iter().map(parse).collect()
}

#[cfg(feature = "oauth")]
pub(crate) fn describe_post(headers: &mut HeaderMap) {
    headers.insert(CONTENT_TYPE, JSON);
    headers.insert(ACCEPT, JSON_OR_EVENTS);
}

impl Endpoint {
    pub(crate) fn request(
        &self,
        method: Method,
        target: Option<&str>,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> impl Future<Output = Result<Reply, Error>> + use<> {
        // The request's own headers count first, then the protocol's, then the client's.
        let purpose = Purpose::of(target, &headers);
        let of_protocol = match method {
            Method::POST => &[(CONTENT_TYPE, JSON), (ACCEPT, JSON_OR_EVENTS)][..],
            Method::GET => &[(ACCEPT, EVENTS)],
            _ => &[],
        };
        for (name, value) in of_protocol {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        for name in self.headers.keys() {
            if !headers.contains_key(name) {
                for value in self.headers.get_all(name) {
                    headers.append(name, value.clone());
                }
            }
        }
        if !body.is_empty() {
            self.intake.tap.show(Traffic::Sent { message: &body, headers: Some(&headers) });
        }
        let (target, intake) = (target.map(str::to_owned), self.intake.clone());
        (self.fetch)(Fetch { method, target, headers, body, purpose }).map_ok(move |response| {
            let (head, body) = response.into_parts();
            Reply { head, body, intake }
        })
    }
}
