//! Deleting what has expired, in batches that keep nobody waiting and fit on a disk that is nearly full.

use std::time::Duration;

use crate::handler::HandlerEnv;
use crate::store::{OpenStore, StoreError};

pub(super) const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// A batch's rows. It shrinks when one fails or is slow, and grows when one is quick.
const FIRST_BATCH: usize = 500;
const SMALLEST_BATCH: usize = 1;
const LARGEST_BATCH: usize = 8_000;

const QUICK: Duration = Duration::from_millis(50);
const SLOW: Duration = Duration::from_millis(200);

/// Sweeps until nothing is left, or `is_over`. It fails once even the smallest batch has.
pub(super) async fn sweep(
    HandlerEnv { services, store, .. }: &HandlerEnv,
    open: &OpenStore,
    is_over: impl Fn() -> bool,
) -> Result<(), StoreError> {
    let (mut batch, mut ceiling) = (FIRST_BATCH, LARGEST_BATCH);
    loop {
        let start = services.runtime.now();
        let swept = store.try_call(open.store.sweep(batch)).await;
        let took = services.runtime.now().duration_since(start).unwrap_or_default();
        match swept {
            Ok(0) => return Ok(()),
            Ok(_) if took > SLOW => batch = (batch / 2).max(SMALLEST_BATCH),
            Ok(_) if took < QUICK => batch = (batch * 2).min(ceiling),
            Ok(_) => {}
            Err(error) if batch == SMALLEST_BATCH => {
                return Err(error.during("delete what has expired"));
            }
            Err(_) => {
                batch = (batch / 8).max(SMALLEST_BATCH);
                ceiling = batch;
            }
        }
        if is_over() {
            return Ok(());
        }
        // Others get at least half of the store's time.
        services.runtime.sleep(took.min(SLOW)).await;
    }
}
