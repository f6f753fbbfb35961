//! `bench-server` beside a tuned rmcp server and a hyper server with a constant reply.

use anyhow::Result;

use crate::server::{self, Programs, Server};
use crate::workload::{self, Workload};
use crate::{http, medians, stdio};

pub fn run(seconds: u64, runs: u64) -> Result<()> {
    let (programs, scratch) = (Programs::build()?, tempfile::tempdir()?);
    let tools = scratch.path().join("tools.json");
    std::fs::write(&tools, workload::more_tools().to_string())?;
    server::pin_this_process()?;

    println!(
        "| Measure | mcpbelt | rmcp | hyper floor | Times better than rmcp | Times the floor |"
    );
    println!("|---|---|---|---|---|---|");
    for workload in Workload::all() {
        let tools = workload.lists.then_some(tools.as_path());
        let (ours, rmcp) =
            (Server::listen(&programs.ours, tools)?, Server::listen(&programs.rmcp, tools)?);
        let reply = scratch.path().join("reply.json");
        std::fs::write(&reply, http::checked_reply(&ours, &workload)?)?;
        let floor = Server::listen(&programs.floor, Some(&reply))?;
        let [ours, rmcp, floor] = medians(runs, [&ours, &rmcp, &floor], |server| {
            http::cpu_micros_per_request(server, &workload, seconds, scratch.path())
        })?;
        let (name, lead, cost) = (workload.name, rmcp / ours, ours / floor);
        println!(
            "| {name}, CPU µs a request | {ours:.1} | {rmcp:.1} | {floor:.1} | {lead:.1} | {cost:.2} |"
        );
    }

    let both = [programs.ours.as_path(), &programs.rmcp];
    let [ours, rmcp] = medians(runs, both, |program| stdio::calls_per_second(program, seconds))?;
    println!(
        "| `add` over stdio, calls a second | {ours:.0} | {rmcp:.0} | | {:.1} | |",
        ours / rmcp
    );

    for (name, calls) in [("Idle memory at start", 0), ("Idle memory after 100 calls", 100)] {
        let [ours, rmcp] = medians(runs, both, |program| {
            let server = Server::listen(program, None)?;
            for _ in 0..calls {
                http::checked_reply(&server, &Workload::add())?;
            }
            server.resident_mib()
        })?;
        println!("| {name}, MiB | {ours:.1} | {rmcp:.1} | | {:.2} | |", rmcp / ours);
    }
    Ok(())
}
