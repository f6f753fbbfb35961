//! The limits in `docs/reference/limits.md`, from both sides: at each the client works, and just past it the
//! client does what that page says. Those that other tests hold to their edge are not repeated.

mod catalog;
mod defaults;
mod logins;
mod results;
mod scripts;
mod sizes;
mod times;

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use mcpbelt_client::{Builder, Client, Error, InMemory, Limits, Transport};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::scripted::{result, tool};
use crate::toolbox::Log;

/// No default is this long, so a test that passes has used the setting.
const LIMIT: Duration = Duration::from_secs(7);
const MOMENT: Duration = Duration::from_millis(10);
const JUST_UNDER: Duration = LIMIT.saturating_sub(MOMENT);
const JUST_OVER: Duration = LIMIT.saturating_add(MOMENT);

fn limited(change: impl FnOnce(&mut Limits)) -> Builder {
    Client::builder().limits(change)
}

/// A server of both eras with the tool `t`, which takes `time` over each of `methods`. The log has
/// the method of all that it got.
fn slow_at(methods: &'static [&str], time: Duration) -> (impl Into<Transport> + Clone, Log) {
    let got = Log::default();
    let log = got.clone();
    let service = tower::service_fn(move |request: Request<Full<Bytes>>| {
        let log = log.clone();
        async move {
            let body = request.into_body().collect().await?.to_bytes();
            let request: Value = serde_json::from_slice(&body).unwrap_or_default();
            let method = request["method"].as_str().unwrap_or_default();
            log.push(method);
            if methods.contains(&method) {
                sleep(time).await;
            }
            let fits_all = json!({
                "supportedVersions": ["2026-07-28"], "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}}, "tools": [tool("t")], "content": [],
            });
            Ok::<_, Infallible>(result(&request, fits_all))
        }
    });
    (InMemory::new(service), got)
}

fn count(log: &Log, entry: &str) -> usize {
    log.all().iter().filter(|it| *it == entry).count()
}
