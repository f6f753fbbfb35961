//! `events/subscribe` and `events/unsubscribe`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::{
    DeliveryMode, JsonObject, Outcome, Principal, RpcError, SubscribeResult, Ttl, WebhookDelivery,
    WebhookSecret,
};
use serde_json::Value;

use super::backlog::Backlog;
use super::endpoint::Endpoint;
use super::job::{Jobs, Phase, letting_go};
use super::registration::{Registration, Registrations, Stored, namespace_of, subscription_id};
use super::{Webhooks, deliver, draft, fanout};
use crate::base::Services;
use crate::dispatch::{Method, require_offered};
use crate::extensions::events::definition::{EventType, Source};
use crate::extensions::events::event::timestamp;
use crate::extensions::events::page::Position;
use crate::extensions::events::stream::time_left_of_token;
use crate::extensions::events::subscription::{Asked, is_final};
use crate::extensions::registry::Listed;
use crate::handler::{Reply, Request};
use crate::store::{Created, NewTask, OpenStore, TaskRecord, Update, later};

const USUAL_TTL: Duration = Duration::from_hours(1);
const SHORTEST_TTL: Duration = Duration::from_secs(1);

/// A subscription lasts no longer than the token that made it, or else this long.
const PAST_TOKEN: Duration = Duration::from_mins(5);

/// How long a secret that has been replaced goes on signing.
const ROTATION: Duration = Duration::from_mins(10);

/// Which subscription a request is about, and where that is stored.
struct Key<'e> {
    webhooks: &'e Webhooks,
    open: &'e OpenStore,
    namespace: String,
    id: String,
    caller: Principal,
    delivery: WebhookDelivery,
}

impl Webhooks {
    async fn key_of(&self, name: &str, request: &mut Request) -> Result<Key<'_>, RpcError> {
        self.events.require_mode(DeliveryMode::Webhook, request)?;
        let caller = request.principal().cloned().ok_or_else(RpcError::unauthenticated)?;
        let delivery: WebhookDelivery = request.require("delivery")?;
        if let Some(mode) = delivery.mode.filter(|mode| *mode != DeliveryMode::Webhook) {
            return Err(RpcError::unsupported_delivery(mode, "Only a webhook is subscribed to."));
        }
        let none = Value::from(JsonObject::new());
        let arguments = request.params.get("arguments").filter(|it| !it.is_null()).unwrap_or(&none);
        let id = subscription_id(&caller, &delivery.url, name, arguments);
        let open = self.events.env.store.open().await?;
        Ok(Key { webhooks: self, open, namespace: namespace_of(open, name), id, caller, delivery })
    }
}

pub(super) struct Subscribe(pub(super) Arc<Webhooks>);

impl Method for Subscribe {
    type Target = Arc<EventType>;

    async fn find(&self, request: &mut Request) -> Result<Arc<EventType>, RpcError> {
        self.0.events.find(request)
    }

    async fn answer(
        &self,
        event_type: Arc<EventType>,
        mut request: Request,
    ) -> Result<Reply, RpcError> {
        let (Webhooks { events, allowlist, .. }, services) =
            (&*self.0, &*self.0.events.env.services);
        let key = self.0.key_of(event_type.key(), &mut request).await?;
        super::address::check(allowlist, &key.delivery.url)?;
        if let Err(problem) = key.secret().parse::<WebhookSecret>() {
            return Err(RpcError::invalid_params(format!(
                "Invalid params: `delivery.secret`: {problem}."
            )));
        }
        let ttl = grant(&mut request, services)?;
        let asked = match events.admit(event_type, &mut request).await {
            Err(error) if is_final(&error) => return Err(key.reconsider(error).await),
            asked => asked?,
        };
        let fresh = key.registration(&asked, &request, ttl);
        let expires = Some(timestamp(fresh.expires));
        let result = SubscribeResult::new(&key.id, expires);
        let earlier = key.registrations().get(&key.id).await?;
        if let Some(Stored { registration: Ok(earlier), .. }) = &earlier
            && services.runtime.now() < earlier.expires
            && let Some(backlog) = key.refresh(&asked, earlier, fresh.clone()).await?
        {
            let result = result
                .cursor(asked.cursors.write(backlog.watermark()))
                .truncated(backlog.has_untold_gap_since(earlier.refreshed))
                .delivery_status(backlog.status());
            return Ok(Outcome::Complete(result).into());
        }
        let (start, truncated) = key.begin(&asked, earlier, fresh).await?;
        Ok(Outcome::Complete(result.cursor(asked.cursors.write(&start)).truncated(truncated))
            .into())
    }

