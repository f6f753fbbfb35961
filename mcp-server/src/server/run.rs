//! `Server::run`: all that a program's `main` has to do.

use std::env;
use std::net::ToSocketAddrs;

use futures_util::future::BoxFuture;

use super::Server;
use super::logging::start_logging;
use crate::base::variables::{LAMBDA_API, LISTEN};
use crate::base::{Error, Export};
use crate::extensions::tasks::Role;
use crate::handler::CheckLevel;

const PORT: &str = "PORT";

/// From where a server can be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// By the one program that has started it.
    Stdio,
    /// From this machine.
    Loopback,
    /// From other machines: it listens beyond loopback, has a public URL, trusts a proxy, or is a
    /// serverless function.
    Network,
}

impl Server {
    /// Serves and runs tasks; a [`Role`] can leave either out. It serves HTTP if `MCPBELT_LISTEN`
    /// names an address, or `PORT` is set and there is no stdin; on AWS Lambda, its invocations; and
    /// otherwise stdio.
    ///
    /// It reads the other `MCPBELT_*` variables too, and logs to stderr as `RUST_LOG` says unless
    /// the program has set up `tracing` itself. On SIGTERM or Ctrl-C it hands its tasks over, lets
    /// the calls in flight finish and returns; on a second one it returns at once.
    pub async fn run(self) -> Result<(), Error> {
        self.run_boxed().await
    }

    /// An `async fn` is compiled in the crate that awaits it, with all that it awaits in turn. Boxed
    /// here, the server is compiled once, and not again with each edit of a user's `main`.
    fn run_boxed(self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.run_as_configured())
    }

    async fn run_as_configured(self) -> Result<(), Error> {
        if start_logging() {
            self.0.lists.tools.all().iter().for_each(|tool| tool.warn_of_trouble());
        }
        let server = self.with_env()?;
        let export = Export::start(&server.0.config.info.name)?;
        server.app().backend.dispatcher.check(CheckLevel::States)?;
        let address = address(server.0.config.listen.as_deref())?;
        let is_on_lambda =
            address.is_none() && env::var_os(LAMBDA_API).is_some_and(|it| !it.is_empty());

        let mut signals = Signals::new().map_err(Error::io("listen for signals"))?;
        let interrupted = async {
            signals.next().await;
            tracing::info!("stopping once the calls in flight have finished");
            server.shutdown();
            signals.next().await;
        };
        let served = async {
            match (server.0.config.role, &address) {
                _ if is_on_lambda => Box::pin(server.serve_lambda(&export)).await,
                (Role::Work, _) => server.work().await,
                (Role::Drain, _) => server.drain().await,
                (_, Some(address)) => server.clone().serve_at(address).await,
                (_, None) => server.clone().serve_stdio().await,
            }
        };
        tokio::select! {
            outcome = served => outcome,
            () = interrupted => Ok(()),
        }
    }

    /// From where it will be reached under `run`, by its settings so far. Call
    /// [`with_env`](Self::with_env) first.
    pub fn exposure(&self) -> Result<Exposure, Error> {
        let config = &self.0.config;
        let Some(address) = address(config.listen.as_deref())? else {
            return Ok(if config.is_serverless { Exposure::Network } else { Exposure::Stdio });
        };
        let action = format!("listen on `{address}` (give an address like 127.0.0.1:8000)");
        let mut sockets = address.to_socket_addrs().map_err(Error::io(action))?;
        let is_local = sockets.all(|socket| socket.ip().is_loopback()) && !config.looks_deployed();
        Ok(if is_local { Exposure::Loopback } else { Exposure::Network })
    }

    #[cfg(feature = "lambda")]
    async fn serve_lambda(&self, export: &Export) -> Result<(), Error> {
        let (http, tasks) = (self.app().http.clone(), self.app().tasks.clone());
        let (role, export) = (self.0.config.role, export.clone());
        crate::transport::lambda::Lambda { http, tasks, role, export }.serve().await
    }

    #[cfg(feature = "http")]
    async fn serve_at(self, address: &str) -> Result<(), Error> {
        let action = format!(
            "listen on `{address}` (give a free address like 127.0.0.1:8000, as in {LISTEN})"
        );
        // Tokio's has a longer queue of connections than the standard library's.
        let listener = tokio::net::TcpListener::bind(address).await.and_then(|it| it.into_std());
        self.serve(listener.map_err(Error::io(action))?).await
    }

    #[cfg(not(feature = "lambda"))]
    async fn serve_lambda(&self, _: &Export) -> Result<(), Error> {
        let problem = "this is AWS Lambda; turn on mcpbelt-server's feature `lambda`".into();
        Err(Error::Setting { name: LAMBDA_API, problem })
    }

    #[cfg(not(feature = "http"))]
    async fn serve_at(self, _: &str) -> Result<(), Error> {
        let problem = "this build has no listener; turn on mcpbelt-server's feature `http`".into();
        Err(Error::Setting { name: LISTEN, problem })
    }
}

/// Container platforms name a port, and give no stdin. Where there is one, `PORT` is more likely
/// another program's, in the shell of a user whose host has started us on stdio.
fn address(listen: Option<&str>) -> Result<Option<String>, Error> {
    let host = match listen {
        Some(whole) if whole.contains(':') && !whole.ends_with(']') => {
            return Ok(Some(whole.into()));
        }
        None if has_stdin() => return Ok(None),
        host => host,
    };
    let Some(port) = env::var(PORT).ok().filter(|port| !port.trim().is_empty()) else {
        return Ok(host.map(Into::into));
    };
    let wrong =
        |_| Error::Setting { name: PORT, problem: format!("`{port}` is not a port's number") };
    let port: u16 = port.trim().parse().map_err(wrong)?;
    Ok(Some(format!("{}:{port}", host.unwrap_or("0.0.0.0"))))
}

#[cfg(unix)]
fn has_stdin() -> bool {
    use std::os::unix::fs::MetadataExt;
    let device = |path| std::fs::metadata(path).map(|it| it.rdev()).ok();
    device("/dev/stdin").is_none_or(|stdin| Some(stdin) != device("/dev/null"))
}

#[cfg(not(unix))]
fn has_stdin() -> bool {
    true
}

/// The requests to stop.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// The requests to stop.
#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
