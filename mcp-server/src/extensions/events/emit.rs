//! Emitting: from a handler, or from anywhere else in the program.

use std::any::type_name;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{JsonObject, RpcError};
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;

use super::Events;
use super::definition::EventType;
use super::event::{Event, EventName};
use super::log::EventLog;
use crate::base::{Runtime, digest, handler_bug};
use crate::extensions::registry::{Listed, Registry, Subtree};
use crate::handler::{Caller, Context, FromCaller, HandlerEnv, ToolError};
use crate::store::NewEntry;
use crate::store::changes::Change;

/// How long an event waits for its server to start.
const START_WAIT: Duration = Duration::from_secs(10);

/// Emits events. A handler takes one as an argument, and other code gets one from
/// [`Server::emitter`](crate::Server::emitter).
///
/// When a handler [runs again](Context), an event that it emits at the same place with the same payload
/// is the same event, and is stored once. So keep the time of day out of a payload, or give the event an
/// [id](Event::id).
///
/// ```
/// use mcpbelt_server::ToolError;
/// use mcpbelt_server::events::{Emitter, EventName};
///
/// #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// struct Shipped {
///     order: u64,
/// }
///
/// const SHIPPED: EventName<Shipped> = EventName::new("order.shipped");
///
/// async fn ship(events: Emitter) -> Result<(), ToolError> {
///     events.emit(&SHIPPED, Shipped { order: 7 }).await?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Emitter(Target);

opaque_debug!(Emitter);

#[derive(Clone)]
enum Target {
    Call(Context),
    /// Those of these servers that are running.
    Running(Subtree<EventType>, Arc<Serving>, Arc<dyn Runtime>),
    Server(Arc<Events>),
}

/// The running servers of all that are built from one `Server::new`.
#[derive(Default)]
pub(crate) struct Serving(watch::Sender<Vec<Weak<Events>>>);

impl FromCaller for Emitter {
    async fn from_caller(caller: &Caller) -> Result<Self, ToolError> {
        Ok(Self(Target::Call(caller.context().clone())))
    }
}

impl Events {
    /// From now on it stores what the emitters of its builders emit.
    pub(crate) fn take_emits(self: &Arc<Self>) {
        let own = Arc::downgrade(self);
        self.serving.0.send_modify(|all| {
            all.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&own));
            all.push(own);
        });
    }

    pub(crate) fn emitter(self: &Arc<Self>) -> Emitter {
        Emitter(Target::Server(self.clone()))
    }
}

impl Emitter {
    pub(crate) fn of_running(
        registry: &Registry<EventType>,
        serving: Arc<Serving>,
        runtime: Arc<dyn Runtime>,
    ) -> Self {
        Self(Target::Running(registry.subtree(), serving, runtime))
    }

