//! Each part of the page, in Chromium. The scenes of `inspector.js` make the assertions.

use super::*;

fn inspect(scene: &str, preview: &Preview) -> Value {
    play("inspector.js", &[scene, &preview.url])
}

/// What a command that was copied from the page prints in a shell.
fn run_copied(report: &Value, preview: &Preview) -> String {
    let line = report["command"].as_str().unwrap().replacen("mcpbelt", r#""$0""#, 1);
    let mut shell = Command::new("sh");
    shell.args(["-c", &line, MCPBELT]).current_dir(&preview.home.0).envs(preview.home.variables());
    Ran(shell.output().unwrap()).stdout()
}

fn in_each_era() -> impl Iterator<Item = Preview> {
    let url = busy_harbour();
    [json!({"url": url}), legacy_entry_for(&url)].into_iter().map(Preview::of)
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn resources_templates_prompts_and_findings_show_in_either_era() {
    for preview in in_each_era() {
        assert!(run_copied(&inspect("lists", &preview), &preview).contains("Moor at @south."));
    }
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn messages_are_copied_and_calls_are_kept_and_sent_again_in_either_era() {
    for preview in in_each_era() {
        assert_eq!(run_copied(&inspect("history", &preview), &preview), "Hailed it's <Fram>.\n");
    }
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn skills_events_timelines_and_other_kinds_of_host_show() {
    for scene in ["extensions", "timeline", "hosts"] {
        inspect(scene, &Preview::of(json!({"url": busy_harbour()})));
    }
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_task_that_outlasts_the_timeout_can_be_followed_and_cancelled() {
    let report = inspect("unfinished", &Preview::with(json!({"url": *URL}), &["--timeout", "2"]));
    let task = run(&["tasks", "get", report["task"].as_str().unwrap(), "--json"]).json();
    assert_eq!(task["status"], "cancelled");
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn an_unruly_server_is_shown_as_text_and_does_not_stop_the_page() {
    for (scene, more_tools) in
        [("results", "0"), ("trouble", "0"), ("keyboard", "0"), ("sizes", "3000")]
    {
        let entry = json!({"command": "node", "args": [script("unruly.js"), more_tools]});
        inspect(scene, &Preview::of(entry));
    }
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_server_that_does_not_start_says_why_and_can_be_tried_again() {
    let start = r#"[ -e setting ] && exec "$0" bridge --url "$1"; echo no such setting >&2"#;
    let preview = Preview::of(json!({"command": "sh", "args": ["-c", start, MCPBELT, *URL]}));
    let setting = preview.home.0.path().join("setting");
    play("inspector.js", &["start", &preview.url, setting.to_str().unwrap()]);
}
