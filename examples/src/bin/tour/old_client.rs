//! A client of the legacy era finishes long work, although the replica that it began on is killed.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mcpbelt_client::protocol::{CallToolResult, Outcome};
use mcpbelt_client::{Client, Era, InMemory};
use serde_json::{Value, json};

use crate::balancer::{Balancer, Shown};
use crate::process::Process;
use crate::show::{chapter, say};
use crate::takeover::{LONG_LOG, first_checkpoint};

const PATIENCE: Duration = Duration::from_secs(120);

pub async fn show(folder: &Path, lines: u64) -> Result<()> {
    chapter(
        "6. Long work for an old client",
        "Most hosts have no Tasks extension, and give up on a call after 60 seconds. The same \
         function still becomes a task, and their request follows it. After a while, here one \
         second, the result tells the model to call wait_for_task. C and D are two new replicas, \
         and this client speaks 2025-11-25.",
    );
    let (first, first_url) = Process::replica(folder)?;
    let balancer = Balancer::new([("C", first_url)], Shown::Calls);
    let client = Client::builder().era(Era::Legacy);
    let client = client.connect(InMemory::new(balancer.service()?)).await?;
    let mut result = call(&client, "summarize_logs", json!({ "glob": LONG_LOG })).await?;
    let task = result.unfinished().context("the work ended before its replica could be killed")?;

    first_checkpoint(folder, &task.task_id).await?;
    drop(first);
    say("Replica C, which took the call and runs its task, is killed. The model does as it was \
         told, and its calls reach D, which takes the task over. Only the last is shown.");
    let ((_second, second_url), start) = (Process::replica(folder)?, Instant::now());
    balancer.send_to(("D", second_url));
    balancer.show(Shown::FinishedCalls);
    while let Some(task) = result.unfinished() {
        ensure!(start.elapsed() < PATIENCE, "the task did not end");
        result = call(&client, &task.tools.wait, task.arguments().into()).await?;
    }
    let summary = result.structured_content.unwrap_or_default();
    ensure!(summary["total"]["lines"] == lines, "the count is wrong: {summary}");
    say(&format!(
        "The old client has the whole result, with each of the {lines} lines counted once."
    ));
    Ok(())
}

/// One request, as a host makes it. Awaiting the call would call `wait_for_task` unseen.
async fn call(client: &Client, tool: &str, arguments: Value) -> Result<CallToolResult> {
    match client.call_tool(tool, arguments).round().await? {
        Outcome::Complete(result) => Ok(result),
        _ => bail!("`{tool}` gave no result"),
    }
}
