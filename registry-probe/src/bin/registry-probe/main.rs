//! The `registry-probe` command. `docs/registry.md` is its manual.

mod interrupt;
mod options;
mod progress;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use mcpbelt_client::protocol::escape_control_chars;
use registry_probe::{Crawl, Error, Import, Report, Snapshot, Survey};
use serde::Serialize;

use self::options::{Command, Count, Endpoints, Options};
use self::progress::ProgressDisplay;

const USAGE: u8 = 2;
const INCOMPLETE_OR_FAILED: u8 = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Options { json, command } = Options::parse();
    match run(command, json).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => INCOMPLETE_OR_FAILED.into(),
        Err(error) => {
            warn(&error);
            let is_usage = matches!(error, Error::Invalid(_) | Error::Finished(_));
            if is_usage { USAGE } else { INCOMPLETE_OR_FAILED }.into()
        }
    }
}

/// Returns whether the result is complete.
async fn run(command: Command, json: bool) -> Result<bool, Error> {
    let report = match command {
        Command::Count(options) => count(options).await?,
        Command::Import { files, at, snapshot } => {
            let mut import = Import::new(files, at);
            if let Some(counter) = snapshot.counter {
                import = import.counter(counter);
            }
            import.into_folder(snapshot.out)?.report()?
        }
        Command::Report { dir, html, csv } => {
            let report = Snapshot::open(&dir)?.report()?;
            save(html.as_deref(), &dir, |file| file.write_all(report.to_html().as_bytes()))?;
            save(csv.as_deref(), &dir, |file| report.write_csv(file))?;
            report
        }
        Command::Verify { dir } => {
            let report = Snapshot::open(dir)?.verify()?;
            print(json, &report, &verdict(&report))?;
            return Ok(report.complete);
        }
        Command::Diff { old, new } => {
            let diff = Snapshot::open(new)?.diff_since(&Snapshot::open(old)?)?;
            return print(json, &diff, &diff).map(|()| true);
        }
        Command::Audit { dir, claim, on } => {
            let audit = Snapshot::open(dir)?.audit(claim, on)?;
            return print(json, &audit, &audit).map(|()| true);
        }
        Command::Endpoints(options) => endpoints(options).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Options::command(), "registry-probe", &mut script);
            return print(false, &(), &String::from_utf8_lossy(&script)).map(|()| true);
        }
        #[cfg(feature = "serve")]
        Command::Serve { dir } => {
            let served = Snapshot::open(dir)?.into_server()?.run().await;
            return Ok(served.inspect_err(warn).is_ok());
        }
    };
    print(json, &report, &report).map(|()| report.complete)
}

fn verdict(report: &Report) -> String {
    let verdict = if report.corrections.is_empty() {
        "Verified: the digests match, and a recount gives every figure again."
    } else {
        "Verified: the digests match. An earlier release misread some of these entries:"
    };
    let mut lines = vec![verdict.to_owned()];
    lines.extend(report.corrections.iter().map(|correction| format!("- {correction}")));
    lines.push(format!("SHA-256 of the entries: {}", report.sha256));
    lines.extend(report.notes.iter().cloned().chain(report.citation()));
    escape_control_chars(&lines.join("\n")) + "\n"
}

async fn count(
    Count { snapshot, registry, since, parallel, patience }: Count,
) -> Result<Report, Error> {
    let display = ProgressDisplay::spinner();
    let mut crawl = Crawl::new(snapshot.out).parallel(parallel.into()).patience(patience);
    if let Some(registry) = registry {
        crawl = crawl.registry(registry);
    }
    if let Some(counter) = snapshot.counter {
        crawl = crawl.counter(counter);
    }
    if let Some(earlier) = since {
        crawl = crawl.since(Snapshot::open(earlier)?);
    }
    let snapshot =
        crawl.on_progress(move |it| display.crawled(it)).until(interrupt()).run().await?;
    if !snapshot.manifest().is_complete() {
        snapshot.manifest().gaps.iter().for_each(warn);
        warn(&"The crawl is incomplete. Run the same command again to go on with it.");
    }
    snapshot.report()
}

async fn endpoints(options: Endpoints) -> Result<Report, Error> {
    let display = ProgressDisplay::bar();
    let mut survey =
        Survey::new(Snapshot::open(options.dir)?).pause(options.pause).timeout(options.timeout);
    if let Some(log) = options.log {
        survey = survey.log(log);
    }
    if let Some(counter) = options.counter {
        survey = survey.counter(counter);
    }
    if let Some(size) = options.sample {
        survey = survey.sample(size, options.seed);
    }
    if options.allow_private {
        survey = survey.allow_private();
    }
    survey.on_progress(move |done, all| display.surveyed(done, all)).until(interrupt()).run().await
}

fn interrupt() -> impl Future<Output = ()> {
    interrupt::watch(|| {
        warn(&"Interrupted. Nothing is lost: run the same command again to go on.");
        std::process::exit(INCOMPLETE_OR_FAILED.into())
    })
}

fn save(
    path: Option<&Path>,
    snapshot: &Path,
    write: impl FnOnce(&mut std::fs::File) -> io::Result<()>,
) -> Result<(), Error> {
    let Some(path) = path else { return Ok(()) };
    let is_this = |name| snapshot.join(name).canonicalize().ok() == path.canonicalize().ok();
    if path.exists() && Snapshot::FILES.iter().copied().any(is_this) {
        return Err(Error::Invalid(format!("{} is part of the snapshot", path.display())));
    }
    let written = std::fs::File::create(path).and_then(|mut file| write(&mut file));
    written.map_err(|cause| Error::File { path: path.into(), cause })
}

fn print(json: bool, data: &impl Serialize, text: &impl Display) -> Result<(), Error> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let written = if json {
        serde_json::to_writer_pretty(&mut stdout, data)
            .map_err(Into::into)
            .and_then(|()| writeln!(stdout))
    } else {
        write!(stdout, "{text}")
    };
    match written.and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::File { path: "the output".into(), cause })
        }
        _ => Ok(()),
    }
}

fn warn(message: &impl Display) {
    let _ =
        writeln!(io::stderr(), "registry-probe: {}", escape_control_chars(&message.to_string()));
}
