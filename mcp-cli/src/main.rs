//! The `mcpbelt` command.

mod arguments;
mod commands;
mod failure;
mod following;
mod json;
mod output;
mod progress;
mod questions;
mod server;
mod session;
mod suggest;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use mcpbelt_client::protocol::JsonObject;

use crate::commands::store::StoreCommand;
use crate::commands::tasks::TaskCommand;
use crate::failure::Failure;
use crate::output::Output;
use crate::server::ServerOptions;
use crate::session::{Session, interruptible};

/// Lists and calls the tools, resources and prompts of an MCP server
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  mcpbelt tools --url http://127.0.0.1:8000/mcp
  mcpbelt call search_logs pattern=timeout limit=5 --stdio 'log-server /var/log'

Exit status: 0 done; 1 the tool reported an error; 2 usage or configuration; 3 the server could not \
be reached or broke the protocol; 4 a person is needed."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Server(Box<ServerCommand>),
    /// List, inspect and cancel tasks straight in a server's store
    Store(StoreCommand),
}

#[derive(Subcommand)]
enum ServerCommand {
    /// List the tools
    Tools(Options),
    /// Call a tool
    Call {
        /// The tool's name
        tool: String,
        /// Its arguments, each read as the type that the tool's schema gives it
        #[arg(value_name = "KEY=VALUE")]
        pairs: Vec<String>,
        /// The arguments as a JSON object, from a file or from stdin; KEY=VALUE overrides them
        #[arg(long, value_name = "JSON|@FILE|-")]
        args: Option<String>,
        /// If the call becomes a task, print its id and do not wait
        #[arg(long)]
        detach: bool,
        #[command(flatten)]
        asking: Asking,
    },
    /// Read, follow, answer or cancel a task; `store list` lists them
    #[command(subcommand)]
    Tasks(TaskCommand),
    /// List the resources and their templates
    Resources(Options),
    /// Read a resource
    Read {
        /// The resource's URI
        uri: String,
        #[command(flatten)]
        asking: Asking,
    },
    /// List the prompts
    Prompts(Options),
    /// Fill in a prompt
    Prompt {
        /// The prompt's name
        prompt: String,
        /// Its arguments
        #[arg(value_name = "KEY=VALUE")]
        pairs: Vec<String>,
        #[command(flatten)]
        asking: Asking,
    },
}

#[derive(Args)]
struct Options {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerOptions,
}

/// The options of a command during which the server may ask something.
#[derive(Args)]
struct Asking {
    /// Answer the server's question KEY: true, false, "cancel", or a form's values as an object
    #[arg(long = "answer", value_name = "KEY=JSON")]
    answers: Vec<String>,
    #[command(flatten)]
    options: Options,
}

impl ServerCommand {
    fn options(&self) -> (&Options, &[String]) {
        match self {
            Self::Tools(options) | Self::Resources(options) | Self::Prompts(options) => {
                (options, &[])
            }
            Self::Call { asking, .. } | Self::Read { asking, .. } | Self::Prompt { asking, .. } => {
                (&asking.options, &asking.answers)
            }
            Self::Tasks(command) => command.options(),
        }
    }

    async fn run(&self) -> Result<(), Failure> {
        let (options, answers) = self.options();
        // What can be wrong without a server is found before one is started.
        let given = match self {
            Self::Call { args: Some(source), .. } => json::read_object(source)?,
            _ => Default::default(),
        };
        let waits = matches!(
            self,
            Self::Call { detach: false, .. } | Self::Tasks(TaskCommand::Wait { .. })
        );
        let session = match (Session::open(options, answers, waits).await, self) {
            (Err(failure), Self::Tools(_)) => {
                let (output, label) = (Output::new(options.json), options.server.label());
                return commands::tools::report(&output, &label, Err(failure));
            }
            (session, _) => session?,
        };
        let outcome = interruptible(self.perform(&session, given)).await;
        session.close(outcome).await
    }

    async fn perform(&self, session: &Session, given: JsonObject) -> Result<(), Failure> {
        match self {
            Self::Tools(_) => commands::tools::list(session).await,
            Self::Call { tool, pairs, detach, .. } => {
                commands::tools::call(session, tool, given, pairs, *detach).await
            }
            Self::Tasks(command) => command.perform(session).await,
            Self::Resources(_) => commands::resources::list(session).await,
            Self::Read { uri, .. } => commands::resources::read(session, uri).await,
            Self::Prompts(_) => commands::prompts::list(session).await,
            Self::Prompt { prompt, pairs, .. } => {
                commands::prompts::get(session, prompt, pairs).await
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Failure::usage).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Server(command) => command.run().await,
                Command::Store(command) => command.run().await,
            }
        });
        // This kills a child that is still there, and does not wait for a form's thread.
        runtime.shutdown_background();
        outcome
    });
    let Err(Failure { status, message }) = outcome else { return ExitCode::SUCCESS };
    message.iter().for_each(output::warn);
    ExitCode::from(status as u8)
}
