//! `--config`, and `servers`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fixture::*;

fn shell(script: &str) -> Value {
    json!({"command": "sh", "args": ["-c", script]})
}

/// mcpbelt's own list, with a server of every kind.
fn motley() -> Home {
    let servers = json!({
        "new": {"url": *URL, "disabledTools": ["launch"]},
        "old": legacy_entry(),
        "dies": shell("echo 'no licence' >&2; exit 9"),
        "off": {"command": "touch", "args": ["started"], "disabled": true},
        "unset": {"command": "touch", "args": ["started"], "env": {"KEY": "${NO_SUCH_KEY}"}},
    });
    Home::with(&[("mcpbelt/servers.json", json!({"mcpServers": servers}).to_string())])
}

#[test]
fn one_bad_server_hides_no_other() {
    let home = motley();
    let ran = home.run(&["tools", "--json"]);
    ran.failed(3, "dies: the server `sh` has ended (exit status: 9)\n  no licence");
    ran.failed(3, "`mcpServers.unset.env.KEY`: the variable NO_SUCH_KEY is not set");
    let servers_of = |key: &str| {
        let all = ran.json()[key].as_array().unwrap().clone();
        Vec::from_iter(all.iter().map(|it| it["server"].as_str().unwrap().to_owned()))
    };
    assert_eq!(servers_of("tools"), [&["new"; 9][..], &["old"; 10]].concat());
    assert_eq!(servers_of("errors"), ["dies", "unset"]);
    assert_eq!(home.read("started"), None);
    assert!(home.run(&["tools", "--server", "old"]).stdout().starts_with("old/book\t"));
}

#[test]
fn servers_shows_each_ones_era_or_why_it_failed() {
    let ran = motley().run(&["servers", "--json"]);
    let all = ran.json()["servers"].clone();
    let server = |name: &str| all.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    for (name, expected) in [
        ("new", json!(["ok", "modern", "2026-07-28", 9])),
        ("old", json!(["ok", "legacy", "2025-11-25", 10])),
        ("dies", json!(["failed", null, null, null])),
        ("off", json!(["disabled", null, null, null])),
    ] {
        let facts = ["status", "era", "protocolVersion", "tools"].map(|key| &server(name)[key]);
        assert_eq!(json!(facts), expected);
    }
    assert!(
        server("old")["latencyMs"].is_f64() && server("old")["capabilities"]["tools"].is_object()
    );
    assert!(server("dies")["error"].as_str().unwrap().contains("exit status: 9"));
    ran.failed(3, "NO_SUCH_KEY");
}

#[test]
fn servers_are_started_side_by_side() {
    let meet = |me, other| {
        shell(&format!("touch {me}; until [ -e {other} ]; do sleep 0.05; done; exit 9"))
    };
    let list = json!({"servers": {"a": meet("a", "b"), "b": meet("b", "a")}});
    let ran = Home::with(&[("list", list.to_string())]).run(&["servers", "--config", "list"]);
    ["a", "b"].iter().for_each(|name| ran.failed(3, &format!("{name}: the server `sh` has ended")));
}

#[test]
fn an_item_is_named_with_its_server_and_works_alike_in_both_eras() {
    let home = motley();
    for server in ["new", "old"] {
        let run = |verb: &str, item: &str, more: &[&str]| {
            home.run(&[&[verb, &format!("{server}/{item}")], more].concat())
        };
        let echoed = run("call", "echo", &["text=10001", "id=9007199254740993"]).json();
        assert_eq!(echoed, json!({"text": "10001", "id": 9_007_199_254_740_993_u64}));
        assert_eq!(run("read", "a://bytes", &[]).0.stdout, [0, 27, 255]);
        assert_eq!(run("prompt", "plan", &["city=Oslo"]).stdout(), "Plan Oslo.\n");
        run("call", "book", &[]).failed(4, "--answer");
    }
    assert_eq!(
        home.run(&["call", "old/launch", "--answer", "question=true"]).stdout(),
        "Launched.\n"
    );
    home.run(&["call", "new/launch"]).failed(2, "disabled");
    home.run(&["call", "off/any"]).failed(2, "disabled");
    home.run(&["call", "olf/echo"]).failed(2, "old");
    home.run(&["call", "echo"]).failed(2, "SERVER/echo");
    assert_eq!(home.read("started"), None);
}

