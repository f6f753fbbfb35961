//! The server that the command is run against, and a way to run it.

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use mcpbelt_server::protocol::{self, Outcome};
use mcpbelt_server::{
    Args, CallToolResult, Content, Context, Prompt, Resource, Server, Tool, ToolError,
};
use serde_json::{Value, json};
use tower::util::MapRequestLayer;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Trip {
    city: String,
    nights: Option<u8>,
}

fn server() -> Server {
    let schema = json!({
        "type": "object",
        "$defs": {"size": {"enum": [1, 2]}},
        "properties": {
            "text": {"type": "string"},
            "id": {"type": "integer"},
            "ratio": {"type": ["number", "null"]},
            "flag": {"type": "boolean"},
            "size": {"$ref": "#/$defs/size"},
            "codes": {"type": "array", "items": {"type": "string"}},
            "place": {"anyOf": [{"type": "object", "properties": {"floor": {"type": "integer"}}}, {"type": "null"}]},
            "anything": {},
            "limit": {"type": "integer", "nullable": true},
        },
    });
    let echo = protocol::Tool::new("echo", protocol::to_object(schema).unwrap())
        .description("Repeat\n\u{1b}[2Jit");
    let echo = Tool::raw(echo, async |_, call| {
        Ok(Outcome::Complete(CallToolResult::new([Content::text(
            json!(call.arguments).to_string(),
        )])))
    });
    let launch = async |cx: Context| cx.confirm("go", "Launch?").await.map(|()| "Launched.");
    let book = async |cx: Context| {
        cx.form("trip", "Where to?")
            .await
            .map(|trip: Trip| format!("{} {:?}", trip.city, trip.nights))
    };
    let survey = async |cx: Context| {
        cx.continue_as_task().await?;
        cx.step("pack", async || Ok::<_, ToolError>(())).await?;
        let Trip { city, .. } = cx.form("trip", "Where to?").await?;
        cx.confirm("go", "Leave?").await?;
        Ok::<_, ToolError>(format!("Surveyed {city}."))
    };
    let endless = async |cx: Context| {
        cx.continue_as_task().await?;
        cx.progress_with(1, 4, "Under way");
        cx.sleep("on", Duration::from_secs(3000)).await
    };
    Server::new("fixture", "1.0.0")
        .store_at(&STORE)
        .unwrap()
        .layer(MapRequestLayer::new(|request: mcpbelt_server::Request| {
            NAMED.lock().unwrap().extend(request.name().map(str::to_owned));
            request
        }))
        .tool(Tool::new("survey", "Ask in a task", survey).additive().may_become_task())
        .tool(Tool::new("endless", "Go on in a task", endless).additive().may_become_task())
        .tool(echo.unwrap().read_only())
        .tool(Tool::new("launch", "Lift off", launch).additive())
        .tool(Tool::new("book", "Book a trip", book).additive())
        .tool(
            Tool::new("fail", "Fail", async || Err::<(), _>(ToolError::new("Out of ink.")))
                .additive(),
        )
        .tool(Tool::new("hang", "Hang", || tokio::time::sleep(Duration::from_secs(3000))))
        .tool(Tool::new("key", "Show a header", async |cx: Context| {
            format!("{:?}", cx.headers().get("x-key"))
        }))
        .resource(Resource::new("a://bytes", "bytes", async || vec![0_u8, 27, 255]))
        .prompt(Prompt::new("plan", "Plan a trip", async |Args(it): Args<Trip>| {
            format!("Plan {}.", it.city)
        }))
}

/// In the build folder, since a static is never dropped and cannot clean up.
pub static STORE: LazyLock<String> = LazyLock::new(|| {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    format!("sqlite:{}", folder.join("tasks.sqlite").display())
});

/// The name in each request so far, which for a task is its id.
pub static NAMED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub static URL: LazyLock<String> = LazyLock::new(|| {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(server().serve(listener)));
    url
});

/// The URL of a modern server that says what ours would not. `script` gets each request but the
/// discovery, and gives `{"result": …}` or `{"error": …}`.
pub fn scripted(script: fn(&Value) -> Value) -> String {
    let answer = move |body: String| async move {
        let request: Value = serde_json::from_str(&body).unwrap();
        let offered = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
        let is_discovery = request["method"] == "server/discover";
        let mut reply = if is_discovery { json!({"result": offered}) } else { script(&request) };
        (reply["jsonrpc"], reply["id"]) = ("2.0".into(), request["id"].clone());
        ([("content-type", "application/json")], reply.to_string())
    };
    format!("{}/mcp", site(axum::Router::new().route("/mcp", axum::routing::post(answer))))
}

/// The URL at which this server is served.
pub fn serving(server: Server) -> String {
    let server = server.store_at("sqlite::memory:").unwrap();
    format!("{}/mcp", site(axum::Router::new().fallback_service(server.into_service())))
}

/// The origin at which these routes are served.
pub fn site(routes: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let serve =
        async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await };
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve));
    url
}

#[derive(Debug)]
pub struct Ran(pub std::process::Output);

impl Ran {
    #[track_caller]
    pub fn stdout(&self) -> String {
        assert!(self.0.status.success(), "{self:?}");
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn failed(&self, status: i32, advice: &str) {
        assert_eq!(self.0.status.code(), Some(status), "{self:?}");
        assert!(String::from_utf8_lossy(&self.0.stderr).contains(advice), "{self:?}");
    }
}

pub const MCPBELT: &str = env!("CARGO_BIN_EXE_mcpbelt");

/// A folder that is the command's home and its current folder.
pub struct Home(pub tempfile::TempDir);

impl Home {
    pub fn with(files: &[(&str, String)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = home.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        Self(home)
    }

    pub fn variables(&self) -> Vec<(&'static str, std::path::PathBuf)> {
        let folders = ["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "APPDATA"];
        let logins = ("MCPBELT_CREDENTIALS", self.0.path().join("credentials.json"));
        folders.map(|name| (name, self.0.path().into())).into_iter().chain([logins]).collect()
    }

    pub fn process(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(MCPBELT);
        command
            .envs(self.variables())
            .env_remove("CODEX_HOME")
            .current_dir(&self.0)
            .args(arguments);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::from_std(self.process(arguments));
        command.timeout(Duration::from_secs(60));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran(self.command(arguments).output().unwrap())
    }

    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.0.path().join(name)).ok()
    }
}

/// Runs the command with an empty home.
pub fn mcpbelt(arguments: &[&str], stdin: &[u8]) -> Ran {
    Ran(Home::with(&[]).command(arguments).write_stdin(stdin).output().unwrap())
}

/// The entry in a list for the fixture as a stdio server that knows only the legacy era.
#[cfg(unix)]
pub fn legacy_entry() -> Value {
    legacy_entry_for(&URL)
}

/// The same for the server at `url`.
#[cfg(unix)]
pub fn legacy_entry_for(url: &str) -> Value {
    let script = r#"
        read -r first
        case $first in *server/discover*)
            echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"Unknown"}}'
            read -r first
        esac
        { printf '%s\n' "$first"; cat; } | "$0" bridge --url "$1"
    "#;
    json!({"command": "sh", "args": ["-c", script, MCPBELT, url]})
}

/// Runs it against the fixture.
pub fn run(arguments: &[&str]) -> Ran {
    mcpbelt(&[arguments, &["--url", &URL]].concat(), b"")
}
