//! A host's request, as the bridge keeps it while the server has it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use mcpbelt_client::catalog::Caller;
use mcpbelt_client::protocol::{JsonObject, Notification, RequestMeta};
use mcpbelt_server::{Departure, Notifier, Request};
use tokio::time::Instant;

pub struct Forwarded {
    pub method: String,
    pub params: JsonObject,
    pub meta: RequestMeta,
    /// When the host's time-out began.
    pub began: Instant,
    notify: Option<Arc<dyn Fn(Notification) + Send + Sync>>,
    departure: Box<dyn Fn() -> Departure + Send + Sync>,
    departure_while_asking: Mutex<Option<BoxFuture<'static, Option<Departure>>>>,
}

impl Forwarded {
    pub fn new(request: Request) -> Self {
        let age = request.began().and_then(|began| began.elapsed().ok()).unwrap_or_default();
        let began = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
        let notify = request.notifier().map(|it| Arc::new(growing_progress(it)) as _);
        let departure = Box::new(request.watch_departure());
        let departure_while_asking = request.departure_while_asking().map(FutureExt::boxed).into();
        let Request { method, params, meta, .. } = request;
        Self { method, params, meta: *meta, began, notify, departure, departure_while_asking }
    }

    /// Once it is being dropped: whether its host cancelled it, and did not only time out or go.
    pub fn is_cancelled(&self) -> bool {
        (self.departure)() == Departure::Cancelled
    }

    /// For a round that asks a legacy host: why that left before it had answered, if it did.
    pub fn departure_while_asking(&self) -> Option<BoxFuture<'static, Option<Departure>>> {
        self.departure_while_asking.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The host, as one who wants to hear "not finished" after `task_wait` at the latest.
    pub fn caller(&self, task_wait: Option<Duration>) -> Caller {
        let mut meta = self.meta.clone();
        if let Some(wait) = task_wait {
            meta.set_task_wait(wait);
        }
        match self.notify.clone() {
            Some(notify) => Caller::new(meta).on_notification(move |it| notify(it)),
            None => Caller::new(meta),
        }
    }
}

/// Each wait for a task says again how far it is, and the host's one request may only hear of more.
fn growing_progress(notifier: Notifier) -> impl Fn(Notification) + Send + Sync {
    let furthest = Mutex::new(f64::NEG_INFINITY);
    move |notification| {
        if let Notification::Progress(report) = &notification {
            let mut furthest = furthest.lock().unwrap_or_else(PoisonError::into_inner);
            if report.progress <= *furthest {
                return;
            }
            *furthest = report.progress;
        }
        notifier.notify(notification);
    }
}
