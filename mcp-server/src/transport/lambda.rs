//! AWS Lambda. An event from a function URL, API Gateway or a load balancer is a request. Any
//! other, such as a queue's message, runs the tasks that are due.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{IF_NONE_MATCH, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use lambda_http::RequestExt;
use lambda_http::lambda_runtime::{
    self, Context, FunctionResponse, LambdaEvent, MetadataPrelude, StreamResponse,
};
use lambda_http::request::RequestContext;
use mcpbelt_core::RpcError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::http::{Body, HttpEndpoint, Refusal, is_loopback};
use crate::base::variables::{LAMBDA_API, ROLE, STREAMING};
use crate::base::{Delivery, Error, Export, NEEDS_A_STORE, Runtime};
use crate::extensions::tasks::{Role, Tasks, has_task_tools};

/// A request is ended this long before the invocation is, so that its client is told why.
const MARGIN: Duration = Duration::from_millis(500);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(15 * 60);

const NEEDS_A_QUEUE: &str = "tasks wait for a schedule or a worker elsewhere; to start them at once, \
                             set MCPBELT_QUEUE and call `with_aws` of mcpbelt-dynamodb";

type Pieces = BoxStream<'static, Result<Bytes, Infallible>>;
type Answer = FunctionResponse<Box<RawValue>, Pieces>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    request_context: Option<IgnoredAny>,
}

#[derive(Clone)]
pub(crate) struct Lambda {
    pub(crate) http: Arc<HttpEndpoint>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) role: Role,
    /// It is flushed before an invocation ends.
    pub(crate) export: Export,
}

impl Lambda {
    fn runtime(&self) -> &Arc<dyn Runtime> {
        &self.http.backend.services.runtime
    }

    pub(crate) async fn serve(&self) -> Result<(), Error> {
        let backend = &self.http.backend;
        backend.dispatcher.start().await?;
        if has_task_tools(&backend.tools) && backend.store.is_lacking() {
            tracing::warn!("no call can become a task: {NEEDS_A_STORE}");
        } else if has_task_tools(&backend.tools)
            && self.role == Role::All
            && !backend.store.is_scheduled()
        {
            tracing::warn!("{NEEDS_A_QUEUE}");
        }
        self.http.warn_if_open();
        let served = backend.services.shutdown.unless_begun(self.clone().take_invocations()).await;
        let problem = |error| Error::Setting { name: LAMBDA_API, problem: format!("{error}") };
        served.transpose().map(drop).map_err(problem)
    }

    /// Unless it is boxed here, the compiler cannot see that its caller's future is `Send`.
    fn take_invocations(self) -> BoxFuture<'static, Result<(), lambda_runtime::Error>> {
        let invoked = lambda_runtime::service_fn(move |event| self.clone().invoke(event).boxed());
        Box::pin(lambda_runtime::run(invoked))
    }

    async fn invoke(
        self,
        event: LambdaEvent<Box<RawValue>>,
    ) -> Result<Answer, lambda_runtime::Error> {
        let (payload, deadline) = (event.payload.get(), self.deadline(&event.context));
        let is_request =
            serde_json::from_str(payload).is_ok_and(|it: Envelope| it.request_context.is_some());
        match (is_request, self.role) {
            (true, Role::All | Role::Serve) => {
                let request =
                    lambda_http::request::from_str(payload)?.with_lambda_context(event.context);
                self.answer_request(request, deadline, self.export.flush()).await
            }
            (false, Role::All | Role::Work | Role::Drain) => {
                let drained = self.tasks.work(Role::Drain, Some(deadline)).await;
                self.finish_by(deadline - MARGIN / 2, self.export.flush()).await;
                drained?;
                Ok(FunctionResponse::BufferedResponse(serde_json::value::to_raw_value(&json!({}))?))
            }
            (_, role) => {
                Err(format!("{ROLE} is {role:?}, which does not take this kind of event").into())
            }
        }
    }

    /// AWS gives a time since 1970, and Cargo Lambda's emulator the time that is left.
    fn deadline(&self, context: &Context) -> SystemTime {
        let given = Duration::from_millis(context.deadline);
        if given <= LONGEST_TIMEOUT { self.runtime().now() + given } else { context.deadline() }
    }

    /// A slow collector must not cost a reply that is ready.
    fn finish_by(&self, end: SystemTime, finish: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let runtime = self.runtime().clone();
        Box::pin(async move { _ = runtime.within(runtime.until(end), finish).await })
    }

    async fn answer_request(
        &self,
        mut request: lambda_http::Request,
        deadline: SystemTime,
        finish: BoxFuture<'static, ()>,
    ) -> Result<Answer, lambda_runtime::Error> {
        let front = Front::of(&request.request_context());
        let streams = self.http.settings.streams == Some(true) && front.may_stream();
        let left = self.runtime().until(deadline);
        let margin = MARGIN.min(left / 4);
        let left = (left - margin).min(front.longest_wait());
        let end = self.runtime().now() + left;
        let delivery = Delivery { can_stream: streams, deadline: Some(end), ..Delivery::default() };
        let finish = self.finish_by(end + margin / 2, finish);
        // lambda_http puts the stage in front, even where the client's URL has none.
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() =
            format!("{}{query}", request.raw_http_path()).parse().unwrap_or_default();
        if streams {
            // A 304 cannot have the body that a stream needs.
            request.headers_mut().remove(IF_NONE_MATCH);
        }
        // A handler stops by itself, but a wait for the issuer or the store does not.
        let response = self
            .runtime()
            .within(left + margin / 2, pin!(self.http.respond(request, delivery)))
            .await;
        let response = response.unwrap_or_else(|| {
            let late =
                format!("The call was stopped after {left:?}, which is all that AWS gives it.");
            Refusal::with_error(StatusCode::GATEWAY_TIMEOUT, RpcError::internal(late)).into()
        });
        if streams {
            return Ok(FunctionResponse::StreamingResponse(streamed(response, finish)));
        }
        let mut whole = buffered(response, front).await?;
        if whole.get().len() > front.most_bytes() {
            let error = RpcError::internal(format!(
                "The call ran, but its reply is over the {} bytes that AWS takes in one piece. Ask \
                 for less, or stream from a function URL with {STREAMING}.",
                front.most_bytes()
            ));
            let refusal = Refusal::with_error(StatusCode::INSUFFICIENT_STORAGE, error);
            whole = buffered(refusal.into(), front).await?;
        }
        finish.await;
        Ok(FunctionResponse::BufferedResponse(whole))
    }
}

