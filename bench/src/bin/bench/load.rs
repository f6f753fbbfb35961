//! What must not grow with what is already there, and what must not hold up other callers. Each
//! figure stands beside the small case.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpbelt_client::protocol::{SubscriptionFilter, TaskStatus};
use mcpbelt_client::{Client, Detached, Http, TaskHandle};
use mcpbelt_conformance::Replica;
use mcpbelt_server::store::{self, NewTask, Row, Update};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::server::{self, Server};
use crate::stores::Stores;

pub async fn run() -> Result<()> {
    let (program, stress) =
        (server::task_server()?, server::build("../conformance", "stress-server")?);
    let stores = Stores::new()?;
    println!("| Measure | Small | Large |\n|---|---|---|");
    let row =
        |name: &str, [small, large]: [f64; 2]| println!("| {name} | {small:.2} | {large:.2} |");
    for (name, address) in [("SQLite", stores.sqlite()), ("PostgreSQL", stores.postgres()?)] {
        let figures = creation(&program, &address).await?;
        row(&format!("A new task on {name}, with none and with 9,000 queued, mean ms"), figures);
    }
    let beside_sweep = creation_beside_sweep(&program, &stores.sqlite()).await?;
    row(
        "A new task on SQLite, idle and while 50 tasks of 20,000 steps are swept, worst ms",
        beside_sweep,
    );
    let watching = watching(&program, &stores.postgres()?).await?;
    row(
        "A server with none and with 50 subscriptions of 1,000 sleeping tasks, % of a core",
        watching,
    );
    row(
        "`/healthz`, idle and beside two calls of 600,000 items against 500 constants, worst ms",
        validation(&stress).await?,
    );
    for (name, item, count) in [
        ("numbers", json!(7), 150_000),
        ("tiny objects", json!({"": 0}), 20_000),
        ("words", json!("word"), 50_000),
    ] {
        let [small, large] =
            [cost(&stress, &item, count).await?, cost(&stress, &item, 10 * count).await?];
        row(
            &format!("A call of {count} {name} and of ten times as many, CPU ms"),
            [small[0], large[0]],
        );
        row("The same, MiB", [small[1], large[1]]);
    }
    takeover(&program, &stores.sqlite()).await
}

async fn connect(url: String) -> Result<Client> {
    Ok(Client::connect(Http::new(url)).await?)
}

fn on_store(program: &Path, address: &str, role: &str) -> Result<Replica> {
    Replica::start(Command::new(program), &[("MCPBELT_STORE", address), ("MCPBELT_ROLE", role)])
}

async fn begin(client: &Client, tool: &str, arguments: Value) -> Result<TaskHandle> {
    match client.call_tool(tool, arguments).detach().await? {
        Detached::Task(task) => Ok(task),
        Detached::Finished(result) => anyhow::bail!("no task was made: {}", result.text()),
    }
}

async fn begin_sleepers(client: &Client, count: usize) -> Result<Vec<TaskHandle>> {
    let all =
        stream::iter(0..count).map(|_| begin(client, "slow_compute", json!({"seconds": 3600})));
    all.buffer_unordered(32).try_collect().await
}

async fn millis<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let start = Instant::now();
    work.await.map(|_| start.elapsed().as_secs_f64() * 1e3)
}

async fn creation(program: &Path, address: &str) -> Result<[f64; 2]> {
    const TIMED: u32 = 400;
    let replica = on_store(program, address, "serve")?;
    let client = connect(replica.url()).await?;
    let mean = async || {
        let mut total = 0.0;
        for _ in 0..TIMED {
            total += millis(begin_sleepers(&client, 1)).await?;
        }
        anyhow::Ok(total / f64::from(TIMED))
    };
    let empty = mean().await?;
    begin_sleepers(&client, 9_000 - TIMED as usize).await?;
    Ok([empty, mean().await?])
}

fn steps(count: usize) -> Vec<Row> {
    let step = |step: usize| Row {
        // Scattered, as digests are.
        key: format!("{:016x}{step:027}", fastrand::u64(..)),
        value: json!([1, ["step", step.to_string(), null]]).to_string(),
    };
    (0..count).map(step).collect()
}

async fn creation_beside_sweep(program: &Path, address: &str) -> Result<[f64; 2]> {
    let store = store::open(address).await?;
    for id in 0..50 {
        let task = NewTask {
            id: id.to_string(),
            deployment: "expired".into(),
            tool: "count_steps".into(),
            owner: None,
            ttl: Duration::from_millis(1),
            rows: steps(20_000),
            deployment_quota: 100,
            owner_quota: 100,
        };
        store.create_task(&task).await?;
    }
    let replica = on_store(program, address, "serve")?;
    let client = connect(replica.url()).await?;
    let one = async || {
        sleep(Duration::from_millis(20)).await;
        millis(begin_sleepers(&client, 1)).await
    };
    let (mut idle, mut busy) = (0.0_f64, 0.0_f64);
    for _ in 0..100 {
        idle = idle.max(one().await?);
    }
    let (home, mut sweeper) = (tempfile::tempdir()?, Command::new(program));
    sweeper.env_clear().env("HOME", home.path()).env("RUST_LOG", "error");
    sweeper.envs([
        ("MCPBELT_STORE", address),
        ("MCPBELT_ROLE", "drain"),
        ("MCPBELT_DEPLOYMENT", "sweeper"),
    ]);
    let mut sweeper = mcpbelt_conformance::Running(sweeper.spawn()?);
    while sweeper.try_wait()?.is_none() {
        busy = busy.max(one().await?);
    }
    ensure!(sweeper.wait()?.success() && store.sweep(1).await? == 0, "the sweep did not finish");
    Ok([idle, busy])
}

