//! The gateway between the TypeScript SDK's client and the three reference servers.

use std::path::PathBuf;

use super::*;

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn the_typescript_client_uses_the_reference_servers() {
    let modules = PathBuf::from(
        std::env::var_os("MCPBELT_NODE_MODULES").expect("run this through conformance/run"),
    );
    let script =
        |name: &str| modules.join(format!("@modelcontextprotocol/server-{name}/dist/index.js"));
    let folder = tempfile::tempdir().unwrap();
    let home = home_with(json!({
        "everything": {"command": "node", "args": [script("everything"), "stdio"]},
        "files": {"command": "node", "args": [script("filesystem"), folder.path()]},
        "memory": {"command": "node", "args": [script("memory")], "env": {"MEMORY_FILE_PATH": folder.path().join("memory")}},
    }));
    // The second time, the lists come from disk.
    for (sdk, era) in [("legacy", "legacy"), ("auto", "modern")] {
        let mut node = assert_cmd::Command::new("node");
        node.arg(modules.with_file_name("peers").join("gateway.js")).arg(sdk).arg(folder.path());
        node.args([
            MCPBELT,
            "gateway",
            "--config",
            "list",
            "--pin",
            "everything/get-structured-content",
        ]);
        node.envs(FOLDERS.map(|name| (name, home.0.path())))
            .current_dir(&home.0)
            .timeout(PATIENCE * 3);
        let report = Ran(node.output().unwrap()).json();

        assert_eq!(report["era"], era);
        assert_eq!(report["tools"].as_array().unwrap().len(), 9);
        assert_eq!(
            report["found"],
            json!(["everything/get-sum", "files/write_file", "memory/create_entities"])
        );
        assert_eq!([&report["progress"][0], &report["progress"][1], &report["read"]], [1, 2, 1]);
        assert_eq!(
            report["ran"]["structuredContent"]["value"],
            json!(["number", ["Hei."]]),
            "{report}"
        );
        assert!(report["pinned"]["structuredContent"]["temperature"].is_number());
        for (key, text) in [
            ("notReadOnly", "Use call_destructive_tool"),
            ("overwritten", "Successfully wrote"),
            ("wrong", "Its input schema"),
            ("elicited", "Ada"),
            ("sampled", "Forty-two."),
            ("prompt", "Oslo"),
        ] {
            assert!(report[key].to_string().contains(text), "{}", report[key]);
        }
        assert_eq!(report["questions"][0], "Allow a call of the tool \"files/write_file\"?");
        assert_eq!(report["questions"].as_array().unwrap().len(), 2);
    }
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn the_typescript_sdk_1_finishes_calls_that_outlast_its_time_out() {
    let modules = PathBuf::from(
        std::env::var_os("MCPBELT_NODE_MODULES").expect("run this through conformance/run"),
    );
    let everything = modules.join("@modelcontextprotocol/server-everything/dist/index.js");
    let home = home_with(json!({"everything": {"command": "node", "args": [everything, "stdio"]}}));
    let wait = ("MCPBELT_TASK_WAIT", "1s");
    let listening = Listening::start(&home, &[wait]);
    for gateway in [&[&*listening.1][..], &[MCPBELT, "gateway", "--config", "list"]] {
        let mut node = assert_cmd::Command::new("node");
        node.arg(modules.with_file_name("peers").join("gateway-wait.js")).arg("6").args(gateway);
        node.envs(FOLDERS.map(|name| (name, home.0.path()))).envs([wait]);
        let report = Ran(node.current_dir(&home.0).timeout(PATIENCE * 3).output().unwrap()).json();
        for (call, text) in [
            ("plain", "Long running operation completed"),
            ("task", "Research Report"),
            ("script", "Long running operation completed"),
        ] {
            assert!(report[call]["text"].as_str().unwrap().contains(text), "{call}: {report}");
            assert!(report[call]["waits"].as_u64() > Some(0), "{call}: {report}");
        }
        assert!(report["cancelled"].as_str().unwrap().contains("was cancelled"), "{report}");
        assert_eq!(report["questions"], 1);
    }
}
