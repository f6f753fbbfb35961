//! One server, and connecting to it or to many at once.

use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcpbelt_client::config::{ConfigError, Overrides, Reach, ServerConfig};
use mcpbelt_client::protocol::{ElicitResult, Tool};
use mcpbelt_client::{Builder, Call, Client, Stdio};
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Status};
use crate::output::warn;
use crate::signals::interruptible;

const MAX_CONCURRENT: usize = 32;

/// How long one server of many may take over its lists, however busy it keeps the line.
const SURVEY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Target {
    /// What the user calls it, with no secret in it.
    pub label: String,
    /// What its skills are approved under.
    pub skills_name: String,
    /// The options that reach it again.
    pub words: String,
    pub timeout: Option<Duration>,
    pub startup: Option<Duration>,
    /// Its entry, if it comes from a list.
    pub listed: Option<ServerConfig>,
    pub overrides: Overrides,
    /// Its place, if it stays up between commands.
    #[cfg(unix)]
    pub kept: Option<crate::kept::Kept>,
    pub reach: Result<Reach, Failure>,
}

impl Target {
    /// A program that is started as it is, and is in no list.
    pub fn program(label: String, program: &Path, arguments: &[String]) -> Self {
        let path = program.to_string_lossy();
        let command = shlex::try_join([&*path].into_iter().chain(arguments.iter().map(|it| &**it)));
        let command = command.unwrap_or_default();
        let words = format!("--stdio {}", shlex::try_quote(&command).unwrap_or_default());
        Self {
            skills_name: label.clone(),
            label,
            words,
            timeout: None,
            startup: None,
            listed: None,
            overrides: Overrides::default(),
            #[cfg(unix)]
            kept: None,
            reach: Ok(Reach::Stdio(Stdio::new(program).args(arguments))),
        }
    }

    pub fn is_started(&self) -> bool {
        matches!(self.reach, Ok(Reach::Stdio(_)))
    }

    pub fn is_disabled(&self) -> bool {
        self.listed.as_ref().is_some_and(|server| server.disabled)
    }

    pub fn allows_tool(&self, tool: &str) -> bool {
        self.listed.as_ref().is_none_or(|server| server.allows_tool(tool))
    }

    /// The names by which its entry restricts tools, and which fit none of all its `tools`.
    pub fn unmatched_names(&self, tools: &[Tool]) -> Vec<ConfigError> {
        self.listed.as_ref().map(|server| server.unmatched_names(tools)).unwrap_or_default()
    }

    /// The keys in its entry that authenticate, and that cannot be honoured.
    pub fn unsupported_keys(&self) -> &[ConfigError] {
        self.listed.as_ref().map_or(&[], ServerConfig::unsupported_keys)
    }

    /// An item's name as other commands take it.
    pub fn qualify(&self, item: &str) -> String {
        if self.listed.is_some() { format!("{}/{item}", self.label) } else { item.into() }
    }

    /// Changes how it is started, if it is.
    pub fn map_child(mut self, change: impl FnOnce(Stdio) -> Stdio) -> Self {
        if let Ok(Reach::Stdio(child)) = self.reach {
            self.reach = Ok(Reach::Stdio(change(child)));
        }
        self
    }

    pub fn without_workers(self) -> Self {
        self.map_child(without_workers)
    }

    /// Has a server that is built on our crate show its tasks' steps.
    pub fn with_timeline(self) -> Self {
        self.map_child(|child| child.env("MCPBELT_TIMELINE", "true"))
    }

    /// A client for lists. It declares what `call` does, since a legacy server may list by that.
    pub fn builder(&self) -> Builder {
        let builder = Client::builder().on_flaw(|flaw| {
            if flaw.kind.is_lossy() {
                warn(format_args!("part of the server's message is left out: {flaw}"));
            }
        });
        builder.on_question(async |_| Ok(ElicitResult::cancel())).limits(|limits| {
            if let Some(timeout) = self.timeout {
                (limits.silence, limits.call_timeout) = (timeout, timeout);
            }
            limits.startup = self.startup.unwrap_or(limits.startup);
        })
    }

    pub fn with_timeout<R: DeserializeOwned>(&self, call: Call<R>) -> Call<R> {
        match self.timeout {
            Some(timeout) => call.timeout(timeout),
            None => call,
        }
    }

    pub async fn connect(&self, builder: Builder) -> Result<Client, Failure> {
        self.overrides.apply(builder).connect(self.reach.clone()?).await.map_err(Failure::of_server)
    }

    /// The same, but to the one that stays up, if it is of that kind and is running or `may_start`.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub async fn connect_kept(&self, builder: Builder, may_start: bool) -> Result<Client, Failure> {
        #[cfg(unix)]
        if let (Some(kept), Ok(_)) = (&self.kept, &self.reach) {
            let (builder, mut is_first) =
                (self.overrides.apply(builder.clone()).era(mcpbelt_client::Era::Modern), true);
            while let Some(connection) = kept.connect(may_start, self.startup).await? {
                match builder.clone().connect(connection).await {
                    // It has ended just then.
                    Err(mcpbelt_client::Error::Connection(_)) if is_first => is_first = false,
                    connected => return connected.map_err(Failure::of_server),
                }
            }
        }
        self.connect(builder).await
    }

    /// Says whose failure it is.
    pub fn label_failure(&self, failure: Failure) -> Failure {
        let message = failure.message.map(|message| format!("{}: {message}", self.label));
        Failure { message, ..failure }
    }
}

/// A server that lives for a moment would begin its tasks' steps, and break them off.
pub fn without_workers(child: Stdio) -> Stdio {
    child.env("MCPBELT_ROLE", "serve")
}

/// Connects to the servers side by side, and does `work` with each. The order is kept.
pub async fn survey<T>(
    targets: Vec<Target>,
    work: impl AsyncFn(&Target, &Client) -> Result<T, Failure>,
) -> Result<Vec<(Target, Result<T, Failure>)>, Failure> {
    let visit = async |target: &Target| {
        let client = target.connect_kept(target.builder(), false).await?;
        let limit = target.timeout.unwrap_or(SURVEY_TIME);
        let found = tokio::time::timeout(limit, work(target, &client)).await;
        client.close().await;
        let slow = format!("it had not finished after {limit:?}. --timeout gives it longer.");
        found.unwrap_or_else(|_| Err(Failure::new(Status::Server, slow)))
    };
    let visits = stream::iter(targets).enumerate().map(async |(at, target)| {
        let target = target.without_workers();
        let found = visit(&target).await;
        (at, target, found)
    });
    let mut all: Vec<_> =
        interruptible(async { Ok(visits.buffer_unordered(MAX_CONCURRENT).collect().await) })
            .await?;
    all.sort_by_key(|(at, ..)| *at);
    Ok(all.into_iter().map(|(_, target, found)| (target, found)).collect())
}
