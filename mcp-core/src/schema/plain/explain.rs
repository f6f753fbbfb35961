//! A mismatch as a violation, worded as the general validator's are, or as a slip.

use std::iter;

use serde_json::{Number, Value};

use super::check::{Mismatch, Rule, Step};
use super::{Bound, Type};
use crate::schema::slip::{DropNulls, Slip, spelled_type};
use crate::schema::violation::{Violation, not_one_of, shown};

impl Mismatch<'_> {
    fn pointer(&self) -> String {
        let steps = Vec::from_iter(iter::successors(self.path, |path| path.parent));
        let written = steps.iter().rev().map(|path| match path.step {
            Step::Item(index) => format!("/{index}"),
            Step::Property(name) | Step::Additional(name) => {
                format!("/{}", name.replace('~', "~0").replace('/', "~1"))
            }
        });
        written.collect()
    }

    pub(super) fn violation(&self) -> Violation {
        let shown = shown(self.value);
        let (rule, problem) = match self.rule {
            Rule::Type => {
                let types = Vec::from_iter(self.schema.types.iter().map(|it| it.name()));
                let (plural, types) = (plural(types.len() == 1), types.join(r#"", ""#));
                ("type", format!(r#"{shown} is not of type{plural} "{types}""#))
            }
            Rule::Choices(keyword, values) => {
                let listed = values.iter().filter(|value| values.len() == 1 || !value.is_null());
                (keyword, not_one_of(&shown, listed))
            }
            Rule::Bound(bound, limit) => {
                (bound.keyword(), format!("{shown} {}", past(bound, limit)))
            }
            Rule::Required(name) => {
                ("required", format!("{} is a required property", Value::from(name)))
            }
            Rule::NoOtherProperties => ("additionalProperties", self.unexpected_properties()),
        };
        Violation::new(self.pointer(), rule, &problem)
    }

    fn unexpected_properties(&self) -> String {
        let names = self.value.as_object().into_iter().flat_map(|fields| fields.keys());
        let others = names.filter(|name| !self.schema.properties.contains_key(*name));
        let others = Vec::from_iter(others.take(100).map(String::as_str));
        let (names, verb) = (others.join("', '"), if others.len() == 1 { "was" } else { "were" });
        format!("Additional properties are not allowed ('{names}' {verb} unexpected)")
    }

    pub(super) fn slip(&self, nulls: DropNulls) -> Option<Slip> {
        match self.value {
            Value::String(text) => {
                let meant = Type::named(spelled_type(text)?)?;
                (!self.allows(Type::String) && self.allows(meant))
                    .then(|| Slip::Quoted(self.pointer()))
            }
            Value::Null => {
                let path = self.path?;
                let may_drop = match path.step {
                    Step::Property(_) => nulls >= DropNulls::Declared,
                    Step::Additional(_) => nulls == DropNulls::Always && !path.is_in_union,
                    Step::Item(_) => false,
                };
                (may_drop && !self.allows(Type::Null)).then(|| Slip::Null(self.pointer()))
            }
            _ => None,
        }
    }

    /// Whether the rule that is broken takes some value of this type.
    fn allows(&self, kind: Type) -> bool {
        let is_allowed = match self.rule {
            Rule::Type => {
                let has = |kind| self.schema.types.contains(&kind);
                has(kind) || kind == Type::Number && has(Type::Integer)
            }
            Rule::Choices(_, values) => values.iter().any(|value| Type::of(value) == kind),
            _ => true,
        };
        is_allowed || kind == Type::Null && self.schema.is_nullable
    }
}

fn past(bound: Bound, limit: &Number) -> String {
    let s = plural(limit.as_u64() == Some(1));
    match bound {
        Bound::Minimum => format!("is less than the minimum of {limit}"),
        Bound::Maximum => format!("is greater than the maximum of {limit}"),
        Bound::ExclusiveMinimum => format!("is less than or equal to the minimum of {limit}"),
        Bound::ExclusiveMaximum => format!("is greater than or equal to the maximum of {limit}"),
        Bound::MinLength => format!("is shorter than {limit} character{s}"),
        Bound::MaxLength => format!("is longer than {limit} character{s}"),
        Bound::MinItems => format!("has less than {limit} item{s}"),
        Bound::MaxItems => format!("has more than {limit} item{s}"),
    }
}

fn plural(is_one: bool) -> &'static str {
    if is_one { "" } else { "s" }
}
