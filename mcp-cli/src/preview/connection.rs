//! The page's connection to the server, which is made anew for another build or another kind of host.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_client::config::Reach;
use mcpbelt_client::{Cache, Client};
use serde_json::json;

use super::host_profile::HostProfile;
use super::state::ConnectionStatus;
use super::{Peer, Preview};
use crate::failure::{Failure, Status};
use crate::output::{concealed, warn};
use crate::session::close;
use crate::target::Target;

/// How long the next server waits for the last one to end, which may hold a port or a lock.
const HANDOVER: Duration = Duration::from_millis(300);

#[derive(Clone, Default)]
pub struct Wanted {
    /// `None` until there is a build.
    pub target: Option<Target>,
    pub host: HostProfile,
}

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub target: Arc<Target>,
}

/// `None` while it is being made.
pub type Link = Option<Result<Connection, Failure>>;

impl Preview {
    pub fn connect_to(&self, target: Target) {
        self.wanted.send_modify(|wanted| wanted.target = Some(target.with_timeline()));
    }

    pub(super) fn pass_for(&self, host: HostProfile) {
        self.wanted.send_modify(|wanted| wanted.host = host);
    }

    pub(super) fn reconnect(&self) {
        self.wanted.send_modify(|_| {});
    }

    pub(super) fn target(&self) -> Result<Target, Failure> {
        self.wanted.borrow().target.clone().ok_or_else(|| Failure::usage("There is no build yet."))
    }

    /// Waits until there is one, or it has failed.
    pub(super) async fn connection(&self) -> Result<Connection, Failure> {
        let mut link = self.link.subscribe();
        let settled = link.wait_for(Option::is_some).await.ok().and_then(|link| link.clone());
        settled.expect("the sender is borrowed, and the link is there")
    }

    pub async fn close(&self) {
        if let Some(Ok(Connection { client, .. })) = self.link.send_replace(None) {
            close(client).await;
        }
    }

    pub(super) async fn keep_connected(&self) -> Infallible {
        let mut changes = self.wanted.subscribe();
        loop {
            let wanted = changes.borrow_and_update().clone();
            tokio::select! {
                _ = changes.changed() => {}
                never = self.connect(wanted) => match never {},
            }
            if let Some(Ok(Connection { client, .. })) = self.link.send_replace(None) {
                let _ = tokio::time::timeout(HANDOVER, tokio::spawn(client.close())).await;
            }
        }
    }

    async fn connect(&self, Wanted { target, host }: Wanted) -> Infallible {
        self.state.change_status(|status| {
            (status.host, status.connection) = (host, ConnectionStatus::Connecting);
            if let Some(target) = &target {
                (status.label, status.is_started) = (target.label.clone(), target.is_started());
                status.takes_login =
                    matches!(&target.reach, Ok(Reach::Http(it)) if it.takes_login());
            }
        });
        let Some(target) = target else { return std::future::pending().await };
        // With no cache, whatever is asked for is on the wire.
        let builder = target.builder().one_caller().cache(Cache::new(0));
        let builder = builder.on_traffic(self.tap(Peer::Page)).on_question(self.asker());
        let connected = target.connect(host.apply(builder)).await;
        let connected = connected.map_err(|failure| target.label_failure(failure));
        let connected = connected.map(|client| Connection { client, target: Arc::new(target) });
        self.state.change_status(|status| status.connection = status_of(&connected));
        self.link.send_replace(Some(connected.clone()));
        match connected {
            Ok(connection) => self.keep_listed(&connection).await,
            Err(failure) => {
                warn(failure);
                std::future::pending().await
            }
        }
    }
}

fn status_of(connected: &Result<Connection, Failure>) -> ConnectionStatus {
    match connected {
        Ok(Connection { client, .. }) => ConnectionStatus::Ready {
            protocol_version: client.protocol_version().into(),
            info: json!(client.server_info()),
            discovered: json!(client.server()),
        },
        Err(failure) => ConnectionStatus::Failed {
            message: concealed(&failure.to_string()),
            needs_login: failure.status == Status::PersonNeeded,
        },
    }
}
