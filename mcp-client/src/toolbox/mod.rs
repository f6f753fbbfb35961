//! The few tools that an agent sees, in front of all those of a [`Catalog`], and the guards that
//! every call passes.
//!
//! ```
//! use mcpbelt_client::InMemory;
//! use mcpbelt_client::catalog::{Catalog, Source};
//! use mcpbelt_client::toolbox::Toolbox;
//! use mcpbelt_server::{Server, Tool};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), mcpbelt_client::BoxError> {
//! let now = Tool::new("now", "Tell the time", async || "Noon.").read_only();
//! let clock = Server::new("clock", "1.0.0").tool(now);
//! let toolbox = Toolbox::new(Catalog::start([Source::new("clock", InMemory::new(clock.into_service()))]));
//!
//! // Give `toolbox.tools()` to the model, and its calls to `toolbox.call`.
//! let found = toolbox.call("search_tools", json!({"query": "what time is it"})).await;
//! assert!(found.text().contains("clock/now"));
//! let time = toolbox.call("call_read_only_tool", json!({"name": "clock/now"})).await;
//! assert_eq!(time.text(), "Noon.");
//! # Ok(()) }
//! ```

mod agent;
mod approvals;
mod arguments;
mod background;
mod builtin;
mod call;
#[cfg(feature = "code")]
mod code;
mod consent;
mod control;
mod direct;
mod discover;
mod dispatch;
mod follow;
mod guarded;
mod limits;
mod lookup;
mod outcome;
mod page_store;
mod paging;
mod polls;
mod rate_store;
mod repeats;
mod resume;
mod round;
mod route;
mod rules;
mod send;
mod skills;
mod task_tools;
mod typescript;
mod unfinished;
mod unknown;
mod used;
mod work;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use approvals::Approvals;
use builtin::Builtin;
#[cfg(feature = "code")]
pub use code::{Sandbox, serve_sandbox};
pub use control::CallControl;
pub use direct::ListedTool;
pub use limits::Limits;
pub use mcpbelt_core::Policy;
use mcpbelt_core::internal::Pattern;
pub use outcome::RoundOutcome;
use page_store::MemoryPages;
pub use page_store::PageStore;
pub use rate_store::RateStore;
use repeats::Repeats;
pub use round::Round;
pub use rules::Rules;
pub use task_tools::TaskToolCall;
use tokio::sync::Semaphore;
pub use work::{Callee, Cancellation, UpstreamWork};

use crate::catalog::{Caller, Catalog, Health, Source, Status};
use crate::lock;
use crate::memory::Memory;
use crate::skills::SkillHost;

/// The name of the [caller](crate::catalog::Caller::id) who is this machine's own user.
pub const LOCAL: &str = "local";

const SUGGESTING_THREADS: usize = 2;

/// What an agent is given in place of all the tools of a catalog. Share it in an `Arc`.
///
/// ```
/// use mcpbelt_client::toolbox::Toolbox;
///
/// # async fn example(catalog: mcpbelt_client::catalog::Catalog) -> Result<(), mcpbelt_client::BoxError> {
/// let toolbox = Toolbox::new(catalog);
/// let found = toolbox.call("search_tools", serde_json::json!({"query": "rename a file"})).await;
/// println!("{}", found.text());
/// # Ok(()) }
/// ```
pub struct Toolbox {
    catalog: Catalog,
    policy: Arc<Mutex<Arc<Policy>>>,
    limits: Limits,
    pinned: Vec<Pattern>,
    passes_through: bool,
    is_strict: bool,
    host_asks: bool,
    approvals: Arc<Approvals>,
    skills: Option<SkillHost>,
    repeats: Repeats,
    background: background::BackgroundCalls,
    used_states: Arc<used::UsedStates>,
    pages: Arc<MemoryPages>,
    /// However many callers get names wrong, they keep only a few threads busy.
    suggesting: Arc<Semaphore>,
    #[cfg(feature = "code")]
    sandbox: Arc<Sandbox>,
}

/// A server is unavailable or wrongly restricted, and the toolbox is [strict](Toolbox::strict).
#[derive(Debug, Clone, thiserror::Error)]
#[error("The catalog is incomplete. {0}")]
pub struct Incomplete(String);

