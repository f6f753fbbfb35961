//! Replicas that can be frozen, as a process is by SIGSTOP, and a client for their tasks.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};
use std::time::{Duration, SystemTime};

use mcpbelt_server::store::{MemoryStore, TaskRecord};
use mcpbelt_server::{Context, Principal, Runtime, Server, State, Tokio, Tool, ToolError};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::spy::SpyStore;
use crate::wire::*;

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_hours(1);

/// The time of day on Tokio's clock.
pub fn now() -> SystemTime {
    thread_local! {
        static START: Instant = Instant::now();
    }
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + START.with(Instant::elapsed)
}

pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// The work of a step that takes this long.
pub async fn toil(seconds: f64) -> Result<(), ToolError> {
    pass(seconds).await;
    Ok(())
}

/// While it is frozen, nothing that it has spawned is polled.
#[derive(Clone, Default)]
struct Host {
    frozen: watch::Sender<bool>,
    /// How often its futures have been polled, and after how many polls it freezes.
    polls: Arc<Mutex<(usize, Option<usize>)>>,
}

impl Host {
    fn poll<T>(
        &self,
        future: &mut Pin<Box<dyn Future<Output = T> + Send>>,
        cx: &mut task::Context,
    ) -> Poll<T> {
        let polled = future.as_mut().poll(cx);
        let (polls, last) = &mut *self.polls.lock().unwrap();
        *polls += 1;
        if Some(*polls) == *last {
            self.frozen.send_replace(true);
        }
        polled
    }
}

impl Runtime for Host {
    fn now(&self) -> SystemTime {
        now()
    }

    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Tokio.sleep(duration)
    }

    fn spawn(&self, mut future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        let (host, mut frozen) = (self.clone(), self.frozen.subscribe());
        Tokio.spawn(Box::pin(async move {
            loop {
                tokio::select! {
                    biased;
                    _ = frozen.changed() => {}
                    () = poll_fn(|cx| host.poll(&mut future, cx)), if !*host.frozen.borrow() => return,
                }
            }
        }));
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        Tokio.fill_random(bytes);
    }
}

pub struct Cluster {
    pub store: Arc<SpyStore>,
    pub events: Events,
}

impl Default for Cluster {
    fn default() -> Self {
        let store = SpyStore::new(MemoryStore::with_runtime(Host::default()));
        Self { store: Arc::new(store), events: Events::default() }
    }
}

