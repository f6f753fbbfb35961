//! A worker is killed in the middle of a task, and another finishes it.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use flate2::write::GzEncoder;
use mcpbelt_client::{Client, Detached, Http};
use mcpbelt_server::store::{self, MemoryStore, Operator};
use serde_json::{Value, json};

use crate::process::Process;
use crate::show::{chapter, say};

pub const LONG_LOG: &str = "year.log.gz";

const LINES_PER_BLOCK: u64 = 10_000;

/// How long the analysis should take, on a machine of any speed.
const ANALYSIS: Duration = Duration::from_secs(4);

/// An analysis of this length takes far longer than making its task does.
const SAMPLE: Duration = Duration::from_millis(80);

/// What `client` says is shown. The waiting in between is done in silence, at `url`. Returns how
/// many lines the long log has.
pub async fn show(client: &Client, url: &str, folder: &Path) -> Result<u64> {
    chapter(
        "5. A task that outlives its worker",
        "Long work is answered with a task: an id by which the client asks again, at any instance. \
         Here A and B only store tasks, and a process apart from them, worker 1, runs them.",
    );
    let lines = write_long_log(folder).await?;
    let first = Process::worker(folder)?;
    let call = client.call_tool("summarize_logs", json!({"glob": LONG_LOG}));
    let Detached::Task(task) = call.detach().await? else { bail!("no task was made") };

    let line = first_checkpoint(folder, task.id()).await?;
    task.get().await?;
    drop(first);
    say(&format!(
        "Worker 1 is killed, with no chance to tidy up. Its checkpoints had passed line {line} of \
         {lines}. Worker 2 starts, takes the task when the lease on it has run out, and goes on from \
         the last checkpoint. The client notices nothing, and asks again."
    ));
    let _second = Process::worker(folder)?;
    let silent = Client::connect(Http::new(url)).await?;
    let summary: Value = silent.task(task.id()).wait().timeout(30 * ANALYSIS).structured().await?;
    task.get().await?;
    ensure!(summary["total"]["lines"] == lines, "the count is wrong: {summary}");
    say(&format!("Each of the {lines} lines was counted once."));
    Ok(lines)
}

/// Looks into the store, as an operator can, until the task has saved a line's number.
pub async fn first_checkpoint(folder: &Path, id: &str) -> Result<Value> {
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

/// Times some blocks of lines, and writes as many as make the analysis last. Returns the lines.
async fn write_long_log(folder: &Path) -> Result<u64> {
    let mut block = GzEncoder::new(Vec::new(), Default::default());
    for line in 0..LINES_PER_BLOCK {
        let event = if line % 100 == 0 { "ERROR payment timed out for" } else { "INFO paid" };
        writeln!(block, "2026-07-28T09:14:02Z {event} order {line}")?;
    }
    let (block, file) = (block.finish()?, folder.join(LONG_LOG));

    // For a client without the Tasks extension, the request ends as soon as its task does.
    let timer = Client::builder().capabilities(|it| it.extensions = None);
    let server = crate::server(folder)?.store(Arc::new(MemoryStore::default()));
    let timer = timer.connect(mcpbelt_client::InMemory::new(server.into_service())).await?;
    let time = async |blocks| {
        std::fs::write(&file, block.repeat(blocks))?;
        let start = Instant::now();
        timer.call_tool("summarize_logs", json!({"glob": LONG_LOG})).await?;
        anyhow::Ok(start.elapsed())
    };
    // The first call also lists the tools and starts the worker.
    time(1).await?;
    let mut sample = 1;
    while time(sample).await? < SAMPLE {
        sample *= 2;
    }
    let quickest = time(sample).await?.min(time(sample).await?);
    let blocks = (ANALYSIS.div_duration_f64(quickest) * sample as f64).ceil() as usize;
    std::fs::write(&file, block.repeat(blocks))?;
    Ok(blocks as u64 * LINES_PER_BLOCK)
}