    /// Emits a payload, or an [`Event`]. Once this returns, the event is in the store.
    ///
    /// It fails if the store does, if the event is over the limit `event_bytes`, or if the server has no
    /// such event type. After a failure of the store the event may be there or not.
    pub async fn emit<P: Serialize + 'static>(
        &self,
        name: &EventName<P>,
        event: impl Into<Event<P>>,
    ) -> Result<(), RpcError> {
        self.emit_all(name, [event]).await
    }

    /// Emits events in their order, with one write for up to 1,000. If one is too large, none is emitted.
    pub async fn emit_all<P: Serialize + 'static>(
        &self,
        name: &EventName<P>,
        events: impl IntoIterator<Item: Into<Event<P>>>,
    ) -> Result<(), RpcError> {
        let events = events.into_iter().map(|event| event.into().into_json());
        let (events, name) = (events.collect::<Result<Vec<_>, _>>()?, name.as_str());
        let find = |registry: &Registry<EventType>| {
            registry.get(name).filter(|it| it.is_emitted_with::<P>()).ok_or_else(|| {
                let payload = type_name::<P>();
                handler_bug(format!(
                    "The server has no event type `{name}` that is emitted with the payload {payload}. \
                     Give one to `Server::event`."
                ))
            })
        };
        match &self.0 {
            Target::Call(cx) => {
                let env = &cx.0.env;
                let event_type =
                    find(env.states.get::<Arc<_>>().expect("every server has its list there"))?;
                if cx.0.request.runs_once {
                    let ids = fresh_ids(&*env.services.runtime, events.len());
                    return store(env, &event_type, &events, Ids::Unique(&ids)).await;
                }
                let unnamed = events.iter().filter(|event| event.id.is_none());
                let ids =
                    cx.0.round.effect_keys(unnamed.map(|it| digest([&json!([name, it.data])])));
                store(env, &event_type, &events, Ids::MayRepeat(&ids)).await
            }
            Target::Server(server) => {
                let ids = fresh_ids(&*server.env.services.runtime, events.len());
                store(&server.env, &*find(&server.registry)?, &events, Ids::Unique(&ids)).await?;
                // The program may end as soon as this returns.
                server.env.store.flush_changes().await;
                Ok(())
            }
            Target::Running(subtree, serving, runtime) => {
                let ids = fresh_ids(&**runtime, events.len());
                let mut servers = serving.wait_for(subtree, &**runtime).await?;
                if servers.iter().any(|server| server.registry.get(name).is_some()) {
                    servers.retain(|server| server.registry.get(name).is_some());
                }
                // Several may share a store.
                let ids = if servers.len() > 1 { Ids::MayRepeat(&ids) } else { Ids::Unique(&ids) };
                for Events { env, registry, .. } in servers.iter().map(Arc::as_ref) {
                    store(env, &*find(registry)?, &events, ids).await?;
                    if env.services.platform.is_serverless {
                        env.store.flush_changes().await;
                    }
                }
                Ok(())
            }
        }
    }
}

impl Serving {
    async fn wait_for(
        &self,
        subtree: &Subtree<EventType>,
        runtime: &dyn Runtime,
    ) -> Result<Vec<Arc<Events>>, RpcError> {
        let running = |all: &Vec<Weak<Events>>| {
            Vec::from_iter(
                all.iter().filter_map(Weak::upgrade).filter(|it| subtree.has(&it.registry)),
            )
        };
        let mut all = self.0.subscribe();
        let started = async {
            all.wait_for(|all| !running(all).is_empty()).await.map(|all| running(&all)).ok()
        };
        runtime.within(START_WAIT, pin!(started)).await.flatten().ok_or_else(|| {
            let advice =
                "Its server is not running. A program that only emits uses `Server::into_emitter`.";
            handler_bug(format!("An event was not emitted. {advice}"))
        })
    }
}

fn fresh_ids(runtime: &dyn Runtime, count: usize) -> Vec<String> {
    let batch = runtime.random_id();
    (0..count).map(|index| format!("{batch}{index}")).collect()
}

/// For the events that have none, in their order.
#[derive(Clone, Copy)]
enum Ids<'i> {
    /// The store is spared looking for them, which on DynamoDB is a read and a write for each.
    Unique(&'i [String]),
    MayRepeat(&'i [String]),
}

async fn store(
    env: &HandlerEnv,
    event_type: &EventType,
    events: &[Event<JsonObject>],
    ids: Ids<'_>,
) -> Result<(), RpcError> {
    events.iter().try_for_each(|event| event.check_limits(&env.services.limits))?;
    let (log, now) = (EventLog::open(env, event_type).await?, env.services.runtime.now());
    let (Ids::Unique(made) | Ids::MayRepeat(made)) = ids;
    let mut made = made.iter();
    let entry = |event: &Event<JsonObject>| {
        let id = event.id.as_ref().or_else(|| made.next()).map_or("", String::as_str);
        let key = match ids {
            _ if event.id.is_some() => Some(digest([&json!(id)])),
            Ids::MayRepeat(_) => Some(id.into()),
            Ids::Unique(_) => None,
        };
        NewEntry { value: log.entry(id, event.time.unwrap_or(now), &event.data), key }
    };
    log.append(events.iter().map(entry).collect()).await?;
    env.store.hub.publish(&Change::Emitted(event_type.key().into()));
    #[cfg(feature = "webhooks")]
    super::webhooks::announce(env, log.open, event_type.key()).await;
    Ok(())
}
