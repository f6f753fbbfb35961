//! The soak: tasks on three replicas that keep being killed, and an audit of what they did.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use mcpbelt_client::{Client, Detached, Http, TaskHandle};
use mcpbelt_conformance::Replica;
use mcpbelt_server::store::{self, Operator};
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use crate::stores::Stores;

const STEP_MILLIS: u32 = 250;
const KILL_EVERY: Duration = Duration::from_secs(2);

struct Job {
    task: TaskHandle,
    file: PathBuf,
    /// After each kill: the steps that the store had, and how many lines had been written by then.
    finished: Vec<(BTreeSet<u32>, usize)>,
}

pub async fn run(tasks: usize, kills: u32) -> Result<()> {
    let (program, stores) = (crate::server::task_server()?, Stores::new()?);
    println!(
        "| Store | Tasks right | Kills | Interruptions | Repeated steps | Finished steps run again \
         | Goes on after SIGKILL, s | After SIGTERM, s |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (name, address) in [("SQLite", stores.sqlite()), ("PostgreSQL", stores.postgres()?)] {
        let scratch = tempfile::tempdir()?;
        let start = || Replica::start(Command::new(&program), &[("MCPBELT_STORE", &address)]);
        let mut replicas = [start()?, start()?, start()?];
        let counts = soak(&mut replicas, &address, tasks, kills, scratch.path()).await?;
        let only = replicas.into_iter().next().context("there are three")?;
        let [killed, stopped] = takeovers(only, scratch.path()).await?.map(|it| it.as_secs_f64());
        let Audit { interruptions, repeated, run_again } = counts;
        println!(
            "| {name} | {tasks} | {kills} | {interruptions} | {repeated} | {run_again} | \
             {killed:.1} | {stopped:.1} |"
        );
        ensure!(run_again == 0, "finished steps were run again");
    }
    Ok(())
}

async fn begin(client: &Client, steps: u32, file: PathBuf) -> Result<Job> {
    let arguments = json!({"steps": steps, "millis": STEP_MILLIS, "file": file});
    match client.call_tool("count_steps", arguments).detach().await? {
        Detached::Task(task) => Ok(Job { task, file, finished: Vec::new() }),
        Detached::Finished(result) => bail!("no task was made: {}", result.text()),
    }
}

fn lines(file: &Path) -> Result<Vec<u32>> {
    let text = if file.exists() { std::fs::read_to_string(file)? } else { String::new() };
    Ok(text.lines().map(str::parse).collect::<Result<_, _>>()?)
}

#[derive(Default)]
struct Audit {
    interruptions: u64,
    repeated: u64,
    run_again: usize,
}

async fn soak(
    replicas: &mut [Replica; 3],
    address: &str,
    tasks: usize,
    kills: u32,
    scratch: &Path,
) -> Result<Audit> {
    // Long enough that the last kill still finds tasks running.
    let steps = 4 * kills;
    let clients =
        try_join_all(replicas.iter().map(|it| Client::connect(Http::new(it.url())))).await?;
    let begin = |at: usize| begin(&clients[at % 3], steps, scratch.join(at.to_string()));
    let mut jobs = try_join_all((0..tasks).map(begin)).await?;
    // Each is followed at the replica that made it, which is killed like the others.
    let results = tokio::spawn(try_join_all(jobs.iter().map(|job| job.task.wait().into_future())));

    let operator = Operator::new(store::open(address).await?);
    for landed in 0..kills {
        sleep(KILL_EVERY).await;
        ensure!(
            !results.is_finished(),
            "the tasks ended after {landed} kills: {:?}",
            results.await
        );
        replicas[RandomState::new().hash_one(landed) as usize % 3].restart()?;
        for job in &mut jobs {
            let task = operator.find(job.task.id()).await?.context("a task is lost")?;
            let stored = operator.inspect(&task).await?.steps;
            let stored = stored.iter().map(|step| step.parse()).collect::<Result<_, _>>()?;
            job.finished.push((stored, lines(&job.file)?.len()));
        }
    }

    let mut audit = Audit::default();
    for (job, result) in jobs.iter().zip(results.await??) {
        ensure!(result.text() == format!("Counted {steps} steps."), "wrong result: {result:?}");
        let written = lines(&job.file)?;
        let mut distinct = written.clone();
        distinct.dedup();
        ensure!(distinct == Vec::from_iter(0..steps), "wrong steps: {written:?}");
        // Its first claim and its ending make two epochs. Every other is a takeover.
        let interruptions =
            operator.find(job.task.id()).await?.context("a task is lost")?.epoch - 2;
        let repeated = (written.len() - distinct.len()) as u64;
        ensure!(repeated <= interruptions, "{interruptions} takeovers repeated this: {written:?}");
        audit.interruptions += interruptions;
        audit.repeated += repeated;
        for (stored, then) in &job.finished {
            audit.run_again += written[*then..].iter().filter(|step| stored.contains(step)).count();
        }
    }
    Ok(audit)
}

/// How long a task stands still when its only server is killed, and when it is asked to stop.
async fn takeovers(mut replica: Replica, scratch: &Path) -> Result<[Duration; 2]> {
    let client = Client::connect(Http::new(replica.url())).await?;
    let job = begin(&client, 1000, scratch.join("takeover")).await?;
    let next_line = async || {
        let before = lines(&job.file)?.len();
        while lines(&job.file)?.len() == before {
            sleep(Duration::from_millis(5)).await;
        }
        anyhow::Ok(())
    };
    let mut pauses = [Duration::ZERO; 2];
    for (signal, pause) in [Signal::KILL, Signal::TERM].into_iter().zip(&mut pauses) {
        next_line().await?;
        let start = Instant::now();
        replica.signal(signal)?;
        replica.wait()?;
        replica.restart()?;
        next_line().await?;
        *pause = start.elapsed();
    }
    Ok(pauses)
}
