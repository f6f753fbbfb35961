//! Sign-in, with a stand-in as the provider. Each request reaches the other of two replicas.

mod acting;
mod authorize;
mod documents;
mod formats;
mod pages;
mod tokens;
mod users;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpbelt_conformance::browser::{Browser, Page, encode, param};
use mcpbelt_conformance::provider::Provider;
use mcpbelt_server::{Principal, Server, Tool};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::counting::sqlite_in;
use crate::process::{call, text};

const BACK: &str = "https://host.example/back";
const VERIFIER: &str = "a-verifier-that-has-at-least-forty-three-characters";

type Pairs<'p> = &'p [(&'p str, &'p str)];

struct Site {
    url: String,
    provider: Provider,
    folder: TempDir,
}

/// A program that has registered.
struct Host<'s> {
    site: &'s Site,
    id: String,
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// The body, with the HTTP status put in as `status`.
async fn json_of(request: reqwest::RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let mut body: Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
    body["status"] = status.into();
    body
}

/// `usual`, but for what `changes` has. An empty value takes one out.
fn but<'p>(usual: Pairs<'p>, changes: Pairs<'p>) -> Vec<(&'p str, &'p str)> {
    let kept = usual.iter().filter(|(name, _)| changes.iter().all(|it| it.0 != *name));
    kept.chain(changes).copied().filter(|(_, value)| !value.is_empty()).collect()
}

fn get<'v>(value: &'v Value, name: &str) -> &'v str {
    value[name].as_str().unwrap_or_else(|| panic!("no `{name}` in {value}"))
}

#[track_caller]
fn assert_says(page: &Page, status: u16, words: &str) {
    assert!(page.status == status && page.text.contains(words), "not {status} `{words}`: {page:?}");
    assert_eq!(page.location(), None);
}

#[track_caller]
fn assert_error(reply: &Value, status: u16, error: &str) {
    assert_eq!((&reply["status"], &reply["error"]), (&json!(status), &json!(error)), "{reply}");
}

impl Site {
    /// With GitHub, for anyone, unless `changes` says otherwise. `PROVIDER` in those is the stand-in's URL.
    async fn start(changes: Pairs<'_>) -> Self {
        Self::with(Provider::start().unwrap(), changes, |server| server).await
    }

