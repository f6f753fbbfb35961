//! The page in Chromium, and in it a view made with the official library.

mod inspector;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcpbelt_server::protocol::{self, CallToolResult, Outcome};
use mcpbelt_server::{Args, Json, View};

use super::*;

fn script(name: &str) -> PathBuf {
    let modules =
        std::env::var_os("MCPBELT_NODE_MODULES").expect("run this through conformance/run");
    PathBuf::from(modules).with_file_name("peers").join(name)
}

fn node(name: &str, arguments: &[&str]) -> String {
    let output = Command::new("node").arg(script(name)).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn play(name: &str, arguments: &[&str]) -> Value {
    let report: Value = serde_json::from_str(&node(name, arguments)).unwrap();
    assert_eq!(report["uncaught"], json!([]));
    report
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Origins {
    declared: String,
    undeclared: String,
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn an_official_view_works_and_is_kept_within_its_bounds() {
    let [declared, undeclared] = [(); 2].map(|()| serve(harbour()));
    let view = View::new("ui://harbour/peer", node("preview.js", &["html", "app.js"]))
        .connects_to(&declared);
    let show = async |Args(it): Args<Origins>| format!("{} {}", it.declared, it.undeclared);
    let torn_down = Arc::new(AtomicBool::new(false));
    let farewell = torn_down.clone();
    let farewell = move || {
        farewell.store(true, Ordering::SeqCst);
        async {}
    };
    let preview = preview(
        harbour().tool(Tool::new("show", "Show the view", show).view(view)).tool(Tool::new(
            "farewell",
            "Note a teardown",
            farewell,
        )),
    );
    let report = play("preview.js", &["view", &preview.url, &declared, &undeclared]);

    assert_eq!(report["host"], "mcpbelt-preview");
    assert_eq!(report["content"][0]["text"], format!("{declared} {undeclared}"));
    assert_eq!(report["appOnly"][0]["text"], "true");
    assert!(report["modelOnly"].as_str().unwrap().contains("not one that a view may call"));
    assert_eq!([&report["declared"], &report["undeclared"]], [true, false]);
    assert_eq!([&report["violation"], &report["origin"]], ["connect-src", "null"]);
    assert_ne!(report["proxy"], format!("http://{}", preview.address));
    assert!(report["page"].as_str().unwrap().starts_with("refused"));
    assert!(!report.to_string().contains(&preview.token), "{report}");
    assert!(torn_down.load(Ordering::SeqCst));
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_person_fills_in_forms_answers_questions_and_cancels_a_task() {
    let preview = Preview::of(json!({"url": *URL}));
    let report = play("preview.js", &["forms", &preview.url]);

    assert_eq!(
        report["echoed"],
        json!({"text": "<img src=x>", "id": 7, "ratio": 0.5, "flag": false, "size": 2, "codes": ["a"]})
    );
    assert_eq!(report["images"], 0);
    assert_eq!([&report["surveyed"], &report["progress"]], ["Surveyed Oslo.", "0.25"]);
    assert!(report["declined"].as_str().unwrap().contains("declined"), "{report}");
    let task = run(&["tasks", "get", report["task"].as_str().unwrap(), "--json"]).json();
    assert_eq!(task["status"], "cancelled");
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_double_click_or_a_held_key_acts_once() {
    let preview = Preview::of(json!({"url": *URL}));
    assert_eq!(
        play("preview.js", &["repeats", &preview.url])["sent"],
        json!({
            "double click": ["echo"],
            "held Enter": ["echo"],
            "dialogs": ["survey", "accept", "decline"],
            "under way": ["endless"],
            "cancel": ["cancel"],
        })
    );
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Record {
    id: u64,
}

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn every_digit_is_kept_in_forms_dialogs_results_and_views() {
    const ID: i64 = 1_234_567_890_123_456_789;
    let properties = json!({
        "id": {"type": "integer", "maximum": ID},
        "list": {"type": "array"},
        "pick": {"enum": [ID - 1, ID]},
        "preset": {"type": "integer", "default": u64::MAX},
        "due": {"type": "string", "nullable": true},
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["due"]});
    let echo = protocol::Tool::new("echo", protocol::to_object(schema).unwrap());
    let echo = Tool::raw(echo, async |_, call| {
        let arguments = json!(call.arguments);
        let result = CallToolResult::new([arguments.to_string().into()]);
        Ok(Outcome::Complete(result.structured_content(arguments)))
    });
    let ask = async |cx: Context| cx.form("id", "Which?").await.map(|it: Record| it.id.to_string());
    let count = async |Args(Record { id }): Args<Record>| Json(Record { id: id + 1 });
    let view = View::new("ui://harbour/digits", node("preview.js", &["html", "digits.js"]));
    let preview = preview(
        harbour()
            .tool(echo.unwrap())
            .tool(Tool::new("ask", "Ask for an id", ask))
            .tool(Tool::new("count", "Give the next id", count).view(view)),
    );
    let report = play("preview.js", &["digits", &preview.url, &ID.to_string()]);
    let text = |key: &str| report[key].as_str().unwrap();
    let parsed = |key| serde_json::from_str::<Value>(text(key)).unwrap();

    assert_eq!(
        parsed("echoed"),
        json!({"id": ID, "list": [-ID, 0.1], "pick": ID, "preset": u64::MAX, "due": null})
    );
    assert!(text("whole").contains(&format!("\"id\": {ID}")), "{report}");
    assert!(text("definition").contains(&format!("\"maximum\": {ID}")), "{report}");
    let reasons = [
        "would be rounded",
        "The most is 1234567890123456789",
        "Type a number",
        "would be rounded",
    ];
    for (at, reason) in reasons.into_iter().enumerate() {
        assert!(report["refusals"][at].as_str().unwrap().contains(reason), "{report}");
    }
    assert_eq!(parsed("answered"), ID);
    let in_view = parsed("inView");
    assert_eq!([&in_view["input"]["id"], &in_view["next"]["id"]], [ID, ID + 2]);
    assert!(in_view["refusal"].as_str().unwrap().contains("would be rounded"), "{report}");
    assert!(text("log").contains(&format!(r#""arguments":{{"id":{}}}"#, ID + 1)), "{report}");
}
