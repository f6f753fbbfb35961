//! What all the requests of one client share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::{InputRequest, JsonObject, RequestMeta};

use crate::answers::{Handlers, check_declared};
use crate::cache::ClientCache;
use crate::cancel::PendingCancellations;
use crate::flaws::FlawReporter;
use crate::known_event_types::KnownEventTypes;
use crate::known_tools::KnownTools;
use crate::layer::Next;
use crate::throttle::LogThrottle;
use crate::wire::Wire;
use crate::{Error, Limits};

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) wire: Arc<dyn Wire>,
    /// What every request's `_meta` starts from.
    pub(crate) meta: RequestMeta,
    pub(crate) limits: Limits,
    pub(crate) handlers: Handlers,
    pub(crate) cache: ClientCache,
    pub(crate) tools: Arc<KnownTools>,
    pub(crate) event_types: Arc<KnownEventTypes>,
    pub(crate) next_id: Arc<AtomicU64>,
    /// The user's layers around the wire, if there are any.
    pub(crate) layers: Option<Next>,
    /// Whether both sides have the Tasks extension.
    pub(crate) has_tasks: bool,
    /// Whether the server has the Events extension, which the legacy era cannot.
    pub(crate) has_events: bool,
    pub(crate) cancellations: PendingCancellations,
    pub(crate) log: Arc<LogThrottle>,
    pub(crate) flaws: FlawReporter,
}

impl Connection {
    /// Answers the questions of a request that had this `meta`. None is put if one is not allowed.
    pub(crate) fn answer<'a>(
        &'a self,
        meta: &'a RequestMeta,
        mut questions: BTreeMap<String, InputRequest>,
    ) -> BoxFuture<'a, Result<JsonObject, Error>> {
        Box::pin(async move {
            let declared = meta.client_capabilities.clone().unwrap_or_default();
            for (key, question) in &mut questions {
                check_declared(&declared, question)
                    .map_err(|cause| Error::Unanswered { key: key.clone(), cause })?;
            }
            self.handlers.answer_all(questions).await
        })
    }

    /// Gives `work` this long, not counting the time spent waiting for a person.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        crate::stopwatch::within(&*self.wire, &self.limits, limit, work).await
    }
}
