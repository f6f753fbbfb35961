//! Setting a gateway up, and running it.

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::catalog::{self, Catalog, Source};
use mcpbelt_client::protocol::{
    APPS_EXTENSION, ClientCapabilities, ElicitationCapability, JsonObject, TASKS_EXTENSION, excerpt,
};
use mcpbelt_client::toolbox::{Policy, Toolbox};
use mcpbelt_client::{Builder, Client};
use mcpbelt_server::{Exposure, Server};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;

use crate::audience::Audience;
use crate::config::{Config, Loaded, PolicySource};
use crate::dispatch::State;
use crate::error::Error;
use crate::limits::Limits;
use crate::loops::{self, Ancestry};
use crate::monitor::Monitor;
use crate::per_caller::PerCaller;
use crate::servers::Servers;
use crate::tools::MAX_ROUNDS;
use crate::watch::Watcher;

/// What a gateway calls itself: to hosts, in its store and in telemetry.
pub const NAME: &str = "mcpbelt-gateway";

const MIB: usize = 1024 * 1024;

/// Most slow tools report no progress. A host is told "not finished" meanwhile, and can cancel.
const TOOL_SILENCE: Duration = Duration::from_mins(10);

/// One MCP server that stands for many. Nothing is read or started until it is [run](Self::run), or
/// [made into a server](Self::into_server).
///
/// ```
/// use mcpbelt_gateway::{ConfigFile, Gateway};
///
/// # async fn example() -> Result<(), mcpbelt_gateway::Error> {
/// Gateway::new(ConfigFile::new("servers.json")).policy_file("policy.toml").run().await
/// # }
/// ```
#[must_use]
pub struct Gateway {
    servers: Box<dyn Servers>,
    policy: Option<PolicySource>,
    per_caller: Vec<String>,
    monitor: Option<Monitor>,
    listen: Option<String>,
    allows_unauthenticated: bool,
    limits: Limits,
    server: Result<Server, mcpbelt_server::Error>,
    toolbox: ToolboxSettings,
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").finish_non_exhaustive()
    }
}

struct ToolboxSettings {
    client: Builder,
    catalog: catalog::Builder,
    pins: Vec<String>,
    passes_through: bool,
    refreshes: bool,
    change: Box<dyn FnOnce(Toolbox) -> Toolbox + Send>,
}

/// What a gateway makes its servers' clients from. A legacy server is told once what its client can
/// do, and may list by that. So this declares all that a host may turn out to answer.
pub fn client_builder() -> Builder {
    // Hundreds may wait for a host that is slow to read.
    let client = Client::builder().limits(|limits| limits.log_bytes = 64 * 1024);
    client.capabilities(|can| {
        let modes = ElicitationCapability::new().form(JsonObject::new()).url(JsonObject::new());
        can.elicitation = Some(modes);
        can.sampling.get_or_insert_default();
        *can = std::mem::take(can).with_apps();
    })
}

impl Gateway {
    /// A gateway for these servers. Until it has a policy, it asks the user before any tool that may
    /// be destructive, and allows all others.
    pub fn new(servers: impl Servers) -> Self {
        Self {
            servers: Box::new(servers),
            policy: None,
            per_caller: Vec::new(),
            monitor: None,
            listen: None,
            allows_unauthenticated: false,
            limits: Limits::default(),
            server: default_server(),
            toolbox: ToolboxSettings {
                client: client_builder(),
                catalog: Catalog::builder().tool_silence(TOOL_SILENCE),
                pins: Vec::new(),
                passes_through: false,
                refreshes: false,
                change: Box::new(|toolbox| toolbox),
            },
        }
    }

