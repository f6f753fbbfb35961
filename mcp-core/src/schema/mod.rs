//! Checking values against JSON Schemas, with messages that a model can act on.
//!
//! A schema is read in the dialect that its `$schema` names: 2020-12 by default, 2019-09, draft 7,
//! 6 or 4. A `$ref` is never fetched, and patterns run in linear time, so they cannot use
//! look-around or back-references. OpenAPI's `nullable: true` admits null in every dialect.

mod cost;
mod nullable;
mod violations;

use std::sync::OnceLock;

pub use cost::{is_costly_to_check, value_count};
use jsonschema::PatternOptions;
use serde_json::Value;
pub use violations::{Violation, Violations};

use crate::excerpt;

/// A compiled schema.
#[derive(Debug, Clone)]
pub struct Validator {
    whole: jsonschema::Validator,
    /// For a schema with unions, the source and the compiled form of [`cost::wrap_unions`].
    wrapped: Option<(Value, OnceLock<Option<jsonschema::Validator>>)>,
    fan_out: usize,
}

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
        let mut wrapped = nullable::expand(schema);
        let whole = compile(&wrapped, formats)?;
        let fan_out = cost::wrap_unions(&mut wrapped);
        let wrapped = fan_out.map(|_| (wrapped, OnceLock::new()));
        Ok(Self { whole, wrapped, fan_out: fan_out.unwrap_or(1) })
    }

    /// Checks a value. Of one that is large or deep, only the first problem is told.
    pub fn check(&self, value: &Value) -> Result<(), Violations> {
        if self.whole.is_valid(value) {
            return Ok(());
        }
        if cost::can_list_all(value, self.fan_out) {
            let errors = self.whole.iter_errors(value);
            return Err(Violations(errors.map(|error| Violation::new(&error)).collect()));
        }
        let cheap = match &self.wrapped {
            Some((source, compiled)) => {
                compiled.get_or_init(|| compile(source, false).ok()).as_ref()
            }
            None => Some(&self.whole),
        };
        let first = cheap.and_then(|validator| validator.validate(value).err());
        Err(Violations(first.iter().map(Violation::new).collect()))
    }
}

fn compile(schema: &Value, formats: bool) -> Result<jsonschema::Validator, InvalidSchema> {
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(formats)
        .with_pattern_options(PatternOptions::regex());
    options.build(schema).map_err(|error| {
        let problem = error.to_string();
        let problem = excerpt(&problem, 300);
        InvalidSchema(match error.instance_path().as_str() {
            "" => problem.into_owned(),
            path => format!("at {path}: {problem}"),
        })
    })
}