async fn watching(program: &Path, address: &str) -> Result<[f64; 2]> {
    const WATCHED: Duration = Duration::from_secs(20);
    let mut command = Command::new(program);
    let server =
        Server::start(command.env_clear().env("RUST_LOG", "error").env("MCPBELT_STORE", address))?;
    let client = connect(server.url()).await?;
    let ids =
        Vec::from_iter(begin_sleepers(&client, 1000).await?.iter().map(|it| it.id().to_owned()));
    let share = async || {
        let before = server.cpu_time()?;
        sleep(WATCHED).await;
        anyhow::Ok((server.cpu_time()? - before).as_secs_f64() / WATCHED.as_secs_f64() * 100.0)
    };
    sleep(Duration::from_secs(3)).await;
    let alone = share().await?;
    let subscribe = async |_| {
        let mut changes = client.listen(SubscriptionFilter::new().task_ids(ids.clone())).await?;
        // Each task is first sent as it is.
        ensure!((&mut changes).take(ids.len()).count().await == ids.len(), "a subscription ended");
        Ok(changes)
    };
    let _subscriptions = try_join_all((0..50).map(subscribe)).await?;
    Ok([alone, share().await?])
}

fn heavy(program: &Path, home: &Path) -> Result<Server> {
    Server::start(
        Command::new(program).arg("heavy").env_clear().env("HOME", home).env("RUST_LOG", "error"),
    )
}

async fn validation(program: &Path) -> Result<[f64; 2]> {
    let home = tempfile::tempdir()?;
    let server = heavy(program, home.path())?;
    let (client, address) = (connect(server.url()).await?, server.address);
    let probe = move |seconds| {
        tokio::task::spawn_blocking(move || {
            let (end, mut worst) = (Instant::now() + Duration::from_secs(seconds), Duration::ZERO);
            while Instant::now() < end {
                let (start, mut socket) = (Instant::now(), std::net::TcpStream::connect(address)?);
                std::io::Write::write_all(&mut socket, b"GET /healthz HTTP/1.0\r\n\r\n")?;
                ensure!(std::io::read_to_string(socket)?.ends_with("ok\n"), "it is not healthy");
                worst = worst.max(start.elapsed());
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(worst.as_secs_f64() * 1e3)
        })
    };
    let (idle, busy) = (probe(2).await??, probe(6));
    let choose =
        |_| client.call_tool("choose", json!({"choices": vec![499; 600_000]})).into_future();
    for result in try_join_all((0..2).map(choose)).await? {
        ensure!(result.text() == "600000", "wrong result: {result:?}");
    }
    Ok([idle, busy.await??])
}

/// CPU milliseconds and MiB, beyond those of a server that has had one small call.
async fn cost(program: &Path, item: &Value, count: usize) -> Result<[f64; 2]> {
    const CALLS: u32 = 5;
    let home = tempfile::tempdir()?;
    let server = heavy(program, home.path())?;
    let client = connect(server.url()).await?;
    let call = async |count| {
        let result =
            client.call_tool("sleep", json!({"amount": 0, "items": vec![item; count]})).await?;
        ensure!(result.text() == "Slept.", "wrong result: {result:?}");
        Ok(())
    };
    call(1).await?;
    let (cpu, mib) = (server.cpu_time()?, server.peak_mib()?);
    for _ in 0..CALLS {
        call(count).await?;
    }
    Ok([
        (server.cpu_time()? - cpu).as_secs_f64() * 1e3 / f64::from(CALLS),
        server.peak_mib()? - mib,
    ])
}

/// One worker comes to tasks whose journals together are many times its memory.
async fn takeover(program: &Path, address: &str) -> Result<()> {
    const TASKS: usize = 200;
    const DONE: usize = 25_000;
    const LEFT: usize = 5;
    let (scratch, front) = (tempfile::tempdir()?, on_store(program, address, "serve")?);
    let (client, store) = (connect(front.url()).await?, store::open(address).await?);
    let mut tasks = Vec::new();
    for at in 0..TASKS {
        let arguments = json!({"steps": DONE + LEFT, "millis": 100, "file": scratch.path().join(at.to_string())});
        let task = begin(&client, "count_steps", arguments).await?;
        let record =
            store.get_task(task.id()).await?.ok_or_else(|| anyhow::anyhow!("a task is lost"))?;
        let handed_over =
            Update::new(&record, Some(Duration::ZERO)).with_transition(TaskStatus::Working, None);
        ensure!(
            store.update_task(&Update { rows: steps(DONE), ..handed_over }).await?,
            "a task has changed"
        );
        tasks.push(task);
    }
    let (log, start, mut command) =
        (scratch.path().join("log"), Instant::now(), Command::new(program));
    command.env_clear().env("MCPBELT_STORE", address).stderr(std::fs::File::create(&log)?);
    let worker = Server::start(&mut command)?;
    for result in try_join_all(tasks.iter().map(|task| task.wait().into_future())).await? {
        ensure!(
            result.text() == format!("Counted {} steps.", DONE + LEFT),
            "wrong result: {result:?}"
        );
    }
    let lines = |at: usize| {
        anyhow::Ok(std::fs::read_to_string(scratch.path().join(at.to_string()))?.lines().count())
    };
    let repeated = (0..TASKS).map(lines).sum::<Result<usize>>()? - TASKS * LEFT;
    let lost = std::fs::read_to_string(log)?.matches("from a worker that was lost").count();
    let (seconds, mib) = (start.elapsed().as_secs(), worker.peak_mib()?);
    println!(
        "\nA worker finishes {TASKS} tasks of {DONE} steps in {seconds} s and {mib:.0} MiB. It loses \
         {lost} leases and repeats {repeated} steps."
    );
    ensure!(lost + repeated == 0, "it has lost leases to itself");
    Ok(())
}
