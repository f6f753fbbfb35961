//! The slow calls that are still in their requests.
//!
//! A host that times out may send its retry before the gateway has heard that it left. So a call that
//! is the same as one of these waits a moment, in case that one is about to be parked.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use mcpbelt_client::protocol::CallToolParams;

use crate::lock;
use crate::request::Request;

/// How many there are, by a hash of the caller and the call. A collision costs only that moment.
#[derive(Default)]
pub(super) struct SlowCalls {
    hasher: RandomState,
    counts: Mutex<HashMap<u64, usize>>,
}

/// Its call counts as slow until this is dropped.
pub(super) struct SlowCall<'s>(&'s SlowCalls, u64);

impl SlowCalls {
    fn key(&self, request: &Request, call: &CallToolParams) -> u64 {
        self.hasher.hash_one((request.owner(), &call.name, &call.arguments))
    }

    pub(super) fn add(&self, request: &Request, call: &CallToolParams) -> SlowCall<'_> {
        let key = self.key(request, call);
        *lock(&self.counts).entry(key).or_default() += 1;
        SlowCall(self, key)
    }

    pub(super) fn has(&self, request: &Request, call: &CallToolParams) -> bool {
        if lock(&self.counts).is_empty() {
            return false;
        }
        let key = self.key(request, call);
        lock(&self.counts).contains_key(&key)
    }
}

impl Drop for SlowCall<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.0.counts);
        if let Some(count) = counts.remove(&self.1).filter(|count| *count > 1) {
            counts.insert(self.1, count - 1);
        }
    }
}
