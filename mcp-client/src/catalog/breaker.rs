//! A circuit breaker: a server that keeps failing is left alone for a while, so that its callers
//! hear so at once instead of each waiting for its own failure.

use std::sync::Mutex;

use tokio::time::Instant;

use super::Limits;
use crate::lock;

#[derive(Default)]
pub(super) struct Breaker(Mutex<Failures>);

/// How many failures had been counted when a request began.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Epoch(u64);

#[derive(Default)]
struct Failures {
    epoch: Epoch,
    in_a_row: u32,
    last: String,
    open_until: Option<Instant>,
}

impl Breaker {
    /// Why no request is let through now.
    pub(super) fn open_reason(&self) -> Option<String> {
        let Failures { in_a_row, last, open_until, .. } = &*lock(&self.0);
        let left = open_until.as_ref()?.checked_duration_since(Instant::now())?.as_secs() + 1;
        Some(format!(
            "{in_a_row} requests in a row have failed, so its circuit breaker is open for {left} s \
             more. The last failure: {last}"
        ))
    }

    pub(super) fn check(&self) -> Result<Epoch, String> {
        self.open_reason().map_or_else(|| Ok(lock(&self.0).epoch), Err)
    }

    /// Lets a request through. After a pause that is one alone, whose fate decides for the rest.
    pub(super) fn admit(&self, limits: &Limits) -> Result<Epoch, String> {
        let epoch = self.check()?;
        if let Some(open_until) = &mut lock(&self.0).open_until {
            *open_until = Instant::now() + limits.breaker_pause;
        }
        Ok(epoch)
    }

    pub(super) fn succeed(&self) {
        let mut failures = lock(&self.0);
        *failures = Failures { epoch: failures.epoch, ..Failures::default() };
    }

    /// A request that was already in flight at the last failure is taken to have the same cause, so
    /// one death counts once however many calls it ends.
    pub(super) fn fail(&self, begun: Epoch, why: &str, limits: &Limits) {
        let mut failures = lock(&self.0);
        if begun != failures.epoch {
            return;
        }
        failures.epoch.0 += 1;
        (failures.in_a_row, failures.last) = (failures.in_a_row + 1, why.into());
        if failures.in_a_row >= limits.breaker_failures {
            failures.open_until = Some(Instant::now() + limits.breaker_pause);
        }
    }
}
