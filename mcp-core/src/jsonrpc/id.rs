//! Request ids.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use crate::read::FromJson;
use crate::shape::{Shape, Shaped};

/// A string or an integer of up to 64 bits. It never passes through a float.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct RequestId(Id);

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
enum Id {
    Integer(Number),
    Text(String),
}

impl RequestId {
    pub(crate) const RULE: &str = "must be a string or an integer of at most 64 bits; \
                                   from JavaScript, send an id above 2^53 as a string";

    pub(crate) fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(Self(Id::Text(text))),
            Value::Number(n) if n.is_u64() || n.is_i64() => Some(Self(Id::Integer(n))),
            _ => None,
        }
    }

    /// Reads `"7"` as `7`, for a peer that echoes the numbers which it was sent as strings.
    #[doc(hidden)]
    pub fn unquote(&mut self) {
        if let Id::Text(text) = &self.0
            && let Ok(number) = text.parse::<u64>()
        {
            *self = number.into();
        }
    }
}

impl From<u64> for RequestId {
    fn from(id: u64) -> Self {
        Self(Id::Integer(id.into()))
    }
}

impl From<String> for RequestId {
    fn from(id: String) -> Self {
        Self(Id::Text(id))
    }
}

impl From<&str> for RequestId {
    fn from(id: &str) -> Self {
        id.to_owned().into()
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Id::Integer(id) => id.fmt(f),
            Id::Text(id) => write!(f, "{id:?}"),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom(Self::RULE))
    }
}

impl FromJson for RequestId {}

impl Shaped for RequestId {
    const SHAPE: Shape = Shape::Id;
}
