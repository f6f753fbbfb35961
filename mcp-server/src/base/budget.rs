//! The one budget for the memory that callers make a server hold: the limit `bytes_in_flight`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcpbelt_core::RpcError;
use mcpbelt_core::internal::opaque_debug;

use super::Limits;

/// What is no larger, and ends by itself, may use the budget's last eighth. So ordinary calls get
/// through while large requests, subscriptions and tasks are refused.
pub(crate) const SMALL: usize = 64 * 1024;

pub(crate) struct Budget {
    used: AtomicUsize,
    limit: usize,
}

/// Why memory was not granted.
#[derive(Clone, Copy)]
pub(crate) enum NoRoom {
    /// Others hold it.
    Now { limit: usize },
    /// It would not fit even alone.
    Ever { needed: usize, limit: usize },
}

/// A part of a server's limit `bytes_in_flight`, which is given back when this is dropped.
#[derive(Default)]
pub struct Charge {
    /// `None` for one that is empty.
    budget: Option<Arc<Budget>>,
    bytes: usize,
}

opaque_debug!(Charge);

impl Budget {
    /// However low the limit is set, the largest message fits if it is text.
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        let least = limits.message_bytes.saturating_mul(3).saturating_add(4 * SMALL);
        Arc::new(Self { used: 0.into(), limit: limits.bytes_in_flight.max(least) })
    }

    fn large_share(&self) -> usize {
        self.limit - self.limit / 8
    }

    /// Whether more is held than was granted, since [some memory cannot be refused](Charge::force).
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.used.load(Ordering::Relaxed) > self.limit
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds to it, or leaves it as it is.
    pub(crate) fn add(&mut self, budget: &Arc<Budget>, bytes: usize) -> Result<(), NoRoom> {
        let is_small = self.bytes.saturating_add(bytes) <= SMALL;
        self.add_within(budget, bytes, if is_small { budget.limit } else { budget.large_share() })
    }

    /// As [`add`](Self::add), for what is held until its client lets go.
    pub(crate) fn add_lasting(&mut self, budget: &Arc<Budget>, bytes: usize) -> Result<(), NoRoom> {
        self.add_within(budget, bytes, budget.large_share())
    }

    fn add_within(
        &mut self,
        budget: &Arc<Budget>,
        bytes: usize,
        share: usize,
    ) -> Result<(), NoRoom> {
        let (needed, limit) = (self.bytes.saturating_add(bytes), budget.limit);
        if needed > share {
            return Err(NoRoom::Ever { needed, limit });
        }
        let within = |used: usize| used.checked_add(bytes).filter(|used| *used <= share);
        let granted = budget.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within);
        granted.map_err(|_| NoRoom::Now { limit })?;
        self.budget.get_or_insert_with(|| budget.clone());
        self.bytes = needed;
        Ok(())
    }

    /// Adds memory that is taken already, such as a reply. What comes next is refused the sooner.
    pub(crate) fn force(&mut self, budget: &Arc<Budget>, bytes: usize) {
        budget.used.fetch_add(bytes, Ordering::Relaxed);
        self.budget.get_or_insert_with(|| budget.clone());
        self.bytes += bytes;
    }

    /// Moves up to `bytes` of it into a charge of their own.
    pub(crate) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

impl From<NoRoom> for RpcError {
    fn from(no_room: NoRoom) -> Self {
        match no_room {
            NoRoom::Now { limit } => Self::unavailable(format!(
                "The server holds as much as its limit `bytes_in_flight` of {limit} bytes allows. \
                 Try again shortly."
            )),
            NoRoom::Ever { needed, limit } => Self::invalid_request(format!(
                "This would take {needed} bytes of memory, too much for the server's limit \
                 `bytes_in_flight` of {limit}. Send fewer values: each small object takes 700 bytes."
            )),
        }
    }
}
