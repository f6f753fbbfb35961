//! The page's origin: its files, its feed and its orders, all behind the token.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::{StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use futures_util::StreamExt;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::origin::{JAVASCRIPT, require_origin};
use super::{Preview, policy};

/// More than servers take, so that it is their refusal that an author sees.
const ORDER_BYTES: usize = 16 << 20;

macro_rules! scripts {
    ($($name:literal)*) => {
        &[$((concat!($name, ".js"), include_str!(concat!("page/", $name, ".js")))),*]
    };
}

const SCRIPTS: &[(&str, &str)] = scripts! {
    "browser" "call" "check" "clicks" "controls" "dialogs" "dom" "form" "header" "history" "json"
    "kinds" "main" "messages" "orders" "overview" "result" "sheet" "store" "timeline" "tree"
    "uri-template" "view"
};

pub fn router(preview: Arc<Preview>, token: String) -> Router {
    let addresses = preview.addresses;
    let policy = [(CONTENT_SECURITY_POLICY, policy::of_page(addresses))];
    let style = ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("page/style.css"));
    Router::new()
        .route("/{token}", get(Redirect::temporary(&format!("/{token}/"))))
        .route("/{token}/", get((policy, Html(include_str!("page/index.html")))))
        .route("/{token}/style.css", get(style))
        .route("/{token}/feed", get(feed))
        .route("/{token}/orders", post(order).layer(DefaultBodyLimit::max(ORDER_BYTES)))
        .route("/{token}/{file}", get(script))
        .with_state(preview)
        .layer(from_fn_with_state(Arc::from(token), require_token))
        .layer(from_fn_with_state(addresses.page, require_origin))
}

async fn script(Path((_, name)): Path<(String, String)>) -> Response {
    match SCRIPTS.iter().find(|(it, _)| *it == name) {
        Some((_, text)) => ([(CONTENT_TYPE, JAVASCRIPT)], *text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn feed(State(preview): State<Arc<Preview>>) -> impl IntoResponse {
    let lines = preview.state.feed().map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines))
}

/// Replies with `{"value": …}` or `{"error": …}`. A page that hangs up gives the order up.
async fn order(State(preview): State<Arc<Preview>>, body: Bytes) -> Response {
    let order = match serde_json::from_slice(&body) {
        Ok(order) => order,
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    };
    let reply = match preview.take(order).await {
        Ok(value) => format!(r#"{{"value":{value}}}"#),
        Err(refusal) => json!({"error": refusal.error}).to_string(),
    };
    ([(CONTENT_TYPE, "application/json")], reply).into_response()
}

async fn require_token(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    if has_token(request.uri(), &token) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "Use the whole address that the command printed.\n").into_response()
}

/// Takes as long for a near miss as for a wide one.
fn has_token(uri: &Uri, token: &str) -> bool {
    let given = uri.path().split('/').nth(1).unwrap_or_default();
    given.as_bytes().ct_eq(token.as_bytes()).into()
}