    fn refuse(
        &self,
        event_type: Arc<EventType>,
        mut request: Request,
        refusal: RpcError,
    ) -> BoxFuture<'_, RpcError> {
        Box::pin(async move {
            match self.0.key_of(event_type.key(), &mut request).await {
                Ok(key) if is_final(&refusal) => key.reconsider(refusal).await,
                _ => refusal,
            }
        })
    }
}

/// It is never for ever: only a refresh shows that a caller still has their access.
fn grant(
    request: &mut Request,
    Services { limits, runtime, .. }: &Services,
) -> Result<Duration, RpcError> {
    let asks_for_ever = request.params.get("ttlMs").is_some_and(Value::is_null);
    let usual = if asks_for_ever { Duration::MAX } else { USUAL_TTL };
    let asked = request.take::<Ttl>("ttlMs")?.map_or(usual, Duration::from);
    let longest = limits.webhook_ttl.min(time_left_of_token(request, &**runtime).max(PAST_TOKEN));
    Ok(asked.min(longest).max(SHORTEST_TTL))
}

impl Key<'_> {
    fn jobs(&self) -> Jobs<'_> {
        Jobs { env: &self.webhooks.events.env, open: self.open }
    }

    fn registrations(&self) -> Registrations<'_> {
        Registrations {
            env: &self.webhooks.events.env,
            open: self.open,
            namespace: &self.namespace,
        }
    }

    fn secret(&self) -> &str {
        self.delivery.secret.as_ref().map_or("", |secret| &secret.0)
    }

    /// All but where it starts.
    fn registration(&self, asked: &Asked, request: &Request, ttl: Duration) -> Registration {
        let runtime = &*self.webhooks.events.env.services.runtime;
        let key_holders = self.webhooks.callers.key_holders.as_ref();
        Registration {
            job: deliver::new_job_id(&self.namespace, &self.id, runtime),
            name: asked.subscription.event_type.key().into(),
            arguments: asked.arguments.clone(),
            url: self.delivery.url.clone(),
            caller: self.caller.clone(),
            has_key: key_holders.is_some_and(|all| all().contains(&self.caller)),
            speaks_draft: draft::is_spoken_by(request),
            secret: self.secret().into(),
            earlier_secret: None,
            start: Position::Log(0),
            not_before: asked.not_before,
            refreshed: runtime.now(),
            expires: later(runtime.now(), ttl),
        }
    }

    async fn register(
        &self,
        asked: &Asked<'_>,
        registration: &Registration,
    ) -> Result<(), RpcError> {
        self.registrations().put(&self.id, registration).await?;
        match asked.subscription.event_type.source {
            Source::Emitted(_) => fanout::start(self.jobs(), &self.namespace).await,
            Source::Upstream(_) => Ok(()),
        }
    }

    /// Returns where its events begin, and whether that is past the request's cursor.
    async fn begin(
        &self,
        asked: &Asked<'_>,
        earlier: Option<Stored>,
        mut registration: Registration,
    ) -> Result<(Position, bool), RpcError> {
        let (jobs, limits) = (self.jobs(), &self.webhooks.events.env.services.limits);
        let first = asked.first_page(1).await?;
        let truncated = first.after_gap.is_some();
        registration.start =
            first.after_gap.or(asked.from.clone().map(|(_, from)| from)).unwrap_or(first.end);
        let endpoint = Endpoint {
            webhooks: self.webhooks,
            subscription_id: &self.id,
            registration: &registration,
        };
        endpoint.verify(self.open).await?;
        if let Some(earlier) = earlier {
            jobs.end(&earlier.job).await?;
        }
        self.register(asked, &registration).await?;
        let job = NewTask {
            owner: Some(self.caller.owner()),
            deployment_quota: limits.webhooks,
            owner_quota: limits.webhooks_per_caller,
            ..jobs.new_job(&registration.job, deliver::KIND, limits.webhook_ttl)
        };
        let (whose, name, limit) = match jobs.create(&job).await? {
            Created::Task(_) => return Ok((registration.start, truncated)),
            Created::DeploymentFull => ("The server has", "webhooks", job.deployment_quota),
            Created::OwnerFull => ("You have", "webhooks_per_caller", job.owner_quota),
        };
        self.registrations().delete(&self.id).await?;
        let message =
            format!("{whose} {limit} webhook subscriptions, the server's limit `{name}`.");
        Err(RpcError::resource_exhausted(message, "subscriptions", limit))
    }

    /// Returns how its deliveries stand, or `None` if the subscription has no job.
    async fn refresh(
        &self,
        asked: &Asked<'_>,
        earlier: &Registration,
        fresh: Registration,
    ) -> Result<Option<Backlog>, RpcError> {
        let (jobs, runtime) = (self.jobs(), &self.webhooks.events.env.services.runtime);
        // Before the job is read, so that one which rests then has been passed over this far.
        let passed = fanout::passed(jobs, &self.namespace).await?;
        let Some(job) = jobs.get(&earlier.job).await? else { return Ok(None) };
        let Ok(stored) = jobs.state::<Backlog>(&job) else { return Ok(None) };
        let earlier_secret = if earlier.secret == fresh.secret {
            earlier.earlier_secret.clone()
        } else {
            Some((earlier.secret.clone(), fresh.refreshed + ROTATION))
        };
        let Registration { job: id, start, not_before, .. } = earlier.clone();
        let registration = Registration { job: id, start, not_before, earlier_secret, ..fresh };
        self.register(asked, &registration).await?;

        let Registration { refreshed, expires, start, .. } = registration;
        let skipped = |job: &TaskRecord| passed.and_then(|it| it.skip(jobs, job));
        let decide = |job: &TaskRecord| match skipped(job) {
            Some(mut backlog) => {
                backlog.note_refresh(refreshed);
                let due_in = runtime.until(backlog.next_due(expires));
                let update = letting_go(job, Some(due_in), Some(Phase::Resting));
                Some(jobs.with_state(update, &backlog))
            }
            None => run_soon(job),
        };
        jobs.change(&job.id, decide).await?;
        Ok(Some(skipped(&job).or(stored).unwrap_or_else(|| Backlog::new(start, None))))
    }

    /// Has the subscription, if there is one, judged as its caller is now. Its job then ends it.
    async fn reconsider(&self, refusal: RpcError) -> RpcError {
        let judge_again = async {
            let Some(earlier) = self.registrations().get_readable(&self.id).await? else {
                return Ok(());
            };
            let registration = Registration { caller: self.caller.clone(), ..earlier };
            self.registrations().put(&self.id, &registration).await?;
            self.jobs().change(&registration.job, run_soon).await.map(drop)
        };
        judge_again.await.err().unwrap_or(refusal)
    }
}

