//! Which server a command is about, and how to reach it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args};
use mcpbelt_client::{Client, Error, Http, Stdio, Transport};

use crate::failure::{Failure, Status};
use crate::questions::Answers;

#[derive(Args)]
#[command(next_help_heading = "Server", group = ArgGroup::new("server").required(true))]
pub struct ServerOptions {
    /// The server's endpoint, such as http://127.0.0.1:8000/mcp
    #[arg(long, group = "server")]
    url: Option<String>,
    /// A command that starts the server; quotes are read as a shell does, and nothing is expanded
    #[arg(long, group = "server", value_name = "COMMAND")]
    stdio: Option<String>,
    /// Send this header with every request
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", conflicts_with = "stdio")]
    headers: Vec<String>,
    /// Go through this proxy, instead of the one in HTTPS_PROXY or HTTP_PROXY
    #[arg(long, value_name = "URL", conflicts_with = "stdio")]
    proxy: Option<String>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "stdio")]
    ca_cert: Option<PathBuf>,
    /// Give up on a request, or stop waiting for a task, after this long [default: after 60 s
    /// without a reply or progress; never for a task]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Show what a --stdio server writes to stderr
    #[arg(long, short)]
    verbose: bool,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|seconds: &f64| *seconds > 0.0);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "give a number of seconds above 0, such as 30 or 0.5".into())
}

/// A URL's host and port, without the user and password that may stand before them.
pub fn host(url: &str) -> Option<&str> {
    url.split_once("://")?.1.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()
}

impl ServerOptions {
    /// The URL's host or the command's program: what the user chose, with no secret in it.
    pub fn label(&self) -> String {
        let from_url = self.url.as_deref().and_then(host).map(str::to_owned);
        let from_command = || {
            let program = shlex::Shlex::new(self.stdio.as_deref()?).next()?;
            Some(Path::new(&program).file_name()?.display().to_string())
        };
        from_url.or_else(from_command).unwrap_or_default()
    }

    /// The options that reach the same server again, with `…` for what may be a secret.
    pub fn words(&self) -> String {
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let address = |url: &str| if url.contains(['@', '?']) { "…".into() } else { quoted(url) };
        let options = [
            ("--url", self.url.as_deref().map(address)),
            ("--stdio", self.stdio.as_deref().map(quoted)),
            ("--header", self.headers.first().map(|_| "…".into())),
            ("--proxy", self.proxy.as_deref().map(address)),
            ("--ca-cert", self.ca_cert.as_ref().map(|file| quoted(&file.to_string_lossy()))),
        ];
        let given =
            options.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?)));
        given.collect::<Vec<_>>().join(" ")
    }

    /// `waits` says whether the command would wait for a task.
    pub async fn connect(&self, answers: Answers, waits: bool) -> Result<Client, Failure> {
        let builder = Client::builder()
            .on_question(move |question| answers.clone().answer(question))
            .limits(|limits| {
                if let Some(timeout) = self.timeout {
                    (limits.silence, limits.request_timeout) = (timeout, timeout);
                }
            });
        builder.connect(self.transport(waits)?).await.map_err(|error| match error {
            // Every server of this revision answers the first request, whatever else it refuses.
            Error::Rpc { status, .. } if status.is_none_or(|status| status != 401) => Failure::new(
                Status::Server,
                format!("the server refused `server/discover`: {error}"),
            ),
            error => error.into(),
        })
    }

    fn transport(&self, waits: bool) -> Result<Transport, Failure> {
        let Some(url) = &self.url else {
            let words = self.stdio.as_deref().and_then(shlex::split);
            let words =
                words.ok_or_else(|| Failure::usage("--stdio has a quote that is not closed"))?;
            let (program, arguments) =
                words.split_first().ok_or_else(|| Failure::usage("--stdio needs a command"))?;
            let child = Stdio::new(program).args(arguments).show_stderr(self.verbose);
            // A server that lives for a moment would begin its tasks' steps, and break them off.
            return Ok(if waits { child } else { child.env("MCPBELT_ROLE", "serve") }.into());
        };
        let mut http = Http::new(url);
        for header in &self.headers {
            let parts = header.split_once(':');
            let (name, value) =
                parts.ok_or_else(|| Failure::usage("--header takes 'Name: value'"))?;
            http = http.header(name.trim(), value.trim());
        }
        if let Some(proxy) = &self.proxy {
            http = http.proxy(proxy);
        }
        if let Some(file) = &self.ca_cert {
            http = http.trust_pem(crate::json::read_file(file)?);
        }
        Ok(http.into())
    }
}
