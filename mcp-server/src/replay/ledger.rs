//! Where the use of one `requestState` is recorded: sealed in the store, or else in this process.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcpbelt_core::RpcError;
use serde::Serialize;

use super::state::{Opened, start_over};
use super::used_states::{Forgotten, Rows, StateId, UsedStates};
use crate::base::variables::SECRET;
use crate::base::{Services, digest, write_json};
use crate::store::changes::{Change, Registration};
use crate::store::{LazyStore, Put, Row, Store};

/// Rows are kept this much longer than their state, which a replica with a slow clock still opens.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// One reply may take this share of what a process remembers.
const SHARE_OF_MEMORY: usize = 16;

pub(crate) struct Ledger {
    pub(super) services: Arc<Services>,
    lazy: Arc<LazyStore>,
    place: Place,
    id: StateId,
}

enum Place {
    Store(Arc<dyn Store>),
    Memory(Arc<UsedStates>),
}

impl Ledger {
    pub(crate) async fn open(
        services: &Arc<Services>,
        lazy: &Arc<LazyStore>,
        memory: &Arc<UsedStates>,
        opened: &Opened,
    ) -> Result<Self, RpcError> {
        // The state decides, so that every copy of it is looked for in the same place.
        let place = if opened.is_claimed_in_store || lazy.is_given() {
            Place::Store(lazy.open().await?.store.clone())
        } else {
            memory.trim(services.runtime.since_epoch().as_secs(), services.limits.used_state_bytes);
            Place::Memory(memory.clone())
        };
        let id = (opened.expires, digest([&"used state 1".into(), &opened.name.clone().into()]));
        Ok(Self { services: services.clone(), lazy: lazy.clone(), place, id })
    }

    /// Whether it outlives this process.
    pub(super) fn is_durable(&self) -> bool {
        matches!(self.place, Place::Store(_))
    }

    /// The size of the largest reply that it keeps.
    pub(super) fn reply_bytes(&self) -> usize {
        match self.place {
            Place::Store(_) => self.services.limits.task_result_bytes,
            Place::Memory(_) => self.services.limits.used_state_bytes / SHARE_OF_MEMORY,
        }
    }

    /// How much longer its rows are of any use.
    pub(super) fn lifetime(&self) -> Duration {
        let expires = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.id.0));
        let left = expires.map_or(Duration::MAX, |end| self.services.runtime.until(end));
        left.saturating_add(CLOCK_SKEW)
    }

    pub(super) async fn put(&self, key: &str, value: &impl Serialize) -> Result<(), RpcError> {
        self.write(key, value, true).await.map(drop)
    }

    pub(super) async fn put_if_absent(
        &self,
        key: &str,
        value: &impl Serialize,
    ) -> Result<bool, RpcError> {
        self.write(key, value, false).await
    }

    async fn write(
        &self,
        key: &str,
        value: &impl Serialize,
        replaces: bool,
    ) -> Result<bool, RpcError> {
        let mut json = Vec::new();
        write_json(&mut json, value);
        let store = match &self.place {
            Place::Store(store) => store,
            Place::Memory(memory) => {
                return memory.write(&self.id, (key, json), replaces).map_err(|Forgotten| {
                    start_over("is older than this server remembers (its limit `used_state_bytes`)")
                });
            }
        };
        let Services { sealer, runtime, .. } = &*self.services;
        let value = sealer.seal(&self.purpose(key), &json, &**runtime);
        let (namespace, ttl) = (self.id.1.clone(), self.lifetime());
        let put = Put { namespace, key: key.into(), value, ttl };
        if replaces {
            self.lazy.call(store.put(&put)).await.map(|()| true)
        } else {
            self.lazy.call(store.put_if_absent(&put)).await
        }
    }

    /// The JSON of each row, by its key.
    pub(super) async fn read(&self) -> Result<Rows, RpcError> {
        let rows = match &self.place {
            Place::Store(store) => self.lazy.call(store.list_values(&self.id.1)).await?,
            Place::Memory(memory) => return Ok(memory.read(&self.id)),
        };
        let unseal = |Row { key, value }| {
            let json = self.services.sealer.open(&self.purpose(&key), &value).ok_or_else(|| {
                RpcError::unavailable(format!(
                    "This answer went to a replica with a key that is not in {SECRET} here. Try again."
                ))
            })?;
            Ok((key, json))
        };
        rows.into_iter().map(unseal).collect()
    }

    fn purpose(&self, key: &str) -> String {
        format!("used state {} {key}", self.id.1)
    }

    /// Tells the copies that wait in this process. Those elsewhere poll, which costs no write.
    pub(super) fn announce(&self) {
        self.lazy.hub.publish_locally(&Change::Note(self.id.1.clone()));
    }

    pub(super) fn watch(&self) -> Registration<'_> {
        self.lazy.hub.join_in_background([Change::Note(self.id.1.clone())])
    }
}
