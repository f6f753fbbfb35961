//! Enforcing schemas on arguments and results.

mod derive;
mod plain;

use std::sync::OnceLock;

pub(crate) use derive::{choices, for_input, for_output, publish};
use mcpbelt_core::internal::{Validator, Violation, from_text, is_costly_to_check, value_count};
use mcpbelt_core::{JsonObject, RpcError, parsed_size};
use serde_json::Value;

use super::ToolError;
use crate::base::{Charge, Services, write_json};

/// How often arguments are mended and checked again. Each time mends one level of nesting.
const MAX_REPAIRS: usize = 8;

/// About how long a value is in a schema's text, at the least.
const BYTES_PER_VALUE: usize = 8;

/// How arguments arrive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arguments {
    Json,
    /// As strings, whatever their types: those of a prompt or of a URI template.
    Strings,
}

/// How closely definitions are looked at before they are called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckLevel {
    /// Only what costs a cold start nothing, as under `run`.
    States,
    /// Schemas are compiled too, as in [`Server::check`](crate::Server::check).
    StatesAndSchemas,
}

/// A schema that compiles when it is first needed, and only once.
pub(crate) struct Schema {
    source: Source,
    validator: OnceLock<Result<Validator, String>>,
    /// How many values it has, or about that. No part of an argument is compared with more.
    size: usize,
}

enum Source {
    /// From a Rust type, whose ways are known.
    Derived(Value),
    /// As text, which is a tenth of the size of a tree. There may be thousands, mostly never used.
    Written(Vec<u8>),
}

impl Schema {
    pub(crate) fn derived(schema: schemars::Schema) -> Self {
        let schema = derive::enforce(schema).to_value();
        let size = value_count(&schema);
        Self { source: Source::Derived(schema), validator: OnceLock::new(), size }
    }

    pub(crate) fn written(schema: &JsonObject) -> Self {
        let mut text = Vec::new();
        write_json(&mut text, schema);
        let size = text.len() / BYTES_PER_VALUE;
        Self { source: Source::Written(text), validator: OnceLock::new(), size }
    }

    /// Whether checking this value might hold a thread for more than some milliseconds.
    pub(crate) fn is_costly(&self, value: &Value) -> bool {
        is_costly_to_check(value, self.size)
    }

    fn is_derived(&self) -> bool {
        matches!(self.source, Source::Derived(_))
    }

    fn compile(&self) -> Result<Validator, String> {
        let compiled = match &self.source {
            Source::Derived(schema) => Validator::new(schema),
            Source::Written(text) => {
                Validator::new(&serde_json::from_slice(text).map_err(|error| error.to_string())?)
            }
        };
        compiled.map_err(|error| error.to_string())
    }

    /// `role` is `input` or `output`.
    pub(crate) fn validator(&self, role: &str) -> Result<&Validator, String> {
        let compiled = self.validator.get_or_init(|| self.compile());
        compiled.as_ref().map_err(|error| format!("its {role} schema does not compile: {error}"))
    }

    /// The validator, for a call that has not begun. A schema is public, so what is wrong with it is
    /// no secret.
    pub(crate) fn require(&self, role: &str) -> Result<&Validator, RpcError> {
        self.validator(role).map_err(|problem| {
            RpcError::internal(format!("The server cannot run this, since {problem}"))
        })
    }

    /// Only a derived schema is sure to be well formed. Once there is a validator, that is quicker.
    fn surely_fits(&self, value: &Value) -> bool {
        let Source::Derived(schema) = &self.source else { return false };
        self.validator.get().is_none_or(Result::is_err) && plain::surely_fits(schema, value)
    }

    pub(crate) fn check(&self, role: &str, level: CheckLevel) -> Result<(), String> {
        if level == CheckLevel::StatesAndSchemas { self.validator(role).map(drop) } else { Ok(()) }
    }

    /// Checks arguments, after mending the slips that have only one possible meaning.
    pub(crate) fn validate(
        &self,
        arguments: &mut Value,
        given_as: Arguments,
        services: &Services,
        charge: &mut Charge,
    ) -> Result<(), ToolError> {
        if !self.surely_fits(arguments) {
            self.validate_and_mend(arguments, given_as, services, charge)?;
        }
        if self.is_derived() {
            narrow_whole_numbers(arguments);
        }
        Ok(())
    }

    fn validate_and_mend(
        &self,
        arguments: &mut Value,
        given_as: Arguments,
        services: &Services,
        charge: &mut Charge,
    ) -> Result<(), ToolError> {
        let validator = self.require("input")?;
        let mut repairs = 0..MAX_REPAIRS;
        while let Err(violations) = validator.check(arguments) {
            let mut mended = false;
            for violation in violations.0.iter().filter(|violation| violation.wrong_type) {
                if let Some(Value::String(json)) = arguments.pointer(&violation.pointer) {
                    charge
                        .add(&services.budget, parsed_size(json.as_bytes()))
                        .map_err(RpcError::from)?;
                }
                mended |= self.mend(arguments, violation, given_as).is_some();
            }
            if !mended || repairs.next().is_none() {
                return Err(ToolError::invalid_arguments(violations));
            }
            services.limits.check_depth(arguments)?;
        }
        Ok(())
    }

    /// Decodes a string of JSON where the schema rules out a string, as models often send arrays
    /// and objects, and takes `null` for a field with a default to mean that it was left out.
    fn mend(&self, arguments: &mut Value, at: &Violation, given_as: Arguments) -> Option<()> {
        let value = arguments.pointer_mut(&at.pointer)?;
        if value.is_null() && self.is_derived() && at.declared {
            let (parent, field) = at.pointer.rsplit_once('/')?;
            return arguments.pointer_mut(parent)?.as_object_mut()?.remove(field).map(drop);
        }
        *value = match from_text(value.as_str()?)? {
            decoded @ (Value::Array(_) | Value::Object(_)) => decoded,
            decoded @ (Value::Number(_) | Value::Bool(_)) if given_as == Arguments::Strings => {
                decoded
            }
            _ => return None,
        };
        Some(())
    }
}

/// To JSON Schema `2.0` is an integer, and to serde it is not.
pub(crate) fn narrow_whole_numbers(value: &mut Value) {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Array(items) => items.iter_mut().for_each(narrow_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(narrow_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
