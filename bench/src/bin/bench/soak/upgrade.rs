//! A rolling deploy from an earlier release, with both on one PostgreSQL and tasks in flight.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mcpbelt_client::protocol::ElicitResult;
use mcpbelt_client::{Client, Detached, Http};
use mcpbelt_conformance::Replica;
use mcpbelt_server::store::{self, Operator};
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::{Audit, Job, STEP_MILLIS, begin};
use crate::stores::Stores;

const SECRET: &str = "a made-up secret that the replicas share";
const KEY: &str = "a-made-up-key-of-more-than-32-characters";
const STEPS: u32 = 60;
const TASKS_AT_A_TIME: usize = 10;

pub async fn run(previous: &Path, current: &Path) -> Result<()> {
    let (stores, scratch) = (Stores::new()?, tempfile::tempdir()?);
    let (address, keys) = (stores.postgres()?, format!("ada={KEY}"));
    let settings = [
        ("MCPBELT_STORE", &*address),
        ("MCPBELT_DEPLOYMENT", "rolling"),
        ("MCPBELT_SECRET", SECRET),
        ("MCPBELT_API_KEYS", &keys),
    ];
    let start = |program| Replica::start(Command::new(program), &settings);
    let operator = async || anyhow::Ok(Operator::new(store::open(&address).await?).secret(SECRET)?);
    let mut replicas = [start(previous)?, start(previous)?, start(previous)?];

    let (mut jobs, mut asking) = (Vec::new(), Vec::new());
    let mut begin_on_each = async |replicas: &[Replica; 3], jobs: &mut Vec<Job>| {
        for replica in replicas {
            let client = client(replica).await?;
            for _ in 0..TASKS_AT_A_TIME {
                let file = scratch.path().join(jobs.len().to_string());
                jobs.push(begin(&client, STEPS, file).await?.1);
            }
            let file = scratch.path().join(format!("asking {}", asking.len()));
            let arguments = json!({"steps": 4, "millis": STEP_MILLIS, "file": file});
            match client.call_tool("count_and_ask", arguments).detach().await? {
                Detached::Task(task) => asking.push(task.id().to_owned()),
                Detached::Finished(result) => bail!("no task was made: {}", result.text()),
            }
        }
        Ok(())
    };
    for (at, signal) in [Signal::TERM, Signal::KILL, Signal::TERM].into_iter().enumerate() {
        begin_on_each(&replicas, &mut jobs).await?;
        sleep(Duration::from_secs(3)).await;
        replicas[at].signal(signal)?;
        replicas[at].wait()?;
        replicas[at] = start(current)?;
        // Only now, so that it is a new replica that migrates the tables.
        let operator = operator().await?;
        for job in &mut jobs {
            let Some(record) = operator.find(&job.id).await? else { bail!("a task is lost") };
            job.note_finished(&operator.inspect(&record).await?.steps)?;
        }
    }

    let (client, mut audit) = (client(&replicas[0]).await?, Audit::default());
    let operator = operator().await?;
    for job in &jobs {
        let result = client.task(&job.id).wait().await?.text();
        ensure!(result == format!("Counted {STEPS} steps."), "wrong result: {result}");
        audit.add(&operator, job, STEPS, 2).await?;
    }
    for id in &asking {
        let result = client.task(id).wait().await?.text();
        ensure!(result == "Counted 4 steps for Ada.", "wrong result: {result}");
    }
    println!(
        "| Tasks right | Of those, with a question open | Interruptions | Repeated steps | Finished steps run again |"
    );
    println!(
        "|---|---|---|---|---|\n| {} | {} | {audit} |",
        jobs.len() + asking.len(),
        asking.len()
    );
    ensure!(audit.run_again == 0, "finished steps were run again");
    Ok(())
}

async fn client(replica: &Replica) -> Result<Client> {
    let ada = Client::builder().on_question(async |question| match question.key.as_str() {
        "who" => Ok(ElicitResult::submit(json!({"name": "Ada"}))?),
        _ => Ok(ElicitResult::accept()),
    });
    let server = Http::new(replica.url()).header("Authorization", format!("Bearer {KEY}"));
    Ok(ada.connect(server).await?)
}
