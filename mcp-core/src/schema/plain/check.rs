//! Finding where a value does not fit. Nothing is allocated for one that does.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use serde_json::{Number, Value};

use super::{Additional, Bound, Schema, Type};
use crate::schema::numbers::compare;

/// One rule that one part of a value breaks.
pub(super) struct Mismatch<'a> {
    pub(super) schema: &'a Schema,
    pub(super) value: &'a Value,
    /// `None` for the whole value.
    pub(super) path: Option<&'a Path<'a>>,
    pub(super) rule: Rule<'a>,
}

pub(super) enum Rule<'a> {
    Type,
    Choices(&'static str, &'a [Value]),
    Bound(Bound, &'a Number),
    Required(&'a str),
    NoOtherProperties,
}

pub(super) struct Path<'a> {
    pub(super) parent: Option<&'a Self>,
    pub(super) step: Step<'a>,
    pub(super) is_in_union: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Item(usize),
    /// A field that the schema names.
    Property(&'a str),
    Additional(&'a str),
}

impl Schema {
    /// Reports each mismatch, for as long as `report` goes on.
    pub(super) fn check(
        &self,
        value: &Value,
        path: Option<&Path>,
        report: &mut dyn FnMut(&Mismatch) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if self.is_nullable && value.is_null() {
            return ControlFlow::Continue(());
        }
        let mismatch = |rule| Mismatch { schema: self, value, path, rule };
        let is_in_union = self.is_nullable || path.is_some_and(|it| it.is_in_union);
        let below = |step| Path { parent: path, step, is_in_union };
        if !self.types.is_empty() && !self.types.iter().any(|it| it.admits(value)) {
            report(&mismatch(Rule::Type))?;
        }
        if let Some((keyword, choices)) = &self.choices
            && !choices.iter().any(|choice| are_equal(choice, value))
        {
            report(&mismatch(Rule::Choices(keyword, choices)))?;
        }
        for (bound, limit) in self.bounds.iter().filter(|(it, limit)| !it.admits(limit, value)) {
            report(&mismatch(Rule::Bound(*bound, limit)))?;
        }
        if let (Some(each), Value::Array(items)) = (&self.items, value) {
            for (index, item) in items.iter().enumerate() {
                each.check(item, Some(&below(Step::Item(index))), report)?;
            }
        }
        let Value::Object(fields) = value else { return ControlFlow::Continue(()) };
        for name in self.required.iter().filter(|name| !fields.contains_key(*name)) {
            report(&mismatch(Rule::Required(name)))?;
        }
        let mut has_others = false;
        for (name, field) in fields {
            match (self.properties.get(name), &self.additional) {
                (Some(own), _) => own.check(field, Some(&below(Step::Property(name))), report)?,
                (None, Additional::Each(each)) => {
                    each.check(field, Some(&below(Step::Additional(name))), report)?;
                }
                (None, Additional::Refused) => has_others = true,
                (None, Additional::Any) => {}
            }
        }
        if has_others {
            report(&mismatch(Rule::NoOtherProperties))?;
        }
        ControlFlow::Continue(())
    }
}

impl Type {
    fn admits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Integer, Value::Number(number)) => {
                number.as_f64().is_some_and(|number| number.fract() == 0.0)
            }
            _ => self == Self::of(value),
        }
    }
}

impl Bound {
    fn admits(self, limit: &Number, value: &Value) -> bool {
        use Bound::*;
        let order = match (self, value) {
            (Minimum | Maximum | ExclusiveMinimum | ExclusiveMaximum, Value::Number(number)) => {
                compare(number, limit)
            }
            (MinLength | MaxLength, Value::String(text)) => count(text.chars().count(), limit),
            (MinItems | MaxItems, Value::Array(items)) => count(items.len(), limit),
            _ => return true,
        };
        order.is_some_and(match self {
            Minimum | MinLength | MinItems => Ordering::is_ge,
            Maximum | MaxLength | MaxItems => Ordering::is_le,
            ExclusiveMinimum => Ordering::is_gt,
            ExclusiveMaximum => Ordering::is_lt,
        })
    }
}

fn count(count: usize, limit: &Number) -> Option<Ordering> {
    Some((count as u64).cmp(&limit.as_u64()?))
}

/// To JSON Schema `1` and `1.0` are the same.
fn are_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => {
            compare(left, right) == Some(Ordering::Equal)
        }
        _ => left == right,
    }
}
