//! Long calls while a server, a store or a replica is down.

use std::sync::Arc;

use mcpbelt_client::Era;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::fixture::*;
use crate::plug::Plug;

/// A site whose server refuses every request about its tasks while the plug is out.
fn unsteady(era: Era) -> (Site, Arc<Plug>) {
    let mut site = Site::new(era);
    let plug = Plug::new(&site.server_store);
    site.server = site.server.store(plug.clone());
    (site, plug)
}

/// Ada, at a replica that reaches the store through this plug.
async fn plugged(site: &Site, plug: &Arc<Plug>) -> Host {
    Host::of(site.gateway().server(|it| Ok(it.store(plug.clone())))).await
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_fails_is_not_finished_and_the_same_call_still_finds_the_work() {
    let (site, plug) = unsteady(Era::Modern);
    let gateway = site.gateway().client(|it| it.limits(|limits| limits.outage = secs(0)));
    let (host, call) = (Host::of(gateway).await, work("job", json!({})));
    host.begin(&call).await;
    plug.pull();
    let began = Instant::now();
    let failed = host.result(&call).await;
    assert!(
        failed.unfinished().is_some() && failed.text().contains("cannot be asked"),
        "{failed:?}"
    );
    assert!(began.elapsed() >= secs(1));
    plug.put_back();
    assert!(finish(&[&host], call).await.0.text().starts_with("Done."));
    assert_eq!(site.log.all(), ["job", "finished"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_said_not_finished_may_be_down_for_a_while() {
    let (site, plug) = unsteady(Era::Legacy);
    let host = site.host().await;
    let outage = async {
        sleep(secs(3)).await;
        plug.pull();
        sleep(secs(15)).await;
        plug.put_back();
    };
    let hosts = [&host];
    let ((result, _), ()) = tokio::join!(finish(&hosts, work("job", json!({}))), outage);
    assert!(result.text().starts_with("Done."), "{result:?}");
    assert_eq!(site.log.all(), ["job", "finished"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_lost_with_its_process_and_not_with_an_outage_of_the_store() {
    let site = Site::new(Era::Modern);
    let plug = Plug::new(&site.store);
    let (here, there) = (plugged(&site, &plug).await, site.host().await);
    let id = here.begin(&work("slow", json!({"secs": 500}))).await;
    plug.pull();
    sleep(secs(15)).await;
    plug.put_back();
    assert_eq!(there.begin(&wait(&id)).await, id);
    plug.pull();
    fails(there.result(&wait(&id)).await, "was lost");
}

#[tokio::test(start_paused = true)]
async fn a_retry_finds_the_task_of_a_replica_that_fell_silent_before_it_gave_an_id() {
    for (falls_silent, runs) in [(true, 1), (false, 2)] {
        let site = Site::new(Era::Modern);
        let plug = Plug::new(&site.store);
        let (here, there) = (plugged(&site, &plug).await, site.host().await);
        let call = work("job", json!({}));
        tokio::join!(here.begin(&call), async {
            sleep(secs(10)).await;
            if falls_silent {
                plug.pull();
            }
            there.begin(&call).await
        });
        assert_eq!(site.log.all().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_becomes_no_task_writes_nothing_to_the_store() {
    let site = Site::new(Era::Modern);
    let plug = Plug::new(&site.store);
    plugged(&site, &plug).await.result(&work("slow", json!({"secs": 30}))).await;
    assert!(!plug.has_written());
}
