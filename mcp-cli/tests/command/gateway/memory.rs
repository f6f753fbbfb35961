//! A gateway with the default limits, under a cap on its memory, between hosts and servers whose
//! messages are a hundred times as large once parsed.

use futures_util::future::join_all;
use mcpbelt_client::Error;

use super::*;

const MB: usize = 1_000_000;
const HEAVY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/gateway/heavy.py");
const LIMIT: &str = "`bytes_in_flight`";

/// The cap counts room that was never written too, such as threads' stacks and half of each buffer.
const CAP: &str = "--data=536870912";

/// Dropping it checks the gateway's peak.
struct Capped {
    gateway: Listening,
    host: Client,
    home: Home,
    _server: Option<Running>,
}

/// The interpreter itself, since a version manager's shim needs the environment.
fn python() -> String {
    let asked = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(asked.unwrap().stdout).unwrap().trim().into()
}

impl Capped {
    async fn start(transport: &str, era: &str, options: &[&str]) -> Self {
        let arguments = [HEAVY, transport, era];
        let (entry, server) = if transport == "stdio" {
            (json!({"command": python(), "args": arguments}), None)
        } else {
            let child = Command::new(python()).args(arguments).stdout(Pipe::piped()).spawn();
            let mut server = Running(child.unwrap());
            let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
            (json!({"url": url.unwrap().unwrap()}), Some(server))
        };
        let home = home_with(json!({"heavy": entry}));
        let gateway = Listening::with(&home, options, &[]);
        let pid = gateway.0.0.id().to_string();
        assert!(Command::new("prlimit").args([CAP, "--pid", &pid]).status().unwrap().success());
        Self { host: gateway.host(Era::Modern).await, gateway, home, _server: server }
    }

    /// The text of a result, or of an error.
    async fn call(&self, tool: &str, arguments: Value) -> String {
        text(call(&self.host, &format!("heavy/{tool}"), arguments).await)
    }

    /// `number` keeps calls from being taken for a loop, or for retries.
    async fn fetch(&self, tool: &str, bytes: usize, number: usize) -> String {
        self.call(tool, json!({"bytes": bytes, "number": number})).await
    }

    async fn run(&self, code: &str) -> String {
        text(self.host.call_tool("run_code", json!({"code": code})).await)
    }

    /// With its code counted as 10 MiB, which is more than a release build has in all when idle.
    fn peak_mib(&self) -> u64 {
        let status = format!("/proc/{}/status", self.gateway.0.0.id());
        let status = std::fs::read_to_string(status).unwrap();
        let kib = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
        };
        (kib("VmHWM:") - kib("RssFile:")) / 1024 + 10
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let peak = self.peak_mib();
            println!("peak: {peak} MiB");
            assert!(peak < 256, "{peak} MiB");
        }
    }
}

fn text(result: Result<CallToolResult, Error>) -> String {
    result.map_or_else(|error| error.to_string(), |result| result.text())
}

