//! The notes that last as long as their session, and the bound on how many sessions have any.

use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::RpcError;
use serde_json::json;

use super::{Notes, Session};
use crate::base::{Services, digest};
use crate::store::{Put, Row};

/// How many sessions share one list.
const BUCKET: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Lasting {
    Level,
    Subscriptions,
}

impl Lasting {
    const ALL: [Self; 2] = [Self::Level, Self::Subscriptions];

    pub(super) const fn subject(self) -> &'static str {
        match self {
            Self::Level => "log level",
            Self::Subscriptions => "subscriptions",
        }
    }
}

impl Session {
    /// As [`write`](Self::write), for a note that lasts as long as its session. To keep within the limit
    /// `sessions`, this forgets such notes of a session that has long written none.
    pub(super) fn write_lasting<'a>(
        &'a self,
        what: Lasting,
        key: &'a str,
        value: &'a str,
    ) -> BoxFuture<'a, Result<(), RpcError>> {
        Box::pin(async move {
            if matches!(self.notes, Notes::InStore) {
                self.enrol().await?;
            }
            self.write(what.subject(), key, value, self.services().limits.session_ttl).await
        })
    }

    /// A store cannot count, so sessions are spread over buckets, each with room for a few.
    async fn enrol(&self) -> Result<(), RpcError> {
        let (open, Services { limits, runtime, .. }) = (self.open_store().await?, self.services());
        let (store, own) = (self.store(), self.topic(""));
        let buckets = limits.sessions.div_ceil(BUCKET).max(1);
        let bucket =
            own.bytes().fold(0, |sum, byte| (sum * 251 + usize::from(byte)) % buckets.min(1 << 22));
        let namespace = digest([&json!(["sessions 1", open.deployment, bucket])]);
        let entry = json!([
            runtime.since_epoch().as_millis() as u64,
            Lasting::ALL.map(|it| self.topic(it.subject()))
        ]);
        let put = Put { namespace, key: own, value: entry.to_string(), ttl: limits.session_ttl };
        store.call(open.store.put(&put)).await?;

        let others = store.call(open.store.list_values(&put.namespace)).await?;
        let read = |Row { key, value }| {
            Some((serde_json::from_str::<(u64, Vec<String>)>(&value).ok()?, key))
        };
        let mut others =
            Vec::from_iter(others.into_iter().filter(|row| row.key != put.key).filter_map(read));
        others.sort();
        let room = (limits.sessions / buckets).saturating_sub(1);
        let forget = async |namespace: &str, key| {
            let gone =
                Put { namespace: namespace.into(), key, value: String::new(), ttl: Duration::ZERO };
            store.call(open.store.put(&gone)).await
        };
        for ((_, topics), session) in others.drain(..others.len().saturating_sub(room)) {
            for topic in &topics {
                for note in store.call(open.store.list_values(topic)).await? {
                    forget(topic, note.key).await?;
                }
            }
            forget(&put.namespace, session).await?;
        }
        Ok(())
    }
}
