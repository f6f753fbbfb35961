//! `dev`: builds and runs a project, and again on each change, behind a preview and an endpoint that stay.

mod endpoint;
mod watch;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use mcpbelt_client::Client;

use self::endpoint::Endpoint;
use self::watch::Sources;
use super::cargo::{BuildFailed, Project, ProjectOptions};
use crate::commands::bridge::TaskWait;
use crate::failure::Failure;
use crate::output::warn;
use crate::preview::{Build, Peer, Preview};
use crate::signals::interruptible;
use crate::target::Target;

/// A project's feature that is turned on if it has one, such as for a local store.
const FEATURE: &str = "dev";

#[derive(Args)]
pub struct Dev {
    /// Where hosts reach the server, at /mcp [default: 127.0.0.1:8000, or a free port]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// How long a host's call waits for long work before it hears that it is not finished: a time, or "forever"
    #[arg(long, value_name = "TIME", env = "MCPBELT_TASK_WAIT", default_value = TaskWait::USUAL, value_parser = TaskWait::parse)]
    task_wait: TaskWait,
    /// The server's own arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
    #[command(flatten)]
    project: ProjectOptions,
}

impl Dev {
    pub async fn run(self) -> Result<(), Failure> {
        let mut project = self.project.find().await?;
        if project.package.features.contains_key(FEATURE) {
            project.features.push(FEATURE.into());
        }
        let (preview, previewing) = Preview::listen().await?;
        let builder = Client::builder().on_traffic(preview.tap(Peer::Hosts));
        let (endpoint, serving) = Endpoint::listen(self.listen, builder, self.task_wait.clone())?;
        preview.show_endpoint(endpoint.url.clone());

        let outcome = interruptible(async {
            tokio::select! {
                biased;
                ended = previewing => ended,
                ended = serving => ended,
                Err(failure) = self.keep_built(&project, &preview, &endpoint) => Err(failure),
            }
        });
        let outcome = outcome.await;
        tokio::join!(preview.close(), endpoint.close());
        outcome
    }

    /// While a build fails, the one before it goes on serving.
    async fn keep_built(
        &self,
        project: &Project,
        preview: &Preview,
        endpoint: &Endpoint,
    ) -> Result<Infallible, Failure> {
        warn(format_args!("Hosts can connect to {}, and stay through rebuilds.", endpoint.url));
        let (mut sources, mut running) = (Sources::watch(project)?, None);
        loop {
            preview.show_build(Build::Running);
            match project.build(&[]).await? {
                Ok(program) => {
                    sources.add_those_of(&program);
                    // A change that compiles to nothing new keeps the server, and what it holds.
                    let built = Some(modified(&program)?);
                    if std::mem::replace(&mut running, built) != built {
                        let target = self.target(project, &unlocked(program)?);
                        preview.connect_to(target.clone());
                        endpoint.connect_to(target);
                        warn(format_args!("running the new build of {}", project.bin));
                    }
                    preview.show_build(Build::Succeeded);
                }
                Err(BuildFailed(output)) => preview.show_build(Build::Failed { output }),
            }
            sources.changed().await;
        }
    }

    fn target(&self, project: &Project, program: &Path) -> Target {
        let target = Target::program(project.bin.clone(), program, &self.arguments);
        target.map_child(|child| child.show_stderr(true)).with_timeline()
    }
}

fn modified(program: &Path) -> Result<SystemTime, Failure> {
    let unreadable = |error| Failure::usage(format!("cannot read {}: {error}", program.display()));
    program.metadata().and_then(|it| it.modified()).map_err(unreadable)
}

/// On Windows, Cargo cannot replace a program that is running, so a copy runs.
fn unlocked(program: PathBuf) -> Result<PathBuf, Failure> {
    if !cfg!(windows) {
        return Ok(program);
    }
    let mut copies = (0..8).map(|number| program.with_extension(format!("dev{number}.exe")));
    let free = copies.find(|copy| std::fs::copy(&program, copy).is_ok());
    free.ok_or_else(|| Failure::usage(format!("cannot copy {}", program.display())))
}
