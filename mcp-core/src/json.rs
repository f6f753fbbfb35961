//! Moving between JSON values and types, with errors that name the field.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::excerpt;

/// A JSON object.
pub type JsonObject = serde_json::Map<String, Value>;

/// A JSON value that does not have the shape of the type asked for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(pub(crate) String);

impl ShapeError {
    pub(crate) fn at(path: &str, problem: &serde_json::Error) -> Self {
        let problem = problem.to_string();
        let problem = excerpt(&problem, 400);
        Self(match path {
            "" => problem.into_owned(),
            path => format!("`{}`: {problem}", excerpt(path, 200)),
        })
    }

    pub(crate) fn at_path(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let path = error.path().iter().next().map(|_| error.path().to_string());
        Self::at(&path.unwrap_or_default(), error.inner())
    }
}

/// Reads a value as a `T`.
pub fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, ShapeError> {
    serde_path_to_error::deserialize(value).map_err(ShapeError::at_path)
}

/// Reads an object as a `T`.
pub fn from_object<T: DeserializeOwned>(object: JsonObject) -> Result<T, ShapeError> {
    from_value(Value::Object(object))
}

/// Reads JSON that a peer sent inside a string, with the care that a message gets.
pub fn from_text(text: &str) -> Option<Value> {
    crate::reserved::rule_out(text.as_bytes()).and_then(|()| serde_json::from_str(text)).ok()
}

/// Writes a value that serializes as an object. `()` and `None` give an empty one.
pub fn to_object(value: impl Serialize) -> Result<JsonObject, ShapeError> {
    match serde_json::to_value(value) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(Value::Null) => Ok(JsonObject::new()),
        Ok(other) => {
            Err(ShapeError(format!("expected an object, got {}", excerpt(&other.to_string(), 60))))
        }
        Err(error) => Err(ShapeError(error.to_string())),
    }
}

/// Reads a field in which `null` is a value, not an absence.
pub(crate) fn keep_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
