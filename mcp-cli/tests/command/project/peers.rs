//! A whole project from nothing, the page under `dev`, and a bundle in the hands of its format's own tool.

use mcpbelt_client::Era;

use super::dev::{changed_tools, connect, start, write};
use super::*;
use crate::preview::{busy_harbour, play};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "builds a project for minutes: use conformance/run"]
async fn a_new_project_passes_its_tests_and_an_edit_reaches_a_host_whose_task_goes_on() {
    let (home, build_folder) =
        (Home::with(&[]), Path::new(env!("CARGO_TARGET_TMPDIR")).join("new"));
    let settings = [
        ("CARGO_TARGET_DIR", build_folder.as_os_str()),
        ("CARGO_PROFILE_DEV_DEBUG", "false".as_ref()),
    ];
    home.run(&["new", "app"]).stdout();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("test").current_dir(home.0.path().join("app")).envs(settings);
    assert!(Ran(cargo.output().unwrap()).stdout().contains("2 passed"));

    let dev = start(home, |it| it.envs(settings));
    let mut host = connect(&dev, Era::Modern).await;
    let export = host.0.call_tool("export", json!({"pages": 150})).detach().await.unwrap();
    let mcpbelt_client::Detached::Task(export) = export else { panic!("there is no task") };

    let greet = r#"Module::new().tool(Tool::new("greet", "Say hello", async || "Hello."))"#;
    let edited = dev.home.read("app/src/tools.rs").unwrap().replace("Module::new()", greet);
    write(&dev, "src/tools.rs", &edited);
    assert!(changed_tools(&mut host).await.contains(&"greet".into()));
    assert_eq!(host.0.call_tool("greet", ()).await.unwrap().text(), "Hello.");
    assert_eq!(export.wait().await.unwrap().text(), "Exported 150 pages.");
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn the_page_shows_a_compile_error_and_then_the_new_tool() {
    let dev = start(with_stand_in(&URL, ""), |it| it);
    let file = dev.home.0.path().join("app/src/main.rs");
    let (broken, mended) = ("fn main() { let _: u8 = \"<b>\"; }", stand_in(&busy_harbour()));
    play("inspector.js", &["rebuild", &dev.url, file.to_str().unwrap(), broken, &mended]);
}

#[test]
#[ignore = "needs packages from npm: use conformance/run"]
fn a_bundle_is_valid_and_runs_once_the_official_tool_has_unpacked_it() {
    let home = with_stand_in(&URL, pack::PACKAGE);
    let made = pack::pack(&home, &["--env", "FOLDER", "--secret", "KEY"]).json();
    let modules =
        PathBuf::from(std::env::var_os("MCPBELT_NODE_MODULES").expect("use conformance/run"));
    let mcpb = |arguments: &[&str]| {
        let mut mcpb = Command::new(modules.join(".bin/mcpb"));
        mcpb.args(arguments).current_dir(home.0.path().join("app")).envs(home.variables());
        Ran(mcpb.output().unwrap()).stdout()
    };
    mcpb(&["unpack", made["bundle"].as_str().unwrap(), "unpacked"]);
    assert!(mcpb(&["validate", "unpacked/manifest.json"]).contains("passes"));

    let manifest: Value =
        serde_json::from_str(&home.read("app/unpacked/manifest.json").unwrap()).unwrap();
    let command = manifest["server"]["mcp_config"]["command"].as_str().unwrap();
    let command = command.replace("${__dirname}", "app/unpacked");
    assert_eq!(home.run(&["call", "echo", "id=7", "--stdio", &command]).stdout(), "{\"id\":7}\n");
}
