//! Calls that outlast the wait, with real processes: of either era, restarted, and killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use mcpbelt_client::protocol::{CallToolParams, ClientCapabilities, Outcome, to_object};
use mcpbelt_server::{Context, Tool, ToolError};
use tokio::sync::Semaphore;

use super::*;

const WAIT: (&str, &str) = ("MCPBELT_TASK_WAIT", "1s");

/// Work that ends when the test lets it.
struct Gate {
    open: Semaphore,
    begun: AtomicUsize,
    running: AtomicUsize,
    wiped: AtomicUsize,
}

struct Inside(Arc<Gate>);

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Gate {
    async fn pass(self: Arc<Self>) -> &'static str {
        self.begun.fetch_add(1, SeqCst);
        self.running.fetch_add(1, SeqCst);
        let inside = Inside(self);
        inside.0.open.acquire().await.unwrap().forget();
        "Passed."
    }

    async fn until_running(&self, count: usize) {
        eventually(async || self.running.load(SeqCst) == count).await;
    }
}

/// A server with such work, as `new`, and as `old` in the legacy era.
async fn gated() -> (Arc<Gate>, Home) {
    let (begun, running, wiped) = Default::default();
    let gate = Arc::new(Gate { open: Semaphore::new(0), begun, running, wiped });
    let [slow, burn, job, wipe] = [(); 4].map(|()| gate.clone());
    let job = move |cx: Context| {
        let gate = job.clone();
        async move {
            cx.continue_as_task().await?;
            Ok::<_, ToolError>(gate.pass().await)
        }
    };
    let wipe = move || std::future::ready((wipe.wiped.fetch_add(1, SeqCst) + 1).to_string());
    let server = Server::new("s", "1")
        .tool(Tool::new("slow", "", move || slow.clone().pass()).additive())
        .tool(Tool::new("burn", "", move || burn.clone().pass()).destructive())
        .tool(Tool::new("job", "", job).additive().may_become_task())
        .tool(Tool::new("wipe", "", wipe).destructive());
    let new = serve(server).await;
    (gate, home_with(json!({"old": as_legacy(&new), "new": new})))
}

fn without_tasks(era: Era) -> Builder {
    let forget = |can: &mut ClientCapabilities| can.extensions = None;
    agreeable().era(era).capabilities(forget)
}

async fn over_stdio(home: &Home, era: Era, wait: &str) -> Client {
    let gateway = on_stdio(home, &["--set", "parked_lease=2s"]).env(WAIT.0, wait);
    without_tasks(era).connect(gateway).await.unwrap()
}

/// A replica on the store in `home`, and a host at it.
async fn replica(home: &Home) -> (Listening, Client) {
    let store = format!("sqlite:{}", home.0.path().join("store").display());
    let variables = [WAIT, ("MCPBELT_STORE", &store)];
    let gateway = Listening::with(home, &["--set", "parked_lease=3s"], &variables);
    let host = without_tasks(Era::Modern).connect(Http::new(&gateway.1)).await.unwrap();
    (gateway, host)
}

pub fn tool(name: &str, arguments: Value) -> CallToolParams {
    CallToolParams::new(name).arguments(to_object(arguments).unwrap())
}

fn work(name: &str) -> CallToolParams {
    tool("call_tool", json!({"name": name}))
}

fn wait(id: &str) -> CallToolParams {
    tool("wait_for_task", json!({"taskId": id}))
}

pub async fn result(host: &Client, call: &CallToolParams) -> CallToolResult {
    match host.request(call.clone()).round().await {
        Ok(Outcome::Complete(result)) => result,
        other => panic!("{other:?}"),
    }
}

async fn begin(host: &Client, call: &CallToolParams) -> String {
    let result = result(host, call).await;
    result.unfinished().unwrap_or_else(|| panic!("{result:?}")).task_id
}

pub fn answered(
    call: &CallToolParams,
    keys: impl IntoIterator<Item = String>,
    answer: &ElicitResult,
) -> CallToolParams {
    call.clone().input_responses(
        keys.into_iter().map(|key| (key, json!(answer))).collect::<serde_json::Map<_, _>>(),
    )
}