/// What stands between the client and the function.
#[derive(Clone, Copy, PartialEq)]
enum Front {
    Url,
    RestApi,
    HttpApi,
    LoadBalancer,
}

impl Front {
    fn of(context: &RequestContext) -> Self {
        match context {
            RequestContext::ApiGatewayV1(_) => Self::RestApi,
            RequestContext::ApiGatewayV2(it) => {
                // Only an HTTP API can have a custom domain. Cargo Lambda's emulator is on loopback.
                let is_urls = |domain: &str| domain.contains(".lambda-url.") || is_loopback(domain);
                let is_routed = it.route_key.as_deref().is_some_and(|route| route != "$default");
                if it.domain_name.as_deref().is_some_and(is_urls) && !is_routed {
                    Self::Url
                } else {
                    Self::HttpApi
                }
            }
            _ => Self::LoadBalancer,
        }
    }

    /// It does if it is set up to, which an event does not show.
    fn may_stream(self) -> bool {
        matches!(self, Self::Url | Self::RestApi)
    }

    /// Of a reply that is not streamed, as Lambda gets it: escaped, and with its headers.
    fn most_bytes(self) -> usize {
        if self == Self::LoadBalancer { 1_000_000 } else { 6 << 20 }
    }

    /// An HTTP API gives up after 30 seconds. The others' limits are settings.
    fn longest_wait(self) -> Duration {
        if self == Self::HttpApi { Duration::from_secs(29) } else { Duration::MAX }
    }
}

/// A function URL takes one value for each header, and a 401 may have two challenges.
fn joined(headers: &HeaderMap) -> HeaderMap {
    let join = |name: &HeaderName| {
        let values = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
        Some((name.clone(), HeaderValue::from_bytes(&values.join(&b", "[..])).ok()?))
    };
    headers.keys().filter_map(join).collect()
}

/// AWS takes cookies apart from the headers, since they cannot be joined.
fn take_cookies(headers: &mut HeaderMap) -> Vec<String> {
    let all = headers.get_all(SET_COOKIE).iter();
    let cookies = all.filter_map(|it| Some(it.to_str().ok()?.to_owned())).collect();
    headers.remove(SET_COOKIE);
    cookies
}

fn streamed(response: Response<Body>, finish: BoxFuture<'static, ()>) -> StreamResponse<Pieces> {
    let (mut head, mut body) = response.into_parts();
    // A function URL may never end a stream that has no bytes.
    if body.is_end_stream() {
        body = Body::whole("\n");
    }
    if head.status == StatusCode::NO_CONTENT {
        head.status = StatusCode::OK;
    }
    let cookies = take_cookies(&mut head.headers);
    let metadata_prelude =
        MetadataPrelude { status_code: head.status, headers: joined(&head.headers), cookies };
    let end = stream::once(finish).filter_map(async |()| None);
    StreamResponse { metadata_prelude, stream: body.into_data_stream().chain(end).boxed() }
}

async fn buffered(
    response: Response<Body>,
    front: Front,
) -> Result<Box<RawValue>, lambda_runtime::Error> {
    let (mut head, body) = response.into_parts();
    let cookies =
        if front == Front::LoadBalancer { Vec::new() } else { take_cookies(&mut head.headers) };
    let mut each = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in &head.headers {
        each.entry(name.as_str()).or_default().push(String::from_utf8_lossy(value.as_bytes()));
    }
    let mut answer = json!({
        "statusCode": head.status.as_u16(),
        "headers": Value::from_iter(each.iter().map(|(name, values)| (*name, values.join(", ")))),
        "body": String::from_utf8(body.collect().await?.to_bytes().into())?,
        "isBase64Encoded": false,
    });
    match front {
        // Cargo Lambda's emulator insists on this field, which a REST API would refuse.
        Front::Url | Front::HttpApi => answer["cookies"] = json!(cookies),
        // It reads one kind of headers, by a setting of its own.
        Front::LoadBalancer => answer["multiValueHeaders"] = json!(each),
        Front::RestApi if cookies.is_empty() => {}
        Front::RestApi => answer["multiValueHeaders"] = json!({"set-cookie": cookies}),
    }
    Ok(serde_json::value::to_raw_value(&answer)?)
}
