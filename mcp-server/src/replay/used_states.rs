//! The states that this process has been sent, for a server that has no store to keep them in.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::base::lock;

/// What a row costs beside its key and value, roughly.
const ROW_OVERHEAD: usize = 128;

/// When a state expires, in seconds since 1970, and its name.
pub(super) type StateId = (u64, String);

pub(super) type Rows = BTreeMap<String, Vec<u8>>;

/// Past its budget it forgets the oldest states, and from then on refuses all that are as old.
#[derive(Default)]
pub(crate) struct UsedStates(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    states: BTreeMap<StateId, Rows>,
    bytes: usize,
    /// The expiry of the last state that was forgotten.
    horizon: u64,
}

/// Whether the state has been used can no longer be told.
pub(super) struct Forgotten;

fn size(key: &str, value: &[u8]) -> usize {
    key.len() + value.len() + ROW_OVERHEAD
}

impl UsedStates {
    /// Returns whether it wrote the row, which it does over another only if `replaces`.
    pub(super) fn write(
        &self,
        id: &StateId,
        (key, value): (&str, Vec<u8>),
        replaces: bool,
    ) -> Result<bool, Forgotten> {
        let Inner { states, bytes, horizon } = &mut *lock(&self.0);
        if id.0 <= *horizon && !states.contains_key(id) {
            return Err(Forgotten);
        }
        let rows = states.entry(id.clone()).or_default();
        if !replaces && rows.contains_key(key) {
            return Ok(false);
        }
        *bytes += size(key, &value);
        *bytes -= rows.insert(key.into(), value).map_or(0, |old| size(key, &old));
        Ok(true)
    }

    pub(super) fn read(&self, id: &StateId) -> Rows {
        lock(&self.0).states.get(id).cloned().unwrap_or_default()
    }

    /// Forgets the states that have expired by `now`, and then the oldest until the rest fit.
    pub(super) fn trim(&self, now: u64, budget: usize) {
        let Inner { states, bytes, horizon } = &mut *lock(&self.0);
        while let Some(oldest) = states.first_entry()
            && (oldest.key().0 < now || *bytes > budget)
        {
            *horizon = oldest.key().0.max(*horizon);
            *bytes -= oldest.remove().iter().map(|(key, value)| size(key, value)).sum::<usize>();
        }
    }
}
