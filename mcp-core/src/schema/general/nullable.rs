//! OpenAPI 3.0's `nullable: true`, said in JSON Schema.
//!
//! OpenAPI lets it widen only `type`, but people also write it beside `enum`, `$ref` and `allOf`,
//! and mean the same. So a schema that has it admits null, whatever else it says.

use serde_json::{Map, Value, json};

use super::keywords::{MAPS, VALUES};

/// Keywords that apply other schemas to the value itself, and so may refuse a null.
const APPLICATORS: [&str; 10] = [
    "$dynamicRef",
    "$recursiveRef",
    "$ref",
    "allOf",
    "anyOf",
    "else",
    "if",
    "not",
    "oneOf",
    "then",
];

/// A copy of a schema that admits null wherever the original says `nullable: true`.
pub(super) fn expand(root: &Value) -> Value {
    let dialect = root["$schema"].as_str().unwrap_or_default();
    let has_else = !dialect.contains("draft-04") && !dialect.contains("draft-06");
    let mut expanded = root.clone();
    Expander { root, has_else }.schema(&mut expanded);
    expanded
}

struct Expander<'s> {
    root: &'s Value,
    /// `else` reports what is wrong within a value, where a union only says that nothing fits.
    has_else: bool,
}

impl Expander<'_> {
    fn schema(&self, schema: &mut Value) {
        let keywords = match schema {
            Value::Array(schemas) => return schemas.iter_mut().for_each(|it| self.schema(it)),
            Value::Object(keywords) => keywords,
            _ => return,
        };
        let skips_applicators = null_skips_applicators(keywords);
        for (keyword, value) in keywords.iter_mut() {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => *reference = self.moved(reference),
                (keyword, _) if VALUES.contains(&keyword) => {}
                (keyword, Value::Object(named)) if MAPS.contains(&keyword) => {
                    named.values_mut().for_each(|it| self.schema(it));
                }
                (_, value) => self.schema(value),
            }
        }
        if is_nullable(keywords) {
            list_null(keywords);
        }
        if skips_applicators {
            self.guard_applicators(keywords);
        }
    }

    fn guard_applicators(&self, keywords: &mut Map<String, Value>) {
        let moved = Map::from_iter(APPLICATORS.iter().filter_map(|it| keywords.remove_entry(*it)));
        if moved.is_empty() {
            return;
        }
        let only_null = json!({"type": "null"});
        if self.has_else {
            keywords.extend([("if".into(), only_null), ("else".into(), moved.into())]);
        } else {
            keywords.insert("anyOf".into(), json!([moved, only_null]));
        }
    }

    /// Where a reference's target is once the applicators on the way to it are guarded.
    fn moved(&self, reference: &str) -> String {
        let Some(pointer) = reference.strip_prefix("#/") else { return reference.into() };
        let (mut moved, mut at) = (String::from("#"), self.root);
        for segment in pointer.split('/') {
            if APPLICATORS.contains(&segment) && at.as_object().is_some_and(null_skips_applicators)
            {
                moved += if self.has_else { "/else" } else { "/anyOf/0" };
            }
            let step = format!("/{segment}");
            at = at.pointer(&step).unwrap_or_default();
            moved += &step;
        }
        moved
    }
}

fn is_nullable(keywords: &Map<String, Value>) -> bool {
    keywords.get("nullable").is_some_and(|it| it == true)
}

/// A `oneOf` would refuse a null for fitting two of its nullable branches.
fn null_skips_applicators(keywords: &Map<String, Value>) -> bool {
    let branches = keywords.get("oneOf").and_then(Value::as_array);
    is_nullable(keywords) || branches.is_some_and(|all| all.iter().any(|it| it["nullable"] == true))
}

/// Adds null to the types and the values that a schema lists.
fn list_null(keywords: &mut Map<String, Value>) {
    if let Some(only) = keywords.remove("const") {
        keywords.insert("enum".into(), json!([only]));
    }
    if let Some(kind) = keywords.get_mut("type").filter(|it| it.is_string()) {
        *kind = json!([kind.take()]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(listed)) = keywords.get_mut(keyword)
            && !listed.contains(&null)
        {
            listed.push(null);
        }
    }
}