/// Waits until a call asks, and returns its next round with this answer.
pub async fn asked(host: &Client, call: &CallToolParams, answer: ElicitResult) -> CallToolParams {
    let mut call = call.clone();
    loop {
        match host.request(call.clone()).round().await.unwrap() {
            Outcome::InputRequired(asked) => {
                let next = answered(&call, asked.input_requests.unwrap().into_keys(), &answer);
                return next.request_state(asked.request_state.unwrap());
            }
            Outcome::Complete(it) if let Some(it) = it.unfinished() => call = wait(&it.task_id),
            other => panic!("{other:?}"),
        }
    }
}

/// Our client follows "not finished" to the end.
async fn text(host: &Client, call: CallToolParams) -> String {
    tokio::time::timeout(PATIENCE, host.request(call)).await.unwrap().unwrap().text()
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_calls_and_scripts_end_between_either_era_on_either_side() {
    let (gate, home) = gated().await;
    let listening = Listening::start(&home, &[WAIT]);
    let code = "return [await tools.call('old/job'), Number(await tools.call('old/wipe')) > 0]";
    let calls = ["new/slow", "old/slow", "new/job", "old/job"].map(|name| (work(name), "Passed."));
    let script = (tool("run_code", json!({"code": code})), r#"["Passed.",true]"#);
    for era in [Era::Modern, Era::Legacy] {
        let over_http = without_tasks(era).connect(Http::new(&listening.1)).await.unwrap();
        for host in [over_stdio(&home, era, WAIT.1).await, over_http] {
            for (call, expected) in calls.iter().chain([&script]) {
                let id = begin(&host, call).await;
                gate.open.add_permits(1);
                let text = text(&host, wait(&id)).await;
                assert!(text.contains(expected), "{era:?} {call:?}: {text}");
            }
        }
    }
    assert_eq!([gate.begun.load(SeqCst), gate.wiped.load(SeqCst)], [20, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn to_cancel_a_wait_stops_the_call_and_a_time_out_does_not() {
    let (gate, home) = gated().await;
    for era in [Era::Modern, Era::Legacy] {
        let host = over_stdio(&home, era, "20s").await;
        for name in ["new/slow", "old/slow", "new/job", "old/job"] {
            let timed = host.request(work(name)).round();
            tokio::select! {
                ended = mcpbelt_client::drop_as_timeout(timed, || true) => panic!("{ended:?}"),
                () = async {
                    gate.until_running(1).await;
                    tokio::time::sleep(Duration::from_millis(1200)).await;
                } => {}
            }
            let again =
                host.request(work(name)).meta(|it| it.set_task_wait(Duration::from_secs(1)));
            let Ok(Outcome::Complete(again)) = again.round().await else { panic!("{name}") };
            assert_eq!(
                [gate.begun.swap(0, SeqCst), gate.running.load(SeqCst)],
                [1, 1],
                "{era:?} {name}"
            );

            let waiting = host.request(wait(&again.unfinished().unwrap().task_id)).round();
            assert!(tokio::time::timeout(Duration::from_secs(1), waiting).await.is_err());
            gate.until_running(0).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_replicas_call_is_lost_and_a_servers_task_is_not() {
    let (gate, home) = gated().await;
    let ((doomed, here), (_other, there)) = (replica(&home).await, replica(&home).await);
    let parked = begin(&here, &work("new/slow")).await;
    let task = begin(&here, &work("new/job")).await;
    assert_eq!(begin(&there, &wait(&parked)).await, parked);
    drop(doomed);

    let lost = text(&there, wait(&parked)).await;
    assert!(lost.contains("was lost") && lost.contains("may or may not"), "{lost}");
    gate.until_running(1).await;
    gate.open.add_permits(1);
    assert_eq!(text(&there, wait(&task)).await, "Passed.");
    assert_eq!(gate.begun.load(SeqCst), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_that_its_host_restarts_tells_what_became_of_its_calls() {
    let (gate, home) = gated().await;
    let first = over_stdio(&home, Era::Legacy, WAIT.1).await;
    let ended = begin(&first, &work("old/slow")).await;
    gate.open.add_permits(1);
    assert_eq!(text(&first, wait(&ended)).await, "Passed.");
    let running = begin(&first, &work("old/slow")).await;
    first.close().await;

    let second = over_stdio(&home, Era::Legacy, WAIT.1).await;
    assert_eq!(text(&second, wait(&ended)).await, "Passed.");
    assert!(text(&second, wait(&running)).await.contains("was lost"));
    assert_eq!(gate.begun.load(SeqCst), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_yes_whose_replica_was_killed_does_not_run_the_tool_again() {
    let (gate, home) = gated().await;
    let store = format!("sqlite:{}", home.0.path().join("store").display());
    let [doomed, other] = [(); 2].map(|()| Listening::start(&home, &[("MCPBELT_STORE", &store)]));
    let (here, there) = (doomed.host(Era::Modern).await, other.host(Era::Modern).await);
    let yes = asked(&here, &work("new/burn"), ElicitResult::accept()).await;
    tokio::select! {
        ended = here.request(yes.clone()).round() => panic!("{ended:?}"),
        () = async {
            gate.until_running(1).await;
            drop(doomed);
        } => {}
    }
    let again = result(&there, &yes).await;
    assert!(again.failed() && again.text().contains("may or may not"), "{again:?}");
    assert_eq!(gate.begun.load(SeqCst), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_of_a_yes_inside_a_script_run_its_tool_once() {
    let (gate, home) = gated().await;
    let replicas = [replica(&home).await, replica(&home).await];
    // The second has outlasted the wait by the time that it asks.
    for (count, before) in [(1, ""), (2, "await tools.call('new/slow');")] {
        let code = format!("{before} return await tools.call('new/wipe')");
        let mut call = tool("run_code", json!({"code": code}));
        if !before.is_empty() {
            call = wait(&begin(&replicas[0].1, &call).await);
            gate.open.add_permits(1);
        }
        let yes = asked(&replicas[1].1, &call, ElicitResult::accept()).await;
        let copies = replicas.iter().cycle().take(12).map(|(_, host)| text(host, yes.clone()));
        for text in join_all(copies).await {
            assert!(text.contains(&format!(r#""value":"{count}""#)), "{text}");
        }
        assert_eq!(gate.wiped.load(SeqCst), count);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_whose_host_has_hung_up_starts_no_call_until_it_is_picked_up() {
    let (gate, home) = gated().await;
    let gateway = Listening::start(&home, &[]);
    let host = gateway.host(Era::Modern).await;
    let code = "await tools.call('new/slow'); return await tools.call('new/slow', {})";
    let script = tool("run_code", json!({"code": code}));
    tokio::select! {
        ended = host.request(script.clone()).round() => panic!("{ended:?}"),
        () = gate.until_running(1) => {}
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    gate.open.add_permits(2);
    gate.until_running(0).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(gate.begun.load(SeqCst), 1);
    assert!(text(&host, script).await.contains("Passed."));
    assert_eq!(gate.begun.load(SeqCst), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_call_that_outlasts_the_wait_needs_the_store() {
    let (gate, home) = gated().await;
    let host = over_stdio(&home, Era::Legacy, "20s").await;
    let has_store = || home.0.path().join("mcpbelt/mcpbelt-gateway.sqlite").exists();
    gate.open.add_permits(2);
    for name in ["new/slow", "new/job"] {
        assert_eq!(text(&host, work(name)).await, "Passed.");
    }
    assert!(!has_store());
    begin(&over_stdio(&home, Era::Legacy, WAIT.1).await, &work("new/slow")).await;
    assert!(has_store());
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_store_a_long_call_still_ends_in_its_own_process() {
    let (gate, home) = gated().await;
    let not_a_folder = home.0.path().join("list");
    let gateway = on_stdio(&home, &[]).env(WAIT.0, WAIT.1).env("XDG_STATE_HOME", not_a_folder);
    let host = without_tasks(Era::Legacy).connect(gateway).await.unwrap();
    for name in ["old/slow", "new/job"] {
        let id = begin(&host, &work(name)).await;
        assert_eq!(begin(&host, &wait(&id)).await, id);
        gate.open.add_permits(1);
        assert_eq!(text(&host, wait(&id)).await, "Passed.");
    }
}
