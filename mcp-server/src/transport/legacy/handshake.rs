//! `initialize`, and the session id that carries what it settled to any replica.

use std::sync::LazyLock;

use mcpbelt_core::Revision;
use mcpbelt_core::internal::legacy::{InitializeParams, InitializeResult, forget_tasks};
use mcpbelt_core::{
    ClientCapabilities, DiscoverParams, DiscoverResult, JsonObject, Method, Outcome, Principal,
    RpcError, excerpt, from_object,
};
use serde::Deserialize;

use super::{Session, tasks};
use crate::base::{Sealer, Services, write_json};
use crate::handler::{Reply, Request};
use crate::transport::Backend;

/// Names the version of [`SessionParams`] too, so an id in another format does not open.
const PURPOSE: &str = "session 1";

/// Sealed, this much fits well into the 4 KiB that proxies allow for a reply's headers.
const SETTLED_BYTES: usize = 1500;

/// Every request has to open and parse this, so it is sealed as a short array of its fields.
#[derive(Deserialize)]
pub(crate) struct SessionParams {
    /// Tells the session from all others. `None` for a client that sends no session id.
    pub(super) id: Option<String>,
    /// Seconds since 1970.
    pub(super) begun: u64,
    pub(super) revision: Revision,
    pub(super) capabilities: ClientCapabilities,
    /// Its name and version.
    pub(super) client: Option<[String; 2]>,
}

impl SessionParams {
    pub(crate) fn new(services: &Services, params: &JsonObject) -> Result<Self, RpcError> {
        let params: InitializeParams = from_object(params.clone())
            .map_err(|error| RpcError::invalid_params(format!("Invalid params: {error}")))?;
        let mut capabilities = params.capabilities.unwrap_or_default();
        forget_tasks(&mut capabilities.extensions, &mut capabilities.extra);
        let revision =
            Revision::legacy(&params.protocol_version).unwrap_or(Revision::LATEST_LEGACY);
        // Until it became a capability, `includeContext` was part of all sampling.
        if let Some(sampling) =
            capabilities.sampling.as_mut().filter(|_| !revision.has_sampling_context_capability())
        {
            sampling.context.get_or_insert_default();
        }
        let client = params
            .client_info
            .map(|it| [excerpt(&it.name, 60), excerpt(&it.version, 30)].map(String::from));
        Ok(Self {
            id: Some(services.runtime.random_id()),
            begun: services.runtime.since_epoch().as_secs(),
            revision,
            capabilities,
            client,
        })
    }

    /// All that is known of a client which names its revision, and no session.
    pub(crate) fn only(revision: Revision) -> Self {
        Self {
            id: None,
            begun: u64::MAX,
            revision,
            capabilities: ClientCapabilities::new(),
            client: None,
        }
    }

    /// The session id, which opens for this caller alone.
    pub(crate) async fn seal(
        &mut self,
        backend: &Backend,
        caller: Option<&Principal>,
    ) -> Result<String, RpcError> {
        let sacrifices: [fn(&mut ClientCapabilities); 4] = [
            |_| {},
            |all| (all.experimental, all.extra) = Default::default(),
            |all| all.extensions = None,
            |all| *all = ClientCapabilities::new(),
        ];
        let mut plain = Vec::new();
        for sacrifice in sacrifices {
            sacrifice(&mut self.capabilities);
            plain.clear();
            let Self { id, begun, revision, capabilities, client } = &*self;
            write_json(&mut plain, &(id, begun, revision, capabilities, client));
            if plain.len() <= SETTLED_BYTES {
                break;
            }
        }
        Ok(keys(backend).await?.seal(&purpose(caller), &plain, &*backend.services.runtime))
    }

    /// `None` for an id that this deployment did not give to this caller.
    pub(crate) async fn open(
        backend: &Backend,
        caller: Option<&Principal>,
        id: &str,
    ) -> Result<Option<Self>, RpcError> {
        let keys = keys(backend).await?;
        // Release 0.1.0 sealed it for the bare subject.
        let for_subject = || keys.reopen(&format!("{PURPOSE} {}", caller?.subject()), id);
        let plain = keys.reopen(&purpose(caller), id).or_else(for_subject);
        Ok(plain.and_then(|plain| serde_json::from_slice(&plain).ok()))
    }
}

fn purpose(caller: Option<&Principal>) -> String {
    caller.map_or_else(|| PURPOSE.into(), |caller| format!("{PURPOSE}, of {}", caller.owner()))
}

/// Replicas that share neither a secret nor a store use a key that anyone can know. Whoever makes
/// up a session gains nothing: it holds only what a client says of itself.
async fn keys(backend: &Backend) -> Result<&Sealer, RpcError> {
    static PUBLIC: LazyLock<Sealer> = LazyLock::new(Sealer::public);
    let Backend { services, store, .. } = backend;
    if services.sealer.is_configured() {
        Ok(&services.sealer)
    } else if store.is_given() {
        Box::pin(store.fetch_key()).await.map(|()| &services.sealer)
    } else {
        Ok(&PUBLIC)
    }
}

impl Session {
    /// Asks `server/discover`, so that layers see this client arrive as they see any other.
    pub(super) async fn describe(&self, like: &Request) -> Result<InitializeResult, RpcError> {
        let discover = like.with(DiscoverParams::NAME, JsonObject::new());
        let described: DiscoverResult = match self.edge.backend.dispatcher.handle(discover).await {
            Reply::Result(result) => from_object(result).ok(),
            Reply::Error(error) => return Err(*error),
            _ => None,
        }
        .ok_or_else(|| RpcError::internal("The server's answer to server/discover is invalid."))?;

        let mut offered = described.capabilities;
        forget_tasks(&mut offered.extensions, &mut offered.extra);
        if self.offers_tasks() {
            offered.extra.insert("tasks".into(), tasks::capability());
        }
        if !self.can_keep_notes() {
            offered.logging = None;
            offered.resources.iter_mut().for_each(|resources| resources.subscribe = None);
        }
        let info = described.meta.and_then(|meta| meta.server_info);
        let mut result = InitializeResult::new(self.params.revision.name())
            .capabilities(offered)
            .server_info(info.unwrap_or_else(|| self.services().info.clone()));
        result.instructions = described.instructions;
        Ok(result)
    }

    pub(super) async fn initialize(&self, request: &Request) -> Result<Reply, RpcError> {
        Ok(Outcome::Complete(self.describe(request).await?).into())
    }
}
