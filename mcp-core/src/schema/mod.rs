//! Checking values against JSON Schemas, with messages that a model can act on.
//!
//! Most schemas are [plain], and are checked here. The others need the [general] validator, which
//! is the feature `validation`. Without that they do not compile, so no check is ever skipped.

mod cost;
#[cfg(feature = "validation")]
mod general;
mod numbers;
mod plain;
mod slip;
mod violation;

use std::collections::BTreeSet;

pub use cost::{is_costly_to_check, value_count};
#[cfg(feature = "validation")]
pub use general::{can_run_pattern, retain_patterns};
pub use numbers::narrow_whole_numbers;
use serde_json::Value;
pub use slip::DropNulls;
use slip::Slip;
pub use violation::{Violation, Violations};

/// How often a value is mended and checked again. Each time opens one level of strings.
const MAX_MENDS: usize = 8;

/// A compiled schema.
#[derive(Debug)]
pub struct Validator {
    rules: Box<dyn Rules>,
    unchecked: Vec<RemovedPattern>,
}

/// What either kind of schema compiles to. Of a value that is large or deep, only the first problem
/// is told.
trait Rules: std::fmt::Debug + Send + Sync {
    fn is_valid(&self, value: &Value) -> bool;

    fn violations(&self, value: &Value) -> Vec<Violation>;

    fn slips(&self, value: &Value, nulls: DropNulls) -> BTreeSet<Slip>;
}

/// What `format` is.
#[derive(Clone, Copy, PartialEq)]
enum Formats {
    Annotations,
    Rules,
}

/// A schema that cannot be compiled.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchema(String);

/// A pattern that was taken out of a schema.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemovedPattern {
    /// The schema that had it, as a JSON Pointer for people to read.
    pub pointer: String,
    /// The pattern.
    pub pattern: String,
}

impl Validator {
    /// Whether this build compiles every schema, and not only the plain ones.
    pub const IS_GENERAL: bool = cfg!(feature = "validation");

    /// Compiles a schema. `format` is only an annotation, as in 2020-12.
    pub fn new(schema: &Value) -> Result<Self, InvalidSchema> {
        Self::compile(schema, Formats::Annotations)
    }

    /// Compiles a form's schema, in which `format` is a rule.
    pub fn with_formats(schema: &Value) -> Result<Self, InvalidSchema> {
        Self::compile(schema, Formats::Rules)
    }

    fn compile(schema: &Value, formats: Formats) -> Result<Self, InvalidSchema> {
        match plain::Schema::compile(schema, formats) {
            Ok(plain) => Ok(Self { rules: Box::new(plain), unchecked: Vec::new() }),
            #[cfg(feature = "validation")]
            Err(_) => general::compile(schema, formats),
            #[cfg(not(feature = "validation"))]
            Err(keyword) => Err(InvalidSchema(format!(
                "its `{keyword}` needs the general validator; turn on the feature `validation`"
            ))),
        }
    }

    /// The schema's patterns that cannot be run. The rest of it is checked.
    pub fn unchecked_patterns(&self) -> &[RemovedPattern] {
        &self.unchecked
    }

    /// Fails for an unchecked pattern that no dialect can read, which is its author's mistake.
    pub fn check_patterns(&self) -> Result<(), InvalidSchema> {
        #[cfg(feature = "validation")]
        self.unchecked.iter().try_for_each(general::check_well_formed)?;
        Ok(())
    }

    /// Whether a value fits.
    pub fn is_valid(&self, value: &Value) -> bool {
        self.rules.is_valid(value)
    }

    /// Checks a value. Of one that is large or deep, only the first problem is told.
    pub fn check(&self, value: &Value) -> Result<(), Violations> {
        if self.is_valid(value) { Ok(()) } else { Err(Violations(self.rules.violations(value))) }
    }

    /// Mends what has only one possible meaning, in a value that does not fit. Where the schema
    /// rules out a string, one of JSON becomes that JSON, unless a number in it would be rounded.
    ///
    /// `reserve` is asked for the bytes that each such string takes once decoded. The value may
    /// still be wrong afterwards.
    pub fn mend<E>(
        &self,
        value: &mut Value,
        nulls: DropNulls,
        mut reserve: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        for _ in 0..MAX_MENDS {
            let mut has_changed = false;
            for slip in self.rules.slips(value, nulls) {
                has_changed |= slip.mend(value, &mut reserve)?;
            }
            if !has_changed || self.is_valid(value) {
                break;
            }
        }
        Ok(())
    }
}