/// Tells a handler which replica it is on.
#[derive(Clone)]
pub struct Here(&'static str, Events);

impl Here {
    pub fn note(&self, event: impl std::fmt::Display) {
        self.1.note(format!("{}:{event}", self.0));
    }

    /// The work of a step that only notes an event.
    pub async fn does(&self, event: impl std::fmt::Display) -> Result<(), ToolError> {
        self.note(event);
        Ok(())
    }
}

impl Cluster {
    pub fn replica(&self, name: &'static str, tool: Tool) -> Replica {
        self.replica_with(name, |server| server.tool(tool.may_become_task()))
    }

    pub fn replica_with(
        &self,
        name: &'static str,
        build: impl FnOnce(Server) -> Server,
    ) -> Replica {
        let host = Host::default();
        let server = Server::with_runtime("test", "1.0.0", host.clone())
            .state(Here(name, self.events.clone()))
            .store(self.store.clone());
        let server = build(server);
        // Mounting it is what starts its worker.
        drop(server.clone().into_service());
        Replica { server, host, caller: None }
    }

    pub fn record(&self, id: &str) -> TaskRecord {
        self.store.task(id)
    }

    pub fn history(&self) -> String {
        self.events.all().join(" ")
    }
}

#[derive(Clone)]
pub struct Replica {
    pub server: Server,
    host: Host,
    caller: Option<&'static str>,
}

/// The same request, from a client that has the extension.
pub fn with_tasks(mut request: Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"] =
        json!({"io.modelcontextprotocol/tasks": {}});
    request
}

impl Replica {
    /// One that is never thawed has been killed.
    pub fn freeze(&self) {
        self.host.frozen.send_replace(true);
    }

    /// Kills it at the await that its futures come to after this many polls.
    pub fn freeze_after(&self, polls: usize) {
        self.host.polls.lock().unwrap().1 = Some(polls);
    }

    pub fn is_frozen(&self) -> bool {
        *self.host.frozen.borrow()
    }

    /// Runs `work` as a part of this replica. `None` if that is frozen first.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let ((done, output), mut frozen) = (oneshot::channel(), self.host.frozen.subscribe());
        self.host.spawn(Box::pin(async { _ = done.send(work.await) }));
        tokio::select! {
            biased;
            output = output => output.ok(),
            _ = frozen.wait_for(|frozen| *frozen) => None,
        }
    }

    /// Sends a request as a client without the extension does. `None` if the replica dies first.
    pub fn plain(&self, request: &Value) -> impl Future<Output = Option<Answer>> + use<> {
        let (replica, server, post) = (self.clone(), self.server.clone(), self.as_caller(request));
        async move { replica.run(async move { crate::wire::post(&server, post).await }).await }
    }

    /// As [`plain`](Self::plain), and dropping it hangs up.
    pub async fn follow(&self, request: &Value) -> Answer {
        post(&self.server, self.as_caller(request)).await
    }

    pub async fn hang_up_after(&self, seconds: f64, request: &Value) {
        let reply = tokio::time::timeout(Duration::from_secs_f64(seconds), self.follow(request));
        reply.await.unwrap_err();
    }

    pub fn thaw(&self) {
        self.host.frozen.send_replace(false);
    }

    pub fn signed_in(&self, caller: &'static str) -> Self {
        Self { caller: Some(caller), ..self.clone() }
    }

    pub fn http(&self, request: Value) -> http::Request<String> {
        self.as_caller(&with_tasks(request))
    }

    fn as_caller(&self, request: &Value) -> http::Request<String> {
        let mut post = http(request);
        self.caller.map(|caller| post.extensions_mut().insert(Principal::new(caller)));
        post
    }

    pub async fn send(&self, request: Value) -> Answer {
        post(&self.server, self.http(request)).await
    }

    /// Calls the tool `t`, and returns the id of its task.
    pub async fn begin(&self, arguments: Value) -> String {
        task_id(&self.send(call(arguments)).await)
    }

    pub async fn about(&self, method: &str, id: &str) -> Answer {
        self.send(request(method, json!({"taskId": id, "inputResponses": {}}))).await
    }

    pub async fn get(&self, id: &str) -> Value {
        self.about("tasks/get", id).await.result()
    }

    pub async fn answer(&self, id: &str, answers: Value) -> Answer {
        self.send(request("tasks/update", json!({"taskId": id, "inputResponses": answers}))).await
    }

    /// The task, once it is no longer working.
    pub async fn settled(&self, id: &str) -> Value {
        for _ in 0..6000 {
            let task = self.get(id).await;
            if task["status"] != "working" {
                return task;
            }
            pass(0.1).await;
        }
        panic!("it is still working after ten minutes: {}", self.get(id).await);
    }

    /// The text of the task's result.
    pub async fn result(&self, id: &str) -> String {
        let task = self.settled(id).await;
        task["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{task}")).into()
    }

    /// Asserts that the task fails, with `advice` in its error.
    pub async fn fails(&self, id: &str, advice: &str) {
        let task = self.settled(id).await;
        assert_eq!(task["status"], "failed", "{task}");
        assert!(task["error"]["message"].as_str().unwrap().contains(advice), "{task}");
    }
}

#[track_caller]
pub fn task_id(answer: &Answer) -> String {
    assert_eq!(answer.result()["resultType"], "task", "{answer:?}");
    answer.result()["taskId"].as_str().unwrap().into()
}

/// Four steps, each of which takes `step` and then notes its number.
pub fn counter(step: Duration) -> Tool {
    Tool::new("t", "", move |cx: Context, State(here): State<Here>| async move {
        cx.continue_as_task().await?;
        for number in 0..4 {
            let work = async || {
                tokio::time::sleep(step).await;
                here.note(number);
                Ok::<_, ToolError>(())
            };
            cx.step(number, work).await?;
            cx.progress_with(number + 1, 4, format!("Did {number}."));
        }
        Ok::<_, ToolError>("Counted.")
    })
    .may_become_task()
}

/// Asks for a yes under the key `go`, as a task.
pub fn asker() -> Tool {
    Tool::new("t", "", async |cx: Context| {
        cx.continue_as_task().await?;
        cx.confirm("go", "Go?").await?;
        Ok::<_, ToolError>("Gone.")
    })
    .may_become_task()
}
