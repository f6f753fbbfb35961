//! Keeping the explanation of a value that fits no branch of a union cheap.
//!
//! The validator makes an error for every branch of every union. For a union that refers to itself,
//! that doubles with each level of a value of a few hundred bytes.

use serde_json::{Value, json};

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

/// Puts each union inside a double `not`. That means the same, but fails with a single error.
///
/// Returns the most branches with a reference that any union has, or `None` if there is no union.
pub(super) fn wrap(schema: &mut Value) -> Option<usize> {
    let fields = match schema {
        Value::Array(items) => return items.iter_mut().filter_map(wrap).max(),
        Value::Object(fields) => fields,
        _ => return None,
    };
    let mut fan_out = fields.values_mut().filter_map(wrap).max();
    for union in UNIONS {
        let Some(Value::Array(branches)) = fields.get(union) else { continue };
        fan_out = fan_out.max(Some(branches.iter().filter(|it| has_reference(it)).count().max(1)));
        let wrapped = json!({"not": {"not": {union: fields.remove(union)}}});
        if let Value::Array(rules) = fields.entry("allOf").or_insert_with(|| json!([])) {
            rules.push(wrapped);
        }
    }
    fan_out
}

/// The kind of union, if this is what [`wrap`] put under the outer `not`.
pub(super) fn wrapped_kind(schema: &Value) -> Option<&'static str> {
    UNIONS.into_iter().find(|union| schema["not"].get(union).is_some())
}

fn has_reference(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(has_reference),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            matches!(key.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef") || has_reference(field)
        }),
        _ => false,
    }
}
