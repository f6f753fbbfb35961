//! Servers that hang, die or flood, and a gateway that is killed.

use futures_util::future::join_all;

use super::*;

/// It writes `pids`, and refuses `server/discover` if its argument is `legacy`.
const SERVER: &str = r#"
echo $$ >> pids
reply() { echo '{"jsonrpc":"2.0","id":'$id',"result":'"$1"'}'; }
tool() { echo '{"name":"'$1'","inputSchema":{"type":"object"},"annotations":{"destructiveHint":false}}'; }
done_() { reply '{"content":[{"type":"text","text":"'$$'"}]}'; }
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $1$line in
    legacy*server/discover*) echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"No"}}';;
    *server/discover*) reply '{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}';;
    *'"initialize"'*) reply '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}';;
    *'"method":"ping"'*) reply '{}';;
    *tools/list*) reply '{"tools":['"$(tool pid),$(tool hang),$(tool slow),$(tool sixth),$(tool flood)"']}';;
    *'"name":"pid"'*) done_;;
    *'"name":"slow"'*) (sleep 4; done_) & ;;
    *'"name":"hang"'*) trap '' TERM; sleep 300 & echo $! >> pids; wait;;
    *'"name":"sixth"'*) calls=$((calls + 1)); [ $calls = 6 ] && exit;;
    *'"name":"flood"'*)
      yes '{"jsonrpc":"2.0","id":"p","method":"ping"}
{"jsonrpc":"2.0","id":"nobody","result":{}}
{"jsonrpc":"2.0","method":"notifications/progress","params":{}}
junk' | head -n 40000
      yes junk | head -n 10000 >&2; done_;;
  esac
done"#;

fn home_of(era: &str) -> Home {
    let list = json!({"mcpServers": {"s": {"command": "sh", "args": ["server.sh", era]}}});
    Home::with(&[("list", list.to_string()), ("server.sh", SERVER.into())])
}

async fn use_tool(host: &Client, tool: &str, number: u32) -> String {
    let call = json!({"name": format!("s/{tool}"), "arguments": {"n": number}});
    host.call_tool("call_tool", call).await.unwrap().text()
}

fn pids(home: &Home) -> Vec<String> {
    home.read("pids").unwrap_or_default().lines().map(String::from).collect()
}

/// Its state and its parent, unless it has ended.
fn running(pid: &str) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit(") ").next()?.to_owned()).filter(|fields| !fields.starts_with('Z'))
}

fn children_of(parent: u32) -> Vec<String> {
    let all = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| it.ok()?.file_name().into_string().ok());
    let is_child = |fields: String| fields.split(' ').nth(1) == Some(&parent.to_string());
    all.filter(|pid| running(pid).is_some_and(is_child)).collect()
}

async fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect(what);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_hangs_is_restarted_and_one_that_is_slow_is_not() {
    join_all(["modern", "legacy"].map(async |era| {
        let home = home_of(era);
        let host =
            host(&home, Era::Modern, &["--set", "ping_timeout=1s", "--set", "hung_pings=2"]).await;
        let first = use_tool(&host, "pid", 0).await;
        assert_eq!(
            join_all([1, 2].map(|n| use_tool(&host, "slow", n))).await,
            [&*first; 2],
            "{era}"
        );

        for text in join_all([1, 2].map(|n| use_tool(&host, "hang", n))).await {
            assert!(text.contains("it hangs, and is restarted"), "{era}: {text}");
        }
        let (second, pids) = (use_tool(&host, "pid", 1).await, pids(&home));
        assert_eq!([&first, &second], [&pids[0], &pids[2]], "{era}");
        wait_until("the first ends", || pids[..2].iter().all(|it| running(it).is_none())).await;
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_dies_with_six_calls_in_flight_serves_the_next() {
    let home = home_of("modern");
    let host = host(&home, Era::Modern, &[]).await;
    for text in join_all((0..6).map(|n| use_tool(&host, "sixth", n))).await {
        assert!(text.contains("has ended"), "{text}");
    }
    assert_eq!(use_tool(&host, "pid", 0).await, pids(&home)[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_floods_causes_a_few_lines_of_log() {
    let home = home_of("legacy");
    let logged =
        Stdio::new("sh").args(["-c", r#"exec "$0" gateway --config list 2> log"#, MCPBELT]);
    let logged =
        FOLDERS.iter().fold(logged.current_dir(&home.0), |it, name| it.env(name, home.0.path()));
    let host = agreeable().connect(logged.env("RUST_LOG", "info")).await.unwrap();
    assert_eq!(use_tool(&host, "flood", 0).await, pids(&home)[0]);
    host.close().await;
    let log = home.read("log").unwrap();
    assert!(log.contains("too many are open") && log.lines().count() < 15, "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_a_gateway_has_started_outlives_its_sigkill() {
    let home = home_of("modern");
    let mut gateway = Listening::start(&home, &[]);
    let (host, id) = (gateway.host(Era::Modern).await, gateway.0.id());
    let busy = host.clone();
    let call = json!({"name": "s/hang"});
    tokio::spawn(busy.call_tool("call_tool", call).into_future());
    wait_until("the server has a child", || pids(&home).len() == 2).await;
    let before = children_of(id).len();
    tokio::spawn(host.call_tool("run_code", json!({"code": "for (;;) {}"})).into_future());
    wait_until("the script runs", || children_of(id).len() > before).await;

    let started = [children_of(id), pids(&home)].concat();
    gateway.0.kill().unwrap();
    wait_until("all have ended", || started.iter().all(|pid| running(pid).is_none())).await;
}
