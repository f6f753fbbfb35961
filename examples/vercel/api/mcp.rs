//! A server as a Vercel function, which runs its own tasks.

#[path = "../../starter/src/tools.rs"]
mod tools;

use std::time::{Duration, SystemTime};

use http_body_util::BodyExt;
use mcpbelt_server::Server;
use vercel_runtime::{AppState, Error, Request, ResponseBody, run, service_fn};

/// The function's `maxDuration` in `vercel.json`.
const MAX_DURATION: Duration = Duration::from_secs(300);

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing_subscriber::fmt().init();
    let server = Server::new("on-vercel", env!("CARGO_PKG_VERSION"))
        // Instances and releases that have this name share their tasks.
        .deployment("on-vercel")?
        .merge(tools::all());

    let mut function = server.with_env()?.into_function()?;
    if let Ok(secret) = std::env::var("CRON_SECRET") {
        function = function.cron_secret(&secret)?;
    }
    let respond = move |request: Request, vercel: AppState| {
        let (function, deadline) = (function.clone(), SystemTime::now() + MAX_DURATION);
        async move {
            let response = function.invoke(request, deadline, |rest| vercel.wait_until(rest)).await;
            Ok::<_, Error>(response.map(|body| ResponseBody(body.map_err(Error::from).boxed())))
        }
    };
    run(service_fn(respond)).await
}
