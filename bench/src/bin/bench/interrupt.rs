//! How long a crawl takes to exit after Ctrl-C, with few entries and with many.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mcpbelt_conformance::Running;
use mcpbelt_conformance::registry::{Fault, Registry, skewed};
use rustix::process::{Pid, Signal, kill_process};

use crate::server;

pub fn run(entries: usize, program: Option<PathBuf>) -> Result<()> {
    let program =
        program.map_or_else(|| server::build("../registry-probe", "registry-probe"), Ok)?;
    println!("| Entries so far | From Ctrl-C to the exit, s |\n|---|---|");
    for entries in [entries / 100, entries] {
        println!("| {entries} | {:.1} |", measure(&program, entries)?.as_secs_f64());
    }
    Ok(())
}

/// To crawl that many would take minutes, so they are put into the journal of a crawl that stalls.
fn measure(program: &Path, entries: usize) -> Result<Duration> {
    let registry = Arc::new(Registry::new([]).failing(|_, _| Some(Fault::Stall)));
    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let origin = runtime.block_on(registry.listen())?;
    let start_crawl = || {
        let (mut command, before) = (Command::new(program), registry.requests());
        command.args(["count", "--registry", &origin, "--out"]).arg(folder.path());
        let mut crawl = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        while registry.requests() == before {
            ensure!(crawl.try_wait()?.is_none(), "the crawl has ended");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(crawl)
    };
    drop(start_crawl()?);
    let journal = folder.path().join("unfinished.journal");
    let checkpoint = fs::read(&journal)?;
    let mut file = BufWriter::new(File::create(&journal)?);
    skewed(entries, 1).try_for_each(|entry| writeln!(file, "{entry}"))?;
    file.write_all(&checkpoint)?;
    file.flush()?;
    let bytes = journal.metadata()?.len();

    let (mut crawl, start) = (start_crawl()?, Instant::now());
    kill_process(Pid::from_child(&crawl), Signal::INT)?;
    let (status, time) = (crawl.wait()?, start.elapsed());
    ensure!(status.code() == Some(3), "the crawl has ended with {status}");
    ensure!(journal.metadata()?.len() >= bytes, "the journal has lost entries");
    Ok(time)
}
