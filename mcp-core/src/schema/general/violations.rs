//! The validator's errors, in words that help.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use super::unions;
use crate::schema::violation::{MAX_LISTED, Violation, not_one_of, shown};

pub(super) fn explain(error: &ValidationError<'_>) -> Violation {
    let shown = shown(error.instance());
    let mut problem = error.masked_with(&shown).to_string();
    if let Some(values) = choices(error).filter(|values| !values.is_empty()) {
        // The validator's own message names only the first few.
        problem = not_one_of(&shown, values);
    } else if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        // "Not valid under any of the schemas" helps nobody: say what each one wanted.
        let reasons = context.iter().filter_map(|branch| branch.first()).take(MAX_LISTED);
        let reasons: Vec<_> = reasons.map(|reason| explain(reason).problem).collect();
        problem = format!("no alternative fits: {}", reasons.join("; or "));
    }
    let mut rule = error.kind().keyword();
    if let Kind::Not { schema } = error.kind()
        && let Some(union) = unions::wrapped_kind(schema)
    {
        (problem, rule) = ("it fits none of the alternatives".into(), union);
    }
    Violation::new(error.instance_path().to_string(), rule, &problem)
}

/// The values that would have done, but for null, where the schema lists them all. An enum whose
/// variants have descriptions is a union of constants.
fn choices<'e>(error: &'e ValidationError<'_>) -> Option<Vec<&'e Value>> {
    let values = match error.kind() {
        Kind::Enum { options } => Vec::from_iter(options.as_array()?),
        Kind::Constant { expected_value } => vec![&**expected_value],
        Kind::Type { kind: TypeKind::Single(JsonType::Null) } => Vec::new(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let of_branch = |branch: &'e Vec<ValidationError<'_>>| {
                branch
                    .iter()
                    .filter(|it| it.instance_path() == error.instance_path())
                    .find_map(choices)
            };
            context.iter().map(of_branch).collect::<Option<Vec<_>>>()?.concat()
        }
        _ => return None,
    };
    Some(values.into_iter().filter(|value| !value.is_null()).collect())
}
