//! Multi round-trip requests (MRTR): a server asks by replying, and the client answers by
//! sending its request again.

mod elicitation;
mod form;
mod roots;
mod sampling;

use std::collections::BTreeMap;

pub use elicitation::*;
pub use form::*;
pub use roots::*;
pub use sampling::*;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{JsonObject, ResultMeta, Task, excerpt, from_object};

/// A result, told apart by its `resultType`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "resultType", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome<T> {
    /// The request is done.
    Complete(T),
    /// The request must be sent again, with answers.
    InputRequired(Box<InputRequired>),
    /// The request goes on as a task, which has to be followed to its result.
    Task(Box<Task>),
}

impl<T> From<InputRequired> for Outcome<T> {
    fn from(required: InputRequired) -> Self {
        Self::InputRequired(Box::new(required))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Outcome<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = JsonObject::deserialize(deserializer)?;
        let kind = object.remove("resultType").unwrap_or_default();
        // Earlier revisions have no `resultType`, and all their results are complete.
        let outcome = if kind.is_null() || kind == "complete" {
            from_object(object).map(Self::Complete)
        } else if kind == "input_required" {
            from_object(object).map(Self::InputRequired)
        } else if kind == "task" {
            from_object(object).map(Self::Task)
        } else {
            let kind = kind.to_string();
            return Err(D::Error::custom(format!("unknown resultType {}", excerpt(&kind, 60))));
        };
        outcome.map_err(D::Error::custom)
    }
}

object! {
    /// A result that asks for more. It has at least one of `input_requests` and `request_state`.
    #[derive(Default)]
    pub struct InputRequired {
        optional {
            /// The questions, by keys that the server chose.
            input_requests: BTreeMap<String, InputRequest>,
            /// What the client must send back unchanged.
            request_state: String,
            /// The result's metadata.
            meta as "_meta": ResultMeta,
        }
    }
}

impl InputRequired {
    /// Adds a question.
    #[must_use]
    pub fn ask(mut self, key: impl Into<String>, request: impl Into<InputRequest>) -> Self {
        self.input_requests.get_or_insert_default().insert(key.into(), request.into());
        self
    }
}

tagged! {
    /// A question. Its answer has no tag, so it is read as the type that the question names.
    pub enum InputRequest by "method" {
        /// For the user; answered with an [`ElicitResult`].
        "elicitation/create" => Elicit(Box<ElicitRequest>),
        /// For the model; answered with a [`CreateMessageResult`].
        #[deprecated = "revision 2026-07-28 deprecates sampling: call a model's API directly"]
        "sampling/createMessage" => Sample(Box<CreateMessageRequest>),
        /// For the client; answered with a [`ListRootsResult`].
        #[deprecated = "revision 2026-07-28 deprecates roots: take paths as arguments or settings"]
        "roots/list" => Roots(ListRootsRequest),
    }
}

impl From<FormElicitation> for InputRequest {
    fn from(form: FormElicitation) -> Self {
        Self::Elicit(Box::new(ElicitRequest::new(ElicitParams::Form(form))))
    }
}

impl From<UrlElicitation> for InputRequest {
    fn from(url: UrlElicitation) -> Self {
        Self::Elicit(Box::new(ElicitRequest::new(ElicitParams::Url(url))))
    }
}

impl From<CreateMessageParams> for InputRequest {
    fn from(params: CreateMessageParams) -> Self {
        Self::Sample(Box::new(CreateMessageRequest::new(params)))
    }
}
