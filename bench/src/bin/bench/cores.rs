//! Calls a second on one core and on two: in memory, where only what requests share can keep two from
//! being twice as fast, and over HTTP, where the load takes part of the second core.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use mcpbelt_server::{Args, HttpService, Tool};

use crate::server::{self, Programs, Server};
use crate::workload::Workload;
use crate::{http, medians};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i32,
    b: i32,
}

pub fn run(seconds: u64, runs: u64) -> Result<()> {
    let (Programs { ours, rmcp, .. }, add) = (Programs::build()?, Workload::add());
    let row = |name: &str, [one, two]: [f64; 2]| {
        println!("| {name} | {one:.0} | {two:.0} | {:.2} |", two / one);
    };
    println!("| `add`, calls a second | One core | Two | Ratio |\n|---|---|---|---|");

    let (shared, other) = (service(), service());
    let subjects: [&[&HttpService]; 3] = [&[&shared], &[&shared, &shared], &[&shared, &other]];
    let [one, two, apart] = medians(runs, subjects, |each| in_memory(each, &add, seconds))?;
    row("In memory, one server", [one, two]);
    row("In memory, a server for each core", [one, apart]);

    server::pin_this_process()?;
    let scratch = tempfile::tempdir()?;
    for (name, program) in [("Over HTTP", &ours), ("rmcp, over HTTP", &rmcp)] {
        let servers =
            [Server::listen(program, None)?, Server::start(&mut server::on_cores("0,1", program))?];
        let rate =
            |it: &Server| Ok(http::requests(it, &add, seconds, scratch.path())? / seconds as f64);
        row(name, medians(runs, servers.each_ref(), rate)?);
    }
    Ok(())
}

fn service() -> HttpService {
    let add = async |Args(Add { a, b })| (i64::from(a) + i64::from(b)).to_string();
    mcpbelt_server::Server::new("bench", "1.0.0").tool(Tool::new("add", "Add", add)).into_service()
}

/// A thread calls each of the services.
fn in_memory(services: &[&HttpService], add: &Workload, seconds: u64) -> Result<f64> {
    let call_for_a_while = |service: &HttpService| {
        let (body, headers) = (add.request.to_string(), add.headers());
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed() < Duration::from_secs(seconds) {
            let head = ::http::Request::post("/mcp");
            let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
            let reply = service.respond(head.body(body.clone())?).now_or_never();
            let body = reply.context("the call had to wait")?.into_body();
            let body =
                http_body_util::BodyExt::collect(body).now_or_never().context("a stream")??;
            ensure!(body.to_bytes().ends_with(br#""42"}]}}"#), "wrong reply");
            calls += 1.0;
        }
        Ok(calls / start.elapsed().as_secs_f64())
    };
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(services.iter().map(|it| scope.spawn(|| call_for_a_while(it))));
        threads.into_iter().map(|it| it.join().expect("a caller does not panic")).sum()
    })
}