    async fn with(provider: Provider, changes: Pairs<'_>, more: impl Fn(Server) -> Server) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let store = sqlite_in(&folder);
        let usual = [
            ("MCPBELT_SIGN_IN", "github:PROVIDER"),
            ("MCPBELT_SIGN_IN_CLIENT", Provider::CLIENT),
            ("MCPBELT_SIGN_IN_ALLOW", "*"),
            ("MCPBELT_PUBLIC_URL", &url),
            ("MCPBELT_STORE", &store),
            ("MCPBELT_SECRET", "a secret that the replicas share."),
        ];
        let variables = but(&usual, changes);
        let variable = |name: &str| {
            Some(variables.iter().find(|it| it.0 == name)?.1.replace("PROVIDER", provider.url()))
        };
        let replicas = [(); 2].map(|()| {
            let whoami = async |it: Principal| {
                json!([it.subject(), it.verified_email(), it.groups(), it.scopes()]).to_string()
            };
            let server = Server::with_runtime("notes", "1.0.0", provider.clone())
                .tool(Tool::new("whoami", "", whoami))
                .resolver(async |_| Ok(vec![Ipv4Addr::LOCALHOST.into()]));
            more(server).with_vars(variable).unwrap().into_service()
        });
        let turn = Arc::new(AtomicUsize::new(0));
        let alternate = async move |request: axum::extract::Request| {
            let replica = replicas[turn.fetch_add(1, Ordering::Relaxed) % 2].clone();
            replica.oneshot(request).await.unwrap().map(axum::body::Body::new)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(alternate)).into_future());
        Self { url, provider, folder }
    }

    fn route(&self, name: &str) -> String {
        format!("{}/oauth/{name}", self.url)
    }

    async fn register(&self, metadata: Value) -> Value {
        json_of(http().post(self.route("register")).body(metadata.to_string())).await
    }

    async fn host(&self) -> Host<'_> {
        let registered =
            self.register(json!({"client_name": "Desk", "redirect_uris": [BACK]})).await;
        self.host_with(get(&registered, "client_id"))
    }

    fn host_with(&self, id: &str) -> Host<'_> {
        Host { site: self, id: id.into() }
    }

    async fn send(&self, token: &str, message: &Value) -> Value {
        let name = message["params"]["name"].as_str().or(message["params"]["taskId"].as_str());
        let request =
            http().post(&self.url).bearer_auth(token).header("mcp-protocol-version", "2026-07-28");
        let request =
            request.header("mcp-method", get(message, "method")).header("mcp-name", name.unwrap());
        json_of(request.body(message.to_string())).await
    }

    async fn call(&self, tokens: &Value, tool: &str) -> Value {
        self.send(get(tokens, "access_token"), &call(1, tool, json!({}))).await
    }

    /// The subject, the address, the groups and the scopes.
    async fn whoami(&self, tokens: &Value) -> Value {
        serde_json::from_str(text(&self.call(tokens, "whoami").await)).unwrap()
    }

    /// On both replicas, once they no longer believe what they have cached.
    async fn assert_ended(&self, tokens: &Value) {
        self.provider.pass(61);
        for _ in 0..2 {
            assert_eq!(self.call(tokens, "whoami").await["status"], 401);
        }
    }

    fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("tasks.sqlite")).unwrap()
    }

    /// All the bytes of the store.
    fn stored(&self) -> String {
        let files = self
            .folder
            .path()
            .read_dir()
            .unwrap()
            .map(|it| std::fs::read(it.unwrap().path()).unwrap());
        String::from_utf8_lossy(&files.flatten().collect::<Vec<_>>()).into()
    }

    /// A parameter of the latest request to the provider's page.
    fn asked_provider(&self, name: &str) -> Option<String> {
        let uri = self
            .provider
            .records()
            .requests
            .iter()
            .rfind(|it| it.path().ends_with("/authorize"))?
            .to_string();
        param(&format!("a:{uri}").parse().unwrap(), name)
    }
}

impl Host<'_> {
    fn authorize_url(&self, changes: Pairs) -> String {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER));
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", BACK),
            ("state", "its state"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &self.site.url),
        ];
        format!("{}?{}", self.site.route("authorize"), encode(&but(&usual, changes)))
    }

    /// The first page.
    async fn open(&self, changes: Pairs<'_>) -> Page {
        Browser::of("ada").unwrap().get(&self.authorize_url(changes)).await.unwrap()
    }

    /// The last page, which redirects to the host if all is well.
    async fn visit(&self, user: &str, changes: Pairs<'_>) -> Page {
        Browser::of(user).unwrap().walk(&self.authorize_url(changes), Some(BACK)).await.unwrap()
    }

    async fn code(&self, user: &str, changes: Pairs<'_>) -> String {
        let page = self.visit(user, changes).await;
        param(&page.location().unwrap_or_else(|| panic!("{page:?}")), "code").unwrap()
    }

    async fn post(&self, route: &str, usual: Pairs<'_>, changes: Pairs<'_>) -> Value {
        let usual = [usual, &[("client_id", &self.id), ("resource", &self.site.url)]].concat();
        json_of(http().post(self.site.route(route)).body(encode(&but(&usual, changes)))).await
    }

    async fn redeem(&self, code: &str, changes: Pairs<'_>) -> Value {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", BACK),
        ];
        self.post("token", &usual, changes).await
    }

    async fn sign_in(&self, user: &str) -> Value {
        self.redeem(&self.code(user, &[]).await, &[]).await
    }

    async fn refresh(&self, tokens: &Value, changes: Pairs<'_>) -> Value {
        let usual =
            [("grant_type", "refresh_token"), ("refresh_token", get(tokens, "refresh_token"))];
        self.post("token", &usual, changes).await
    }
}
