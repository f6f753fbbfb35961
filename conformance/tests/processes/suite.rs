//! The official conformance suite. `conformance/run` installs it and runs these.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::process::Process;

const REVISION: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";
/// What the suite has in place of a revision for the scenarios of an extension.
const EXTENSION: &str = "extension";

/// The checks that may be skipped, since they are about messages that this revision does not have.
const NOT_IN_THIS_REVISION: &[&str] =
    &["ClientMcpMethodHeader_initialize", "ClientMcpMethodHeader_notifications_initialized"];

fn suite() -> PathBuf {
    let modules = std::env::var("MCPBELT_NODE_MODULES").expect("run this through conformance/run");
    Path::new(&modules).join("@modelcontextprotocol/conformance")
}

/// The scenarios that the suite itself says the revision requires of a `server` or a `client`.
fn required(revision: &str, side: &str) -> Vec<String> {
    let yaml =
        std::fs::read_to_string(suite().join(format!("requirements/{revision}.yaml"))).unwrap();
    let section = yaml.lines().skip_while(|line| *line != format!("{side}:")).skip(1);
    section.map_while(|line| line.strip_prefix("  - ")).map(str::to_owned).collect()
}

/// The suite's scenarios, a line each, with the revisions that each is for.
fn list() -> String {
    let list = Command::new("node").arg(suite().join("dist/index.js")).arg("list").output();
    String::from_utf8(list.unwrap().stdout).unwrap()
}

/// A scenario that did not pass.
struct Fault {
    /// The ids of the checks that failed, warned or were skipped. Without any, the scenario's name.
    checks: Vec<String>,
    report: String,
}

/// Runs each scenario and reads its checks. The suite's exit status is not enough: it also
/// succeeds with warnings, and with a scenario that it skipped.
fn failures(revision: &str, target: [&str; 3], scenarios: &[String]) -> Vec<Fault> {
    let mut faults = Vec::new();
    for scenario in scenarios {
        let results = tempfile::tempdir().unwrap();
        let mut command = Command::new("node");
        command.arg(suite().join("dist/index.js")).args(target).env("HOME", results.path());
        command.args(["--scenario", scenario, "-o"]).arg(results.path());
        // An extension belongs to no revision, and the suite would skip it.
        if revision != EXTENSION {
            command.args(["--spec-version", revision]);
        }
        let run = command.output().unwrap();
        let log = String::from_utf8_lossy(&run.stdout) + String::from_utf8_lossy(&run.stderr);
        let parent = results.path().join(scenario).with_file_name("");
        let mut folders = parent.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let checks = folders.find_map(|folder| std::fs::read(folder.join("checks.json")).ok());
        let checks: Vec<Value> = serde_json::from_slice(&checks.expect(&log)).unwrap();

        // The suite adds `wire-schema-valid` to every scenario, even one that did nothing.
        let counts =
            |check: &&Value| check["status"] == "SUCCESS" && check["id"] != "wire-schema-valid";
        let passed = checks.iter().filter(counts).count();
        let is_fine = |check: &&Value| match check["status"].as_str() {
            Some("SKIPPED") => NOT_IN_THIS_REVISION.iter().any(|name| check["name"] == *name),
            status => matches!(status, Some("SUCCESS" | "INFO")),
        };
        let others: Vec<_> = checks.iter().filter(|check| !is_fine(check)).collect();
        println!("{} {scenario}: {passed} checks passed, {} not", target[0], others.len());
        if passed == 0 || !others.is_empty() || !run.status.success() {
            let mut checks =
                Vec::from_iter(others.iter().flat_map(|it| it["id"].as_str()).map(Into::into));
            if checks.is_empty() {
                checks.push(scenario.clone());
            }
            faults.push(Fault { checks, report: format!("{scenario}: {others:#?}\n{log}\n") });
        }
    }
    faults
}

fn pass_all(revision: &str, target: [&str; 3], scenarios: &[String]) {
    pass_all_but(revision, target, scenarios, &[]);
}

fn pass_all_but(revision: &str, target: [&str; 3], scenarios: &[String], ruled_out: &[&str]) {
    let faults = failures(revision, target, scenarios);
    let failed = Vec::from_iter(faults.iter().flat_map(|it| &it.checks));
    let unexpected =
        faults.iter().filter(|it| it.checks.iter().any(|check| !ruled_out.contains(&&**check)));
    assert_eq!(failed, ruled_out, "{}", String::from_iter(unexpected.map(|it| &*it.report)));
}

