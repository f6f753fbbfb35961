//! What `install`, `key` and `events watch` of every release have written still serves.

use std::path::{Path, PathBuf};

use mcpbelt_conformance::samples;
use mcpbelt_server::events::{Cursor, Event, EventPage, EventType};
use mcpbelt_server::{Principal, Server, Tool, ToolError};
use serde_json::{Value, json};

use crate::fixture::*;

const HOSTS_FILE: &str = r#"{"mcpServers": {"wiki": {"url": "http://127.0.0.1:9/mcp"}}}"#;

/// Stands for the folder that a sample is in, in the paths that it has.
const HERE: &str = "/home/ada";

fn ticks(folder: &Path) -> String {
    let next = async |Cursor(after): Cursor| {
        let Some(after) = after else {
            return Ok::<EventPage<Value>, ToolError>(EventPage::new(0));
        };
        let number = after.parse::<u64>()? + 1;
        Ok(EventPage::new(number).events([Event::new(json!({"n": number})).id(number.to_string())]))
    };
    let server = Server::new("clock", "1.0.0").event(EventType::upstream("tick", "", next));
    // It has the key of the cursors.
    let store = format!("sqlite:{}", folder.join("keys.sqlite").display());
    let service = server.deployment("clock").unwrap().store_at(&store).unwrap().into_service();
    format!("{}/mcp", site(axum::Router::new().fallback_service(service)))
}

fn next_tick(home: &Home, url: &str) -> Value {
    let options = ["--delivery", "poll", "--cursor-file", "place", "--count", "1", "--url", url];
    home.run(&[&["events", "watch", "tick"], &options[..]].concat()).json()["data"]["n"].take()
}

/// Copies each file, with the one folder's name in place of the other's.
fn copy(from: &Path, to: &Path, names: [&str; 2]) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to, names);
        } else if let Ok(text) = std::fs::read_to_string(&from) {
            std::fs::write(to, text.replace(names[0], names[1]).replace(MCPBELT, "mcpbelt"))
                .unwrap();
        }
    }
}

fn installed() -> Home {
    let home = Home::with(&[(".cursor/mcp.json", HOSTS_FILE.into())]);
    home.run(&["install", "cursor", "--yes"]).stdout();
    home
}

/// What `install` has noted. It is named after the path of the host's file.
fn record_in(home: &Path) -> PathBuf {
    home.join("mcpbelt/installs")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .find(|it| it.extension() == Some("json".as_ref()))
        .unwrap()
}

async fn write(folder: &Path) {
    let home = installed();
    assert_eq!(next_tick(&home, &ticks(folder)), 1);
    copy(home.0.path(), &folder.join("home"), [home.0.path().to_str().unwrap(), HERE]);

    let made = home.run(&["key", "ci", "--group", "builders", "--json"]).json();
    std::fs::write(folder.join("keys.toml"), made["entry"].as_str().unwrap()).unwrap();
    std::fs::write(folder.join("made-up-key"), made["key"].as_str().unwrap()).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_installs_cursors_and_keys_of_every_release_hold() {
    for folder in samples("command", write).await.unwrap() {
        let (folder, home) = (folder.path(), installed());
        let (kept, here) = (record_in(&folder.join("home")), record_in(home.0.path()));
        std::fs::rename(&kept, kept.with_file_name(here.file_name().unwrap())).unwrap();
        copy(&folder.join("home"), home.0.path(), [HERE, home.0.path().to_str().unwrap()]);
        assert_eq!(next_tick(&home, &ticks(folder)), 2);

        let groups = async |caller: Principal| caller.groups().join(" ");
        let keys = |name: &str| {
            (name == "MCPBELT_API_KEYS_FILE").then(|| format!("{}/keys.toml", folder.display()))
        };
        let server = Server::new("notes", "1.0.0").tool(Tool::new("groups", "", groups));
        let url = serving(server.with_vars(keys).unwrap());
        let key = std::fs::read_to_string(folder.join("made-up-key")).unwrap();
        let bearer = format!("Authorization: Bearer {key}");
        assert_eq!(
            home.run(&["call", "groups", "--url", &url, "-H", &bearer]).stdout(),
            "builders\n"
        );

        home.run(&["uninstall", "cursor", "--yes"]).stdout();
        let restored: Value =
            serde_json::from_str(&home.read(".cursor/mcp.json").unwrap()).unwrap();
        assert_eq!(restored, serde_json::from_str::<Value>(HOSTS_FILE).unwrap());
    }
}
