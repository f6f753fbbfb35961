//! What a client says after `initialize` that another request has to learn: a log level, a
//! subscription, an answer, a cancellation. Over HTTP that request may be on any replica, so these
//! are sealed notes in the store, which is read only by whoever waits for one.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use mcpbelt_core::RpcError;

use super::Session;
use crate::base::{digest, lock};
use crate::store::changes::{Change, Registration};
use crate::store::{OpenStore, Put, Row};

/// A call that is quicker than this never has its process open a store.
const WORTH_CANCELLING: Duration = Duration::from_millis(100);

/// A function pays for each request to its store, so a call that is quicker than this makes none.
const WORTH_A_REQUEST: Duration = Duration::from_secs(2);

/// Long enough for a replica that has lost its store to find it again.
const ENDING_LIFETIME: Duration = Duration::from_secs(5 * 60);

pub(super) enum Notes {
    InStore,
    /// Each value, and when it was written for how long, by topic and key.
    #[cfg_attr(not(feature = "run"), expect(dead_code))]
    InMemory(Mutex<BTreeMap<[String; 2], (String, SystemTime, Duration)>>),
}

impl Session {
    /// The default store serves one host, and so not what looks like a deployment.
    pub(super) fn can_keep_notes(&self) -> bool {
        matches!(self.notes, Notes::InMemory(_))
            || self.store().is_given()
            || cfg!(feature = "sqlite") && !self.services().platform.looks_deployed()
    }

    /// A digest, so that a reader of the store cannot act as the session.
    pub(super) fn topic(&self, what: &str) -> String {
        digest([&self.params.id.clone().into(), &what.into()])
    }

    pub(super) async fn open_store(&self) -> Result<&OpenStore, RpcError> {
        if self.params.id.is_none() {
            let advice = "This needs a session. Send `initialize`, and then its Mcp-Session-Id.";
            return Err(RpcError::invalid_request(advice));
        }
        if !self.can_keep_notes() {
            return Err(RpcError::internal(format!(
                "For a client of MCP {} the server needs a store here, since the client's next \
                 message may reach another replica. Set MCPBELT_STORE on every replica, or use a \
                 client of 2026-07-28.",
                self.params.revision
            )));
        }
        self.store().open().await
    }

    /// `None` where no note can have been written.
    async fn store_in_use(&self) -> Result<Option<&OpenStore>, RpcError> {
        if self.params.id.is_none() || !self.can_keep_notes() {
            return Ok(None);
        }
        self.store().open_existing().await
    }

    /// Writes a note, and tells whoever watches `what`. A `ttl` of zero takes the note away.
    pub(super) fn write<'a>(
        &'a self,
        what: &'a str,
        key: &'a str,
        value: &'a str,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<(), RpcError>> {
        Box::pin(async move {
            let (services, topic, key) = (self.services(), self.topic(what), digest([&key.into()]));
            if let Notes::InMemory(notes) = &self.notes {
                let (mut notes, now) = (lock(notes), services.runtime.now());
                notes.insert([topic, key], (value.into(), now, ttl));
                notes.retain(|_, (_, at, ttl)| now.duration_since(*at).unwrap_or_default() < *ttl);
            } else {
                let open = self.open_store().await?;
                let value = services.sealer.seal(&topic, value.as_bytes(), &*services.runtime);
                let put = Put { namespace: topic, key, value, ttl };
                self.store().call(open.store.put(&put)).await?;
            }
            self.announce(what);
            if matches!(self.notes, Notes::InStore) {
                // Now, since a platform may freeze the process once it has replied.
                self.store().flush_changes().await;
            }
            Ok(())
        })
    }

    /// The values of the notes on `what`.
    pub(super) async fn read(&self, what: &str) -> Result<Vec<String>, RpcError> {
        let (services, topic) = (self.services(), self.topic(what));
        if let Notes::InMemory(notes) = &self.notes {
            let notes = lock(notes);
            let ours = notes.iter().filter(|([theirs, _], _)| *theirs == topic);
            return Ok(ours.map(|(_, (value, ..))| value.clone()).collect());
        }
        let Some(open) = self.store_in_use().await? else { return Ok(Vec::new()) };
        let rows = self.store().call(open.store.list_values(&topic)).await?;
        let unseal = |row: Row| String::from_utf8(services.sealer.open(&topic, &row.value)?).ok();
        Ok(rows.into_iter().filter_map(unseal).collect())
    }

    pub(super) fn announce(&self, what: &str) {
        self.store().hub.publish(&Change::Note(self.topic(what)));
    }

    /// Wakes whenever the notes on `what` may have changed.
    pub(super) fn watch(&self, what: &str) -> Registration<'_> {
        self.store().hub.join([Change::Note(self.topic(what))])
    }

    /// Ends a call or a stream, wherever it runs. One in this process needs no store for that.
    pub(super) async fn end(&self, what: &str, by: &str) -> Result<(), RpcError> {
        if self.end_here(what)
            || matches!(self.notes, Notes::InMemory(_))
            || self.store_in_use().await?.is_none()
        {
            return Ok(());
        }
        self.write(what, "", by, ENDING_LIFETIME).await
    }

    /// Returns whether it ran in this process.
    pub(super) fn end_here(&self, what: &str) -> bool {
        self.store().hub.publish_locally(&Change::Ending(self.topic(what)))
    }

    /// Completes once anyone but `me` has [ended](Self::end) `what`.
    pub(super) async fn ended(&self, what: &str, me: &str) {
        if self.params.id.is_none() {
            return std::future::pending().await;
        }
        let (services, topic) = (self.services(), self.topic(what));
        let here = self.store().hub.join_in_background([Change::Ending(topic)]);
        let elsewhere = async {
            let is_serverless = services.platform.is_serverless;
            if is_serverless {
                services.runtime.sleep(WORTH_A_REQUEST).await;
            }
            let registration = self.watch(what);
            if self.store().is_open() && !is_serverless {
                registration.changes().await;
            } else {
                // The first read opens the store, without which no other replica is heard.
                services.runtime.sleep(WORTH_CANCELLING).await;
            }
            while !self.read(what).await.is_ok_and(|all| all.iter().any(|by| by != me)) {
                registration.changes().await;
            }
        };
        tokio::select! {
            _ = here.changes() => {}
            () = elsewhere => {}
        }
    }
}
