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

use crate::read::read_object;
use crate::shape::Presence;
use crate::{JsonObject, ResultMeta, ShapeError, Task, excerpt, from_object};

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

impl<T: DeserializeOwned> Outcome<T> {
    /// Reads a result that is an object already, without building it again as `Deserialize` must.
    pub fn from_object(result: JsonObject) -> Result<Self, ShapeError> {
        Self::read_with(result, from_object)
    }

    #[doc(hidden)]
    pub fn read_with(
        mut result: JsonObject,
        read_complete: fn(JsonObject) -> Result<T, ShapeError>,
    ) -> Result<Self, ShapeError> {
        let kind = result.remove("resultType").unwrap_or_default();
        // Earlier revisions have no `resultType`, and all their results are complete.
        if kind.is_null() || kind == "complete" {
            read_complete(result).map(Self::Complete)
        } else if kind == "input_required" {
            read_object(result).map(Self::InputRequired)
        } else if kind == "task" {
            read_object(result).map(Self::Task)
        } else {
            Err(ShapeError(format!("unknown resultType {}", excerpt(&kind.to_string(), 60))))
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Outcome<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_object(JsonObject::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

object! {
    /// A result that asks for more. It has at least one of `input_requests` and `request_state`.
    #[derive(Default)]
    pub struct InputRequired {
        optional {
            /// The questions, by keys that the server chose.
            #[mend(presence(Presence::Significant))]
            input_requests: BTreeMap<String, InputRequest>,
            /// What the client must send back unchanged.
            #[mend(presence(Presence::Significant))]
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
