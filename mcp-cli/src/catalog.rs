//! The catalog that `search`, `cost` and `gateway` have in common.

use std::path::PathBuf;

use clap::Args;
use mcpbelt_client::Builder;
use mcpbelt_client::catalog::{self, Catalog, Health};
use mcpbelt_client::config::Variables;
use mcpbelt_client::toolbox::{Policy, Toolbox};

use crate::failure::{Failure, Status};
use crate::server::{ServerOptions, timeout_means};
use crate::signals::interruptible;
use crate::target::{Target, without_workers};
use crate::{output, skill_host};

#[derive(Args, Clone)]
#[command(mut_arg(
    "timeout",
    timeout_means(
        "How long a server may take to start and be listed, and a request may be silent",
        "15 s for a first listing, 60 s of silence",
    )
))]
pub struct CatalogOptions {
    /// What is allowed, denied and asked about [default: ask before tools that may be destructive]
    #[arg(long, value_name = "FILE", env = "MCPBELT_POLICY")]
    pub policy: Option<PathBuf>,
    /// Start every server and list it now, instead of using the lists on disk
    #[arg(long)]
    pub refresh: bool,
    #[command(flatten)]
    pub server: ServerOptions,
}

impl CatalogOptions {
    /// For this one of its servers.
    pub fn only(&self, target: &Target) -> Self {
        Self { server: self.server.only_named(&target.label), ..self.clone() }
    }

    fn read_policy(&self) -> Result<Policy, Failure> {
        match &self.policy {
            Some(file) => mcpbelt_gateway::read_policy(file).map_err(Failure::usage),
            None => Ok(Policy::default()),
        }
    }

    pub fn configure_client(&self, client: Builder) -> Builder {
        let Some(timeout) = self.server.timeout else { return client };
        client.limits(|limits| (limits.silence, limits.startup) = (timeout, timeout))
    }

    pub fn configure_catalog(&self, mut catalog: catalog::Builder) -> catalog::Builder {
        if let Some(timeout) = self.server.timeout {
            catalog = catalog.limits(|limits| limits.first_listing = timeout);
        }
        with_own_cache(catalog)
    }

    /// Does `work` with what the servers that are well have offered, and fails for the rest.
    pub async fn with_toolbox(
        &self,
        adjust: impl FnOnce(catalog::Builder) -> catalog::Builder,
        work: impl AsyncFnOnce(&Toolbox) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let sources = self.server.sources(without_workers)?;
        let policy = self.read_policy()?;
        // With the gateway's client, the two share their lists on disk.
        let client = self.configure_client(mcpbelt_gateway::client_builder());
        let catalog =
            adjust(self.configure_catalog(Catalog::builder().client(client))).start(sources);
        let mut toolbox = Toolbox::new(catalog.clone())
            .policy(policy)
            .limits(|limits| limits.result_bytes = usize::MAX);
        if let Ok(host) = skill_host::host() {
            toolbox = toolbox.skills(host);
        }
        let outcome = interruptible(async {
            if self.refresh {
                catalog.refresh_dormant().await;
            }
            catalog.current().await;
            let status = report(&catalog);
            work(&toolbox).await?;
            status.into_result()
        })
        .await;
        catalog.close().await;
        outcome
    }
}

pub fn with_own_cache(catalog: catalog::Builder) -> catalog::Builder {
    let Some(cache) = Variables::from_env().own_cache() else { return catalog };
    catalog.cache_in(cache.join("lists"))
}

/// Warns of each problem.
pub fn report(catalog: &Catalog) -> Status {
    let mut worst = Status::Done;
    for server in catalog.servers() {
        let (status, listing) = (server.status(), server.listing());
        let warnings = listing.iter().flat_map(|listing| &listing.warnings);
        for problem in status.problem.iter().chain(warnings) {
            output::warn(format_args!("{}: {problem}", status.server));
        }
        server.config_warnings().iter().for_each(output::warn);
        if status.health == Health::Unavailable {
            let is_for_a_person = status.needs_login();
            worst = worst.max(if is_for_a_person { Status::PersonNeeded } else { Status::Server });
        }
    }
    worst
}