fn is_first_page(text: &str) -> bool {
    text.starts_with(r#"{"items":[{"":0},"#) && text.contains("Page 1 of")
}

#[track_caller]
fn assert_text(text: &str, holds: impl Fn(&str) -> bool) {
    let end = &text[text.floor_char_boundary(text.len().saturating_sub(400))..];
    assert!(holds(text), "{text:.200} … {end}");
}

fn is_refusal(text: &str) -> bool {
    text.contains(LIMIT)
}

async fn tiny_objects_are_paged(transport: &str, era: &str) {
    let capped = Capped::start(transport, era, &[]).await;
    assert_text(&capped.fetch("objects", 8 * MB, 0).await, is_first_page);
    let at_once = (1..=8).map(|number| capped.fetch("objects", (8 + number % 2 * 12) * MB, number));
    let texts = join_all(at_once).await;
    println!(
        "{transport} {era}: {} of 8 served",
        texts.iter().filter(|it| is_first_page(it)).count()
    );
    texts.iter().for_each(|it| assert_text(it, |it| is_first_page(it) || is_refusal(it)));
    assert!(texts.iter().any(|it| is_first_page(it)));
    for tool in ["meta", "error"] {
        assert_text(&capped.fetch(tool, 8 * MB, 0).await, is_refusal);
    }
    assert_text(&capped.fetch("log", 8 * MB, 0).await, |it| it == "Done." || is_refusal(it));
    assert_eq!(capped.fetch("text", 3, 0).await, "xxx");
}

#[tokio::test]
async fn tiny_objects_from_a_child_are_paged_or_refused() {
    tiny_objects_are_paged("stdio", "modern").await;
    tiny_objects_are_paged("stdio", "legacy").await;
}

#[tokio::test]
async fn tiny_objects_over_http_are_paged_or_refused() {
    tiny_objects_are_paged("json", "modern").await;
    tiny_objects_are_paged("sse", "legacy").await;
}

#[tokio::test]
async fn a_line_that_finds_no_room_fails_its_own_call_and_no_other() {
    // The least budget, 96 MiB, of which the request itself holds a third.
    let capped = Capped::start("stdio", "modern", &["--set", "bytes_in_flight=1"]).await;
    let large = json!({"bytes": 60 * MB, "padding": "x".repeat(6 * MB)});
    assert_text(&capped.call("text", large).await, |it| is_refusal(it) && it.contains("failed"));
    assert_eq!(capped.fetch("text", 3, 0).await, "xxx");
}

#[tokio::test]
async fn tiny_objects_as_a_tasks_result_are_paged() {
    let capped = Capped::start("stdio", "modern", &[]).await;
    assert_text(&capped.fetch("task", 8 * MB, 0).await, is_first_page);
    let without_tasks = Client::builder().capabilities(|can| *can = Default::default());
    let host = without_tasks.connect(Http::new(&capped.gateway.1)).await.unwrap();
    assert_text(&text(call(&host, "heavy/task", json!({"bytes": 8 * MB})).await), is_first_page);
}

#[tokio::test]
async fn a_script_gets_tiny_objects_and_cannot_pass_too_many_on() {
    let capped = Capped::start("stdio", "modern", &[]).await;
    let count = "return (await tools.call('heavy/objects', {bytes: 3500000})).items.length";
    assert_text(&capped.run(count).await, |it| it.contains("500000"));
    let many = "const items = Array(70000).fill({'': 0});";
    let passed = capped.run(&format!("{many} await tools.call('heavy/text', {{items}})")).await;
    assert_text(&passed, is_refusal);
    let returned = capped.run(&format!("{many} return items")).await;
    assert_text(&returned, |it| it.contains("`result_bytes`") && it.contains("Page 1 of"));
}

#[tokio::test]
async fn large_arguments_are_passed_on_or_refused() {
    let capped = Capped::start("stdio", "legacy", &[]).await;
    let padded = |padding: Value| capped.call("text", json!({"bytes": 1, "padding": padding}));
    assert_eq!(padded("x".repeat(16 * MB).into()).await, "x");
    let objects = |count| json!(vec![json!({"": 0}); count]);
    assert_eq!(padded(objects(20_000)).await, "x");
    assert_text(&padded(objects(150_000)).await, is_refusal);
    for text in join_all((0..12).map(|number| padded(objects(20_000 + number)))).await {
        assert_text(&text, |it| it == "x" || is_refusal(it));
    }
    // JSON inside a string is not parsed behind the budget's back.
    let hidden = format!(r#"{{"items":[{}0]}}"#, r#"{"":0},"#.repeat(MB));
    assert_text(&capped.call("text", hidden.into()).await, |it| it.contains("Invalid arguments"));
}

#[tokio::test]
async fn small_calls_go_on_while_large_arguments_are_checked() {
    let capped = Capped::start("stdio", "modern", &[]).await;
    assert_eq!(capped.fetch("text", 1, 0).await, "x");
    // Only the last is wrong, so the refusal comes straight from the check.
    let items = Vec::from_iter(std::iter::repeat_n(499, 20_000).chain([500]));
    let checked = capped.call("choose", json!({"items": items}));
    let small_calls = async {
        for number in 1..=10 {
            assert_eq!(capped.fetch("text", 1, number).await, "x");
        }
    };
    let mut checked = std::pin::pin!(checked);
    tokio::select! {
        biased;
        text = &mut checked => panic!("the check came first: {text:.200}"),
        () = small_calls => {}
    }
    assert_text(&checked.await, |it| it.contains("Invalid arguments"));
}

fn bytes_in(folder: &std::path::Path, ending: &str) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.path() {
        path if path.is_dir() => bytes_in(&path, ending),
        path if path.to_string_lossy().ends_with(ending) => path.metadata().unwrap().len(),
        _ => 0,
    };
    folder.read_dir().unwrap().flatten().map(size).sum()
}

#[tokio::test]
async fn an_idle_gateway_sweeps_its_pages() {
    let capped = Capped::start("stdio", "modern", &["--set", "kept_ttl=45s"]).await;
    assert_text(&capped.fetch("text", 7 * MB, 0).await, |it| it.contains("Page 1 of"));
    let stored = || bytes_in(capped.home.0.path(), ".sqlite");
    assert!(stored() > 3 * MB as u64, "{}", stored());
    let swept = async {
        while stored() > 2 * MB as u64 {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(240), swept).await.unwrap();
}

#[tokio::test]
async fn a_plain_client_parses_a_large_result_up_to_its_limit() {
    let client = Client::builder().limits(|limits| limits.parsed_bytes = 100 * MB);
    let client =
        client.connect(Stdio::new(python()).args([HEAVY, "stdio", "modern"])).await.unwrap();
    let objects =
        |bytes| client.call_tool("objects", json!({"bytes": bytes})).structured::<Value>();
    let refused = objects(2 * MB).await.unwrap_err();
    assert!(matches!(refused, Error::Limit { name: "parsed_bytes", .. }), "{refused}");
    assert_eq!(objects(700_000).await.unwrap()["items"].as_array().unwrap().len(), 100_000);
}
