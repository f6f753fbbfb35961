//! Asking Cargo about a project, and having it build the server.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use clap::Args;
use mcpbelt_client::protocol::JsonObject;
use mcpbelt_client::suggest;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use crate::failure::Failure;

/// Of a failed build's errors. The first ones are the ones to read.
const KEPT_OUTPUT_BYTES: usize = 64 * 1024;

#[derive(Args)]
#[command(next_help_heading = "Project")]
pub struct ProjectOptions {
    /// The project's Cargo.toml [default: the one that Cargo finds from here]
    #[arg(long, value_name = "FILE")]
    manifest_path: Option<PathBuf>,
    /// Which of its programs is the server [default: its `default-run`, or its only one]
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Features to build it with
    #[arg(long, short = 'F', value_name = "FEATURES")]
    features: Vec<String>,
}

pub struct Project {
    pub package: Package,
    pub bin: String,
    pub workspace_root: PathBuf,
    pub target_directory: PathBuf,
    pub features: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_root: PathBuf,
    target_directory: PathBuf,
}

#[derive(Clone, Deserialize)]
pub struct Package {
    pub name: String,
    pub description: Option<String>,
    pub authors: Vec<String>,
    pub license: Option<String>,
    pub repository: Option<String>,
    pub manifest_path: PathBuf,
    pub features: JsonObject,
    default_run: Option<String>,
    targets: Vec<BuildTarget>,
}

#[derive(Clone, Deserialize)]
struct BuildTarget {
    name: String,
    kind: Vec<String>,
}

impl Package {
    fn bins(&self) -> impl Iterator<Item = &str> {
        let bins = self.targets.iter().filter(|target| target.kind == ["bin"]);
        bins.map(|target| target.name.as_str())
    }

    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(Path::new("."))
    }
}

impl ProjectOptions {
    pub async fn find(&self) -> Result<Project, Failure> {
        let Metadata { mut packages, workspace_root, target_directory } = serde_json::from_str(
            &self.ask(&["metadata", "--no-deps", "--format-version=1"]).await?,
        )
        .map_err(Failure::usage)?;
        // In a member's folder, as for `cargo run`, the other members do not count.
        let here = self.ask(&["locate-project", "--message-format=plain"]).await?;
        let is_here = |package: &Package| package.manifest_path == Path::new(here.trim_end());
        if packages.iter().any(is_here) {
            packages.retain(is_here);
        }

        let all =
            Vec::from_iter(packages.iter().flat_map(|it| it.bins().map(move |bin| (it, bin))));
        let is_meant = |(package, bin): &&(&Package, &str)| {
            self.bin.as_deref().or(package.default_run.as_deref()).is_none_or(|it| it == *bin)
        };
        let [&(package, bin)] = Vec::from_iter(all.iter().filter(is_meant))[..] else {
            let names = Vec::from_iter(all.iter().map(|(_, bin)| *bin));
            let advice = suggest::advice(self.bin.as_deref().unwrap_or_default(), &names);
            return Err(Failure::usage(format!("name the server's program with --bin. {advice}")));
        };
        let (package, bin, features) = (package.clone(), bin.to_owned(), self.features.clone());
        Ok(Project { package, bin, workspace_root, target_directory, features })
    }

    async fn ask(&self, arguments: &[&str]) -> Result<String, Failure> {
        let mut cargo = cargo();
        cargo.args(arguments);
        if let Some(manifest) = &self.manifest_path {
            cargo.arg("--manifest-path").arg(manifest);
        }
        let output = cargo.output().await.map_err(cannot_run)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let advice = "`mcpbelt new NAME` makes a project.";
            return Err(Failure::usage(format!("Cargo says: {}\n{advice}", said.trim_end())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Why there is no program: Cargo's errors, which the terminal has had already.
pub struct BuildFailed(pub String);

impl Project {
    /// Returns the program. What Cargo says goes to stderr as it comes.
    pub async fn build(&self, options: &[&str]) -> Result<Result<PathBuf, BuildFailed>, Failure> {
        let color = if io::stderr().is_terminal() { "--color=always" } else { "--color=never" };
        let mut cargo = cargo();
        cargo.args([
            "build",
            "--message-format=json-render-diagnostics",
            color,
            "--bin",
            &self.bin,
        ]);
        cargo.args(options).args(self.features.iter().map(|it| format!("--features={it}")));
        // The project's own `.cargo/config.toml` is found from there.
        cargo.current_dir(self.package.folder()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = cargo.spawn().map_err(cannot_run)?;
        let (Some(mut stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(Failure::usage("Cargo was started without its pipes"));
        };
        let mut messages = String::new();
        let (_, errors, status) =
            tokio::try_join!(stdout.read_to_string(&mut messages), show(stderr), child.wait())
                .map_err(cannot_run)?;

        #[derive(Deserialize)]
        struct Artifact {
            executable: PathBuf,
        }
        let built = messages.lines().rev().find_map(|it| serde_json::from_str::<Artifact>(it).ok());
        Ok(built.filter(|_| status.success()).map(|it| it.executable).ok_or(BuildFailed(errors)))
    }
}

/// Copies Cargo's stderr to ours, and returns it from its first error on.
async fn show(stderr: tokio::process::ChildStderr) -> io::Result<String> {
    let (mut lines, mut errors) = (BufReader::new(stderr).split(b'\n'), String::new());
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        eprintln!("{line}");
        let plain = anstream::adapter::strip_str(&line).to_string();
        if (plain.starts_with("error") || !errors.is_empty()) && errors.len() < KEPT_OUTPUT_BYTES {
            errors.extend([&plain, "\n"]);
        }
    }
    Ok(errors)
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.stdin(Stdio::null()).kill_on_drop(true);
    cargo
}

fn cannot_run(error: io::Error) -> Failure {
    Failure::usage(format!("cannot run Cargo: {error}. Rust is installed from https://rustup.rs."))
}