#[test]
fn a_child_gets_its_arguments_variables_and_folder_and_its_secrets_are_not_printed() {
    let script = r#"echo "$*|$A|$B|$GONE" > seen; echo "bad key $A or $3" >&2; exit 1"#;
    let list = json!({"servers": {"s": {
        "command": "sh",
        "args": ["-c", script, "sh", 9_007_199_254_740_993_u64, "--key", "${env:API_KEY}", "a b; `c`"],
        "env": {"B": 2, "GONE": null},
        "envFile": ".env",
    }}});
    let home = Home::with(&[
        ("project/.vscode/mcp.json", list.to_string()),
        ("project/.env", "A=hunter2-of-the-file\nB=1".into()),
    ]);
    for verb in [&["servers", "--json"][..], &["tools"], &["call", "t"], &["check"]] {
        let mut command = home.command(&[verb, &["--config", "project/.vscode/mcp.json"]].concat());
        let ran = Ran(command.env("API_KEY", "hunter2").env("GONE", "here").output().unwrap());
        ran.failed(3, "bad key *** or ***");
        assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
    assert_eq!(
        home.read("project/seen").unwrap(),
        "9007199254740993 --key hunter2 a b; `c`|hunter2-of-the-file|2|\n"
    );
}

#[test]
fn a_list_that_cannot_be_used_is_a_usage_error() {
    let home =
        Home::with(&[("bad.json", "{\n\"servers\": {,}".into()), ("other.json", "{}".into())]);
    home.run(&["tools", "--config", "bad.json"]).failed(2, "bad.json, line 2, `servers`: ");
    home.run(&["tools", "--config", "other.json"]).failed(2, "has no servers");
    home.run(&["tools", "--config", "none.json"]).failed(2, "none.json: it cannot be read");
}

#[test]
fn a_command_line_may_set_variables_and_a_path_may_have_spaces() {
    let script = "#!/bin/sh\necho \"bad $API_KEY and $INHERITED_TOKEN\" >&2\n";
    let list = json!({"line": {"command": "API_KEY=hunter2 './my bin/run'"}, "path": {"command": "~/my bin/run", "inheritEnv": true}});
    let home = Home::with(&[("my bin/run", script.into()), ("list", list.to_string())]);
    std::fs::set_permissions(home.0.path().join("my bin/run"), PermissionsExt::from_mode(0o700))
        .unwrap();
    for (source, said) in [
        (&["--config", "list", "--server", "line"][..], "bad *** and\n"),
        (&["--config", "list", "--server", "path"], "bad  and ***"),
        (&["--stdio", "API_KEY=hunter2 './my bin/run'"], "bad *** and ***"),
    ] {
        let mut command = home.command(&[&["tools"], source].concat());
        command.env_remove("API_KEY").env("INHERITED_TOKEN", "a token of some length");
        Ran(command.output().unwrap()).failed(3, said);
    }
    run(&["tools", "-H", "Authorization: Bearer ${TOKEN}"]).failed(2, "placeholder");
}

#[test]
fn a_list_that_loops_is_reported_and_what_it_had_is_still_shown() {
    let script = r#"
        id=0
        while read -r request; do
            id=$((id + 1))
            echo '{"jsonrpc":"2.0","id":'$id',"result":{"supportedVersions":["2026-07-28"],"capabilities":{},
                "nextCursor":"1","tools":[{"name":"t","inputSchema":{}}]}}' | tr -d '\n'; echo
        done
    "#;
    let ran = Home::with(&[("server", script.into())]).run(&["tools", "--stdio", "sh server"]);
    ran.failed(3, "same cursor twice");
    assert_eq!(ran.0.stdout, b"t\t\t\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_that_ends_the_command_ends_its_server_and_what_that_started() {
    for signal in ["TERM", "HUP", "INT"] {
        let server = format!("sh -c 'sleep 3000 & echo $! > pid; kill -{signal} $PPID; wait'");
        let home = Home::with(&[]);
        home.run(&["tools", "--stdio", &server]).failed(130, "");
        let stat = format!("/proc/{}/stat", home.read("pid").unwrap().trim());
        let has_ended = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z"))
        };
        assert!((0..3000).any(has_ended), "{signal}");
    }
}