fn run_soon(job: &TaskRecord) -> Option<Update> {
    let is_held = job.attempts > 0;
    (!is_held).then(|| letting_go(job, Some(Duration::ZERO), None))
}

/// Whoever has lost their access may still end their subscription.
pub(super) struct Unsubscribe(pub(super) Arc<Webhooks>);

impl Method for Unsubscribe {
    type Target = ();

    async fn find(&self, request: &mut Request) -> Result<(), RpcError> {
        require_offered(self.0.events.registry.is_offered(), request)
    }

    async fn answer(&self, (): (), mut request: Request) -> Result<Reply, RpcError> {
        let name: String = request.require("name")?;
        let key = self.0.key_of(&name, &mut request).await?;
        let stored = key.registrations().get(&key.id).await?;
        if let Some(stored) = &stored {
            key.registrations().delete(&key.id).await?;
            key.jobs().end(&stored.job).await?;
        }
        let now = self.0.events.env.services.runtime.now();
        let was_live = stored.is_some_and(|it| !it.registration.is_ok_and(|it| it.expires <= now));
        if !was_live && !draft::is_spoken_by(&request) {
            return Err(self
                .0
                .events
                .get(&name)
                .err()
                .unwrap_or_else(RpcError::subscription_not_found));
        }
        Ok(Reply::Result(JsonObject::new()))
    }
}
