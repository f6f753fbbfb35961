//! A gateway goes on with the long calls and the answers of every release.

use std::path::Path;
use std::time::Duration;

use mcpbelt_client::Era;
use mcpbelt_client::protocol::{CallToolParams, ElicitResult};
use mcpbelt_conformance::samples;
use mcpbelt_server::{Error, Server};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fixture::*;

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Serialize, Deserialize)]
struct Held {
    /// The id of a plain slow call, whose result the gateway has kept.
    parked: String,
    /// The id of a server's task.
    unfinished: String,
    /// A yes to a task's question, which has not been sent.
    waiting: CallToolParams,
    /// A yes to the gateway's approval, which has been.
    answered: CallToolParams,
}

fn lasting(server: Server, folder: &Path) -> Result<Server, Error> {
    let server = server.limits(|limits| (limits.state_ttl, limits.task_ttl) = (CENTURY, CENTURY));
    let server = server.limits(|limits| limits.retry_window = CENTURY);
    server.store_at(&format!("sqlite:{}", folder.join("tasks.sqlite").display()))
}

async fn start(folder: &Path) -> (Site, Host) {
    let mut site = Site::new(Era::Modern);
    site.server = lasting(site.server, folder).unwrap().deployment("works").unwrap();
    let gateway = site.gateway_for(site.source()).limits(|limits| limits.parked_ttl = CENTURY);
    let host = Host::of(gateway.server(|it| Ok(lasting(it, folder)?.task_wait(secs(2))))).await;
    (site, host)
}

async fn write(folder: &Path) {
    let (site, host) = start(folder).await;
    let held = Held {
        parked: host.begin(&work("slow", json!({"secs": 4}))).await,
        unfinished: host.begin(&work("job", json!({}))).await,
        waiting: host.asked(&work("errand", json!({})), ElicitResult::accept()).await,
        answered: host.asked(&work("wipe", json!({})), ElicitResult::accept()).await,
    };
    for call in [wait(&held.parked), held.answered.clone()] {
        assert_eq!(finish(&[&host], call).await.0.text(), "Done.");
    }
    std::fs::write(folder.join("held-by-clients.json"), format!("{:#}\n", json!(held))).unwrap();
    host.gateway.stop().await;
    site.server.stop().await;
    let database = rusqlite::Connection::open(folder.join("tasks.sqlite")).unwrap();
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_long_calls_and_answers_of_every_release_hold() {
    for folder in samples("gateway", write).await.unwrap() {
        let held = std::fs::read(folder.path().join("held-by-clients.json")).unwrap();
        let held: Held = serde_json::from_slice(&held).unwrap();
        let (site, host) = start(folder.path()).await;
        for call in [wait(&held.parked), held.waiting, held.answered] {
            assert_eq!(finish(&[&host], call).await.0.text(), "Done.");
        }
        let cancelled = host.result(&cancel(&held.unfinished)).await;
        assert!(cancelled.text().starts_with("Cancelled"), "{cancelled:?}");
        assert_eq!(site.log.all(), [""; 0], "nothing runs again");
    }
}
