//! Slips: values that break a schema, but have only one possible meaning.

use serde_json::Value;

use super::numbers::has_only_exact_numbers;
use crate::json::from_text;
use crate::parsed_size;

/// As deep as a message can be parsed. What handles values may recurse that far.
const MAX_DEPTH: usize = 128;

/// Where a `null` that the schema rules out stands for a field that was left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropNulls {
    /// Nowhere.
    Never,
    /// In a field that the schema names under `properties`.
    Declared,
    /// In any field, though in a union only in a declared one.
    Always,
}

/// A slip, and where it is, as a JSON Pointer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slip {
    /// A string of JSON, such as `"5"` or `"[1]"`, where no string is allowed.
    Quoted(String),
    /// A `null` for a field that was left out.
    Null(String),
}

impl Slip {
    /// Mends it, and tells whether that changed the value. `reserve` is asked for the memory first.
    pub(super) fn mend<E>(
        &self,
        root: &mut Value,
        reserve: &mut impl FnMut(usize) -> Result<(), E>,
    ) -> Result<bool, E> {
        let pointer = match self {
            Self::Null(pointer) => return Ok(remove_field(root, pointer).is_some()),
            Self::Quoted(pointer) => pointer,
        };
        let Some(value) = root.pointer_mut(pointer) else { return Ok(false) };
        let Some(text) = value.as_str().filter(|text| has_only_exact_numbers(text)) else {
            return Ok(false);
        };
        reserve(parsed_size(text.as_bytes()))?;
        let fits = |decoded: &Value| pointer.matches('/').count() + depth(decoded) <= MAX_DEPTH;
        let Some(decoded) = from_text(text).filter(fits) else { return Ok(false) };
        *value = decoded;
        Ok(true)
    }
}

/// The type of the JSON that a text begins like, unless that is a string again.
pub(super) fn spelled_type(text: &str) -> Option<&'static str> {
    match text.trim().as_bytes() {
        [b'[', ..] => Some("array"),
        [b'{', ..] => Some("object"),
        [b'-' | b'0'..=b'9', ..] => Some("number"),
        b"true" | b"false" => Some("boolean"),
        b"null" => Some("null"),
        _ => None,
    }
}

fn remove_field(root: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, field) = pointer.rsplit_once('/')?;
    let field = field.replace("~1", "/").replace("~0", "~");
    root.pointer_mut(parent)?.as_object_mut()?.remove(&field)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
