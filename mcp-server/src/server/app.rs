//! Wiring: from what the builder was told to a server that can run, from the bottom layer up.

use std::sync::Arc;

use mcpbelt_core::ResultMeta;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Config, Lists};
use crate::base::{Platform, Services};
use crate::dispatch::{AuditLog, Authorizer, Dispatcher, Extension, Observer, Registrar};
use crate::extensions::apps::Apps;
use crate::extensions::completion::Completions;
use crate::extensions::discover::Discover;
use crate::extensions::events::Events;
#[cfg(feature = "webhooks")]
use crate::extensions::events::webhooks::{Callers, Webhooks};
use crate::extensions::lister::Lister;
use crate::extensions::prompts::Prompts;
use crate::extensions::resources::{ResourceProvider, Resources};
use crate::extensions::subscriptions::Subscriptions;
use crate::extensions::tasks::{Loader, Queue, Role, Tasks, has_task_tools};
use crate::extensions::tools::{CallTool, Tools};
use crate::handler::HandlerEnv;
use crate::store::{LazyStore, StoreNeeds};
use crate::transport::Backend;
use crate::transport::http::HttpEndpoint;
#[cfg(feature = "sign-in")]
use crate::transport::http::auth::routes::Flows;
use crate::transport::legacy::Edge;

/// Few, since each thread keeps memory of its own, and shares the cores with the small calls.
const BLOCKING_SLOTS: usize = 2;

pub(super) struct App {
    pub(super) backend: Arc<Backend>,
    pub(super) http: Arc<HttpEndpoint>,
    #[cfg(feature = "run")]
    pub(super) legacy: Option<Arc<Edge>>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) events: Arc<Events>,
}

impl App {
    pub(super) fn new(config: &Config, lists: &Lists) -> Self {
        let services = Arc::new(services(config));
        let store = Arc::new(store(config, lists, &services));
        let mut states = config.states.clone();
        states.insert(lists.event_types.clone());
        #[cfg(feature = "sign-in")]
        let flows = Flows::new(&config.http.auth, &store);
        #[cfg(feature = "sign-in")]
        states.insert(flows.sign_in.clone());
        let env = Arc::new(HandlerEnv {
            services: services.clone(),
            store: store.clone(),
            used_states: config.used_states.clone(),
            states,
            errors: config.errors.clone(),
            logging: config.logging,
        });

        let policy = config.policy.clone().filter(|_| config.enforces_policy);
        let authorizer =
            Arc::new(Authorizer { services: services.clone(), store: store.clone(), policy });
        let audit = |writer| AuditLog { writer, runtime: config.runtime.clone() };
        let observer = Observer { audit: config.audit.clone().map(audit) };
        let auth = config.http.auth.clone();
        let lister = Lister { authorizer: authorizer.clone(), ttl: config.list_ttl };
        let tools = Arc::new(Tools {
            env: env.clone(),
            lister: lister.clone(),
            registry: lists.tools.clone(),
            is_taken_over: config.custom.answers_any(&["tools/list", "tools/call"]),
        });
        let events =
            Events::new(env.clone(), lister, lists.event_types.clone(), config.serving.clone());
        let (of_events, other_queues) = events_with_webhooks(config, lists, &events);
        let tasks = Arc::new(Tasks {
            env: env.clone(),
            tools: lists.tools.clone(),
            authorizer: authorizer.clone(),
            observer: observer.clone(),
            with_tenant: Box::new(move |caller| auth.with_tenant(caller)),
            works_in_background: (config.role == Role::All && !config.is_serverless).into(),
            works_in_requests: config.role == Role::All && config.is_serverless,
            loader: Loader::default(),
            other_queues,
            swept: Default::default(),
            call_tool: (!config.custom.answers_any(&["tools/call"]))
                .then(|| CallTool(tools.clone())),
        });

        let mut registrar = Registrar::new(env.clone());
        let (extensions, resources) = extensions(config, lists, tools, &tasks, of_events);
        for extension in extensions {
            extension.register(&mut registrar);
        }
        let of_modules = config.module_layers.iter().map(|it| it.clone().scoped(resources.clone()));
        let layers = Vec::from_iter(of_modules.chain(config.layers.iter().cloned()));
        let others_may_ask = !layers.is_empty()
            || authorizer.policy.is_some()
            || !config.extensions.is_empty()
            || config.custom.answers_any(&["tools/call"]);
        let dispatcher = Arc::new(Dispatcher::new(registrar, authorizer, observer, layers));

        let (tools, event_types) = (lists.tools.clone(), lists.event_types.clone());
        let backend =
            Arc::new(Backend { dispatcher, services, store, tools, event_types, others_may_ask });
        let legacy = config.legacy.then(|| Edge::new(backend.clone()));
        let http = HttpEndpoint::new(backend.clone(), config.http.clone(), legacy.clone());
        #[cfg(feature = "sign-in")]
        let http = http.with_flows(flows);
        Self {
            http: Arc::new(http),
            backend,
            #[cfg(feature = "run")]
            legacy,
            tasks,
            events,
        }
    }
}

