//! The tour starts itself again, as a worker or a replica that it can kill.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

/// The variables that make this program one or the other, for the folder that they name.
const WORKER: &str = "MCPBELT_TOUR_WORKER";
const REPLICA: &str = "MCPBELT_TOUR_REPLICA";

/// 45 seconds by default, which is long to watch.
const TASK_WAIT: Duration = Duration::from_secs(1);

/// A process that is killed, with no chance to tidy up, when this is dropped.
pub struct Process(Child);

impl Process {
    /// One that only runs tasks.
    pub fn worker(folder: &Path) -> Result<Self> {
        Self::start(WORKER, folder)
    }

    /// One that serves requests and runs tasks, and its URL.
    pub fn replica(folder: &Path) -> Result<(Self, String)> {
        let mut replica = Self::start(REPLICA, folder)?;
        let stdout = replica.0.stdout.take().context("it has no stdout")?;
        let url = BufReader::new(stdout).lines().next().context("it did not start")??;
        Ok((replica, url))
    }

    fn start(role: &str, folder: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Self(command.env(role, folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Does the job of a [`Process`], and returns whether this is one.
pub async fn run_if_started() -> Result<bool> {
    let [worker, replica] = [WORKER, REPLICA].map(std::env::var_os);
    let Some(folder) = worker.as_ref().or(replica.as_ref()) else { return Ok(false) };
    let server = crate::server(Path::new(folder))?;
    // The tour holds the other end of stdin, so this never outlives it.
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(0)
    });
    if worker.is_some() {
        server.work().await?;
    } else {
        let (listener, url) = crate::listen()?;
        println!("{url}");
        server.task_wait(TASK_WAIT).serve(listener).await?;
    }
    Ok(true)
}