    /// Decides what is allowed, denied and asked about, for whom, and how often. Without this, the
    /// policy is that of its [server](Self::server), as from `MCPBELT_POLICY`.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(PolicySource::Fixed(policy)), ..self }
    }

    /// Reads the [policy](Self::policy) from a file, and again whenever that changes.
    pub fn policy_file(self, file: impl Into<PathBuf>) -> Self {
        Self { policy: Some(PolicySource::File(file.into())), ..self }
    }

    /// Also lists the tools whose `SERVER/TOOL` fits this pattern, in which `*` is any text.
    pub fn pin(mut self, pattern: impl Into<String>) -> Self {
        self.toolbox.pins.push(pattern.into());
        self
    }

    /// With `true`, lists every tool directly, in place of the gateway's own. The guards stay.
    pub fn pass_through(mut self, passes_through: bool) -> Self {
        self.toolbox.passes_through = passes_through;
        self
    }

    /// With `true`, starts and lists every server at once, instead of using its
    /// [lists on disk](catalog::Builder::cache_in).
    pub fn refresh(mut self, refreshes: bool) -> Self {
        self.toolbox.refreshes = refreshes;
        self
    }

    /// Connects to this server once for each authenticated caller, with
    /// [that caller's credentials](Servers::load_for). Anonymous callers do not see it.
    ///
    /// With the feature `oauth`, a caller who has no login there is given a link to connect their account.
    pub fn per_caller(mut self, server: impl Into<String>) -> Self {
        self.per_caller.push(server.into());
        self
    }

    /// Has [`run`](Self::run) serve HTTP on this address, at `/mcp`.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self { listen: Some(address.into()), ..self }
    }

    /// With `true`, serves other machines without asking for a token or a key, as behind a proxy that
    /// checks its callers. Whoever can call a gateway uses the credentials of all its servers.
    pub fn allow_unauthenticated(self, allows_unauthenticated: bool) -> Self {
        Self { allows_unauthenticated, ..self }
    }

    /// Changes the limits on calls that outlast their requests, and on stored pages:
    /// `.limits(|limits| limits.parked_calls = 100)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Changes the server that hosts talk to: its keys or issuer, its store, its audit log, its layers.
    /// The gateway answers its lists and calls, and writes its instructions.
    pub fn server(
        self,
        change: impl FnOnce(Server) -> Result<Server, mcpbelt_server::Error>,
    ) -> Self {
        Self { server: self.server.and_then(change), ..self }
    }

    /// Changes what each server's client is made from, such as its time-outs. Unless that changes
    /// its `silence`, a call of a tool may be [silent](catalog::Builder::tool_silence) for 10 minutes.
    pub fn client(mut self, change: impl FnOnce(Builder) -> Builder) -> Self {
        let (mut before, mut after) = Default::default();
        let client = self.toolbox.client.limits(|limits| before = limits.silence);
        self.toolbox.client = change(client).limits(|limits| after = limits.silence);
        if after != before {
            self.toolbox.catalog = self.toolbox.catalog.tool_silence(after);
        }
        self
    }

    /// Changes the catalog: its limits, its cache, its model for search. The gateway sets its
    /// [client](Self::client).
    pub fn catalog(mut self, change: impl FnOnce(catalog::Builder) -> catalog::Builder) -> Self {
        self.toolbox.catalog = change(self.toolbox.catalog);
        self
    }

    /// Changes the toolbox: its limits, its sandbox, its skills, where it keeps approvals.
    pub fn toolbox(mut self, change: impl FnOnce(Toolbox) -> Toolbox + Send + 'static) -> Self {
        let earlier = self.toolbox.change;
        self.toolbox.change = Box::new(|toolbox| change(earlier(toolbox)));
        self
    }

    /// Serves stdio or HTTP as [`Server::run`] does, and reads the same environment variables. It ends
    /// the servers that it has started before it returns.
    pub async fn run(self) -> Result<(), Error> {
        self.run_until(std::future::pending()).await
    }

    /// As [`run`](Self::run), but stops at once when `stop` completes.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let ancestry = Ancestry::of(self.servers.file());
        // In a loop the address is taken, by the gateway that waits for this one on stdio.
        if let Some(address) = self.listen.take().filter(|_| !ancestry.is_loop()) {
            self.server = self.server.map(|server| server.listen(address));
        }
        let (server, state, background) = self.build(ancestry, |server| {
            let server = server.with_env()?;
            Ok((server.exposure()?, server))
        })?;
        let served = tokio::select! {
            biased;
            () = stop => Ok(()),
            served = server.run() => served,
            never = background => match never {},
        };
        state.parked.close();
        if let Some(toolbox) = state.toolbox.get() {
            tokio::join!(toolbox.catalog().close(), state.per_caller.close());
        }
        Ok(served?)
    }

    /// Has this count its calls, and report on its servers.
    pub fn monitor(self, monitor: Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// Begins to connect to the servers, and returns the gateway as a server, to mount in a router or
    /// to call in memory. It needs Tokio's runtime. The servers end with the last clone of it.
    ///
    /// The gateway cannot tell who will reach that server, so it assumes that other machines do. It
    /// needs an issuer or API keys, or [`allow_unauthenticated`](Self::allow_unauthenticated).
    pub fn into_server(self) -> Result<Server, Error> {
        let ancestry = Ancestry::of(self.servers.file());
        let (server, _, background) = self.build(ancestry, |it| Ok((Exposure::Network, it)))?;
        let mut ends_with_server = JoinSet::new();
        ends_with_server.spawn(background);
        Ok(server.state(Arc::new(ends_with_server)))
    }

    /// Returns the server, and the work that has to run beside it. `as_served` gives a server's
    /// exposure, and the settings with which it will serve.
    fn build<F>(
        self,
        ancestry: Ancestry,
        as_served: F,
    ) -> Result<(Server, Arc<State>, impl Future<Output = Infallible> + Send + use<F>), Error>
    where
        F: FnOnce(Server) -> Result<(Exposure, Server), mcpbelt_server::Error>,
    {
        let Self { servers, policy, per_caller, server, toolbox, limits, monitor, .. } = self;
        let mut server = server?.extension(loops::EXTENSION, ancestry.extension_settings());
        let (exposure, served) = as_served(server.clone())?;
        let audience = Audience { exposure, is_authenticated: served.authenticates() };
        if audience.is_open_to_network() && !self.allows_unauthenticated {
            return Err(Error::Unauthenticated);
        }
        let policy = policy.or_else(|| served.current_policy().cloned().map(PolicySource::Fixed));
        let mut server_limits = mcpbelt_server::Limits::default();
        let _ = served.limits(|limits| server_limits = limits.clone());
        let (budget, pages) = (server_limits.budget(), Default::default());
        server = server.budget(budget.clone());
        let config = Arc::new(Config {
            servers,
            policy,
            per_caller,
            ancestry,
            audience,
            limits,
            budget,
            pages,
            monitor,
        });
        let loaded = config.load()?;

        #[cfg(feature = "oauth")]
        if !config.per_caller.is_empty() {
            server = server.connector(crate::logins::Logins(config.clone()));
        }
        if !toolbox.passes_through
            && let Some(instructions) = instructions(&loaded, &config.per_caller)
        {
            server = server.instructions(instructions);
        }
        // To ask for these handles is to declare the changes, which `subscriptions.rs` announces.
        let _ = (server.live_prompts(), server.live_resources(), server.resource_updates());
        if toolbox.passes_through || !toolbox.pins.is_empty() {
            server.live_tools();
        }
        let state = Arc::new(State {
            config,
            host: SetOnce::new_with((!audience.is_one_host()).then(ClientCapabilities::new)),
            toolbox: SetOnce::new(),
            per_caller: PerCaller::default(),
            parked: Arc::default(),
        });
        Ok((state.register(server), state.clone(), connect_and_watch(state, toolbox, loaded)))
    }
}