/// Runs the server's scenarios of this revision. Exactly the checks that are ruled out must not pass.
pub fn pass_on_a_platform(url: &str, ruled_out: &[&str]) {
    pass_all_but(REVISION, ["server", "--url", url], &of_a_server(), ruled_out);
}

fn of_a_server() -> Vec<String> {
    let mut scenarios = required(REVISION, "server");
    assert_eq!(scenarios.len(), 37);
    let more =
        ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"];
    scenarios.extend(more.map(str::to_owned));
    scenarios
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_server_passes_without_warnings() {
    let (_server, address) = Process::listen(env!("CARGO_BIN_EXE_conformance-server"), &[], &[]);
    pass_all(REVISION, ["server", "--url", &format!("http://{address}/mcp")], &of_a_server());
}

/// `tasks-status-notifications` has no checks yet; the server's own tests cover its subject.
pub fn pass_those_of_tasks(url: &str) {
    let list = list();
    let scenarios = list.split_whitespace().filter(|word| word.starts_with("tasks-"));
    let mut scenarios: Vec<_> = scenarios.map(str::to_owned).collect();
    scenarios.retain(|scenario| scenario != "tasks-status-notifications");
    assert_eq!(scenarios.len(), 9, "{list}");
    pass_all(EXTENSION, ["server", "--url", url], &scenarios);
}

pub fn pass_those_of_the_legacy_era(url: &str) {
    let scenarios = required(LEGACY, "server");
    assert_eq!(scenarios.len(), 30);
    pass_all(LEGACY, ["server", "--url", url], &scenarios);
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_server_passes_every_scenario_of_tasks() {
    let (_server, address) = Process::listen(env!("CARGO_BIN_EXE_conformance-server"), &[], &[]);
    pass_those_of_tasks(&format!("http://{address}/mcp"));
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_client_passes_without_warnings() {
    let mut scenarios = required(REVISION, "client");
    scenarios.retain(|scenario| !scenario.starts_with("auth/"));
    assert_eq!(scenarios.len(), 7);
    scenarios.push("json-schema-2020-12-preservation".into());
    pass_all(
        REVISION,
        ["client", "--command", env!("CARGO_BIN_EXE_conformance-client")],
        &scenarios,
    );
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_server_passes_in_the_legacy_era() {
    let (_server, address) = Process::listen(env!("CARGO_BIN_EXE_conformance-server"), &[], &[]);
    pass_those_of_the_legacy_era(&format!("http://{address}/mcp"));
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_client_passes_in_the_legacy_era() {
    let mut scenarios = required(LEGACY, "client");
    scenarios.retain(|scenario| !scenario.starts_with("auth/"));
    assert_eq!(scenarios.len(), 4);
    pass_all(LEGACY, ["client", "--command", env!("CARGO_BIN_EXE_conformance-client")], &scenarios);
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn both_sides_pass_the_scenarios_of_skills() {
    let served = ["enumeration", "manifest", "directory"].map(|it| format!("sep-2640-skills-{it}"));
    let (_server, address) = Process::listen(env!("CARGO_BIN_EXE_conformance-server"), &[], &[]);
    pass_all(EXTENSION, ["server", "--url", &format!("http://{address}/mcp")], &served);
    let hosted = ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"];
    let hosted = hosted.map(|it| format!("sep-2640-client-{it}"));
    pass_all(EXTENSION, ["client", "--command", env!("CARGO_BIN_EXE_conformance-client")], &hosted);
}

#[test]
#[ignore = "needs Node 22 and the suite from npm: use conformance/run"]
fn the_client_passes_every_scenario_of_authorization() {
    let list = list();
    let all = list.lines().filter_map(|line| line.trim().strip_prefix("- auth/")?.split_once(' '));
    let mut left = Vec::from_iter(all.clone().map(|(name, _)| format!("auth/{name}")));
    for (revision, count) in [(REVISION, 25), (LEGACY, 14), ("2025-03-26", 2), (EXTENSION, 6)] {
        let own = all.clone().filter(|(_, revisions)| revisions.contains(revision));
        let own = Vec::from_iter(own.map(|(name, _)| format!("auth/{name}")));
        assert_eq!(own.len(), count, "{list}");
        println!("{revision}:");
        pass_all(revision, ["client", "--command", env!("CARGO_BIN_EXE_conformance-client")], &own);
        left.retain(|name| !own.contains(name));
    }
    assert_eq!(left, [""; 0]);
}
