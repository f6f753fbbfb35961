//! The calls that have been made from the page, and what has become of each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mcpbelt_client::protocol::{
    ElicitParams, ElicitResult, JsonObject, Progress, TASK_TIMELINE_KEY, Task, TaskStatus,
    UNFINISHED_KEY, excerpt,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use super::clock::now;
use super::host_profile::HostProfile;
use crate::output::concealed;

pub const KEPT_CALLS: usize = 200;
const KEPT_BYTES: usize = 64 << 20;
const KEPT_MOMENTS: usize = 1000;
const MOMENT_CHARS: usize = 2000;
const SUMMARY_CHARS: usize = 120;

/// What a request is about. The first six are also the server's lists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tools,
    Resources,
    Templates,
    Prompts,
    Skills,
    Events,
    /// Following a task by its id.
    Task,
    Login,
    Logout,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub kind: Kind,
    /// A name, a URI, a template or a task's id.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub arguments: JsonObject,
    /// A template with its arguments filled in.
    pub uri: Option<String>,
    /// A view asks, and not the user, who may try every tool.
    #[serde(default, rename = "byView")]
    pub is_by_view: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Running,
    Done,
    Failed,
    Cancelled,
    /// It is no longer followed, and its task may go on.
    Unfinished,
}

pub struct Call {
    version: u64,
    pub request: Arc<Request>,
    summary: String,
    host: HostProfile,
    began: u64,
    ended: Option<u64>,
    pub stage: Stage,
    pub progress: Option<Progress>,
    pub task: Option<Followed>,
    pub question: Option<OpenQuestion>,
    timeline: VecDeque<Moment>,
    /// `{"result": …}` or `{"error": …}`.
    pub outcome: Option<Arc<str>>,
    pub is_cancelled: watch::Sender<bool>,
}

#[derive(Serialize)]
pub struct Followed {
    pub id: String,
    status: TaskStatus,
    message: Option<String>,
    /// The number of the last entry of the server's own timeline that has been seen.
    #[serde(rename = "serverEntries")]
    server_entries: u64,
}

#[derive(Serialize)]
pub struct OpenQuestion {
    pub id: u64,
    pub params: ElicitParams,
    pub order: Vec<String>,
    #[serde(skip)]
    pub reply: oneshot::Sender<ElicitResult>,
}

#[derive(Serialize, Deserialize)]
struct Moment {
    #[serde(skip)]
    version: u64,
    /// Its place in the server's own timeline, if it is from there.
    #[serde(skip_serializing)]
    number: u64,
    at: u64,
    kind: String,
    text: String,
}

impl Call {
    pub fn note(&mut self, kind: &str, text: &str) {
        let (kind, text) = (kind.to_owned(), text.to_owned());
        self.push(Moment { version: 0, number: 0, at: now(), kind, text });
    }

    fn push(&mut self, moment: Moment) {
        if self.timeline.len() == KEPT_MOMENTS {
            self.timeline.pop_front();
        }
        let text = concealed(&excerpt(&moment.text, MOMENT_CHARS));
        self.timeline.push_back(Moment { version: self.version, text, ..moment });
    }

    pub fn see_task(&mut self, task: &Task) {
        let before = self.task.take();
        let meta = |key| task.meta.as_ref().and_then(|meta| meta.extra.get(key));
        let mut server_entries = before.as_ref().map_or(0, |it| it.server_entries);
        let entries = meta(TASK_TIMELINE_KEY).and_then(|it| Vec::<Moment>::deserialize(it).ok());
        for entry in entries.unwrap_or_default() {
            let Some(missed) = entry.number.checked_sub(server_entries.saturating_add(1)) else {
                continue;
            };
            if missed > 0 {
                let text = format!("{missed} entries passed between two polls");
                self.push(Moment { kind: "gap".into(), text, ..entry });
            }
            server_entries = entry.number;
            self.push(entry);
        }

        let (status, message) = (task.status, task.status_message.clone());
        if meta(UNFINISHED_KEY).is_some() {
            self.note("unfinished", "the model has to call wait_for_task");
        } else if before.is_none_or(|it| (it.status, &it.message) != (status, &message)) {
            let words = message.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            self.note("task", &format!("{status}{words}"));
        }
        self.task = Some(Followed { id: task.task_id.clone(), status, message, server_entries });
    }

    pub fn end(&mut self, stage: Stage, outcome: Option<Arc<str>>) {
        (self.stage, self.ended, self.outcome, self.question) = (stage, Some(now()), outcome, None);
    }

    /// Runs it again from its task.
    pub fn reopen(&mut self) {
        (self.stage, self.ended, self.outcome) = (Stage::Running, None, None);
        self.is_cancelled.send_replace(false);
    }

    fn bytes(&self) -> usize {
        self.outcome.as_ref().map_or(0, |outcome| outcome.len())
    }
}

#[derive(Default)]
pub struct History {
    /// By the state's version when each began.
    calls: BTreeMap<u64, Call>,
    /// The latest to be dropped: when, and which.
    forgotten: VecDeque<(u64, u64)>,
}

impl History {
    /// `None` if every place is taken by a call that is running.
    pub fn begin(&mut self, version: u64, request: Request, host: HostProfile) -> Option<u64> {
        while self.calls.len() >= KEPT_CALLS {
            self.forget_oldest(version)?;
        }
        while self.calls.values().map(Call::bytes).sum::<usize>() > KEPT_BYTES {
            self.forget_oldest(version)?;
        }
        let summary = excerpt(&json!(request.arguments).to_string(), SUMMARY_CHARS).into_owned();
        let call = Call {
            version,
            request: Arc::new(request),
            summary,
            host,
            began: now(),
            ended: None,
            stage: Stage::Running,
            progress: None,
            task: None,
            question: None,
            timeline: VecDeque::new(),
            outcome: None,
            is_cancelled: watch::Sender::new(false),
        };
        self.calls.insert(version, call);
        Some(version)
    }

    fn forget_oldest(&mut self, version: u64) -> Option<()> {
        let (&id, _) = self.calls.iter().find(|(_, call)| call.stage != Stage::Running)?;
        self.calls.remove(&id);
        self.forgotten.truncate(KEPT_CALLS);
        self.forgotten.push_front((version, id));
        Some(())
    }

    pub fn get(&self, id: u64) -> Option<&Call> {
        self.calls.get(&id)
    }

    /// The call, which is taken to change at `version`.
    pub fn get_mut(&mut self, id: u64, version: u64) -> Option<&mut Call> {
        let call = self.calls.get_mut(&id)?;
        call.version = version;
        Some(call)
    }

    /// The calls that have changed, each with the new part of its timeline.
    pub fn since(&self, version: u64) -> impl Iterator<Item = Value> {
        let changed = self.calls.iter().filter(move |(_, call)| call.version > version);
        changed.map(move |(id, call)| {
            let moments = call.timeline.iter().filter(|moment| moment.version > version);
            json!({
                "id": id,
                "kind": call.request.kind,
                "name": call.request.name,
                "byView": call.request.is_by_view,
                "summary": call.summary,
                "host": call.host,
                "began": call.began,
                "ended": call.ended,
                "stage": call.stage,
                "progress": call.progress,
                "task": call.task,
                "question": call.question,
                "timeline": Vec::from_iter(moments),
            })
        })
    }

    pub fn forgotten_since(&self, version: u64) -> impl Iterator<Item = u64> {
        self.forgotten.iter().take_while(move |(when, _)| *when > version).map(|(_, id)| *id)
    }
}
