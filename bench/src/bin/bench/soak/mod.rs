//! The soak: tasks on three replicas that keep being killed, and an audit of what they did.

mod deployment;
pub mod events;
mod followed;
mod host;
pub mod upgrade;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
pub use deployment::StoreKind;
use deployment::{Deployment, Servers};
use futures_util::future::try_join_all;
use mcpbelt_client::{Client, Detached, Http, TaskHandle};
use mcpbelt_conformance::Replica;
use mcpbelt_server::store::Operator;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

const STEP_MILLIS: u32 = 250;

struct Job {
    id: String,
    file: PathBuf,
    /// After each kill: the steps that the store had, and how many lines had been written by then.
    finished: Vec<(BTreeSet<u32>, usize)>,
}

impl Job {
    fn new(id: String, file: PathBuf) -> Self {
        Self { id, file, finished: Vec::new() }
    }

    fn note_finished(&mut self, stored: &[String]) -> Result<()> {
        let stored = stored.iter().map(|step| step.parse()).collect::<Result<_, _>>()?;
        self.finished.push((stored, lines(&self.file)?.len()));
        Ok(())
    }
}

pub async fn run(program: &Path, stores: &[StoreKind], tasks: usize, kills: u32) -> Result<()> {
    let columns = "| Kills | Interruptions | Repeated steps | Finished steps run again |";
    println!("| Store | Tasks right {columns} Goes on after SIGKILL, s | After SIGTERM, s |");
    println!("|---|---|---|---|---|---|---|---|");
    for kind in stores {
        let (scratch, mut deployment) =
            (tempfile::tempdir()?, Deployment::start(*kind, program, &[]).await?);
        let audit = soak(&mut deployment, tasks, kills, scratch.path()).await?;
        let mut pauses = [String::new(), String::new()];
        if let Servers::Processes(replicas) = &mut deployment.servers {
            let [only, others @ ..] = &mut **replicas;
            others.iter_mut().try_for_each(Replica::kill)?;
            pauses =
                takeovers(only, scratch.path()).await?.map(|it| format!("{:.1}", it.as_secs_f64()));
        }
        println!("| {} | {tasks} | {kills} | {audit} | {} |", kind.name(), pauses.join(" | "));
        ensure!(audit.run_again == 0, "finished steps were run again");
    }

    println!("\n| Store | Calls right {columns} Payments | Repeated payments |");
    println!("|---|---|---|---|---|---|---|---|");
    for kind in stores {
        let (scratch, mut deployment) =
            (tempfile::tempdir()?, Deployment::start(*kind, program, &[]).await?);
        let (audit, followed::Payments { made, repeated }) =
            followed::soak(&mut deployment, tasks, kills, scratch.path()).await?;
        println!("| {} | {tasks} | {kills} | {audit} | {made} | {repeated} |", kind.name());
        ensure!(audit.run_again == 0, "finished steps were run again");
    }
    Ok(())
}

async fn begin(client: &Client, steps: u32, file: PathBuf) -> Result<(TaskHandle, Job)> {
    let arguments = json!({"steps": steps, "millis": STEP_MILLIS, "file": file});
    match client.call_tool("count_steps", arguments).detach().await? {
        Detached::Task(task) => Ok((task.clone(), Job::new(task.id().into(), file))),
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

impl Audit {
    /// Checks what a task has written. Without a takeover it would have had `usual_epochs`.
    async fn add(
        &mut self,
        operator: &Operator,
        job: &Job,
        steps: u32,
        usual_epochs: u64,
    ) -> Result<()> {
        let written = lines(&job.file)?;
        let mut distinct = written.clone();
        distinct.dedup();
        ensure!(distinct == Vec::from_iter(0..steps), "wrong steps: {written:?}");
        let interruptions =
            operator.find(&job.id).await?.context("a task is lost")?.epoch - usual_epochs;
        let repeated = (written.len() - distinct.len()) as u64;
        ensure!(repeated <= interruptions, "{interruptions} takeovers repeated this: {written:?}");
        self.interruptions += interruptions;
        self.repeated += repeated;
        for (stored, then) in &job.finished {
            self.run_again += written[*then..].iter().filter(|step| stored.contains(step)).count();
        }
        Ok(())
    }
}

/// As three cells of a table.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} | {} | {}", self.interruptions, self.repeated, self.run_again)
    }
}

async fn soak(
    deployment: &mut Deployment,
    tasks: usize,
    kills: u32,
    scratch: &Path,
) -> Result<Audit> {
    let steps = deployment.steps_for(kills);
    let connect = |port| Client::connect(Http::new(format!("http://127.0.0.1:{port}/mcp")));
    let clients = try_join_all(deployment.ports().map(connect)).await?;
    let begin = |at: usize| begin(&clients[at % 3], steps, scratch.join(at.to_string()));
    let (tasks, mut jobs): (Vec<_>, Vec<_>) =
        try_join_all((0..tasks).map(begin)).await?.into_iter().unzip();
    // Each is followed at the replica that made it, which is killed like the others.
    let results = tokio::spawn(try_join_all(tasks.iter().map(|task| task.wait().into_future())));

    let operator = Operator::new(deployment.store.clone());
    for (landed, kill_time) in (0..kills).zip(deployment.kill_times()) {
        kill_time.await;
        ensure!(
            !results.is_finished(),
            "the tasks ended after {landed} kills: {:?}",
            results.await?.err()
        );
        deployment.kill()?;
        for job in &mut jobs {
            let task = operator.find(&job.id).await?.context("a task is lost")?;
            job.note_finished(&operator.inspect(&task).await?.steps)?;
        }
    }

    let mut audit = Audit::default();
    for (job, result) in jobs.iter().zip(results.await??) {
        ensure!(result.text() == format!("Counted {steps} steps."), "wrong result: {result:?}");
        // Its first claim and its ending.
        audit.add(&operator, job, steps, 2).await?;
    }
    Ok(audit)
}

/// How long a task stands still when its only server is killed, and when it is asked to stop.
async fn takeovers(replica: &mut Replica, scratch: &Path) -> Result<[Duration; 2]> {
    let client = Client::connect(Http::new(replica.url())).await?;
    let (_, job) = begin(&client, 1000, scratch.join("takeover")).await?;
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
