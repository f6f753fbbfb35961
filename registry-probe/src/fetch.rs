//! A `GET`, why it has failed, and when to try it again.

use std::io::{self, Read};
use std::time::Duration;

use backon::{Backoff, BackoffBuilder, ExponentialBuilder};
use flate2::read::MultiGzDecoder;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, RETRY_AFTER};
use http::{Response, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use mcpbelt_client::Zone;
use mcpbelt_client::protocol::excerpt;
use reqwest::Url;
use tokio::time::Instant;

use crate::{Error, TOOL};

/// The registry has been seen to take 20 s.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_REQUEST: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 64 << 20;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(15);

pub(crate) type Get =
    Box<dyn Fn(Url) -> BoxFuture<'static, io::Result<Response<Vec<u8>>>> + Send + Sync>;

pub(crate) fn through<F>(get: impl Fn(String) -> F + Send + Sync + 'static) -> Get
where
    F: Future<Output = io::Result<Response<Vec<u8>>>> + Send + 'static,
{
    Box::new(move |url| Box::pin(get(url.into())))
}

pub(crate) struct FetchError {
    pub(crate) what: String,
    pub(crate) status: Option<StatusCode>,
    pub(crate) retry_after: Option<Duration>,
}

impl FetchError {
    pub(crate) fn new(what: impl ToString) -> Self {
        Self { what: what.to_string(), status: None, retry_after: None }
    }

    pub(crate) fn of(response: &Response<Vec<u8>>) -> Self {
        let detail =
            serde_json::from_slice::<serde_json::Value>(response.body()).unwrap_or_default();
        let detail = detail["detail"].as_str().or(detail["error"].as_str());
        let detail = detail.map(|it| format!(" ({})", excerpt(it, 200)));
        let what = format!("HTTP {}{}", response.status(), detail.unwrap_or_default());
        Self { what, status: Some(response.status()), retry_after: retry_after(response) }
    }

    /// Whether the service objects to the request itself, so that waiting will not help.
    pub(crate) fn is_refusal(&self) -> bool {
        self.status
            .is_some_and(|status| matches!(status.as_u16(), 400 | 401 | 404 | 405 | 410 | 422))
    }
}

pub(crate) fn in_time(
    get: &Get,
    url: Url,
) -> BoxFuture<'static, Result<Response<Vec<u8>>, FetchError>> {
    let response = tokio::time::timeout(MAX_REQUEST, get(url));
    async move {
        let response =
            response.await.map_err(|_| FetchError::new("no whole answer came in time"))?;
        response.map_err(FetchError::new)
    }
    .boxed()
}

fn retry_after(response: &Response<Vec<u8>>) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || {
        DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?
            .duration_since(Timestamp::now())
            .try_into()
            .ok()
    };
    value.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
}

pub(crate) fn over_http(origin: &Url) -> Result<Get, Error> {
    let builder = || {
        let builder = reqwest::Client::builder().user_agent(TOOL).read_timeout(SILENCE);
        if Zone::of_url(origin) == Some(Zone::Loopback) { builder.no_proxy() } else { builder }
    };
    let client = match builder().build() {
        // A system may have no certificates, and plain HTTP needs none.
        Err(_) if origin.scheme() == "http" => builder().tls_certs_only([]).build(),
        built => built,
    };
    let client = client.map_err(|it| Error::Invalid(format!("HTTP cannot be set up: {it}")))?;
    Ok(Box::new(move |url| {
        let request = client.get(url).header(ACCEPT, "application/json");
        download(request.header(ACCEPT_ENCODING, "gzip")).boxed()
    }))
}

/// reqwest's own gzip is a feature that would reach every other client in a user's build.
async fn download(request: reqwest::RequestBuilder) -> io::Result<Response<Vec<u8>>> {
    let mut response = request.send().await.map_err(innermost)?;
    let mut body = Vec::new();
    while body.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(innermost)?
    {
        body.extend_from_slice(&chunk);
    }
    if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        let packed = std::mem::take(&mut body);
        MultiGzDecoder::new(&packed[..]).take(MAX_BYTES as u64 + 1).read_to_end(&mut body)?;
    }
    if body.len() > MAX_BYTES {
        return Err(io::Error::other("a page is over 64 MiB"));
    }
    Ok(Response::from(response).map(|_| body))
}

fn innermost(error: reqwest::Error) -> io::Error {
    let error: &dyn std::error::Error = &error.without_url();
    let cause = std::iter::successors(Some(error), |&cause| cause.source()).last();
    io::Error::other(cause.unwrap_or(error).to_string())
}

/// The failures since the last success.
pub(crate) struct Retries {
    since: Instant,
    failures: u32,
    pauses: Box<dyn Backoff>,
}

impl Retries {
    pub(crate) fn since(since: Instant) -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(MAX_PAUSE)
            .without_max_times();
        Self { since, failures: 0, pauses: Box::new(pauses.build()) }
    }

    /// When to try again, if at all.
    pub(crate) fn next_try(
        &mut self,
        error: &FetchError,
        now: Instant,
        patience: Duration,
    ) -> Option<Instant> {
        let pause = self.pauses.next()?;
        self.failures += 1;
        let left = patience.checked_sub(now - self.since).filter(|left| !left.is_zero())?;
        let asked = error.retry_after.unwrap_or_default();
        let gives_up = asked > left || (error.is_refusal() && self.failures == 3);
        // Up to half as long again. backon's own jitter would be up to twice as long.
        let pause = pause.mul_f64(1.0 + fastrand::f64() / 2.0).min(left);
        (!gives_up).then(|| now + pause.max(asked))
    }
}
