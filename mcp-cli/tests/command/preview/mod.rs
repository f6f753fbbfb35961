//! `preview` as a process, with plain HTTP in place of its page.

mod harbour;
mod peers;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use mcpbelt_conformance::Running;
use mcpbelt_server::protocol::{APP_MIME_TYPE, Base64, BlobContents, ReadResourceResult};
use mcpbelt_server::{Context, Resource, Server, Tool};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

pub use self::harbour::busy_harbour;
pub use self::peers::play;
use crate::fixture::*;

/// A running preview, which is killed when this is dropped.
pub struct Preview {
    pub child: Running,
    pub home: Home,
    pub url: String,
    address: String,
    token: String,
}

impl Preview {
    pub fn of(entry: Value) -> Self {
        Self::with(entry, &[])
    }

    fn with(entry: Value, options: &[&str]) -> Self {
        let home = Home::with(&[("list", json!({"mcpServers": {"it": entry}}).to_string())]);
        let mut command = home.process(&["preview", "it", "--config", "list"]);
        Self::start(home, command.args(options).stderr(Stdio::null()))
    }

    pub fn start(home: Home, command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let [address, token] = [2, 3].map(|at| url.split('/').nth(at).unwrap().to_owned());
        Self { child: Running(child), home, url, address, token }
    }

    fn lines(&self, method: &str, path: &str, body: &str) -> impl Iterator<Item = Value> + use<> {
        let Self { address, token, .. } = self;
        let head = format!("{method} /{token}/{path} HTTP/1.0\r\nHost: {address}");
        let lines = BufReader::new(send(address, &head, body)).lines();
        let body = lines.map(Result::unwrap).skip_while(|line| !line.is_empty()).skip(1);
        body.map(|line| serde_json::from_str(&line).expect(&line))
    }

    fn order(&self, order: Value) -> Value {
        self.lines("POST", "orders", &order.to_string()).next().unwrap()
    }

    /// The status, once that is so.
    pub fn status_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.lines("GET", "feed", "").map(|mut it| it["status"].take()).find(holds).unwrap()
    }

    fn call_when(&self, id: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        let updates = self.lines("GET", "feed", "");
        let mut calls = updates.flat_map(|it| it["calls"].as_array().unwrap().clone());
        calls.find(|call| call["id"] == *id && holds(call)).unwrap()
    }

    fn begin(&self, name: &str, is_by_view: bool) -> Value {
        self.order(json!({"start": {"kind": "tools", "name": name, "byView": is_by_view}}))["value"]
            .take()
    }

    fn outcome(&self, id: &Value) -> Value {
        self.call_when(id, |call| call["stage"] != "running");
        self.order(json!({"outcome": id}))["value"].take()
    }

    fn call(&self, name: &str, by: &str) -> Value {
        self.outcome(&self.begin(name, by == "view"))
    }
}

fn send(address: &str, head: &str, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_mins(20))).unwrap();
    let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn exchange(address: &str, head: &str) -> String {
    std::io::read_to_string(send(address, head, "")).unwrap()
}

/// Serves it until the tests end, and returns its origin.
fn serve(server: Server) -> String {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(server.serve(listener)));
    origin
}

fn preview(server: Server) -> Preview {
    Preview::of(json!({"url": serve(server) + "/mcp"}))
}

fn harbour() -> Server {
    let has_apps = async |cx: Context| cx.client_capabilities().has_apps().to_string();
    Server::new("harbour", "1.0.0")
        .tool(Tool::new("for_views", "Say if the client shows views", has_apps).app_only())
        .tool(Tool::new("for_models", "Moor", async || "Moored.").model_only())
}

#[test]
fn only_its_own_address_with_its_token_is_served() {
    let Preview { address, token, .. } = &preview(harbour());
    assert!(address.starts_with("127.0.0.1:"));
    for (line, headers, status) in [
        (format!("GET /{token}/"), format!("Host: {address}"), "200"),
        (format!("GET /{token}"), format!("Host: {address}"), "307"),
        (format!("GET /{token}/main.js"), format!("Host: {address}"), "200"),
        (format!("GET /{token}/proxy.html"), format!("Host: {address}"), "404"),
        (format!("POST /{token}/orders"), format!("Host: {address}"), "400"),
        ("GET /x/feed".into(), format!("Host: {address}"), "403"),
        ("GET /".into(), format!("Host: {address}"), "403"),
        (format!("GET /{}/", &token[..31]), format!("Host: {address}"), "403"),
        (format!("POST /{}/orders", "0".repeat(32)), format!("Host: {address}"), "403"),
        (format!("GET /{token}/"), "Host: other.example".into(), "403"),
        (format!("POST /{token}/orders"), format!("Host: {address}\r\nOrigin: null"), "403"),
    ] {
        let response = exchange(address, &format!("{line} HTTP/1.0\r\n{headers}"));
        assert_eq!(&response[9..12], status, "{line} {headers}");
    }
}

