//! Plain schemas: types, bounds, lengths, choices, lists and objects, and nothing that refers to
//! another schema or chooses between several. Those of most Rust types are plain.
//!
//! The general validator takes a millisecond to compile its first schema, and megabytes of code.

mod check;
mod compile;
mod explain;
#[cfg(all(test, feature = "validation"))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use check::Mismatch;
use serde_json::{Number, Value};

use super::{DropNulls, Rules, Slip, Violation, cost};

#[derive(Debug, Default)]
pub(super) struct Schema {
    /// Empty for any.
    types: Vec<Type>,
    /// It is the one branch of a union beside `null`.
    is_nullable: bool,
    /// The keyword that lists them, and the values.
    choices: Option<(&'static str, Vec<Value>)>,
    bounds: Vec<(Bound, Number)>,
    items: Option<Box<Self>>,
    properties: BTreeMap<String, Self>,
    required: Vec<String>,
    additional: Additional,
}

#[derive(Debug, Default)]
enum Additional {
    #[default]
    Any,
    Refused,
    Each(Box<Schema>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl Type {
    const ALL: [Self; 7] = {
        use Type::*;
        [Null, Boolean, Integer, Number, String, Array, Object]
    };

    fn name(self) -> &'static str {
        ["null", "boolean", "integer", "number", "string", "array", "object"][self as usize]
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// An integer counts as a number.
    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Bound {
    Minimum,
    Maximum,
    ExclusiveMinimum,
    ExclusiveMaximum,
    MinLength,
    MaxLength,
    MinItems,
    MaxItems,
}

impl Bound {
    const ALL: [Self; 8] = {
        use Bound::*;
        [
            Minimum,
            Maximum,
            ExclusiveMinimum,
            ExclusiveMaximum,
            MinLength,
            MaxLength,
            MinItems,
            MaxItems,
        ]
    };

    fn keyword(self) -> &'static str {
        match self {
            Self::Minimum => "minimum",
            Self::Maximum => "maximum",
            Self::ExclusiveMinimum => "exclusiveMinimum",
            Self::ExclusiveMaximum => "exclusiveMaximum",
            Self::MinLength => "minLength",
            Self::MaxLength => "maxLength",
            Self::MinItems => "minItems",
            Self::MaxItems => "maxItems",
        }
    }
}

impl Schema {
    fn mismatches(&self, value: &Value, mut each: impl FnMut(&Mismatch)) {
        let lists_all = cost::can_list_all(value, 1);
        let _ = self.check(value, None, &mut |mismatch| {
            each(mismatch);
            if lists_all { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }
}

impl Rules for Schema {
    fn is_valid(&self, value: &Value) -> bool {
        self.check(value, None, &mut |_| ControlFlow::Break(())).is_continue()
    }

    fn violations(&self, value: &Value) -> Vec<Violation> {
        let mut all = Vec::new();
        self.mismatches(value, |mismatch| all.push(mismatch.violation()));
        all
    }

    fn slips(&self, value: &Value, nulls: DropNulls) -> BTreeSet<Slip> {
        let mut all = BTreeSet::new();
        self.mismatches(value, |mismatch| all.extend(mismatch.slip(nulls)));
        all
    }
}
