//! Reading slips from the validator's own errors, so that references, conditions and every dialect
//! work as they do in a check, and a value that the schema takes is never touched.

use std::collections::BTreeSet;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, JsonTypeSet, ValidationError};
use serde_json::Value;

use crate::schema::slip::{DropNulls, Slip, spelled_type};

/// The slips that account for an error, or `None` if something else is wrong too.
pub(super) fn behind(error: &ValidationError<'_>, nulls: DropNulls) -> Option<BTreeSet<Slip>> {
    let pointer = || error.instance_path().to_string();
    let slip = match error.instance().as_ref() {
        Value::String(text) => {
            let allowed = allowed_types(error);
            let is_quoted = !allowed.contains(JsonType::String)
                && allowed.contains(spelled_type(text)?.parse().ok()?);
            is_quoted.then(|| Slip::Quoted(pointer()))?
        }
        Value::Null => {
            let may_drop = match nulls {
                DropNulls::Never => false,
                DropNulls::Declared => is_declared(error),
                DropNulls::Always => true,
            };
            let is_left_out = may_drop && !allowed_types(error).contains(JsonType::Null);
            is_left_out.then(|| Slip::Null(pointer()))?
        }
        _ => return in_nearest_branch(branches(error)?, nulls.min(DropNulls::Declared)),
    };
    Some([slip].into())
}

/// The slips of the branch that needs the fewest, unless another would need different ones.
fn in_nearest_branch(
    branches: &[Vec<ValidationError<'_>>],
    nulls: DropNulls,
) -> Option<BTreeSet<Slip>> {
    let slips_of = |errors: &Vec<ValidationError<'_>>| {
        let each = errors.iter().map(|error| behind(error, nulls));
        Some(BTreeSet::from_iter(each.collect::<Option<Vec<_>>>()?.into_iter().flatten()))
    };
    let mut candidates = Vec::from_iter(branches.iter().filter_map(slips_of));
    let nearest = (0..candidates.len()).min_by_key(|&at| candidates[at].len())?;
    let nearest = candidates.swap_remove(nearest);
    candidates.iter().all(|other| nearest.is_subset(other)).then_some(nearest)
}

fn branches<'e>(error: &'e ValidationError<'_>) -> Option<&'e [Vec<ValidationError<'static>>]> {
    match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => Some(context),
        _ => None,
    }
}

/// The types of which the rule that a scalar broke takes some value. An integer counts as a number.
fn allowed_types(error: &ValidationError<'_>) -> JsonTypeSet {
    let types = match error.kind() {
        Kind::Type { kind: TypeKind::Single(only) } => (*only).into(),
        Kind::Type { kind: TypeKind::Multiple(several) } => *several,
        Kind::Constant { expected_value } => JsonType::from(&**expected_value).into(),
        Kind::Enum { options } => {
            let options = options.as_array().into_iter().flatten();
            options.map(JsonType::from).fold(JsonTypeSet::empty(), JsonTypeSet::insert)
        }
        Kind::FalseSchema => JsonTypeSet::empty(),
        // As zod writes `undefined`.
        Kind::Not { schema } if schema.as_object().is_some_and(|it| it.is_empty()) => {
            JsonTypeSet::empty()
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let of_branch = |errors: &Vec<ValidationError<'_>>| {
                errors.iter().map(allowed_types).fold(JsonTypeSet::all(), JsonTypeSet::intersect)
            };
            context.iter().map(of_branch).fold(JsonTypeSet::empty(), JsonTypeSet::union)
        }
        _ => JsonTypeSet::all(),
    };
    if types.contains(JsonType::Integer) { types.insert(JsonType::Number) } else { types }
}

fn is_declared(error: &ValidationError<'_>) -> bool {
    let keywords = error.evaluation_path().as_str().rsplit('/');
    keywords.skip(1).skip_while(|keyword| *keyword == "$ref").nth(1) == Some("properties")
}
