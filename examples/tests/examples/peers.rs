//! `log-server`'s view in Chromium, with the official `AppBridge` as its host.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::folder::*;

#[test]
#[ignore = "needs Chromium and packages from npm: use conformance/run"]
fn a_click_on_a_bar_shows_its_lines_as_text() {
    let errors = [
        "2026-07-28 09:00:00 ERROR <img src=x onerror=fail()>",
        "2026-07-28 09:00:30 ERROR </script> &amp;",
    ];
    let log = format!("2026-07-28 08:00:00 ERROR early\n{}\n", errors.join("\n"));
    let logs = Logs::new(&[("a.log", log.as_bytes()), ("other.log", log.as_bytes())]);
    let modules =
        std::env::var_os("MCPBELT_NODE_MODULES").expect("run this through conformance/run");

    let output = Command::new("node")
        .arg(PathBuf::from(modules).with_file_name("peers").join("chart.js"))
        .arg(env!("CARGO_BIN_EXE_log-server"))
        .arg(logs.path(""))
        .env("HOME", logs.path(".."))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();

    assert!(report["height"].take().as_u64() > Some(130), "the view says how tall it is");
    assert_eq!(
        report,
        json!({
            "appOnly": ["error_lines"],
            "total": "3 errors",
            "lines": errors,
            "images": 0,
            "scheme": "dark",
            "zoomedIn": "2 errors",
            "zoomedOut": "3 errors",
            "gone": "These lines are no longer there",
            "afterwards": 0,
            "height": null,
            "uncaught": [],
        })
    );
}
