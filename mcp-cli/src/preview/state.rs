//! What the page shows, and the feed by which it follows that. `page/store.js` is the other end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::field_order::FieldOrders;
use super::history::{History, Kind};
use super::host_profile::HostProfile;
use super::messages::MessageLog;

/// The changes within this time reach the page as one.
const FEED_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct State {
    /// Raised by each change. What changes is stamped with it, so the feed can tell what is new.
    pub version: u64,
    pub status: Status,
    status_version: u64,
    /// Each list as JSON, for the page to fetch when it shows that.
    pub lists: BTreeMap<Kind, Arc<str>>,
    pub messages: MessageLog,
    pub history: History,
    pub field_orders: FieldOrders,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// What the user calls the server.
    pub label: String,
    pub is_started: bool,
    pub takes_login: bool,
    pub host: HostProfile,
    pub connection: ConnectionStatus,
    pub lists: BTreeMap<Kind, ListStatus>,
    pub build: Option<Build>,
    pub endpoint: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(tag = "state", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ConnectionStatus {
    #[default]
    Connecting,
    Ready {
        protocol_version: String,
        info: Value,
        discovered: Value,
    },
    Failed {
        message: String,
        needs_login: bool,
    },
}

#[derive(Serialize)]
pub struct ListStatus {
    pub version: u64,
    pub count: usize,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Build {
    Running,
    Succeeded,
    Failed { output: String },
}

#[derive(Clone, Default)]
pub struct SharedState(watch::Sender<State>);

impl SharedState {
    pub fn read(&self) -> watch::Ref<'_, State> {
        self.0.borrow()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut output = None;
        self.0.send_modify(|state| {
            state.version += 1;
            output = Some(change(state));
        });
        output.expect("the change has been made")
    }

    pub fn change_status(&self, change: impl FnOnce(&mut Status)) {
        self.change(|state| change(state.status_mut()));
    }

    /// Lines of JSON: all that there is, and then what has changed. A slow page only gets fewer.
    pub fn feed(&self) -> impl Stream<Item = String> + use<> {
        stream::unfold((self.0.subscribe(), None), async |(mut state, seen)| {
            if seen.is_some() {
                tokio::time::sleep(FEED_INTERVAL).await;
                state.changed().await.ok()?;
            }
            let (line, version) = {
                let now = state.borrow_and_update();
                (format!("{}\n", now.since(seen)), now.version)
            };
            Some((line, (state, Some(version))))
        })
    }
}

impl State {
    pub fn status_mut(&mut self) -> &mut Status {
        self.status_version = self.version;
        &mut self.status
    }

    fn since(&self, seen: Option<u64>) -> Value {
        let version = seen.unwrap_or_default();
        json!({
            "hostVersion": env!("CARGO_PKG_VERSION"),
            "status": (seen < Some(self.status_version)).then_some(&self.status),
            "messages": Vec::from_iter(self.messages.since(version)),
            "calls": Vec::from_iter(self.history.since(version)),
            "forgotten": Vec::from_iter(self.history.forgotten_since(version)),
        })
    }
}
