//! Keeping to the quotas of unfinished tasks without counting those for every new one.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::base::lock;

/// After a count, a process makes tasks uncounted for this share of the room that it found. So as
/// many replicas as this can do so side by side.
const SHARE: u64 = 8;

/// That spreads the count thinly enough, and is the most by which a process passes a quota.
const MOST_UNCOUNTED: u64 = 64;

const QUOTAS: usize = 4096;

/// The unfinished tasks of a deployment, or of one owner in it, and how many they may be.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Quota {
    pub(super) deployment: String,
    pub(super) owner: Option<String>,
    pub(super) limit: usize,
}

/// How many more tasks may be made under each quota before it is counted again.
#[derive(Default)]
pub(super) struct Credits(Mutex<HashMap<Quota, u64>>);

impl Credits {
    /// Returns whether there was one.
    pub(super) fn spend(&self, quota: &Quota) -> bool {
        lock(&self.0).get_mut(quota).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }

    /// `taken` is what a count has just found. Of counts side by side only the first grants any.
    pub(super) fn grant(&self, quota: &Quota, taken: u64) {
        let mut credits = lock(&self.0);
        if credits.len() >= QUOTAS {
            credits.clear();
        }
        let room = (quota.limit as u64).saturating_sub(taken);
        let left = credits.entry(quota.clone()).or_default();
        if *left == 0 {
            *left = (room / SHARE).min(MOST_UNCOUNTED);
        }
    }
}
