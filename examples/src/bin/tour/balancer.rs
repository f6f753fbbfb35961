//! Stands where a load balancer would: sends each request to an instance, and shows it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use mcpbelt_client::protocol::UNFINISHED_KEY;
use serde_json::Value;
use tower::util::BoxCloneSyncService;

use crate::show;

type Service = BoxCloneSyncService<Request<Full<Bytes>>, Response<Full<Bytes>>, anyhow::Error>;

/// An instance's name, and its URL.
pub type Instance = (&'static str, String);

/// Which exchanges are printed.
#[derive(Clone, Copy)]
pub enum Shown {
    All,
    Calls,
    FinishedCalls,
}

#[derive(Clone)]
pub struct Balancer(Arc<Mutex<(Vec<Instance>, Shown)>>);

impl Balancer {
    pub fn new(instances: impl Into<Vec<Instance>>, shown: Shown) -> Self {
        Self(Arc::new(Mutex::new((instances.into(), shown))))
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<Instance>, Shown)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send_to(&self, instance: Instance) {
        self.lock().0 = vec![instance];
    }

    pub fn show(&self, shown: Shown) {
        self.lock().1 = shown;
    }

    /// Sends requests to the instances in turn.
    pub fn service(&self) -> Result<Service> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let (balancer, sent) = (self.clone(), Arc::new(AtomicUsize::new(0)));
        Ok(Service::new(tower::service_fn(move |request: Request<Full<Bytes>>| {
            let (turn, (instances, shown)) =
                (sent.fetch_add(1, Ordering::Relaxed), balancer.lock().clone());
            let (instance, url) = instances[turn % instances.len()].clone();
            let forward = http.request(request.method().clone(), url);
            async move {
                let (asked, question) = request.into_parts();
                let question = question.collect().await?.to_bytes();
                let reply = forward.headers(asked.headers.clone()).body(question.clone()).send();
                let (head, body) = Response::from(reply.await?).into_parts();
                let body = body.collect().await?.to_bytes();
                if shown.includes(&question, &body) {
                    show::request(instance, &asked.headers, &question, turn == 0)?;
                    show::response(instance, &head, &body, turn == 0)?;
                }
                Ok(Response::from_parts(head, Full::new(body)))
            }
        })))
    }
}

impl Shown {
    fn includes(self, request: &[u8], response: &[u8]) -> bool {
        let request: Value = serde_json::from_slice(request).unwrap_or_default();
        let is_call = request["method"] == "tools/call";
        match self {
            Self::All => true,
            Self::Calls => is_call,
            Self::FinishedCalls => {
                is_call && !String::from_utf8_lossy(response).contains(UNFINISHED_KEY)
            }
        }
    }
}
