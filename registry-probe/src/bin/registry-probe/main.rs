//! The `registry-probe` command. `docs/reference/registry-probe.md` is its manual.

mod interrupt;
mod options;
mod output;
mod progress;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use mcpbelt_client::protocol::escape_control_chars;
use registry_probe::{
    Claims, Crawl, Error, Import, Index, Report, Series, Snapshot, Survey, Verdict,
};

use self::options::{Command, Count, Downloads, Endpoints, Options};
use self::output::{Outputs, print, warn};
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
        Command::Import { files, at, directory, snapshot } => {
            let mut import = Import::new(files, at);
            if let Some(name) = directory {
                import = import.directory(name);
            }
            if let Some(counter) = snapshot.counter {
                import = import.counter(counter);
            }
            import.into_folder(snapshot.out)?.report()?
        }
        Command::Report { dir, on, files } => {
            let (snapshot, mut outputs) = (Snapshot::open(&dir)?, Outputs::beside([&dir]));
            let report = on.map_or_else(|| snapshot.report(), |day| snapshot.report_on(day))?;
            outputs.save(files.html, |file| file.write_all(report.to_html().as_bytes()))?;
            outputs.save(files.csv, |file| report.write_csv(file))?;
            report
        }
        Command::Export { dir, servers, entries } => {
            let (snapshot, mut outputs) = (Snapshot::open(&dir)?, Outputs::beside([&dir]));
            let [servers, entries] =
                [servers, entries].map(|path| path.map(|it| outputs.create(&it)).transpose());
            snapshot
                .export(servers?.as_mut().map(|it| it as _), entries?.as_mut().map(|it| it as _))?
        }
        Command::Series { dirs, files } => {
            let series =
                Series::of(dirs.iter().map(Snapshot::open).collect::<Result<Vec<_>, _>>()?)?;
            let mut outputs = Outputs::beside(&dirs);
            outputs.save(files.html, |file| file.write_all(series.to_html().as_bytes()))?;
            outputs.save(files.csv, |file| series.write_csv(file))?;
            return print(json, &series, &series).map(|()| true);
        }
        Command::Downloads(options) => downloads(options).await?,
        Command::Overlap { dir, other, csv } => {
            let overlap = Snapshot::open(&dir)?.overlap_with(&Snapshot::open(&other)?)?;
            Outputs::beside([&dir, &other]).save(csv, |file| overlap.write_csv(file))?;
            return print(json, &overlap, &overlap).map(|()| true);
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
        Command::Audit { dir, claims: Some(table), files, .. } => {
            let findings = Snapshot::open(&dir)?.audit_all(&Claims::open(&table)?)?;
            let mut outputs = Outputs::beside([&dir]).sparing(table);
            outputs.save(files.html, |file| file.write_all(findings.to_html().as_bytes()))?;
            outputs.save(files.csv, |file| findings.write_csv(file))?;
            print(json, &findings, &findings)?;
            findings
                .claims
                .iter()
                .filter(|it| it.verdict == Verdict::Unchecked)
                .for_each(|it| warn(&it.summary));
            return Ok(findings.complete);
        }
        Command::Audit { dir, claim, on, .. } => {
            let (claim, on) = claim.zip(on).expect("the command line requires both");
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

async fn downloads(options: Downloads) -> Result<Report, Error> {
    let display = ProgressDisplay::bar();
    let mut count =
        registry_probe::Downloads::new(Snapshot::open(&options.dir)?).patience(options.patience);
    count = options.packages.into_iter().fold(count, |count, package| count.package(package));
    count = options.listed.into_iter().fold(count, |count, index| count.listed(index));
    for (index, origin) in [(Index::Npm, options.npm), (Index::PyPi, options.pypistats)] {
        if let Some(origin) = origin {
            count = count.origin(index, &origin);
        }
    }
    if let Some(window) = options.window {
        count = count.window(window);
    }
    if let Some(counter) = options.counter {
        count = count.counter(counter);
    }
    if options.ratio {
        count = count.ratios();
    }
    let report = count.on_progress(move |done, all| display.asked(done, all)).run().await?;
    Outputs::beside([&options.dir]).save(options.csv, |file| report.write_csv(file))?;
    Ok(report)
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
    survey.on_progress(move |done, all| display.asked(done, all)).until(interrupt()).run().await
}

fn interrupt() -> impl Future<Output = ()> {
    interrupt::watch(|| {
        warn(&"Interrupted. Nothing is lost: run the same command again to go on.");
        std::process::exit(INCOMPLETE_OR_FAILED.into())
    })
}
