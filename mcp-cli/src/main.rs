//! The `mcpbelt` command.

mod arguments;
mod catalog;
mod commands;
mod embeddings;
mod failure;
mod files;
mod following;
mod gateway;
mod json;
#[cfg(unix)]
mod kept;
mod logins;
mod numbers;
mod output;
mod own_list;
mod preview;
mod progress;
mod project;
mod questions;
mod save;
mod server;
mod session;
mod signals;
mod skill_host;
mod target;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use mcpbelt_client::protocol::TraceContext;
use mcpbelt_client::suggest;
use mcpbelt_server::telemetry::Telemetry;

use crate::commands::cost::Cost;
use crate::commands::import::Import;
use crate::commands::one_server::ServerCommand;
use crate::commands::options::Options;
use crate::commands::search::Search;
use crate::commands::store::StoreCommand;
use crate::failure::Failure;
use crate::server::{ServerOptions, no_timeout, timeout_means};

/// Makes, inspects and calls MCP servers, and serves many as one
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  mcpbelt new notes && cd notes && mcpbelt dev
  mcpbelt tools --url http://127.0.0.1:8000/mcp
  mcpbelt call search_logs pattern=timeout limit=5 --stdio 'log-server /var/log'
  mcpbelt import && mcpbelt servers
  mcpbelt call wiki/search query=rust --config .vscode/mcp.json
  mcpbelt search 'rename a file'
  mcpbelt add pets --openapi pets.yaml --url https://pets.example.com/v1
  mcpbelt install cursor

Exit status: 0 done; 1 the tool reported an error; 2 usage or configuration; 3 the server could not \
be reached or broke the protocol; 4 a person is needed; 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a server's project
    New(project::new::New),
    /// Build and run a project, again on each change, with a preview that follows it
    Dev(project::dev::Dev),
    /// Make an MCP Bundle and a server.json for the registry from a built server
    Pack(Box<project::pack::Pack>),
    /// List the tools
    Tools(Options),
    /// List the resources and their templates
    Resources(Options),
    /// List the prompts
    Prompts(Options),
    #[command(flatten)]
    Server(Box<ServerCommand>),
    /// List event types, and watch for events
    #[command(subcommand)]
    Events(commands::events::EventCommand),
    /// Find the tools that fit a need, as the gateway's model would
    Search(Search),
    /// Serve many servers as one, behind eight small tools and a policy
    Gateway(gateway::Options),
    /// Show what the servers' tools cost in every prompt, beside what the gateway's do
    Cost(Cost),
    /// Run the gateway's scripts
    #[command(hide = true)]
    Sandbox,
    /// List, approve and read servers' skills, or check and serve your own
    #[command(subcommand)]
    Skills(Box<commands::skills::SkillCommand>),
    /// List what a site offers, before connecting to it (experimental)
    Discover(commands::discover::Discover),
    /// Show each server's era, capabilities, tool count and latency, or why it fails
    Servers {
        /// Fail if the config file restricts tools by a name that fits none
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Log in to a server with a browser, here or on another machine
    Login(Box<commands::login::Login>),
    /// Forget a login, and have its tokens revoked
    #[command(mut_arg("timeout", no_timeout))]
    Logout {
        /// Which server of the list
        #[arg(value_name = "SERVER", conflicts_with = "server")]
        name: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Make an API key, and print its entry for a server's MCPBELT_API_KEYS_FILE
    Key(commands::key::Key),
    /// Add a server to mcpbelt's own list: by URL, command, OpenAPI description or name in the registry
    Add(Box<commands::add::Add>),
    /// Take a server out of mcpbelt's own list
    Remove(commands::remove::Remove),
    /// Move a host's servers behind the gateway, after showing what that saves
    Install(commands::install::HostOptions),
    /// Give a host its servers back
    Uninstall(commands::install::HostOptions),
    /// Find out what a policy would decide
    #[command(subcommand)]
    Policy(Box<commands::policy::PolicyCommand>),
    /// Stop the servers that stay up between commands
    #[cfg(unix)]
    Stop {
        /// Only this one
        #[arg(value_name = "SERVER")]
        name: Option<String>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Keep a server up for other commands
    #[cfg(unix)]
    #[command(hide = true)]
    Keep(ServerOptions),
    /// Copy servers from other hosts' lists into mcpbelt's own; none is started
    Import(Import),
    /// Find what about a server will trouble hosts and models, without calling its tools
    Check {
        /// Which server of the list
        #[arg(value_name = "SERVER", conflicts_with = "server")]
        name: Option<String>,
        /// Fail if the config file restricts tools by a name that fits none
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Serve one server, of either era, on stdin and stdout
    #[command(mut_arg(
        "timeout",
        timeout_means(
            "How long the server may take to start, and a request may be silent",
            "an hour of silence",
        )
    ))]
    Bridge {
        /// Which server of the list
        #[arg(value_name = "SERVER", conflicts_with = "server")]
        name: Option<String>,
        /// How long a call waits for long work before the host hears that it is not finished: a time, or "forever"
        #[arg(long, value_name = "TIME", env = "MCPBELT_TASK_WAIT", default_value = commands::bridge::TaskWait::USUAL, value_parser = commands::bridge::TaskWait::parse)]
        task_wait: commands::bridge::TaskWait,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// Try all that a server has, and see every message, on a local page
    Preview {
        /// Which server of the list
        #[arg(value_name = "SERVER", conflicts_with = "server")]
        name: Option<String>,
        #[command(flatten)]
        server: ServerOptions,
    },
    /// List, inspect and cancel tasks straight in a server's store
    Store(StoreCommand),
    /// Print the script with which a shell completes this command
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// What it goes by in telemetry.
    fn service(&self) -> &'static str {
        if matches!(self, Self::Gateway(_)) { mcpbelt_gateway::NAME } else { "mcpbelt" }
    }

    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::New(new) => new.run(),
            Self::Dev(dev) => dev.run().await,
            Self::Pack(pack) => pack.run().await,
            Self::Tools(options) => commands::tools::list(&options).await,
            Self::Resources(options) => commands::resources::list(&options).await,
            Self::Prompts(options) => commands::prompts::list(&options).await,
            Self::Server(command) => command.run().await,
            Self::Events(command) => command.run().await,
            Self::Search(search) => search.run().await,
            Self::Gateway(options) => gateway::run(options).await,
            Self::Cost(cost) => cost.run().await,
            Self::Sandbox => mcpbelt_client::toolbox::serve_sandbox().map_err(Failure::usage),
            Self::Skills(command) => command.run().await,
            Self::Discover(discover) => discover.run().await,
            Self::Servers { strict, options } => commands::servers::list(&options, strict).await,
            Self::Login(login) => login.run().await,
            Self::Logout { name, options } => {
                commands::login::logout(name.as_deref(), &options).await
            }
            Self::Key(key) => key.run(),
            Self::Add(add) => add.run().await,
            Self::Remove(remove) => remove.run(),
            Self::Install(options) => commands::install::install(&options).await,
            Self::Uninstall(options) => commands::install::uninstall(&options),
            Self::Policy(command) => command.run().await,
            #[cfg(unix)]
            Self::Stop { name, json } => {
                commands::keep::stop(name.as_deref(), &output::Output::new(json)).await
            }
            #[cfg(unix)]
            Self::Keep(options) => commands::keep::keep(&options).await,
            Self::Import(import) => import.run(),
            Self::Check { name, strict, options } => {
                let target = options.server.one(name.as_deref())?;
                commands::check::run(target, strict, &options.output()).await
            }
            Self::Bridge { name, task_wait, server } => {
                commands::bridge::run(server.one(name.as_deref())?, task_wait).await
            }
            Self::Preview { name, server } => preview::run(server.one(name.as_deref())?).await,
            Self::Store(command) => command.run().await,
            Self::Completions { shell } => commands::completions::print(shell, &Cli::command()),
        }
    }
}

