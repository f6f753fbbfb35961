//! Mixed load on a server and a gateway, among peers that are slow, vanish or misbehave. It fails
//! on a wrong or lost reply, and if memory or descriptors grow.

mod callers;
mod hogs;
mod pests;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use self::callers::Tally;
use crate::server::{Server, build};

/// The most that each process may allocate.
const MEMORY_CAP: &str = "--data=536870912";
/// The run is cut into this many parts. The first warms up, and the second is compared with the last.
const PARTS: u32 = 5;
const SAMPLES_A_PART: u32 = 20;

/// The medians of one part.
#[derive(Clone, Copy)]
struct Usage {
    mib: f64,
    descriptors: f64,
}

pub fn run(minutes: u32) -> Result<()> {
    let programs = [build("../conformance", "stress-server")?, build("../mcp-cli", "mcpbelt")?];
    let length = Duration::from_secs(60) * minutes;
    tokio::runtime::Runtime::new()?.block_on(stress(&programs[0], &programs[1], length))
}

async fn stress(upstream: &Path, mcpbelt: &Path, length: Duration) -> Result<()> {
    let home = tempfile::tempdir()?;
    let start = |program: &Path, arguments: &[&str]| {
        let mut command = Command::new("prlimit");
        command.arg(MEMORY_CAP).arg(program).args(arguments).current_dir(&home);
        // They warn of every pest.
        command.env_clear().env("HOME", home.path()).stdin(Stdio::null()).stderr(Stdio::null());
        Server::start(&mut command)
    };
    let server = start(upstream, &["heavy"])?;
    let relay = pests::faulty_relay(server.address).await?;
    let servers = json!({"mcpServers": {
        "remote": {"url": server.url()},
        "child": {"command": upstream},
        "dying": {"command": upstream},
        "faulty": {"url": format!("http://{relay}/mcp")},
    }});
    std::fs::write(home.path().join("list"), servers.to_string())?;
    let gateway = start(mcpbelt, &["gateway", "--config", "list", "--set", "run_time=5s"])?;

    let tally = Tally::default();
    let usage = tokio::select! {
        ended = callers::run(&server, &gateway, &tally) => match ended? {},
        never = pests::run([server.address, gateway.address], &tally) => match never {},
        ended = hogs::run(&server, &gateway, &tally) => match ended? {},
        usage = try_join_all([&server, &gateway].map(|it| watch(it, length))) => usage?,
    };

    println!("| Kind | Times |\n|---|---|");
    tally.counts().iter().for_each(|(kind, count)| println!("| {kind} | {count} |"));
    println!(
        "\n| Process | Private MiB, in each fifth | Peak MiB | Descriptors |\n|---|---|---|---|"
    );
    for ((name, process), parts) in [("Server", &server), ("Gateway", &gateway)].iter().zip(&usage)
    {
        let mib = Vec::from_iter(parts.iter().map(|it| format!("{:.1}", it.mib)));
        let descriptors = Vec::from_iter(parts.iter().map(|it| it.descriptors.to_string()));
        let peak = process.peak_mib()?;
        println!("| {name} | {} | {peak:.0} | {} |", mib.join(", "), descriptors.join(", "));
    }
    for parts in usage {
        let (early, late) = (parts[1], parts[parts.len() - 1]);
        ensure!(late.mib <= early.mib * 1.25, "memory has grown by more than a quarter");
        ensure!(late.descriptors <= early.descriptors * 1.25, "so have the descriptors");
    }
    Ok(())
}

async fn watch(process: &Server, length: Duration) -> Result<Vec<Usage>> {
    let median = |mut samples: Vec<f64>| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    };
    let mut parts = Vec::new();
    for _ in 0..PARTS {
        let (mut mib, mut descriptors) = (Vec::new(), Vec::new());
        for _ in 0..SAMPLES_A_PART {
            tokio::time::sleep(length / PARTS / SAMPLES_A_PART).await;
            mib.push(process.private_mib()?);
            descriptors.push(process.descriptors()? as f64);
        }
        parts.push(Usage { mib: median(mib), descriptors: median(descriptors) });
    }
    Ok(parts)
}
