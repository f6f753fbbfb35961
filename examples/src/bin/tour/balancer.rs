//! Stands where a load balancer would: sends requests to the instances in turn, and shows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tower::util::BoxCloneSyncService;

use crate::show;

type Balancer = BoxCloneSyncService<Request<Full<Bytes>>, Response<Full<Bytes>>, anyhow::Error>;

pub fn round_robin(urls: [String; 2]) -> Result<Balancer> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let sent = Arc::new(AtomicUsize::new(0));
    Ok(Balancer::new(tower::service_fn(move |request: Request<Full<Bytes>>| {
        let turn = sent.fetch_add(1, Ordering::Relaxed);
        let (instance, post) = (["A", "B"][turn % 2], http.post(&urls[turn % 2]));
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            show::request(instance, &head.headers, &body, turn == 0)?;

            let (head, body) =
                Response::from(post.headers(head.headers).body(body).send().await?).into_parts();
            let body = body.collect().await?.to_bytes();
            show::response(instance, &head, &body, turn == 0)?;
            Ok(Response::from_parts(head, Full::new(body)))
        }
    })))
}
