//! Any schema, by the `jsonschema` crate.
//!
//! It is read in the dialect that its `$schema` names: 2020-12 by default, 2019-09, draft 7, 6 or 4.
//! A `$ref` is never fetched, and patterns run in linear time, so one with look-around or a
//! back-reference goes unchecked. OpenAPI's `nullable: true` admits null in every dialect.

mod engine;
mod keywords;
mod nullable;
mod patterns;
mod slips;
mod unions;
mod violations;

use std::collections::BTreeSet;
use std::sync::OnceLock;

pub use engine::can_run_pattern;
pub(super) use engine::check_well_formed;
use jsonschema::ValidationError;
pub use patterns::retain_patterns;
use serde_json::Value;

use super::{DropNulls, Formats, InvalidSchema, Rules, Slip, Validator, Violation, cost};

#[derive(Debug)]
struct Schema {
    whole: jsonschema::Validator,
    /// For a schema with unions, the source and the compiled form of [`unions::wrap`].
    wrapped: Option<(Value, OnceLock<Option<jsonschema::Validator>>)>,
    fan_out: usize,
}

pub(super) fn compile(schema: &Value, formats: Formats) -> Result<Validator, InvalidSchema> {
    let with_patterns = |keep| {
        let (loosened, unchecked) = retain_patterns(schema, keep).unzip();
        let rules = Schema::compile(loosened.as_ref().unwrap_or(schema), formats)?;
        Ok(Validator { rules: Box::new(rules), unchecked: unchecked.unwrap_or_default() })
    };
    // Only compiling a pattern shows that it is too large, and few are.
    with_patterns(engine::is_regular).or_else(|_: InvalidSchema| with_patterns(can_run_pattern))
}

impl Schema {
    fn compile(schema: &Value, formats: Formats) -> Result<Self, InvalidSchema> {
        let mut source = nullable::expand(schema);
        engine::set_formats(&mut source, formats);
        let whole = engine::compile(&source)?;
        let fan_out = unions::wrap(&mut source);
        let wrapped = fan_out.map(|_| (source, OnceLock::new()));
        Ok(Self { whole, wrapped, fan_out: fan_out.unwrap_or(1) })
    }

    fn errors<'v>(&'v self, value: &'v Value) -> Vec<ValidationError<'v>> {
        if cost::can_list_all(value, self.fan_out) {
            return self.whole.iter_errors(value).collect();
        }
        let cheap = match &self.wrapped {
            Some((source, compiled)) => {
                compiled.get_or_init(|| engine::compile(source).ok()).as_ref()
            }
            None => Some(&self.whole),
        };
        Vec::from_iter(cheap.and_then(|validator| validator.validate(value).err()))
    }
}

impl Rules for Schema {
    fn is_valid(&self, value: &Value) -> bool {
        self.whole.is_valid(value)
    }

    fn violations(&self, value: &Value) -> Vec<Violation> {
        self.errors(value).iter().map(violations::explain).collect()
    }

    fn slips(&self, value: &Value, nulls: DropNulls) -> BTreeSet<Slip> {
        let errors = self.errors(value);
        errors.iter().filter_map(|error| slips::behind(error, nulls)).flatten().collect()
    }
}
