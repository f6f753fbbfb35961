//! `requestState`: the journal, sealed, with an expiry, for one request of one caller.

use mcpbelt_core::{Principal, RpcError, parsed_size};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Journal;
use crate::base::variables::SECRET;
use crate::base::{Charge, Services, digest};
use crate::store::LazyStore;

const PURPOSE: &str = "requestState";

/// The version of [`Sealed`], and of the digests in it.
const VERSION: u32 = 1;

/// What one round leaves to the next.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Resumed {
    pub(crate) journal: Journal,
    /// What a raw handler gave as its `request_state`.
    pub(crate) own_state: Option<String>,
    /// How many rounds have asked.
    pub(crate) rounds: u32,
    /// The `traceparent` of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<String>,
}

impl Resumed {
    pub(crate) fn is_empty(&self) -> bool {
        self.journal.is_empty() && self.own_state.is_none()
    }
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    version: u32,
    /// Seconds since 1970.
    expires: u64,
    binding: String,
    /// Release 0.1.0 wrote neither of these two.
    owner: Option<String>,
    task_version: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_claimed_in_store: bool,
    state: Resumed,
}

/// A state that a request has brought.
pub(crate) struct Opened {
    pub(crate) state: Resumed,
    /// Tells it from all others, but for those that [stand for it](Binding::seal). Only the server
    /// knows it.
    pub(super) name: String,
    /// Seconds since 1970.
    pub(super) expires: u64,
    pub(super) is_claimed_in_store: bool,
}

/// What a task's id is made from, so that every run from one state makes the same task.
pub(crate) struct Seed {
    pub(crate) seconds: u64,
    pub(crate) secret: String,
}

impl Opened {
    pub(crate) fn seed(&self) -> Seed {
        Seed { seconds: self.expires, secret: self.name.clone() }
    }
}

pub(super) fn start_over(problem: &str) -> RpcError {
    RpcError::invalid_params(format!(
        "The requestState {problem}. Send the request again without it, to start over."
    ))
}

/// What a state is good for.
#[derive(Default)]
pub(crate) struct Binding {
    /// A digest of the server's name, the method, the tool's name, its arguments and the subject.
    request: String,
    owner: Option<String>,
    task_version: u32,
}

impl Binding {
    /// The array has the server's name, the method, and the name of what is called.
    pub(crate) fn new(
        [server, method, name]: [&str; 3],
        arguments: &Value,
        caller: Option<&Principal>,
        task_version: u32,
    ) -> Self {
        let call = json!([server, method, name, caller.map(Principal::subject)]);
        let owner = caller.map(Principal::owner);
        Self { request: digest([&call, arguments]), owner, task_version }
    }

    /// A state that `stands_for` an earlier one expires with it, and is used up with it.
    pub(crate) async fn seal(
        self,
        Services { limits, sealer, runtime, .. }: &Services,
        store: &LazyStore,
        mut state: Resumed,
        stands_for: Option<&Opened>,
    ) -> Result<String, RpcError> {
        let refuse = |problem: String| {
            tracing::error!("{problem}");
            Err(RpcError::internal(problem))
        };
        if !store.shares_key() {
            return refuse(format!(
                "The server cannot ask a question, since the answer may reach another replica. Set \
                 {SECRET} to the same 32 or more random characters on every replica, or give them \
                 one store."
            ));
        }
        if state.rounds > limits.rounds {
            return refuse(format!(
                "The call has asked in {} rounds, the server's limit `rounds`. A question whose \
                 text differs from run to run is asked for ever: compute that text in a step.",
                limits.rounds
            ));
        }
        store.fetch_key().await?;
        // Fixed now, so that every run from this state has the same idempotency keys.
        state.journal.call_id(&**runtime);
        let (expires, is_claimed_in_store) = match stands_for {
            Some(earlier) => (earlier.expires, earlier.is_claimed_in_store),
            None => {
                let expires = runtime.since_epoch().saturating_add(limits.state_ttl).as_secs();
                (expires, store.keeps_claims().await)
            }
        };
        let mut plain = Vec::new();
        let (binding, owner, task_version) = (self.request, self.owner, Some(self.task_version));
        let sealed = Sealed {
            version: VERSION,
            expires,
            binding,
            owner,
            task_version,
            is_claimed_in_store,
            state,
        };
        crate::base::write_json(&mut plain, &sealed);
        let text = sealer.seal(PURPOSE, &plain, &**runtime);
        if text.len() > limits.state_bytes {
            return refuse(format!(
                "The call's steps and answers need {} bytes of requestState, over the server's \
                 limit `state_bytes` of {}. Return less from the steps before a question.",
                text.len(),
                limits.state_bytes
            ));
        }
        Ok(text)
    }

    pub(crate) async fn open(
        &self,
        services: &Services,
        store: &LazyStore,
        text: &str,
        charge: &mut Charge,
    ) -> Result<Opened, RpcError> {
        store.fetch_key().await?;
        let plain = services.sealer.open(PURPOSE, text).ok_or_else(|| {
            start_over(&format!(
                "was changed, or was sealed with a key that this server does not have (replicas \
                 need the same {SECRET})"
            ))
        })?;
        charge.add(&services.budget, parsed_size(&plain))?;
        let sealed = serde_json::from_slice::<Sealed>(&plain).ok().filter(|s| s.version == VERSION);
        let sealed =
            sealed.ok_or_else(|| start_over("comes from another release of this server"))?;
        if sealed.binding != self.request || sealed.owner.is_some() && sealed.owner != self.owner {
            return Err(start_over("belongs to another tool, other arguments or another caller"));
        }
        if sealed.task_version.is_some_and(|version| version != self.task_version) {
            return Err(start_over("comes from another `task_version` of this tool"));
        }
        if services.runtime.since_epoch().as_secs() > sealed.expires {
            return Err(start_over("has expired (the server's limit `state_ttl`)"));
        }
        let Sealed { mut state, expires, is_claimed_in_store, .. } = sealed;
        let name = json!([state.journal.call_id(&*services.runtime), state.rounds]).to_string();
        Ok(Opened { state, name, expires, is_claimed_in_store })
    }
}
