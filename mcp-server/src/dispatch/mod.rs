//! From a request to its method: the checks that every request passes, the layers, and the table.

mod access;
mod audit;
mod extension;
mod label;
mod layer;
mod observe;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use access::{Access, Protected, Requirements};
pub(crate) use access::{Authorizer, access_setters};
pub use audit::AuditEntry;
pub(crate) use audit::{AuditLog, AuditWriter};
use extension::{Background, Check, Route};
pub use extension::{Extension, Method, Registrar};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
pub(crate) use label::RequestLabel;
pub(crate) use layer::BoxedLayer;
pub use layer::Next;
use mcpbelt_core::internal::is_cacheable;
use mcpbelt_core::{RequestMeta, RpcError, SUPPORTED_VERSIONS};
pub(crate) use observe::{Observation, Observer};

use crate::base::{Error, Services};
use crate::handler::{Answerer, CheckLevel, HandlerEnv, Reply, Request};

/// Answers requests. Every transport comes through here.
pub(crate) struct Dispatcher {
    pub(crate) env: Arc<HandlerEnv>,
    pub(crate) observer: Observer,
    table: Arc<MethodTable>,
    layers: Option<Arc<Answerer>>,
    background: Vec<Box<Background>>,
    checks: Vec<Box<Check>>,
    has_started: AtomicBool,
}

struct MethodTable {
    routes: BTreeMap<String, Box<dyn Route>>,
    authorizer: Arc<Authorizer>,
}

impl MethodTable {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, RpcError>> {
        match self.routes.get(&request.method) {
            Some(route) => route.call(&self.authorizer, request),
            None => ready(Err(RpcError::method_not_found(&request.method))).boxed(),
        }
    }
}

impl Dispatcher {
    /// The first of the `layers` is the innermost.
    pub(crate) fn new(
        Registrar { env, routes, background, checks }: Registrar,
        authorizer: Arc<Authorizer>,
        observer: Observer,
        layers: Vec<BoxedLayer>,
    ) -> Self {
        let table = Arc::new(MethodTable { routes, authorizer });
        let (innermost, has_layers) = (table.clone(), !layers.is_empty());
        let mut layered: Arc<Answerer> = Arc::new(move |request| {
            let table = innermost.clone();
            async move { catch_panic(&table.authorizer.services, table.call(request)).await }
                .boxed()
        });
        for layer in layers {
            layered = layer.around(layered, env.clone());
        }
        let layered = has_layers.then_some(layered);
        Self {
            env,
            observer,
            table,
            layers: layered,
            background,
            checks,
            has_started: false.into(),
        }
    }

    /// Dropping the future cancels the request.
    pub(crate) async fn handle(&self, mut request: Request) -> Reply {
        let reply = match self.observer.observe(&mut request) {
            Some(observation) => Box::pin(self.answer_observed(request, observation)).await,
            None => RequestLabel::of(&request).scope(self.answer(request)).await,
        };
        // Once the reply is out, the process may be frozen.
        if self.env.services.platform.is_serverless {
            self.env.store.flush_changes().await;
        }
        reply
    }

    async fn answer_observed(&self, request: Request, mut observation: Box<Observation>) -> Reply {
        let answer = RequestLabel::of(&request).scope(self.answer(request));
        let reply = observation.span.scope(answer).await;
        observation.end(&reply);
        reply
    }

    /// It is no `async fn`, which would hold one more copy of the request.
    fn answer(&self, request: Request) -> impl Future<Output = Reply> {
        let (services, cacheable) = (&self.env.services, is_cacheable(&request.method));
        let check_depth = |value| services.limits.check_depth(value);
        let checked = check_meta(&request.meta)
            .and_then(|()| request.params.values().try_for_each(check_depth));
        let answer = match (checked, &self.layers) {
            (Err(error), _) => ready(Err(error)).boxed(),
            (Ok(()), None) => self.table.call(request),
            (Ok(()), Some(layers)) => async { Ok(layers(request).await) }.boxed(),
        };
        catch_panic(services, answer).map(move |mut reply| {
            if cacheable {
                reply.fill_cache_hints();
            }
            reply
        })
    }

    pub(crate) fn check(&self, level: CheckLevel) -> Result<(), Error> {
        self.checks.iter().try_for_each(|check| check(level))
    }

    /// Opens the store before anything is served, so that a wrong setting stops the server. A
    /// function may be started while its store is down, and has tools that need none.
    #[cfg(feature = "run")]
    pub(crate) fn start(self: &Arc<Self>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            if !self.env.services.platform.is_serverless {
                self.env.store.open_if_used().await?;
            }
            self.start_background();
            Ok(())
        })
    }

    /// Starts what goes on for as long as the server serves, unless that has been done.
    pub(crate) fn start_background(self: &Arc<Self>) {
        let watches_store = self.env.store.is_worth_watching();
        if self.has_started.load(Ordering::Relaxed) || !watches_store && self.background.is_empty()
        {
            return;
        }
        let dispatcher = self.clone();
        // Outside a runtime nothing is spawned, so it counts as started only once it runs.
        self.env.services.spawn(async move {
            if dispatcher.has_started.swap(true, Ordering::Relaxed) {
                return;
            }
            let mut all = Vec::from_iter(dispatcher.background.iter().map(|work| work()));
            if watches_store {
                all.push(dispatcher.env.store.watch().boxed());
            }
            join_all(all).await;
        });
    }
}

/// A panic fails its own request, and nothing else.
fn catch_panic(
    services: &Services,
    work: impl Future<Output = Result<Reply, RpcError>>,
) -> impl Future<Output = Reply> {
    AssertUnwindSafe(work).catch_unwind().map(|outcome| match outcome {
        Ok(reply) => reply.unwrap_or_else(Reply::from),
        Err(panic) => services.conceal_panic("The request", &*panic).into(),
    })
}

/// The methods of a capability that is not declared do not exist.
pub(crate) fn require_offered(is_offered: bool, request: &Request) -> Result<(), RpcError> {
    if is_offered { Ok(()) } else { Err(RpcError::method_not_found(&request.method)) }
}

/// Checks the `_meta` that every request must carry.
pub(crate) fn check_meta(meta: &RequestMeta) -> Result<(), RpcError> {
    let lacking = match &meta.protocol_version {
        None => "protocolVersion",
        Some(version) if !SUPPORTED_VERSIONS.contains(&version.as_str()) => {
            return Err(RpcError::unsupported_version(version));
        }
        Some(_) if meta.client_capabilities.is_none() => "clientCapabilities",
        Some(_) => return Ok(()),
    };
    Err(RpcError::invalid_params(format!(
        "`params._meta` lacks `io.modelcontextprotocol/{lacking}`. This server speaks MCP {}, \
         in which every request carries its version and capabilities.",
        SUPPORTED_VERSIONS.join(", ")
    )))
}
