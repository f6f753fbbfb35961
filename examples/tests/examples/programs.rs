//! The example programs, as processes.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use mcpbelt_client::Client;
use serde_json::json;
use tempfile::TempDir;

/// A program that serves HTTP, and is killed when this is dropped.
struct Serving(Child, String, #[expect(dead_code, reason = "its home")] TempDir);

impl Serving {
    fn start(program: &str, argument: impl AsRef<OsStr>) -> Self {
        let (mut command, home) = (Command::new(program), tempfile::tempdir().unwrap());
        command.arg(argument).env_clear().env("HOME", home.path());
        command.env("MCPBELT_LISTEN", "127.0.0.1:0");
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = log.find_map(|line| Some(line[line.find("http://")?..].to_owned()));
        std::thread::spawn(|| log.for_each(drop));
        Self(child, url.expect("the program says where it listens"), home)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_tour_crosses_instances_outlives_kills_and_pays_once() {
    let whole = output(&mut Command::new(env!("CARGO_BIN_EXE_tour")));
    let (tour, rest) = whole.split_once("6. Long work").unwrap();
    let (old_client, refund) = rest.split_once("7. A yes counts once").unwrap();
    let (before, after) = old_client.split_once("Replica C,").unwrap();
    assert!(before.contains("mcpbelt/unfinished") && !before.contains("frequent_errors"));
    assert!(after.contains("client -> D") && after.contains("frequent_errors"), "{after}");
    assert_eq!(refund.matches("as payment number 1.").count(), 2, "{refund}");

    let instance = |holding: &str| {
        tour[..tour.rfind(holding).unwrap()].rsplit("client -> ").next().unwrap()[..1].to_owned()
    };
    assert_eq!([instance("\"inputRequests\""), instance("\"inputResponses\"")], ["B", "A"]);
    assert!(
        tour.contains("stock query timed out") && tour.contains("\"archive\": \"shop.log.1.gz\"")
    );
    let (before, after) = tour.split_once("Worker 1 is killed").unwrap();
    assert!(before.contains(r#""resultType": "task""#) && !before.contains(r#""completed""#));
    assert!(after.contains(r#""status": "completed""#), "{after}");
}

#[test]
fn the_client_example_greets_through_hello_and_through_axum() {
    for program in [env!("CARGO_BIN_EXE_hello"), env!("CARGO_BIN_EXE_in-axum")] {
        let server = Serving::start(program, "127.0.0.1:0");
        for url in [server.1.clone(), format!("{}/", server.1)] {
            let said = output(Command::new(env!("CARGO_BIN_EXE_client")).arg(url));
            assert_eq!(said, "greet: Greet someone by name\nHello, world!\n");
        }
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn log_server_reads_a_file_far_larger_than_its_memory() {
    let member = crate::folder::gzip("x".repeat(1 << 20));
    let one_endless_line = [member.repeat(300), crate::folder::gzip("\nneedle\n")].concat();
    let logs = crate::folder::Logs::new(&[("huge.log.gz", &one_endless_line)]);
    let server = Serving::start(env!("CARGO_BIN_EXE_log-server"), logs.path(""));
    let client = Client::connect(mcpbelt_client::Http::new(&server.1)).await.unwrap();
    let call = client.call_tool("search_logs", json!({"pattern": "needle"}));
    let found = call.timeout(std::time::Duration::from_secs(600)).await.unwrap();
    assert_eq!(found.structured_content.unwrap()["matches"][0]["line"], 2);

    let status = std::fs::read_to_string(format!("/proc/{}/status", server.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 64 * 1024, "{peak}");
}
