//! The id of an event on a call's stream. It holds all that another replica needs to resume that.
//!
//! It is not sealed: whoever makes one up gets only what their session and their tasks would give.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpbelt_core::{ProgressToken, RequestId};
use serde::Deserialize;

use crate::base::{Runtime, write_json};

/// The version of this format.
const OPEN: &str = "1.";

/// The id of a stream's last event begins so.
const ENDED: &str = "end.";

/// A client that has chosen longer names than fit in this cannot resume, since proxies limit headers.
const ID_BYTES: usize = 2048;

/// How far a client has read. It is written as a short array of its fields.
#[derive(Deserialize)]
pub(crate) struct Cursor {
    /// Makes each id unique.
    _serial: u32,
    /// Names the connection that the call is running for.
    pub(super) stream: String,
    pub(super) request: RequestId,
    /// When the request was sent, in milliseconds since 1970.
    began: u64,
    /// Whether it is a `tasks/result`.
    pub(super) blocks: bool,
    /// The task that it follows.
    pub(super) task: Option<String>,
    pub(super) token: Option<ProgressToken>,
    pub(super) progress: Option<f64>,
    /// How many questions have been asked.
    pub(super) questions: u32,
}

/// What a `Last-Event-ID` says.
pub(crate) enum LastEvent {
    OfCall(Box<Cursor>),
    /// Some clients resume a stream that has ended with an error, or with no response.
    Ended,
}

impl LastEvent {
    pub(crate) fn parse(id: &str) -> Option<Self> {
        if id.starts_with(ENDED) {
            return Some(Self::Ended);
        }
        let json = BASE64_URL_SAFE_NO_PAD.decode(id.strip_prefix(OPEN)?).ok()?;
        serde_json::from_slice(&json).ok().map(Self::OfCall)
    }
}

impl Cursor {
    pub(super) fn new(
        runtime: &dyn Runtime,
        request: RequestId,
        token: Option<ProgressToken>,
    ) -> Self {
        let (_serial, stream, blocks, task, progress, questions) = Default::default();
        let began = runtime.since_epoch().as_millis() as u64;
        Self { _serial, stream, request, began, blocks, task, token, progress, questions }
    }

    pub(super) fn began(&self) -> SystemTime {
        let epoch = SystemTime::UNIX_EPOCH;
        epoch.checked_add(Duration::from_millis(self.began)).unwrap_or(epoch)
    }

    pub(super) fn event_id(&self, runtime: &dyn Runtime) -> Option<String> {
        let Self { stream, request, began, blocks, task, token, progress, questions, .. } = self;
        let (serial, mut json) = (u32::from_be_bytes(runtime.random()), Vec::new());
        write_json(
            &mut json,
            &(serial, stream, request, began, blocks, task, token, progress, questions),
        );
        Some(format!("{OPEN}{}", BASE64_URL_SAFE_NO_PAD.encode(json)))
            .filter(|id| id.len() <= ID_BYTES)
    }
}

pub(super) fn last_event_id(runtime: &dyn Runtime) -> String {
    format!("{ENDED}{}", runtime.random_id())
}
