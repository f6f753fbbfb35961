//! `floor-server REPLY.json`: reads each request and answers with the same bytes. No MCP server
//! on hyper can cost less.

use bench_peers::{Error, serve};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let file = std::env::args().nth(1).ok_or("usage: floor-server REPLY.json")?;
    let reply = Bytes::from(std::fs::read(file)?);
    let service = service_fn(move |request: Request<Incoming>| {
        let mut response = Response::new(Full::new(reply.clone()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        async move { request.into_body().collect().await.map(|_| response) }
    });
    serve(&std::env::var("MCPBELT_LISTEN")?, service).await
}
