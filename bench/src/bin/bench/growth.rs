//! What costs more than `add`: a realistic schema, a question, open streams, more tools.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use crate::calls::start_millis;
use crate::server::{self, Programs, Server};
use crate::workload::{self, Workload};
use crate::{http, medians};

const STREAMS: usize = 5_000;

pub fn run(seconds: u64, runs: u64) -> Result<()> {
    let (Programs { ours, rmcp, .. }, shop) =
        (Programs::build()?, server::build("server", "bench-shop")?);
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;
    server::pin_this_process()?;
    let scratch = tempfile::tempdir()?;
    let cpu = |(server, workload): &(&Server, &Workload)| {
        http::cpu_micros_per_request(server, workload, seconds, scratch.path())
    };
    let row = |name: &str, [one, other]: [f64; 2]| {
        println!("| {name} | {one:.1} | {other:.1} | {:.2} |", one / other)
    };
    println!("| Measure | Figure | Beside | Ratio |\n|---|---|---|---|");

    let (add, order) = (Workload::add(), Workload::order());
    let (plain, shop_server) = (Server::listen(&ours, None)?, Server::listen(&shop, None)?);
    let theirs = Server::listen_with(&rmcp, None, &[("WITH_ORDER", "1")])?;
    let name = format!("{}, beside rmcp, CPU µs", order.name);
    row(&name, medians(runs, [&(&shop_server, &order), &(&theirs, &order)], cpu)?);

    let ask = Workload::confirm(None);
    let asked: Value = serde_json::from_str(&http::checked_reply(&shop_server, &ask)?)?;
    let answer = Workload::confirm(Some(asked["result"]["requestState"].clone()));
    let [asks, answers, adds] =
        medians(runs, [&(&shop_server, &ask), &(&shop_server, &answer), &(&plain, &add)], cpu)?;
    row("A round that asks, beside `add`, CPU µs", [asks, adds]);
    row("A copy of the round that answers, beside `add`, CPU µs", [answers, adds]);

    let [many, few] = [5000, 500].map(|count| scratch.path().join(count.to_string()));
    std::fs::write(&many, workload::more_tools(5000).to_string())?;
    std::fs::write(&few, workload::more_tools(500).to_string())?;
    let [large, small] = [Server::listen(&ours, Some(&many))?, Server::listen(&ours, Some(&few))?];
    row(
        "`add` among 5,000 tools, beside 500, CPU µs",
        medians(runs, [&(&large, &add), &(&small, &add)], cpu)?,
    );
    let lists = [&(&large, &Workload::list(5000)), &(&small, &Workload::list(500))];
    row("Their list, CPU µs", medians(runs, lists, cpu)?);
    row("Their start, ms", medians(runs, [&many, &few], |file| start_millis(&ours, Some(file)))?);
    row("Their memory, MiB", [large.resident_mib()?, small.resident_mib()?]);

    let [kib] = medians(runs.min(3), [&shop], |shop| kib_per_stream(&Server::listen(shop, None)?))?;
    println!("\nWith {STREAMS} open, an idle stream takes {kib:.1} KiB.");
    Ok(())
}

fn kib_per_stream(server: &Server) -> Result<f64> {
    let listen = Workload::listen();
    let request = http::written(server, "1.1", &listen.headers(), &listen.request);
    let open = |_| {
        let (mut socket, mut bytes) = (TcpStream::connect(server.address)?, [0; 1024]);
        socket.write_all(request.as_bytes())?;
        let read = socket.read(&mut bytes)?;
        let reply = String::from_utf8_lossy(&bytes[..read]);
        ensure!(
            reply.contains("acknowledged") && !reply.contains("resultType"),
            "not a stream: {reply}"
        );
        Ok(socket)
    };
    let (_first, before) = (open(0)?, server.resident_mib()?);
    let _streams = (0..STREAMS).map(open).collect::<Result<Vec<_>>>()?;
    Ok((server.resident_mib()? - before) * 1024.0 / STREAMS as f64)
}
