//! Enforcing schemas on arguments and results.

mod derive;

use std::sync::OnceLock;

pub(crate) use derive::{choices, for_input, for_output, publish};
use mcpbelt_core::internal::{
    DropNulls, Validator, is_costly_to_check, narrow_whole_numbers, value_count,
};
use mcpbelt_core::{JsonObject, RpcError};
use serde_json::Value;

use super::ToolError;
use crate::base::{Charge, Services, write_json};

/// About how long a value is in a schema's text, at the least.
const BYTES_PER_VALUE: usize = 8;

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
        let validator = compiled.map_err(|error| error.to_string())?;
        validator.check_patterns().map_err(|error| error.to_string())?;
        for unchecked in validator.unchecked_patterns() {
            tracing::warn!(
                "the pattern at {} of a schema cannot run in linear time, so it is not checked: {}",
                unchecked.pointer,
                unchecked.pattern
            );
        }
        Ok(validator)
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

    pub(crate) fn check(&self, role: &str, level: CheckLevel) -> Result<(), String> {
        // A build that has only plain schemas compiles them in microseconds, and should not start
        // with one that it cannot check.
        if level == CheckLevel::StatesAndSchemas || !Validator::IS_GENERAL {
            self.validator(role)?;
        }
        Ok(())
    }

    /// Checks arguments, after mending the slips that have only one possible meaning.
    pub(crate) fn validate(
        &self,
        arguments: &mut Value,
        services: &Services,
        charge: &mut Charge,
    ) -> Result<(), ToolError> {
        self.validate_and_mend(arguments, services, charge)?;
        if self.is_derived() {
            narrow_whole_numbers(arguments);
        }
        Ok(())
    }

    fn validate_and_mend(
        &self,
        arguments: &mut Value,
        services: &Services,
        charge: &mut Charge,
    ) -> Result<(), ToolError> {
        let validator = self.require("input")?;
        if validator.is_valid(arguments) {
            return Ok(());
        }
        // A derived type takes a field that was left out if it has a default, but not its `null`.
        let nulls = if self.is_derived() { DropNulls::Declared } else { DropNulls::Never };
        let reserve = |bytes| charge.add(&services.budget, bytes).map_err(RpcError::from);
        validator.mend(arguments, nulls, reserve)?;
        services.limits.check_depth(arguments)?;
        validator.check(arguments).map_err(ToolError::invalid_arguments)
    }
}
