//! Checking values against JSON Schemas, with messages that a model can act on.
//!
//! A schema is read in the dialect that its `$schema` names: 2020-12 by default, 2019-09, draft 7,
//! 6 or 4. A `$ref` is never fetched, and patterns run in linear time, so they cannot use
//! look-around or back-references.

use std::fmt;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{PatternOptions, ValidationError};
use serde_json::Value;

use crate::excerpt;

/// How many problems one [`Violations`] lists.
const MAX_LISTED: usize = 8;

/// In a value with more parts than this, only the first problem is looked for: each problem found
/// costs memory, and two million wrong items would be two million problems.
const MAX_PARTS_TO_LIST: usize = 2_000;

/// A compiled schema.
#[derive(Debug, Clone)]
pub struct Validator(jsonschema::Validator);

/// A schema that cannot be compiled.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchema(String);

impl Validator {
    /// Compiles a schema. `format` is only an annotation, as in 2020-12.
    pub fn new(schema: &Value) -> Result<Self, InvalidSchema> {
        Self::build(schema, false)
    }

    /// Compiles a schema in which `format` is a rule, as it is in a form.
    pub fn with_formats(schema: &Value) -> Result<Self, InvalidSchema> {
        Self::build(schema, true)
    }

    fn build(schema: &Value, formats: bool) -> Result<Self, InvalidSchema> {
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(formats)
            .with_pattern_options(PatternOptions::regex());
        options.build(schema).map(Self).map_err(|error| {
            let problem = error.to_string();
            let problem = excerpt(&problem, 300);
            InvalidSchema(match error.instance_path().as_str() {
                "" => problem.into_owned(),
                path => format!("at {path}: {problem}"),
            })
        })
    }

    /// Checks a value.
    pub fn check(&self, value: &Value) -> Result<(), Violations> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let errors: Vec<_> = if parts(value) <= MAX_PARTS_TO_LIST {
            self.0.iter_errors(value).collect()
        } else {
            self.0.validate(value).err().into_iter().collect()
        };
        Err(Violations(errors.iter().map(Violation::new).collect()))
    }
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Object(fields) => fields.values().map(parts).sum(),
        _ => 0,
    }
}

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
    /// The schema allows no value of this JSON type here.
    pub wrong_type: bool,
}

impl Violation {
    fn new(error: &ValidationError<'_>) -> Self {
        let shown = match error.instance().as_ref() {
            Value::Array(_) => "the array".to_owned(),
            Value::Object(_) => "the object".to_owned(),
            Value::String(text) => Value::from(excerpt(text, 40)).to_string(),
            scalar => scalar.to_string(),
        };
        let mut problem = error.masked_with(shown).to_string();
        // "Not valid under any of the schemas" helps nobody: say what each one wanted.
        if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
            let reasons = context.iter().filter_map(|branch| branch.first()).take(MAX_LISTED);
            let reasons: Vec<_> = reasons.map(|reason| Self::new(reason).problem).collect();
            problem = format!("no alternative fits: {}", reasons.join("; or "));
        }
        Self {
            pointer: error.instance_path().to_string(),
            rule: error.kind().keyword().to_owned(),
            problem: excerpt(&problem, 400).into_owned(),
            wrong_type: is_wrong_type(error),
        }
    }
}

fn is_wrong_type(error: &ValidationError<'_>) -> bool {
    match error.kind() {
        Kind::Type { .. } => true,
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context.iter().all(|branch| {
            branch
                .iter()
                .any(|inner| inner.instance_path() == error.instance_path() && is_wrong_type(inner))
        }),
        _ => false,
    }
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
