//! An answer counts once: the states that have come back to this process.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::lock;

const MAX_STAMPS: usize = 100_000;

/// Tells one round's state from every other: microseconds since 1970, and a random number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stamp(u64, u64);

impl Stamp {
    pub(super) fn new() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(now.as_micros() as u64, u64::from_le_bytes(crate::ids::random()))
    }
}

#[derive(Default)]
pub(super) struct UsedStates(Mutex<Stamps>);

#[derive(Default)]
struct Stamps {
    used: BTreeSet<Stamp>,
    /// The newest that was forgotten for room. Any up to that may have been used.
    forgotten: Option<Stamp>,
}

impl UsedStates {
    /// Returns whether this is the state's first use.
    pub(super) fn claim(&self, stamp: Stamp) -> bool {
        let Stamps { used, forgotten } = &mut *lock(&self.0);
        let is_first = Some(stamp) > *forgotten && used.insert(stamp);
        if used.len() > MAX_STAMPS {
            *forgotten = used.pop_first();
        }
        is_first
    }

    /// For a round that has sent nothing.
    pub(super) fn give_back(&self, stamp: Stamp) {
        lock(&self.0).used.remove(&stamp);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_was_forgotten_for_room_is_still_refused() {
        let (states, last) = (UsedStates::default(), MAX_STAMPS as u64 + 10);
        assert!((1..=last).all(|time| states.claim(Stamp(time, 0))));
        assert_eq!(lock(&states.0).used.len(), MAX_STAMPS);
        assert!([1, 10, 11, last].iter().all(|time| !states.claim(Stamp(*time, 0))));
        assert!(states.claim(Stamp(11, 1)));
    }
}
