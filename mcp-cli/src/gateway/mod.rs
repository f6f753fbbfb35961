//! `gateway`: the flags of the library `mcpbelt-gateway`.

mod servers;
mod settings;
mod status;

use std::cell::Cell;

use clap::Args;
use mcpbelt_client::config::Variables;
use mcpbelt_client::toolbox::{Sandbox, Toolbox};
use mcpbelt_gateway::{Error, Gateway};
use servers::FlagServers;
use settings::Setting;

use crate::catalog::CatalogOptions;
use crate::embeddings::Embeddings;
use crate::failure::{Failure, Status};
use crate::{signals, skill_host};

#[derive(Args)]
pub struct Options {
    /// Serve HTTP on this address, at /mcp, instead of stdin and stdout
    #[arg(long, value_name = "ADDRESS", env = "MCPBELT_LISTEN")]
    listen: Option<String>,
    /// Serve other machines without asking callers for a token or a key
    #[arg(long, env = "MCPBELT_NO_AUTH", value_parser = parse_switch)]
    no_auth: bool,
    /// Serve a status page and Prometheus metrics on this address; beyond loopback, set MCPBELT_STATUS_KEY
    #[arg(long, value_name = "ADDRESS", env = "MCPBELT_STATUS")]
    status: Option<String>,
    /// Also list this tool directly; `*` is any text
    #[arg(long, value_name = "SERVER/TOOL", value_delimiter = ',')]
    pin: Vec<String>,
    /// List every tool directly, in place of the gateway's own; the guards stay
    #[arg(long, conflicts_with_all = ["pin", "model"])]
    pass_through: bool,
    /// Fail searches and the list of tools while any server is unavailable, or the config file
    /// restricts tools by a name that fits none
    #[arg(long)]
    strict: bool,
    /// Connect to this server once for each authenticated caller, with that caller's credentials
    #[arg(long, value_name = "SERVER", requires = "listen")]
    per_caller: Vec<String>,
    /// Change a limit, such as run_time=10s or result_bytes=20000
    #[arg(long = "set", value_name = "LIMIT=VALUE", value_parser = Setting::parse)]
    settings: Vec<Setting>,
    #[command(flatten)]
    embeddings: Embeddings,
    #[command(flatten)]
    catalog: CatalogOptions,
}

/// An empty variable, as from a template that was not filled in, leaves the gateway closed.
fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("write `true` or `false`"),
    }
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let has_hung_up = Cell::new(false);
    let hang_up = async {
        signals::hang_up().await;
        has_hung_up.set(true);
    };
    let status = options.status.clone().filter(|address| !address.trim().is_empty());
    let mut gateway = options.into_gateway()?;
    if let Some(address) = status {
        gateway = gateway.monitor(status::start(&address).await?);
    }
    match gateway.run_until(hang_up).await {
        Ok(()) if has_hung_up.get() => Err(Failure::silent(Status::Interrupted)),
        Ok(()) => Ok(()),
        Err(Error::Unauthenticated) => Err(Failure::usage(
            "other machines can reach this gateway, and anyone could use its servers' credentials. \
             Set MCPBELT_SIGN_IN, MCPBELT_ISSUER or MCPBELT_API_KEYS. If it is meant to be open, as \
             behind a proxy that checks its callers, add --no-auth or set MCPBELT_NO_AUTH=true.",
        )),
        Err(error) => Err(Failure::usage(error)),
    }
}

impl Options {
    fn into_gateway(mut self) -> Result<Gateway, Failure> {
        self.listen.take_if(|address| address.trim().is_empty());
        let variable = std::env::var("MCPBELT_LISTEN").ok().filter(|it| !it.trim().is_empty());
        if variable.is_some() && variable != self.listen {
            return Err(Failure::usage("--listen and MCPBELT_LISTEN name different addresses"));
        }
        if !self.per_caller.is_empty() && self.catalog.server.carries_credentials() {
            return Err(Failure::usage(
                "--per-caller: every caller would use the credentials on this command line or in \
                 its environment. Name the server in a config file.",
            ));
        }
        let Self { catalog: options, embeddings, settings, strict, .. } = self;
        let add_model = embeddings.configure()?;
        let program = std::env::current_exe().map_err(Failure::usage)?;
        let mut gateway = Gateway::new(FlagServers::new(options.server.clone())?)
            .allow_unauthenticated(self.no_auth)
            .pass_through(self.pass_through)
            .refresh(options.refresh)
            .client(|client| options.configure_client(client))
            .catalog(|catalog| add_model(options.configure_catalog(catalog)))
            .catalog(|catalog| {
                catalog.limits(|limits| settings::apply_to_catalog(&settings, limits))
            })
            .limits(|limits| settings::apply_to_gateway(&settings, limits))
            .server(|server| {
                Ok(server.limits(|limits| settings::apply_to_server(&settings, limits)))
            })
            .toolbox(move |toolbox| {
                let toolbox = with_own_files(toolbox)
                    .sandbox(Sandbox::process(program, ["sandbox"]))
                    .limits(|limits| settings::apply_to_toolbox(&settings, limits));
                if strict { toolbox.strict() } else { toolbox }
            });
        if let Some(timeout) = options.server.timeout {
            gateway = gateway.catalog(|catalog| catalog.tool_silence(timeout));
        }
        if let Some(address) = self.listen {
            gateway = gateway.listen(address);
        }
        if let Some(file) = options.policy {
            gateway = gateway.policy_file(file);
        }
        for pattern in self.pin {
            gateway = gateway.pin(pattern);
        }
        for server in self.per_caller {
            gateway = gateway.per_caller(server);
        }
        Ok(gateway)
    }
}

/// Keeps the approvals of tools and skills in the user's state folder, if there is one.
fn with_own_files(mut toolbox: Toolbox) -> Toolbox {
    if let Ok(host) = skill_host::caching_host() {
        toolbox = toolbox.skills(host);
    }
    if let Some(state) = Variables::from_env().own_state() {
        toolbox = toolbox.approvals_in(state.join("approvals.json"));
    }
    toolbox
}