/// A shell or a CI job hands its trace down in variables.
async fn in_callers_trace<T>(work: impl Future<Output = T>) -> T {
    let variable = |name| std::env::var(name).ok();
    match variable("TRACEPARENT").as_deref().and_then(TraceContext::new) {
        Some(mut context) => {
            (context.state, context.baggage) = (variable("TRACESTATE"), variable("BAGGAGE"));
            context.scope(work).await
        }
        None => work.await,
    }
}

/// For `call --help` with no tool.
fn with_usual_help(call: clap::Command) -> clap::Command {
    call.mut_arg("help", |help| help.action(clap::ArgAction::Help))
}

fn main() -> ExitCode {
    let wants_json = std::env::args_os().take_while(|it| it != "--").any(|it| it == "--json");
    let command = match Cli::try_parse() {
        Ok(Cli { command: Command::Server(command) }) if command.asks_for_usage() => {
            Cli::command().mut_subcommand("call", with_usual_help).get_matches();
            return ExitCode::SUCCESS;
        }
        Ok(cli) => cli.command,
        Err(error) => {
            if wants_json && error.use_stderr() {
                output::error_document(&Failure::usage(error.render().to_string().trim()));
            }
            error.exit()
        }
    };
    #[cfg(unix)]
    let terminal = rustix::termios::tcgetattr(std::io::stdin());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Failure::usage).and_then(|runtime| {
        let _telemetry = Telemetry::from_env(command.service()).map_err(Failure::usage)?;
        let outcome = runtime.block_on(in_callers_trace(command.run()));
        // This kills a child that is still there, and does not wait for a form's thread.
        runtime.shutdown_background();
        outcome
    });
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    // A signal may have come while a form had the terminal.
    #[cfg(unix)]
    if let Some(before) = terminal.ok().filter(|_| questions::is_form_open()) {
        use rustix::termios::{OptionalActions, tcsetattr};
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &before);
    }
    if wants_json {
        output::error_document(&failure);
    }
    if let Some(message) = failure.message {
        output::warn(message);
    }
    ExitCode::from(failure.status as u8)
}
