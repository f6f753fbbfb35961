//! The last chapter: a worker is killed in the middle of a task, and another finishes it.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use flate2::write::GzEncoder;
use mcpbelt_client::{Client, Detached, Http};
use mcpbelt_server::store::{self, Operator};
use serde_json::{Value, json};

use crate::show::{chapter, say};

/// The variable that makes this program a worker, for the folder that it names.
pub const WORKER: &str = "MCPBELT_TOUR_WORKER";

const LINES_PER_BLOCK: u64 = 10_000;

/// How long the analysis should take, on a machine of any speed.
const ANALYSIS: Duration = Duration::from_secs(4);

pub async fn work(folder: &Path) -> Result<()> {
    let server = crate::server(folder)?;
    // The tour holds the other end of stdin, so a worker never outlives it.
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(0)
    });
    Ok(server.work().await?)
}

/// A process that is killed, with no chance to tidy up, when this is dropped.
struct Worker(Child);

impl Worker {
    fn start(folder: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Self(command.env(WORKER, folder).stdin(Stdio::piped()).spawn()?))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What `client` says is shown. The waiting in between is done in silence, at `url`.
pub async fn show(client: &Client, url: &str, folder: &Path) -> Result<()> {
    chapter(
        "5. A task that outlives its worker",
        "Long work is answered with a task: an id by which the client asks again, at any instance. \
         Here A and B only store tasks, and a process apart from them, worker 1, runs them.",
    );
    let lines = write_long_log(folder).await?;
    let first = Worker::start(folder)?;
    let call = client.call_tool("summarize_logs", json!({"glob": "year.log.gz"}));
    let Detached::Task(task) = call.detach().await? else { bail!("no task was made") };

    let line = first_checkpoint(folder, task.id()).await?;
    task.get().await?;
    drop(first);
    say(&format!(
        "Worker 1 is killed, with no chance to tidy up. Its checkpoints had passed line {line} of \
         {lines}. Worker 2 starts, takes the task when the lease on it has run out, and goes on from \
         the last checkpoint. The client notices nothing, and asks again."
    ));
    let _second = Worker::start(folder)?;
    let silent = Client::connect(Http::new(url)).await?;
    let summary: Value = silent.task(task.id()).wait().timeout(30 * ANALYSIS).structured().await?;
    task.get().await?;
    ensure!(summary["total"]["lines"] == lines, "the count is wrong: {summary}");
    say(&format!("Each of the {lines} lines was counted once."));
    Ok(())
}

/// Looks into the store, as an operator can, until the task has saved a line's number.
async fn first_checkpoint(folder: &Path, id: &str) -> Result<Value> {
    let operator =
        Operator::new(store::open(&crate::store(folder)).await?).secret(crate::SECRET)?;
    loop {
        let Some(task) = operator.find(id).await?.filter(|task| !task.status.is_terminal()) else {
            bail!("the task ended before its worker could be killed");
        };
        if let Some(checkpoint) = operator.inspect(&task).await?.checkpoints.get("scan") {
            return Ok(checkpoint[0]["within"]["lines"].clone());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Times one block of lines, and writes as many as make the analysis last. Returns the lines.
async fn write_long_log(folder: &Path) -> Result<u64> {
    let mut block = GzEncoder::new(Vec::new(), Default::default());
    for line in 0..LINES_PER_BLOCK {
        let event = if line % 100 == 0 { "ERROR payment timed out for" } else { "INFO paid" };
        writeln!(block, "2026-07-28T09:14:02Z {event} order {line}")?;
    }
    let (block, file) = (block.finish()?, folder.join("year.log.gz"));
    std::fs::write(&file, &block)?;

    // For a client without the Tasks extension, the same function runs within the request.
    let inline = Client::builder().capabilities(|it| it.extensions = None);
    let server = crate::server(folder)?.role(mcpbelt_server::Role::Serve);
    let inline = inline.connect(mcpbelt_client::InMemory::new(server.into_service())).await?;
    let mut quickest = ANALYSIS;
    for _ in 0..3 {
        let start = Instant::now();
        inline.call_tool("summarize_logs", json!({"glob": "year.log.gz"})).await?;
        quickest = quickest.min(start.elapsed());
    }
    let blocks = ANALYSIS.div_duration_f64(quickest).ceil() as usize;
    std::fs::write(&file, block.repeat(blocks))?;
    Ok(blocks as u64 * LINES_PER_BLOCK)
}