impl Toolbox {
    /// A toolbox that asks before any tool which [may be destructive](mcpbelt_core::Tool::is_destructive),
    /// as one without annotations may, and allows all others.
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog,
            policy: Arc::default(),
            limits: Limits::default(),
            pinned: Vec::new(),
            passes_through: false,
            is_strict: false,
            host_asks: false,
            approvals: Arc::default(),
            skills: None,
            repeats: Repeats::default(),
            background: Default::default(),
            used_states: Arc::default(),
            pages: Arc::default(),
            suggesting: Arc::new(Semaphore::new(SUGGESTING_THREADS)),
            #[cfg(feature = "code")]
            sandbox: Arc::default(),
        }
    }

    /// A toolbox for a caller who has these servers of their own, [beside](Catalog::overlay) this
    /// one's. The two share their settings, policy, approvals and sandbox.
    pub fn overlay(&self, sources: impl IntoIterator<Item = Source>) -> Self {
        Self {
            policy: self.policy.clone(),
            limits: self.limits.clone(),
            pinned: self.pinned.clone(),
            passes_through: self.passes_through,
            is_strict: self.is_strict,
            host_asks: self.host_asks,
            approvals: self.approvals.clone(),
            skills: self.skills.clone(),
            used_states: self.used_states.clone(),
            pages: self.pages.clone(),
            suggesting: self.suggesting.clone(),
            #[cfg(feature = "code")]
            sandbox: self.sandbox.clone(),
            ..Self::new(self.catalog.overlay(sources))
        }
    }

    /// Decides what is allowed, denied and asked about.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        self.set_policy(policy);
        self
    }

    /// Changes the policy while the toolbox is in use.
    pub fn set_policy(&self, policy: Policy) {
        *lock(&self.policy) = Arc::new(policy);
    }

    /// Changes limits: `.limits(|limits| limits.result_bytes = 20_000)`.
    #[must_use]
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Also lists the tools whose `SERVER/TOOL` fits this pattern, in which `*` is any text, under
    /// their [flat names](crate::catalog::Entry::flat_name).
    #[must_use]
    pub fn pin(mut self, pattern: &str) -> Self {
        self.pinned.push(Pattern::new(pattern));
        self
    }

    /// Lists every tool directly, in place of the toolbox's own. The guards stay.
    #[must_use]
    pub fn pass_through(mut self) -> Self {
        self.passes_through = true;
        self
    }

    /// Makes searches and the list of tools fail while any server is unavailable, where otherwise
    /// they go on with the rest. They also fail while a config file restricts a server's tools by a
    /// name that fits none, and so do that server's calls.
    #[must_use]
    pub fn strict(mut self) -> Self {
        self.is_strict = true;
        self
    }

    /// Says that your program has its user's approval before it passes on a call of any of the
    /// [`tools`](Self::tools) that [is destructive](mcpbelt_core::Tool::is_destructive), as an MCP
    /// host does. The toolbox then does not ask again, unless the policy says `ask`.
    ///
    /// Without this, `call_destructive_tool` and the tools that are listed directly are asked about
    /// as `call_tool` is, since a model's API asks nobody.
    #[must_use]
    pub fn host_asks(mut self) -> Self {
        self.host_asks = true;
        self
    }

    /// Keeps approvals in this file, which processes may share, instead of in memory.
    #[must_use]
    pub fn approvals_in(mut self, file: impl Into<PathBuf>) -> Self {
        self.approvals = Approvals::open(file.into()).into();
        self
    }

    /// Where `run_code` runs its scripts. By default, on threads of this process.
    #[cfg(feature = "code")]
    #[must_use]
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = sandbox.into();
        self
    }

    /// Its catalog.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The policy in force.
    pub fn current_policy(&self) -> Arc<Policy> {
        lock(&self.policy).clone()
    }

    /// Whether any tool of the catalog may be listed directly. If not, [`tools`](Self::tools) changes
    /// only with the policy.
    pub fn lists_directly(&self) -> bool {
        self.passes_through || !self.pinned.is_empty()
    }

    /// The pins that fit no tool, and so may be mistyped.
    pub async fn unused_pins(&self) -> Vec<&str> {
        let snapshot = self.catalog.snapshot().await;
        let is_unused = |pin: &&Pattern| !snapshot.tools().any(|tool| pin.fits(tool.name()));
        self.pinned.iter().filter(is_unused).map(Pattern::as_str).collect()
    }

    fn builtins(&self) -> impl Iterator<Item = Builtin> {
        let own = if self.passes_through { &[Builtin::ReadMore] } else { Builtin::LISTED };
        own.iter().copied()
    }

    async fn check_complete(&self, caller: &Caller) -> Result<(), Incomplete> {
        if !self.is_strict {
            return Ok(());
        }
        let (servers, rules) = (self.catalog.current().await, self.rules(caller));
        let mut problems = Vec::new();
        for server in &servers {
            let problem = match server.status() {
                Status { health: Health::Unavailable, problem: Some(problem), server, .. } => {
                    Some(format!("The server `{server}` is unavailable: {problem}"))
                }
                _ => server.unmatched_name(),
            };
            match problem {
                Some(problem) if rules::is_shown(server, &rules) => problems.push(problem),
                Some(_) => problems.push("A server is unavailable.".into()),
                None => {}
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Incomplete(problems.join("\n"))) }
    }

    fn memory(&self) -> &Memory {
        &self.catalog.client().limits.memory
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolbox").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}
