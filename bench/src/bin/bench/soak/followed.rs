//! The soak for clients without Tasks, half of them legacy, whose answers are all sent five times.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcpbelt_server::store::{Filter, Operator};
use serde_json::json;

use super::host::Host;
use super::{Audit, Deployment, Job, STEP_MILLIS, lines};

/// How many hosts keep paying, each one payment after another.
const PAYERS: usize = 4;
const PAYMENT_PAUSE: Duration = Duration::from_millis(100);

/// Confirmations whose effect is outside any step.
pub struct Payments {
    pub made: usize,
    pub repeated: usize,
}

pub async fn soak(
    deployment: &mut Deployment,
    calls: usize,
    kills: u32,
    scratch: &Path,
) -> Result<(Audit, Payments)> {
    let (steps, ports) = (deployment.steps_for(kills), deployment.ports());
    let count = |at: usize| {
        let arguments =
            json!({"steps": steps, "millis": STEP_MILLIS, "file": scratch.join(at.to_string())});
        std::thread::spawn(move || {
            let mut host =
                if at.is_multiple_of(2) { Host::modern(ports) } else { Host::legacy(ports)? };
            host.call("count_and_ask", arguments)
        })
    };
    let callers = Vec::from_iter((0..calls).map(count));
    let is_over = Arc::new(AtomicBool::new(false));
    let payers = Vec::from_iter((0..PAYERS).map(|payer| {
        let (files, is_over) = (scratch.join(format!("payer {payer}")), is_over.clone());
        std::thread::spawn(move || keep_paying(Host::modern(ports), &files, &is_over))
    }));

    let (store, mut jobs) = (deployment.store.clone(), BTreeMap::new());
    let (operator, all) =
        (Operator::new(store.clone()), Filter { limit: usize::MAX, ..Filter::default() });
    for (landed, kill_time) in (0..kills).zip(deployment.kill_times()) {
        kill_time.await;
        ensure!(!callers.iter().all(|it| it.is_finished()), "the calls ended after {landed} kills");
        deployment.kill()?;
        for task in store.list_tasks(&all).await? {
            let task = store.get_task(&task.id).await?.context("a task is lost")?;
            let inspection = operator.inspect(&task).await?;
            let file = PathBuf::from(inspection.arguments["file"].as_str().unwrap_or_default());
            let job = jobs.entry(task.id.clone()).or_insert_with(|| Job::new(task.id, file));
            job.note_finished(&inspection.steps)?;
        }
    }
    is_over.store(true, Ordering::Relaxed);

    for caller in callers {
        let text = caller.join().expect("a caller does not panic")?;
        ensure!(text == format!("Counted {steps} steps for Ada."), "wrong result: {text}");
    }
    let made = store.list_tasks(&all).await?.len();
    ensure!((made, jobs.len()) == (calls, calls), "{calls} calls have made {made} tasks");
    let mut audit = Audit::default();
    for job in jobs.values() {
        // Two claims, a question, its answer and the ending.
        audit.add(&operator, job, steps, 5).await?;
    }
    let mut payments = Payments { made: 0, repeated: 0 };
    for payer in payers {
        let Payments { made, repeated } = payer.join().expect("a payer does not panic")?;
        // It has one payment under way at a time.
        ensure!(repeated <= kills as usize, "{repeated} payments were repeated");
        (payments.made, payments.repeated) = (payments.made + made, payments.repeated + repeated);
    }
    Ok((audit, payments))
}

fn keep_paying(mut host: Host, files: &Path, is_over: &AtomicBool) -> Result<Payments> {
    let mut payments = Payments { made: 0, repeated: 0 };
    while !is_over.load(Ordering::Relaxed) {
        let (file, start) =
            (files.with_extension(payments.made.to_string()), std::time::Instant::now());
        let told = host.call("pay_once", json!({ "file": file }))?;
        let paid = lines(&file)?.len();
        ensure!(told == paid.to_string(), "{paid} payments were made, and the result says {told}");
        // Only a run that has died is repeated, and that is known only when its lease has run out.
        let was_taken_over = start.elapsed() > mcpbelt_server::Limits::default().task_lease;
        ensure!(paid == 1 || was_taken_over, "a payment was made {paid} times, with no kill");
        (payments.made, payments.repeated) = (payments.made + 1, payments.repeated + paid - 1);
        std::thread::sleep(PAYMENT_PAUSE);
    }
    Ok(payments)
}
