//! The time spent waiting for a person, which no time-out counts: for the answer to a legacy server's
//! question, or for a login.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::wire::Wire;
use crate::{Limits, cancel, lock};

const NOTICEABLE: Duration = Duration::from_millis(10);

/// Adds up the time during which a login or a question is out whose own call is not parked.
#[derive(Default)]
pub(crate) struct Stopwatch(Mutex<Laps>);

#[derive(Default)]
struct Laps {
    open: usize,
    since: Option<Instant>,
    before: Duration,
}

pub(crate) struct TimerGuard(Arc<Stopwatch>);

impl Stopwatch {
    pub(crate) fn start(self: Arc<Self>) -> TimerGuard {
        let mut laps = lock(&self.0);
        laps.open += 1;
        laps.since.get_or_insert_with(Instant::now);
        drop(laps);
        TimerGuard(self)
    }

    pub(crate) fn total(&self) -> Duration {
        let laps = lock(&self.0);
        laps.before + laps.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Drop for TimerGuard {
    fn drop(&mut self) {
        let mut laps = lock(&self.0.0);
        laps.open -= 1;
        if laps.open == 0 {
            let lap = laps.since.take().map(|since| since.elapsed());
            laps.before += lap.unwrap_or_default();
        }
    }
}

/// Gives `work` this long, not counting the time that `wire` waits for a person.
pub(crate) async fn within<T>(
    wire: &dyn Wire,
    limits: &Limits,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, mut left, start) = (pin!(Some(work)), limit, wire.user_wait_time());
    loop {
        let before = wire.user_wait_time();
        if let Ok(output) = timeout(left, work.as_mut().as_pin_mut()?).await {
            return Some(output);
        }
        left = wire.user_wait_time() - before;
        if left < NOTICEABLE || before - start > limits.parked {
            cancel::as_timeout(|| work.set(None));
            return None;
        }
    }
}