#[test]
fn a_view_may_call_only_the_tools_that_are_for_it() {
    let preview = preview(harbour());
    assert_eq!(preview.call("for_views", "view")["result"]["content"][0]["text"], "true");
    assert_eq!(preview.call("for_models", "person")["result"]["content"][0]["text"], "Moored.");
    for name in ["for_models", "unlisted"] {
        let refusal = format!("The tool `{name}` is not one that a view may call.");
        assert_eq!(preview.call(name, "view")["error"]["message"], refusal);
    }
}

#[test]
fn a_question_reaches_the_page_that_called_in_either_era() {
    for entry in [json!({"url": *URL}), legacy_entry()] {
        let preview = Preview::of(entry);
        let call = preview.begin("launch", false);
        let question = preview.call_when(&call, |it| it["question"].is_object())["question"].take();
        assert_eq!(question["params"]["message"], "Launch?");

        let answer =
            json!({"call": call, "question": question["id"], "answer": {"action": "accept"}});
        assert_eq!(preview.order(json!({"answer": answer}))["value"], true);
        assert_eq!(preview.outcome(&call)["result"]["content"][0]["text"], "Launched.");
        assert_eq!(preview.order(json!({"answer": answer}))["value"], false);
    }
}

#[test]
fn a_tool_that_the_list_disables_is_neither_shown_nor_called() {
    let entry = json!({"url": serve(harbour()) + "/mcp", "disabledTools": ["for_views"]});
    let preview = Preview::of(entry);
    preview.status_when(|status| status["lists"]["tools"].is_object());
    let tools = preview.order(json!({"list": "tools"}))["value"]["entries"].take();
    assert_eq!((&tools[0]["definition"]["name"], tools.get(1)), (&json!("for_models"), None));
    assert_eq!(
        preview.call("for_views", "view")["error"]["message"],
        "The tool `for_views` is disabled."
    );
}

#[test]
fn a_view_in_bytes_gets_the_policy_of_its_listing() {
    let blob =
        async || ReadResourceResult::new([BlobContents::new("", Base64::encode("<p>é")).into()]);
    let ui = json!({"csp": {"connectDomains": ["https://a.example", "*"]}});
    let preview = preview(
        harbour()
            .resource(Resource::new("ui://a", "a", blob).mime_type(APP_MIME_TYPE).meta("ui", ui))
            .resource(Resource::new("ui://plain", "plain", async || "<p>")),
    );
    let view = preview.order(json!({"view": "ui://a"}))["value"].take();
    assert_eq!((&view["html"], &view["ignored"]), (&json!("<p>é"), &json!(["*"])));

    let (sandbox, query) =
        view["proxy"].as_str().unwrap()["http://".len()..].split_once('/').unwrap();
    let response = exchange(sandbox, &format!("GET /{query} HTTP/1.0\r\nHost: {sandbox}"));
    assert!(response.contains("connect-src https://a.example; frame-src 'none'"), "{response}");
    assert!(response.contains(&format!("frame-ancestors http://{}\r\n", preview.address)));

    let plain = preview.order(json!({"view": "ui://plain"}));
    assert!(plain["error"]["message"].as_str().unwrap().contains("needs the type"), "{plain}");
}

#[test]
fn ctrl_c_ends_it_and_the_server_that_it_started() {
    let script = r#"echo $$ > pid; exec "$0" bridge --url "$1""#;
    let mut preview = Preview::of(json!({"command": "sh", "args": ["-c", script, MCPBELT, *URL]}));
    preview.status_when(|status| status["connection"]["state"] == "ready");
    let server = Pid::from_raw(preview.home.read("pid").unwrap().trim().parse().unwrap()).unwrap();
    assert!(test_kill_process(server).is_ok());

    kill_process(Pid::from_child(&preview.child), Signal::INT).unwrap();
    assert_eq!(preview.child.wait().unwrap().code(), Some(130));
    assert!(test_kill_process(server).is_err());
}

#[test]
fn a_configured_secret_is_in_no_header_line_of_stderr_or_command() {
    const KEY: &str = "a-key-that-is-nobodys-business";
    let script = r#"echo "the key is $API_KEY" >&2; exec "$0" bridge --url "$1""#;
    let entries = [
        (json!({"url": *URL, "headers": {"X-Key": KEY}}), "x-key: ***"),
        (
            json!({"command": "sh", "args": ["-c", script, MCPBELT, *URL], "env": {"API_KEY": KEY}}),
            "the key is ***",
        ),
    ];
    for (entry, shown) in entries {
        let preview = Preview::of(entry);
        let call = preview.begin("echo", false);
        preview.outcome(&call);
        let page = [
            preview.lines("GET", "feed", "").next().unwrap(),
            preview.order(json!({"request": call})),
        ];
        let page = json!(page).to_string();
        assert!(page.contains(shown) && !page.contains(KEY), "{page}");
    }
}
