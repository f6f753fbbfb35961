//! Cloudflare's `workerd`, with a Worker that `conformance/run` has built.

mod files;
mod objects;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
pub use objects::{OPENED, objects_at};
use tempfile::TempDir;

use crate::{Running, await_port, spare_port};

const OBJECTS: &str = r#"durableObjectStorage = (localDisk = "objects"),
    durableObjectNamespaces = [(className = "McpStore", uniqueKey = "store", enableSql = true)],"#;

/// What `workerd` is to run.
pub struct Worker<'w> {
    /// A folder in `MCPBELT_WORKERS`.
    pub name: &'w str,
    /// The module that exports its default handler. It may wrap that of `index.js`.
    pub main: &'w str,
    /// Its variables and secrets.
    pub variables: &'w [(&'w str, &'w str)],
    /// Whether it has the binding of its Durable Objects.
    pub has_store: bool,
    /// How many isolates serve it, each on a port of its own. The objects are in the first.
    pub isolates: usize,
}

impl<'w> Worker<'w> {
    /// As it was built, with these variables and its store.
    pub fn new(name: &'w str, variables: &'w [(&'w str, &'w str)]) -> Self {
        let main = r#"export { default } from "index.js";"#;
        Self { name, main, variables, has_store: true, isolates: 1 }
    }

    /// Starts it, and waits until it listens. It can reach loopback, and nothing else.
    pub fn start(&self) -> Result<Workerd> {
        let folder = tempfile::tempdir()?;
        let ports = Vec::from_iter((0..self.isolates).map(|_| spare_port()));
        for file in ["index.js", "index_bg.wasm"] {
            let built = given("MCPBELT_WORKERS")?.join(self.name).join(file);
            fs::copy(built, folder.path().join(file))?;
        }
        let main = format!("export * from \"index.js\";\n{}", self.main);
        fs::write(folder.path().join("main.js"), main)?;
        fs::write(folder.path().join("config.capnp"), self.config(&ports, &files::serve()?))?;
        fs::create_dir(folder.path().join("objects"))?;

        // The package's own launcher is a script, which a kill would leave its child behind.
        let packages = given("MCPBELT_NODE_MODULES")?.join("@cloudflare").read_dir()?;
        let mut programs = packages.flatten().map(|it| it.path().join("bin/workerd"));
        let mut command = Command::new(programs.find(|it| it.exists()).context("no workerd")?);
        let log = File::options().create(true).append(true).open(folder.path().join("log"))?;
        command.args(["serve", "config.capnp"]).current_dir(&folder).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        let mut workerd = Workerd { running: Running(command.spawn()?), command, ports, folder };
        workerd.await_ports().map(|()| workerd)
    }

    fn config(&self, ports: &[u16], files: &str) -> String {
        let variables = self.variables.iter().copied().chain([("FILES", files)]);
        let mut bindings = Vec::from_iter(
            variables.map(|(name, text)| format!("(name = {name:?}, text = {text:?})")),
        );
        if self.has_store {
            let class = r#"(className = "McpStore", serviceName = "0")"#;
            bindings.push(format!(r#"(name = "MCP_STORE", durableObjectNamespace = {class})"#));
        }
        let (bindings, mut services, mut sockets) =
            (bindings.join(", "), String::new(), String::new());
        for (isolate, port) in ports.iter().enumerate() {
            let objects = if self.has_store && isolate == 0 { OBJECTS } else { "" };
            services += &format!(
                r#"(name = "{isolate}", worker = (
                  modules = [
                    (name = "main.js", esModule = embed "main.js"),
                    (name = "index.js", esModule = embed "index.js"),
                    (name = "index_bg.wasm", wasm = embed "index_bg.wasm"),
                  ],
                  compatibilityDate = "2026-07-28",
                  bindings = [{bindings}],
                  {objects}
                )),"#
            );
            sockets += &format!(
                r#"(name = "{isolate}", address = "127.0.0.1:{port}", http = (cfBlobHeader = "CF-Blob"), service = "{isolate}"),"#
            );
        }
        format!(
            r#"using Workerd = import "/workerd/workerd.capnp";
            const config :Workerd.Config = (
              services = [
                {services}
                (name = "objects", disk = (path = "objects", writable = true)),
                (name = "internet", network = (allow = ["127.0.0.1/32"])),
              ],
              sockets = [{sockets}],
            );"#
        )
    }
}

fn given(variable: &str) -> Result<PathBuf> {
    let folder = std::env::var_os(variable);
    Ok(folder.with_context(|| format!("{variable} is not set: use conformance/run"))?.into())
}

/// A running `workerd`. It is killed when this is dropped.
pub struct Workerd {
    running: Running,
    command: Command,
    ports: Vec<u16>,
    folder: TempDir,
}

impl Workerd {
    fn await_ports(&mut self) -> Result<()> {
        let listening = self.ports.iter().try_for_each(|port| await_port(&mut self.running, *port));
        listening.with_context(|| self.log())
    }

    /// Each isolate's port on loopback.
    pub fn ports(&self) -> &[u16] {
        &self.ports
    }

    /// The first isolate's endpoint.
    pub fn url(&self) -> String {
        self.url_of(0)
    }

    /// This isolate's endpoint.
    pub fn url_of(&self, isolate: usize) -> String {
        format!("http://127.0.0.1:{}/mcp", self.ports[isolate])
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// The folder that has a database for each of its Durable Objects.
    pub fn objects(&self) -> PathBuf {
        self.folder.path().join("objects/store")
    }

    /// Ends it at once, unless it has ended.
    pub fn kill(&mut self) -> Result<()> {
        self.running.kill()?;
        Ok(self.running.wait().map(drop)?)
    }

    /// Kills it, and starts it again on the same ports and with the same Durable Objects.
    pub fn restart(&mut self) -> Result<()> {
        self.kill()?;
        self.running = Running(self.command.spawn()?);
        self.await_ports()
    }
}

impl Drop for Workerd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("workerd has printed:\n{}", self.log());
        }
    }
}
