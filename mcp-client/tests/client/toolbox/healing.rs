//! Servers that hang or die, under the default limits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceExt;

use super::*;

const TOOL_SILENCE: Duration = Duration::from_mins(10);

/// The shop, which answers no request that comes while the flag is set; and the calls that it got.
fn freezing() -> (Toolbox, Arc<AtomicBool>, Log) {
    let (is_frozen, calls) = (Arc::new(AtomicBool::new(false)), Log::default());
    let (flag, service) = (is_frozen.clone(), shop(&calls).into_service());
    let line =
        tower::service_fn(move |request: http::Request<http_body_util::Full<bytes::Bytes>>| {
            let (is_frozen, reply) = (flag.load(Relaxed), service.clone().oneshot(request));
            async move { if is_frozen { std::future::pending().await } else { reply.await } }
        });
    let client = Client::builder().limits(|limits| limits.silence = TOOL_SILENCE);
    let catalog =
        Catalog::builder().client(client).start([Source::new("shop", InMemory::new(line))]);
    (Toolbox::new(catalog), is_frozen, calls)
}

async fn order(toolbox: &Toolbox, id: u32, takes: Duration) -> CallToolResult {
    call(toolbox, "shop/get_order", json!({"id": id, "ms": takes.as_millis() as u64})).await
}

#[tokio::test(start_paused = true)]
async fn calls_to_a_server_that_hangs_end_after_three_minutes_and_it_is_connected_to_afresh() {
    let (toolbox, is_frozen, calls) = freezing();
    data(order(&toolbox, 0, Duration::ZERO).await);
    is_frozen.store(true, Relaxed);
    let start = Instant::now();
    let thaw = async {
        sleep(Duration::from_secs(170)).await;
        is_frozen.store(false, Relaxed);
    };
    let (results, ()) =
        tokio::join!(join_all([1, 2].map(|id| order(&toolbox, id, Duration::ZERO))), thaw);
    results.into_iter().for_each(|result| fails(result, "`hung_pings`"));
    assert_eq!(start.elapsed().as_secs(), 180);
    data(order(&toolbox, 3, Duration::ZERO).await);
    assert_eq!(calls.all().len(), 2, "what may have hung it is not sent again");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_its_host_gave_up_counts_towards_a_hang() {
    let (toolbox, is_frozen, _) = freezing();
    data(order(&toolbox, 0, Duration::ZERO).await);
    is_frozen.store(true, Relaxed);
    let start = Instant::now();
    timeout(Duration::from_mins(1), order(&toolbox, 1, Duration::ZERO)).await.unwrap_err();
    fails(order(&toolbox, 2, Duration::ZERO).await, "`hung_pings`");
    assert_eq!(start.elapsed().as_secs(), 180);
}

#[tokio::test(start_paused = true)]
async fn slow_calls_go_on_while_their_server_answers_pings() {
    let (toolbox, ..) = freezing();
    for result in join_all([1, 2].map(|id| order(&toolbox, id, Duration::from_mins(9)))).await {
        data(result);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_blocks_on_its_only_call_is_left_to_finish() {
    let (toolbox, is_frozen, _) = freezing();
    let block = async {
        sleep(Duration::from_secs(1)).await;
        is_frozen.store(true, Relaxed);
    };
    data(tokio::join!(order(&toolbox, 1, Duration::from_mins(9)), block).0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_fail_together_are_one_failure_and_five_such_open_the_breaker() {
    let (source, losses) = outages::lossy("shop", shop(&Log::default()), "tools/call");
    let toolbox = Toolbox::new(Catalog::start([source]));
    let note = async |n: u32| call(&toolbox, "shop/add_note", json!({"n": n, "ms": 100})).await;
    losses.store(u32::MAX, Relaxed);
    for outage in 0..5 {
        for result in join_all((0..6).map(|n| note(outage * 6 + n))).await {
            fails(result, "the line is cut");
        }
    }
    fails(note(30).await, "5 requests in a row have failed");
}
