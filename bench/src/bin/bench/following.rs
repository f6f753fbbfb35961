//! What it costs that a request follows a task, and that an answer counts once.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use mcpbelt_client::protocol::ElicitResult;
use mcpbelt_client::{Client, Http};
use mcpbelt_conformance::Replica;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::stores::Stores;
use crate::{medians, server};

/// Calls in one run, one after another.
const CALLS: u32 = 200;

pub fn run(runs: u64) -> Result<()> {
    let program = server::task_server()?;
    server::pin_this_process()?;
    let (stores, scratch) = (Stores::new()?, tempfile::tempdir()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let postgres = stores.postgres()?;
    // Behind a proxy and with no store, the function runs inside the request.
    let settings = [
        ("MCPBELT_TRUST_PROXY", "true"),
        ("MCPBELT_STORE", &stores.sqlite()),
        ("MCPBELT_STORE", &postgres),
    ];
    let [inline, on_sqlite, on_postgres] = settings.map(|it| Subject::new(&runtime, &program, it));
    let subjects = [&inline?, &on_sqlite?, &on_postgres?];

    println!(
        "| ms a call | In the request | SQLite | More | PostgreSQL | More |\n|---|---|---|---|---|---|"
    );
    let count =
        |steps: u32| json!({"steps": steps, "millis": 0, "file": scratch.path().join("lines")});
    let greeting = json!({"name": "Ada"});
    for (name, tool, arguments) in [
        ("`continue_as_task`, and nothing else", "count_steps", &count(0)),
        ("The same with one step", "count_steps", &count(1)),
        ("The same with five steps", "count_steps", &count(5)),
        ("A call that neither asks nor becomes a task", "greet", &greeting),
    ] {
        let [none, sqlite, postgres] = medians(runs, subjects, |it| it.millis(tool, arguments))?;
        let (more, also) = (sqlite - none, postgres - none);
        println!("| {name} | {none:.2} | {sqlite:.2} | {more:.2} | {postgres:.2} | {also:.2} |");
    }

    // The worker's last writes have to be over.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let payment = json!({"file": scratch.path().join("payments")});
    for (name, tool, arguments) in
        [("A confirmed call", "pay_once", &payment), ("A plain call", "greet", &greeting)]
    {
        let before = stores.postgres_writes(&postgres)?;
        let millis = subjects[2].millis(tool, arguments)?;
        let writes = (stores.postgres_writes(&postgres)? - before) as f64 / f64::from(CALLS);
        println!("\n{name} takes {millis:.2} ms and {writes:.2} writes on PostgreSQL.");
    }
    Ok(())
}

struct Subject<'r> {
    runtime: &'r Runtime,
    client: Client,
    _replica: Replica,
}

impl<'r> Subject<'r> {
    fn new(runtime: &'r Runtime, program: &Path, setting: (&str, &str)) -> Result<Self> {
        let secret = ("MCPBELT_SECRET", "a secret so that sealing is measured too");
        let replica = Replica::start(server::on_server_core(program), &[setting, secret])?;
        let builder = Client::builder()
            .capabilities(|all| all.extensions = None)
            .on_question(async |_| Ok(ElicitResult::accept()));
        let client = runtime.block_on(builder.connect(Http::new(replica.url())))?;
        Ok(Self { runtime, client, _replica: replica })
    }

    fn millis(&self, tool: &str, arguments: &Value) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..CALLS {
            let result = self
                .runtime
                .block_on(self.client.call_tool(tool, arguments.clone()).into_future())?;
            ensure!(!result.failed(), "wrong result: {result:?}");
        }
        Ok(start.elapsed().as_secs_f64() * 1e3 / f64::from(CALLS))
    }
}
