//! A tour of MCP 2026-07-28: instances of the log server, their workers and clients, and what they say.

mod balancer;
mod old_client;
mod process;
mod refund;
mod show;
mod takeover;

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use flate2::write::GzEncoder;
use mcpbelt_client::protocol::ElicitResult;
use mcpbelt_client::{Client, InMemory};
use mcpbelt_examples::logs;
use mcpbelt_server::{Role, Server};
use serde_json::json;

use crate::balancer::{Balancer, Shown};
use crate::show::{chapter, say};

/// A real one comes from `MCPBELT_SECRET`.
const SECRET: &str = "a secret that is only ever used for this tour";

#[tokio::main]
async fn main() -> Result<()> {
    if process::run_if_started().await? {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    write_logs(folder.path())?;
    let instances = [start(folder.path()).await?, start(folder.path()).await?];
    say(&format!(
        "Two instances of log-server serve one folder of logs: A at {} and B at {}. They share a \
         secret and a store for tasks, and no memory. Requests go to each in turn, as behind a load balancer.",
        instances[0], instances[1]
    ));

    chapter(
        "1. Discover",
        "There is no handshake and no session. Every request says in _meta which version it speaks \
         and what its client can do, so any instance can answer. The headers repeat parts of the \
         body, so that a proxy can route without reading it.",
    );
    let named = [("A", instances[0].clone()), ("B", instances[1].clone())];
    let client = Client::builder()
        .on_question(async |question| {
            say(&format!("The client asks its user: {} The user says yes.", question.params.message()));
            say(
                "The client sends the same call again, with the answer and the requestState, and it \
                 reaches the other instance. That one opens the state with the shared secret, and \
                 runs the tool's function again from the top. The list of files comes from the \
                 state, so the yes is for exactly what the user saw.",
            );
            Ok(ElicitResult::accept())
        })
        .connect(InMemory::new(Balancer::new(named, Shown::All).service()?))
        .await?;

    chapter(
        "2. List the tools",
        "Each tool has a JSON Schema, here derived from a Rust type and enforced on every call. \
         ttlMs and cacheScope say how long, and by whom, the list may be kept.",
    );
    client.tools().all().await?;

    chapter(
        "3. Search the logs",
        "This call asks for progress, so the reply is a stream of events that ends with the result. \
         The result is there twice: as text for a model, and as structuredContent for a program.",
    );
    let found = client.call_tool("search_logs", json!({"pattern": "timed out"})).await?;
    ensure!(!found.failed(), "the search failed: {}", found.text());

    chapter(
        "4. Archive, after a confirmation",
        "A server never sends a request. To ask something, it replies `input_required` with its \
         questions, and forgets the call. What it has done so far travels in requestState: \
         encrypted, short-lived, and good only for this tool with these arguments.",
    );
    client.call_tool("archive_logs", json!({"glob": "*.log.1"})).await?;
    let exists = |name| folder.path().join(name).exists();
    ensure!(exists("shop.log.1.gz") && !exists("shop.log.1"), "the file was not archived");

    say("One instance asked, the other acted, and shop.log.1 is now shop.log.1.gz.");

    let lines = takeover::show(&client, &instances[0], folder.path()).await?;
    old_client::show(folder.path(), lines).await?;
    refund::show(folder.path()).await?;

    chapter(
        "Done",
        "Each of these tools is one plain async function: see archive.rs and summary.rs in \
         examples/src/logs, then docs/quick-start.md.",
    );
    Ok(())
}

fn store(folder: &Path) -> String {
    format!("sqlite:{}", folder.join(".tasks.sqlite").display())
}

/// The log server, as the instances and the workers all run it.
fn server(folder: &Path) -> Result<Server> {
    let server = logs::server(folder)?.secret(SECRET)?.store_at(&store(folder))?;
    // Ten seconds by default, which is long to watch.
    Ok(server.limits(|limits| limits.task_lease = Duration::from_secs(2)))
}

/// Starts an instance on a free port, and returns its URL.
async fn start(folder: &Path) -> Result<String> {
    let (listener, url) = listen()?;
    tokio::spawn(server(folder)?.role(Role::Serve).serve(listener));
    Ok(url)
}

/// A free port, and the URL of an endpoint on it.
fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    Ok((listener, url))
}

fn write_logs(folder: &Path) -> Result<()> {
    std::fs::write(
        folder.join("shop.log"),
        "2026-07-28T09:14:02Z INFO order 1043 paid\n2026-07-28T09:14:09Z ERROR payment timed out\n",
    )?;
    std::fs::write(
        folder.join("shop.log.1"),
        "2026-07-27T08:00:00Z INFO health check ok\n".repeat(500),
    )?;
    let mut oldest =
        GzEncoder::new(std::fs::File::create(folder.join("shop.log.2.gz"))?, Default::default());
    oldest.write_all(b"2026-07-26T22:41:37Z WARN stock query timed out\n")?;
    Ok(oldest.try_finish()?)
}
