//! Elicitation: questions for the user, as a form or as a page to visit.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::read::{self, FromJson, ReadError};
use crate::shape::{Shape, Shaped};
use crate::{FormSchema, JsonObject, ShapeError, to_object};

object! {
    /// A question for the user.
    pub struct ElicitRequest {
        required {
            /// What is asked.
            params: ElicitParams,
        }
    }

    /// Asks the user to fill in a form. A form with no fields asks for a yes or a no.
    pub struct FormElicitation {
        required {
            /// Why the form is shown.
            message: String,
            /// Its fields.
            requested_schema: FormSchema,
        }
        optional {
            /// `form`, which is also what its absence means.
            mode: String,
        }
    }

    /// Asks the user to visit a page, for what must not pass through the client, such as a secret.
    pub struct UrlElicitation {
        required {
            /// Why the page should be visited.
            message: String,
            /// The page.
            url: String,
        }
    }

    /// The user's answer.
    pub struct ElicitResult {
        required {
            /// What the user did.
            action: ElicitAction,
        }
        optional {
            /// The values of an accepted form.
            content: JsonObject,
        }
    }
}

impl ElicitResult {
    /// The user filled in the form with these values: a struct, or `json!` of an object.
    pub fn submit(values: impl Serialize) -> Result<Self, ShapeError> {
        Ok(Self::accept().content(to_object(values)?))
    }

    /// The user agreed.
    pub fn accept() -> Self {
        Self::new(ElicitAction::Accept)
    }

    /// The user said no.
    pub fn decline() -> Self {
        Self::new(ElicitAction::Decline)
    }

    /// The user left without choosing.
    pub fn cancel() -> Self {
        Self::new(ElicitAction::Cancel)
    }
}

/// What a user did with a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitAction {
    /// Agreed, or sent the form.
    Accept,
    /// Said no.
    Decline,
    /// Left without choosing.
    Cancel,
}

impl FromJson for ElicitAction {}

impl Shaped for ElicitAction {
    const SHAPE: Shape = Shape::read_as::<Self>();
}

/// What a user is asked.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitParams {
    /// To visit a page.
    Url(UrlElicitation),
    /// To fill in a form.
    #[serde(untagged)]
    Form(FormElicitation),
}

impl ElicitParams {
    /// Why the user is asked.
    pub fn message(&self) -> &str {
        match self {
            Self::Url(url) => &url.message,
            Self::Form(form) => &form.message,
        }
    }
}

impl<'de> Deserialize<'de> for ElicitParams {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::deserialize_whole(deserializer)
    }
}

impl Shaped for ElicitParams {
    const SHAPE: Shape = Shape::Union(|params| match params["mode"].as_str() {
        Some("form") | None => FormElicitation::SHAPE,
        Some("url") => UrlElicitation::SHAPE,
        Some(_) => Shape::NEVER,
    });
}

impl FromJson for ElicitParams {
    fn from_json(value: Value) -> Result<Self, ReadError> {
        let mut object = JsonObject::from_json(value)?;
        match object.get("mode").and_then(Value::as_str).unwrap_or("form") {
            "form" => FromJson::from_json(object.into()).map(Self::Form),
            "url" => {
                object.remove("mode");
                FromJson::from_json(object.into()).map(Self::Url)
            }
            other => Err(serde_json::Error::unknown_variant(other, &["form", "url"]).into()),
        }
    }
}
