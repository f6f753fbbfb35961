//! Setting a client up.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{
    Budget, ClientCapabilities, ElicitResult, ElicitationCapability, Flaw, Implementation,
    JsonObject, RequestMeta, Revision, TASKS_EXTENSION,
};
#[expect(deprecated)]
use mcpbelt_core::{CreateMessageParams, CreateMessageResult, Root};
use tower::{Layer, Service};

use crate::answers::Handlers;
use crate::cache::ClientCache;
use crate::connection::Connection;
use crate::detect::detect;
use crate::flaws::FlawReporter;
use crate::layer::{BoxedLayer, Next, Request, Sender};
use crate::traffic::Tap;
use crate::transport::OpenOptions;
use crate::wire::intake::Intake;
use crate::{BoxError, Cache, Client, Era, Error, Limits, Question, Traffic, Transport};

/// A client that is not connected yet. [`Client::builder`] makes one.
///
/// ```
/// use mcpbelt_client::protocol::ElicitResult;
/// use mcpbelt_client::{Client, Http};
///
/// # async fn example() -> Result<(), mcpbelt_client::BoxError> {
/// let client = Client::builder()
///     .on_question(async |_| Ok(ElicitResult::decline()))
///     .limits(|limits| limits.rounds = 4)
///     .connect(Http::new("https://tools.example.com/mcp"))
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    info: Implementation,
    pub(crate) limits: Limits,
    cache: Option<Cache>,
    revision: Option<Revision>,
    layers: Vec<BoxedLayer>,
    flaws: FlawReporter,
    tap: Tap,
    pub(crate) capabilities: ClientCapabilities,
    pub(crate) handlers: Handlers,
}

opaque_debug!(Builder);

impl Default for Builder {
    fn default() -> Self {
        Self {
            info: Implementation::new("mcpbelt", env!("CARGO_PKG_VERSION")),
            limits: Limits::default(),
            cache: None,
            revision: None,
            layers: Vec::new(),
            flaws: FlawReporter::default(),
            tap: Tap::default(),
            capabilities: ClientCapabilities::new().with_tasks(),
            handlers: Handlers::default(),
        }
    }
}

impl Client {
    /// Connects with the default settings, and no handler for questions.
    pub async fn connect(transport: impl Into<Transport>) -> Result<Self, Error> {
        Self::builder().connect(transport).await
    }

    /// Begins a client with settings of your own.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// How the client introduces itself.
    pub fn info(mut self, info: Implementation) -> Self {
        self.info = info;
        self
    }