fn services(config: &Config) -> Services {
    Services {
        info: config.info.clone(),
        result_meta: json!(ResultMeta::new().server_info(config.info.clone())).to_string(),
        limits: config.limits.clone(),
        task_wait: config.task_wait,
        keeps_timeline: config.keeps_timeline,
        budget: config.budget.clone().unwrap_or_else(|| config.limits.budget()),
        blocking_slots: Arc::new(Semaphore::new(BLOCKING_SLOTS)),
        runtime: config.runtime.clone(),
        sealer: config.sealer.for_new_store(),
        shutdown: config.shutdown.clone(),
        platform: Platform::new(config.is_serverless, config.http.site.is_public()),
        #[cfg(feature = "webhooks")]
        outbound: config.outbound.clone(),
    }
}

fn store(config: &Config, lists: &Lists, services: &Arc<Services>) -> LazyStore {
    let Lists { hub, tools, prompts, resources, event_types, .. } = lists.clone();
    let needs = move || StoreNeeds {
        has_task_tools: has_task_tools(&tools),
        has_events: event_types.is_offered(),
        may_gain_tools: tools.is_live(),
        announces_changes: tools.is_live()
            || prompts.is_live()
            || resources.is_live()
            || hub.announces_updates(),
    };
    LazyStore::new(services.clone(), config.store.clone(), lists.hub.clone(), needs)
}

type WithQueues = (Vec<Arc<dyn Extension>>, Vec<Arc<dyn Queue>>);

#[cfg(feature = "webhooks")]
fn events_with_webhooks(config: &Config, lists: &Lists, events: &Arc<Events>) -> WithQueues {
    let (auth, only_works) =
        (config.http.auth.clone(), matches!(config.role, Role::Work | Role::Drain));
    let (of_keys, runtime) = (auth.clone(), config.runtime.clone());
    let key_holders = (auth.has_keys() || auth.is_on() && !only_works)
        .then(|| Box::new(move || of_keys.key_holders(&*runtime)) as _);
    let callers =
        Callers { key_holders, with_tenant: Box::new(move |caller| auth.with_tenant(caller)) };
    let webhooks = Webhooks::new(events.clone(), config.webhooks.clone(), callers);
    let queue = lists.event_types.is_offered().then(|| webhooks.clone() as _);
    (vec![events.clone(), webhooks], Vec::from_iter(queue))
}

#[cfg(not(feature = "webhooks"))]
fn events_with_webhooks(_: &Config, _: &Lists, events: &Arc<Events>) -> WithQueues {
    (vec![events.clone()], Vec::new())
}

/// In the order in which they register, so that the author's own take over the built-in ones' methods.
fn extensions(
    config: &Config,
    lists: &Lists,
    tools: Arc<Tools>,
    tasks: &Arc<Tasks>,
    of_events: Vec<Arc<dyn Extension>>,
) -> (Vec<Arc<dyn Extension>>, Arc<Resources>) {
    let (custom, env, lister) = (&config.custom, &tools.env, &tools.lister);
    let apps = Arc::new(Apps { tools: lists.tools.clone(), authorizer: lister.authorizer.clone() });
    #[cfg(feature = "skills")]
    let skills = Arc::new(crate::extensions::skills::SkillsExtension {
        env: env.clone(),
        lister: lister.clone(),
        registry: lists.skills.clone(),
    });
    let resources = Arc::new(Resources {
        env: env.clone(),
        lister: lister.clone(),
        registry: lists.resources.clone(),
        templates: lists.templates.clone(),
        providers: Vec::<Arc<dyn ResourceProvider>>::from([
            apps.clone() as _,
            #[cfg(feature = "skills")]
            (skills.clone() as _),
        ]),
        is_taken_over: custom.answers_any(&[
            "resources/list",
            "resources/templates/list",
            "resources/read",
        ]),
    });
    let mut all: Vec<Arc<dyn Extension>> = vec![
        tools.clone(),
        Arc::new(Prompts {
            env: env.clone(),
            lister: lister.clone(),
            registry: lists.prompts.clone(),
            is_taken_over: custom.answers_any(&["prompts/list", "prompts/get"]),
        }),
        Arc::new(Completions {
            env: env.clone(),
            prompts: lists.prompts.clone(),
            resources: lists.resources.clone(),
            templates: lists.templates.clone(),
            is_taken_over: custom.answers_any(&["completion/complete"]),
        }),
        Arc::new(Subscriptions {
            env: env.clone(),
            tools: lists.tools.clone(),
            prompts: lists.prompts.clone(),
            resources: resources.clone(),
            event_types: lists.event_types.clone(),
            tasks: tasks.clone(),
        }),
        resources.clone(),
        tasks.clone(),
        apps,
        #[cfg(feature = "skills")]
        skills,
    ];
    all.extend(of_events.into_iter().chain(config.extensions.iter().cloned()));
    all.push(Arc::new(custom.clone()));
    let (env, lister, instructions) = (env.clone(), lister.clone(), config.instructions.clone());
    all.insert(0, Arc::new(Discover { env, lister, instructions, extensions: all.clone() }));
    (all, resources)
}
