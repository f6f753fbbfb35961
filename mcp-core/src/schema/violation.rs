//! What is wrong with a value, in words.

use std::fmt;

use serde_json::Value;

use crate::excerpt;

/// How many problems one [`Violations`] lists.
pub(super) const MAX_LISTED: usize = 8;

/// The ways in which a value breaks a schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violations(pub Vec<Violation>);

/// One way in which a value breaks a schema.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Where, as a JSON Pointer.
    pub pointer: String,
    /// The keyword that is broken, such as `maximum`.
    pub rule: String,
    /// What is wrong.
    pub problem: String,
}

impl Violation {
    pub(super) fn new(pointer: String, rule: &str, problem: &str) -> Self {
        Self { pointer, rule: rule.to_owned(), problem: excerpt(problem, 400).into_owned() }
    }
}

/// How a message names a value, which may be large.
pub(super) fn shown(value: &Value) -> String {
    match value {
        Value::Array(_) => "the array".to_owned(),
        Value::Object(_) => "the object".to_owned(),
        Value::String(text) => Value::from(excerpt(text, 40)).to_string(),
        scalar => scalar.to_string(),
    }
}

pub(super) fn not_one_of<'v>(shown: &str, values: impl IntoIterator<Item = &'v Value>) -> String {
    let values: Vec<_> = values.into_iter().take(100).map(Value::to_string).collect();
    format!("{shown} is not one of {}", values.join(", "))
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = self.pointer.strip_prefix('/') {
            write!(f, "`{}`: ", excerpt(field, 200))?;
        }
        write!(f, "{} (rule `{}`)", self.problem, self.rule)
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("the value does not fit the schema");
        }
        for (index, violation) in self.0.iter().take(MAX_LISTED).enumerate() {
            write!(f, "{}{violation}", if index == 0 { "" } else { "; " })?;
        }
        match self.0.len().saturating_sub(MAX_LISTED) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

impl std::error::Error for Violations {}
