//! What the builder has been told.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpbelt_core::{Implementation, Policy};

use super::module::ModuleLayer;
use crate::base::{Limits, Runtime, Sealer, Shutdown};
use crate::dispatch::{AuditWriter, BoxedLayer, Extension};
use crate::extensions::custom::Custom;
#[cfg(feature = "webhooks")]
use crate::extensions::events::webhooks;
use crate::extensions::events::{EventType, Serving};
use crate::extensions::prompts::Prompt;
use crate::extensions::registry::Registry;
use crate::extensions::resources::{Resource, ResourceTemplate};
#[cfg(feature = "skills")]
use crate::extensions::skills::SkillRegistry;
use crate::extensions::tasks::Role;
use crate::extensions::tools::Tool;
use crate::handler::ErrorDescriptions;
use crate::replay::UsedStates;
use crate::store::Source;
use crate::store::changes::Hub;
use crate::transport::http::HttpSettings;

/// Most hosts give up on a call after 60 seconds.
const TASK_WAIT: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub(super) struct Config {
    pub(super) info: Implementation,
    pub(super) instructions: Option<String>,
    pub(super) limits: Limits,
    pub(super) budget: Option<Arc<mcpbelt_core::Budget>>,
    pub(super) list_ttl: Option<Duration>,
    pub(super) logging: bool,
    pub(super) runtime: Arc<dyn Runtime>,
    /// One for all servers that are built from the same `Server::new`.
    pub(super) shutdown: Arc<Shutdown>,
    /// As is this, since they open each other's states.
    pub(super) used_states: Arc<UsedStates>,
    /// And this, by which an emitter finds those that run.
    pub(super) serving: Arc<Serving>,

    pub(super) states: http::Extensions,
    pub(super) errors: ErrorDescriptions,
    pub(super) custom: Custom,
    pub(super) extensions: Vec<Arc<dyn Extension>>,
    /// In both, the first is the innermost. The modules' are inside the server's own.
    pub(super) layers: Vec<BoxedLayer>,
    pub(super) module_layers: Vec<ModuleLayer>,

    pub(super) policy: Option<Policy>,
    pub(super) enforces_policy: bool,
    pub(super) audit: Option<Arc<Mutex<AuditWriter>>>,
    pub(super) sealer: Sealer,

    pub(super) listen: Option<String>,
    pub(super) http: HttpSettings,
    pub(super) legacy: bool,
    pub(super) is_serverless: bool,
    pub(super) store: Source,
    pub(super) role: Role,
    pub(super) task_wait: Option<Duration>,
    pub(super) keeps_timeline: bool,
    #[cfg(feature = "webhooks")]
    pub(super) webhooks: webhooks::Settings,
    #[cfg(feature = "webhooks")]
    pub(super) outbound: crate::base::outbound::Client,
}

impl Config {
    pub(super) fn new(info: Implementation, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            info,
            instructions: None,
            limits: Limits::default(),
            budget: None,
            list_ttl: None,
            logging: false,
            runtime,
            shutdown: Arc::default(),
            used_states: Arc::default(),
            serving: Arc::default(),
            states: http::Extensions::new(),
            errors: ErrorDescriptions::default(),
            custom: Custom::default(),
            extensions: Vec::new(),
            layers: Vec::new(),
            module_layers: Vec::new(),
            policy: None,
            enforces_policy: true,
            audit: None,
            sealer: Sealer::default(),
            listen: None,
            http: HttpSettings::default(),
            legacy: true,
            is_serverless: false,
            store: Source::default(),
            role: Role::default(),
            task_wait: Some(TASK_WAIT),
            keeps_timeline: false,
            #[cfg(feature = "webhooks")]
            webhooks: webhooks::Settings::default(),
            #[cfg(feature = "webhooks")]
            outbound: Default::default(),
        }
    }

    pub(super) fn looks_deployed(&self) -> bool {
        self.is_serverless || self.http.site.is_public()
    }
}

/// What a server offers, which a `live_*` handle may change while it runs.
#[derive(Clone)]
pub(super) struct Lists {
    pub(super) hub: Arc<Hub>,
    pub(super) tools: Arc<Registry<Tool>>,
    pub(super) prompts: Arc<Registry<Prompt>>,
    pub(super) resources: Arc<Registry<Resource>>,
    pub(super) templates: Arc<Registry<ResourceTemplate>>,
    pub(super) event_types: Arc<Registry<EventType>>,
    #[cfg(feature = "skills")]
    pub(super) skills: Arc<SkillRegistry>,
}

impl Lists {
    pub(super) fn new() -> Self {
        let hub = Arc::default();
        let resources = Registry::new(&hub);
        Self {
            tools: Registry::new(&hub),
            prompts: Registry::new(&hub),
            templates: Registry::new(&hub),
            event_types: Registry::new(&hub),
            #[cfg(feature = "skills")]
            skills: SkillRegistry::new(&resources),
            resources,
            hub,
        }
    }

    /// Copies, to which nobody listens yet.
    pub(super) fn fork(&self) -> Self {
        #[cfg(feature = "skills")]
        let _no_edits = self.skills.pause_edits();
        let hub = Arc::new(self.hub.fork());
        let resources = self.resources.fork(&hub);
        Self {
            tools: self.tools.fork(&hub),
            prompts: self.prompts.fork(&hub),
            templates: self.templates.fork(&hub),
            event_types: self.event_types.fork(&hub),
            #[cfg(feature = "skills")]
            skills: self.skills.fork(&resources),
            resources,
            hub,
        }
    }
}
