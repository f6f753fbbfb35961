//! Structured content that stays text, since it will only be cut into pages or given to a script.
//!
//! As a tree it could take a hundred times its length. In the result, a placeholder has the text.

use std::ops::Range;
use std::sync::LazyLock;

use mcpbelt_core::internal::legacy::TASK_RESULT;
use mcpbelt_core::{CallToolParams, GetTaskParams, JsonObject, Method};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::ids::random_id;

const FIELD: &str = "structuredContent";

/// A placeholder's only key, which no server can guess.
static KEY: LazyLock<String> = LazyLock::new(random_id);

tokio::task_local!(static IS_ACCEPTED: bool);

/// Says whether the results of the requests that `work` sends may have placeholders.
#[cfg(feature = "toolbox")]
pub(crate) fn accepting<F: Future>(is_accepted: bool, work: F) -> impl Future<Output = F::Output> {
    IS_ACCEPTED.scope(is_accepted, work)
}

/// Where a response has a tool's result.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Result,
    Task,
}

impl Place {
    /// For a request that is being sent. `None` if all of its response has to be parsed.
    pub(crate) fn of(method: &str) -> Option<Self> {
        let place = match method {
            CallToolParams::NAME | TASK_RESULT => Self::Result,
            GetTaskParams::NAME => Self::Task,
            _ => return None,
        };
        IS_ACCEPTED.try_with(|it| *it).unwrap_or_default().then_some(place)
    }

    /// Where in `message` the structured content is written.
    pub(crate) fn find(self, message: &str) -> Option<Range<usize>> {
        #[derive(Deserialize)]
        struct Outer<T> {
            result: T,
        }
        #[derive(Deserialize)]
        struct Inner<'m> {
            #[serde(borrow, rename = "structuredContent")]
            json: &'m RawValue,
        }
        let Inner { json } = match self {
            Self::Result => serde_json::from_str::<Outer<Inner>>(message).ok()?.result,
            Self::Task => serde_json::from_str::<Outer<Outer<Inner>>>(message).ok()?.result.result,
        };
        let start = json.get().as_ptr().addr() - message.as_ptr().addr();
        Some(start..start + json.get().len())
    }

    /// Puts a placeholder for `json` into the result that it was cut from.
    pub(crate) fn fill(self, result: &mut JsonObject, json: &str) {
        let result = match self {
            Self::Result => Some(result),
            Self::Task => result.get_mut("result").and_then(Value::as_object_mut),
        };
        if let Some(result) = result {
            let placeholder = JsonObject::from_iter([(KEY.clone(), json.into())]);
            result.insert(FIELD.into(), placeholder.into());
        }
    }
}

pub(crate) fn is_placeholder(structured: &Value) -> bool {
    structured.get(&*KEY).is_some()
}

/// Structured content as JSON, whether it was parsed or not.
#[cfg(feature = "toolbox")]
pub(crate) fn into_json(mut structured: Value) -> String {
    match structured.get_mut(&*KEY) {
        Some(Value::String(json)) => std::mem::take(json),
        _ => structured.to_string(),
    }
}
