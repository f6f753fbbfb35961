//! Sleeping, which in a task holds no worker and outlasts any.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use mcpbelt_core::RpcError;

use super::round::Withdraw;
use super::{Happening, Kind, Round};

/// A shorter sleep costs less than a replay would.
const WORTH_YIELDING: Duration = Duration::from_secs(1);

/// A longer sleep is cut to this, which any clock can count to.
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

impl Round {
    pub(crate) async fn sleep(&self, key: &str, duration: Duration) -> Result<(), RpcError> {
        let runtime = &self.services.runtime;
        self.forbid_inside_step(key)?;
        let end = runtime.since_epoch() + duration.min(LONGEST);
        let name = key;
        let (key, end) = {
            let mut round = self.lock();
            let key = round.occasion(Kind::Sleep, key);
            let millis =
                round.journal.get_or_append(Kind::Sleep, &key, || (end.as_millis() as u64).into());
            let end = Duration::from_millis(millis.as_u64().unwrap_or_default());
            (key, SystemTime::UNIX_EPOCH + end)
        };
        let left = runtime.until(end);
        let yields = self.is_task && left >= WORTH_YIELDING;
        if yields {
            self.record(Happening::Sleep, format_args!("{name}, for {left:.0?}"));
        }
        self.update(|round| round.sleeps.insert(key.clone(), yields.then_some(end)));
        let _withdraw = Withdraw(self, |round| _ = round.sleeps.remove(&key));
        if left.is_zero() {
            let_others_go_first().await;
        } else {
            runtime.sleep(left).await;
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
