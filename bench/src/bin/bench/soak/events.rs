//! The soak of events: subscribers in every mode, replicas that are killed, and a receiver that goes down.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use mcpbelt_conformance::ticks::{Audience, Audit, SETTINGS};
use tokio::task::block_in_place;

use super::deployment::{Deployment, StoreKind};

const BATCH: usize = 25;
const PATIENCE: Duration = Duration::from_mins(20);

pub async fn run(program: &Path, stores: &[StoreKind], events: usize, kills: u32) -> Result<()> {
    println!(
        "| Store | Events | Kills | Receiver down, s | Emitted again | Webhooks repeated | All in after, s |"
    );
    println!("|---|---|---|---|---|---|---|");
    for kind in stores {
        let mut deployment = Deployment::start(*kind, program, &SETTINGS).await?;
        let urls = deployment.ports().map(|port| format!("http://127.0.0.1:{port}/mcp"));
        let mut audience = Audience::gather(urls.into()).await?;
        let mut down = [Instant::now(); 2];
        for (kill, kill_time) in (0..kills).zip(deployment.kill_times()) {
            for (at, is_up) in [(kills / 4, false), (kills / 2, true)] {
                if kill == at {
                    audience.set_receiver_up(is_up).await?;
                    down[usize::from(is_up)] = Instant::now();
                }
            }
            kill_time.await;
            // The kill comes in the middle of this round's emits, and of their deliveries.
            let share = |kill: u32| events * kill as usize / kills as usize;
            let (first, end) = (share(kill), share(kill + 1));
            let middle = first.midpoint(end);
            emit(&audience, first..middle).await?;
            let emitting = emit(&audience, middle..end);
            let killing = async {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..40))).await;
                block_in_place(|| deployment.kill())
            };
            tokio::try_join!(emitting, killing)?;
        }
        let emitted = Instant::now();
        let Audit { stored, repeated_webhooks } = audience.audit(events, PATIENCE).await?;
        let (down, after) = ((down[1] - down[0]).as_secs(), emitted.elapsed().as_secs());
        let (store, again) = (kind.name(), stored - events);
        println!(
            "| {store} | {events} | {kills} | {down} | {again} | {repeated_webhooks} | {after} |"
        );
    }
    Ok(())
}

async fn emit(audience: &Audience, numbers: std::ops::Range<usize>) -> Result<()> {
    for first in numbers.clone().step_by(BATCH) {
        audience.emit(first, BATCH.min(numbers.end - first)).await?;
    }
    Ok(())
}