#[expect(deprecated, reason = "logging is deprecated, but has to pass")]
fn default_server() -> Result<Server, mcpbelt_server::Error> {
    Server::new(NAME, env!("CARGO_PKG_VERSION"))
        .enforce_policy(false)
        .logging()
        .extension(TASKS_EXTENSION, JsonObject::new())
        .extension(APPS_EXTENSION, JsonObject::new())
        .limits(|limits| limits.rounds = MAX_ROUNDS)
        // A script's journal travels in its requestState.
        .limits(|limits| (limits.message_bytes, limits.state_bytes) = (32 * MIB, 16 * MIB))
        // Not a digest of the arguments, as by default: replicas differ in their address.
        .deployment(NAME)
}

/// A model that does not know what is behind the gateway never thinks of searching it.
fn instructions(loaded: &Loaded, per_caller: &[String]) -> Option<String> {
    let shared = loaded.sources.iter().map(Source::name);
    let mut names: Vec<_> = shared.chain(per_caller.iter().map(String::as_str)).collect();
    names.retain(|name| !loaded.policy.denies_server(None, name));
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "Before you decide that you have no tool for something, use search_tools. It covers: {}",
        excerpt(&names.join(", "), 400)
    ))
}

async fn connect_and_watch(
    state: Arc<State>,
    settings: ToolboxSettings,
    mut loaded: Loaded,
) -> Infallible {
    let State { config, host, toolbox, per_caller, .. } = &*state;
    if !config.per_caller.is_empty() && !config.audience.is_authenticated {
        tracing::warn!("there are no callers to tell apart without an issuer or API keys");
    }
    let host = host.wait().await;
    // The first request may have been long in coming.
    if config.stamps() != loaded.stamps
        && let Ok(newer) = config.load()
    {
        loaded = newer;
    }
    let (stamps, refreshes, has_search) =
        (loaded.stamps, settings.refreshes, !settings.passes_through);
    let _ = toolbox.set(settings.start(config, loaded, host).into());

    let toolbox = toolbox.wait().await;
    if let Some(monitor) = &config.monitor {
        monitor.watch(toolbox);
    }
    let warm_up = async {
        if refreshes {
            toolbox.catalog().refresh_dormant().await;
        }
        // This has the index ready for the first search.
        if has_search && let Some(it) = toolbox.catalog().search("", 1, |_| true).await.warning {
            tracing::warn!("{it}");
        }
    };
    Watcher { config, toolbox, per_caller }.run(stamps, warm_up).await
}

impl ToolboxSettings {
    fn start(self, config: &Config, loaded: Loaded, host: &ClientCapabilities) -> Toolbox {
        let roots = host.roots.as_ref().map(|_| JsonObject::new());
        let mut client =
            self.client.capabilities(|can| can.roots = roots).budget(config.budget.clone());
        if config.audience.is_one_host() {
            client = client.one_caller();
        }
        let catalog = self.catalog.client(client).exclude_if(config.ancestry.exclude_self());
        let mut toolbox = Toolbox::new(catalog.start(loaded.sources)).policy(loaded.policy);
        for pattern in &self.pins {
            toolbox = toolbox.pin(pattern);
        }
        if self.passes_through {
            toolbox = toolbox.pass_through();
        }
        (self.change)(toolbox)
    }
}
