//! Sleeping, which in a task holds no worker and outlasts any.

use std::fmt::Display;
use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use super::Kind;
use super::round::Withdraw;
use crate::{Context, ToolError};

/// A shorter sleep costs less than a replay would.
const WORTH_YIELDING: Duration = Duration::from_secs(1);

/// A longer sleep is cut to this, which any clock can count to.
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

impl Context {
    /// Waits until `duration` after the call first came here, however often it runs again.
    ///
    /// A task gives up its worker meanwhile, and wakes on any replica up to a second late. While
    /// one of its questions is open it does not wake at all: the task's TTL is their time-out.
    /// Steps beside it keep the task on its worker, and any other work beside it is dropped.
    /// Without a task, this is an ordinary timer. `key` may be used again, as in a loop.
    pub async fn sleep(&self, key: impl Display, duration: Duration) -> Result<(), ToolError> {
        let (key, round, runtime) = (key.to_string(), &self.0.round, &self.0.server.0.runtime);
        round.forbid_inside_step(&key)?;
        let end = runtime.since_epoch() + duration.min(LONGEST);
        let (key, end) = {
            let mut round = round.lock();
            let key = round.occasion(Kind::Sleep, &key);
            let millis =
                round.journal.append(Kind::Sleep, &key, || (end.as_millis() as u64).into());
            let end = Duration::from_millis(millis.as_u64().unwrap_or_default());
            (key, SystemTime::UNIX_EPOCH + end)
        };
        let left = end.duration_since(runtime.now()).unwrap_or_default();
        let yields = self.task_id().is_some() && left >= WORTH_YIELDING;
        round.update(|round| round.sleeps.insert(key.clone(), yields.then_some(end)));
        let _withdraw = Withdraw(round, |round| _ = round.sleeps.remove(&key));
        match left.is_zero() {
            true => let_others_go_first().await,
            false => runtime.sleep(left).await,
        }
        Ok(())
    }
}

/// On replay a finished step and a sleep that has since ended are both ready. If they race, the
/// step must win, as it did.
async fn let_others_go_first() {
    let mut waited = false;
    poll_fn(|task| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