    /// Changes limits and time-outs: `.limits(|limits| limits.rounds = 4)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        let memory = self.limits.memory.clone();
        change(&mut self.limits);
        self.limits.memory = memory;
        self
    }

    /// Charges the messages that it reads and the lists that it keeps to a budget, which many clients
    /// and a server may share. What finds no room is an [`Error::Limit`] for `bytes_in_flight`.
    ///
    /// Such a client keeps no results, unless it is given a [cache](Self::cache).
    pub fn budget(mut self, budget: Arc<Budget>) -> Self {
        self.limits.memory.0 = Some(budget);
        self
    }

    /// Changes what the client declares, which otherwise is the Tasks extension and what follows
    /// from the handlers set so far.
    pub fn capabilities(mut self, change: impl FnOnce(&mut ClientCapabilities)) -> Self {
        change(&mut self.capabilities);
        self
    }

    /// Uses this cache, perhaps with other clients, instead of one of its own.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Speaks only this era, instead of finding out which the server speaks.
    pub fn era(self, era: Era) -> Self {
        self.revision(match era {
            Era::Modern => Revision::LATEST,
            Era::Legacy => Revision::LATEST_LEGACY,
        })
    }

    /// Opens with this revision, as a host of its time would. A legacy server may answer with another.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.revision = Some(revision);
        self
    }

    /// Calls `observe` with each message in either direction, and with a child's stderr. It runs where
    /// they are read and written, so it must not block. Messages may hold secrets.
    pub fn on_traffic(mut self, observe: impl Fn(Traffic) + Send + Sync + 'static) -> Self {
        self.tap = Tap(Some(Arc::new(observe)));
        self
    }

    /// Calls `report` with each flaw that the client mends in the server's messages, such as half of
    /// an emoji or `[]` for `{}`. It runs where messages are read, so it must not block.
    pub fn on_flaw(mut self, report: impl Fn(&Flaw) + Send + Sync + 'static) -> Self {
        self.flaws = FlawReporter::new(Some(Arc::new(report)));
        self
    }

    /// Wraps each request in a tower layer, in either era. The last one added is the outermost.
    ///
    /// A layer sees every round of a call, every page of a list and every poll of a task. It sees
    /// neither what the cache answers, nor the requests with which the client connects.
    ///
    /// ```
    /// use mcpbelt_client::layer::Request;
    /// use tower::util::MapRequestLayer;
    ///
    /// let builder = mcpbelt_client::Client::builder().layer(MapRequestLayer::new(|request: Request| {
    ///     eprintln!("{} {}", request.method, request.name().unwrap_or_default());
    ///     request
    /// }));
    /// ```
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Next> + Send + Sync + 'static,
        L::Service: Service<Request, Response = JsonObject> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Error: Into<BoxError>,
        <L::Service as Service<Request>>::Future: Send,
    {
        self.layers.push(BoxedLayer::new(layer));
        self
    }

    /// Reaches the server and asks what it offers, so that a wrong address fails here.
    pub async fn connect(self, transport: impl Into<Transport>) -> Result<Client, Error> {
        self.connect_to(transport.into()).await
    }

    fn connect_to(self, transport: Transport) -> BoxFuture<'static, Result<Client, Error>> {
        Box::pin(async move {
            let flaws = self.flaws.fork();
            let options = OpenOptions {
                limits: self.limits.clone(),
                intake: Intake::new(&self.limits, flaws.clone(), self.tap),
                one_caller: self.handlers.one_caller,
            };
            let wire = transport.open(options)?;
            let url = wire.endpoint().and_then(|endpoint| endpoint.url.as_deref());
            // A layer may change what is asked and what is answered, so its results are not shared.
            let url = url.filter(|_| self.layers.is_empty());
            let declares_tasks = self.capabilities.has_tasks();
            // Each of a budget's clients would have a cache of its own beside it.
            let is_budgeted = self.limits.memory.0.is_some();
            let cache = self.cache.or_else(|| is_budgeted.then(|| Cache::new(0)));
            let modern = Connection {
                cache: ClientCache::new(cache.unwrap_or_default(), url),
                wire,
                meta: RequestMeta::current(self.capabilities).client_info(self.info),
                limits: self.limits,
                handlers: self.handlers,
                tools: Arc::default(),
                event_types: Arc::default(),
                next_id: Arc::new(1.into()),
                layers: None,
                has_tasks: false,
                has_events: false,
                cancellations: Default::default(),
                log: Arc::default(),
                flaws,
            };
            let mut connection = Arc::new(modern);
            let (server, legacy) = match detect(&connection, self.revision).await {
                Ok(found) => found,
                Err(error) => {
                    connection.wire.close().await;
                    return Err(error.with_hint(connection.wire.startup_hint()));
                }
            };
            let era = if legacy.is_some() { Era::Legacy } else { Era::Modern };
            if let Some(legacy) = legacy {
                Arc::make_mut(&mut connection).wire = Arc::new(legacy);
            }
            let offered = server.capabilities.extensions.as_ref();
            Arc::make_mut(&mut connection).has_tasks =
                declares_tasks && offered.is_some_and(|all| all.contains_key(TASKS_EXTENSION));
            Arc::make_mut(&mut connection).has_events =
                era == Era::Modern && server.capabilities.has_events();
            if !self.layers.is_empty() {
                let Connection { wire, tools, event_types, next_id, layers, .. } =
                    Arc::make_mut(&mut connection);
                let sender = Sender {
                    wire: wire.clone(),
                    tools: tools.clone(),
                    event_types: event_types.clone(),
                    next_id: next_id.clone(),
                };
                *layers = Some(sender.wrapped_in(&self.layers));
            }
            Ok(Client { connection, server: Arc::new(server), era })
        })
    }
}

#[allow(deprecated, reason = "sampling and roots are deprecated, but have to work")]
impl Builder {
    /// Puts the server's questions to `handler`, one at a time, and declares that the client can
    /// show forms and URLs. An error from it ends the call with [`Error::Unanswered`].
    ///
    /// Show the user which server is asking, and open a URL only with their consent.
    pub fn on_question<F>(mut self, handler: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ElicitResult, BoxError>> + Send + 'static,
    {
        let modes = ElicitationCapability::new().form(JsonObject::new()).url(JsonObject::new());
        self.capabilities.elicitation = Some(modes);
        self.handlers.user = Some(Arc::new(move |question| handler(question).boxed()));
        self
    }

    /// Puts the server's questions for a model to `handler`, and declares sampling.
    #[deprecated = "revision 2026-07-28 deprecates sampling"]
    pub fn on_sample<F>(
        mut self,
        handler: impl Fn(CreateMessageParams) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<CreateMessageResult, BoxError>> + Send + 'static,
    {
        self.capabilities.sampling.get_or_insert_default();
        self.handlers.model = Some(Arc::new(move |params| handler(params).boxed()));
        self
    }

    /// Gives these roots to a server that asks, and declares that the client has roots.
    #[deprecated = "revision 2026-07-28 deprecates roots: pass paths as arguments or settings"]
    pub fn roots(mut self, roots: impl Into<Vec<Root>>) -> Self {
        self.capabilities.roots.get_or_insert_default();
        self.handlers.roots = Some(roots.into());
        self
    }

    /// For a proxy that passes questions on with [`Call::round`](crate::Call::round), and has one
    /// user behind all its calls.
    ///
    /// A legacy server often does not say which call a question is about. Unless just one is in
    /// flight, such a question goes straight to the client's handlers. With this it goes to any
    /// call, or waits for the next. A log message that names no call goes to all that want it.
    pub fn one_caller(mut self) -> Self {
        self.handlers.one_caller = true;
        self
    }
}
