//! Taking patterns out of a schema, so that it still admits all that it did.
//!
//! Under `not`, `if` or `oneOf`, a schema that admits more makes the whole admit less. So a rule
//! that turns on the outcome of such a pattern is loosened with it.

use std::collections::HashMap;
use std::fmt::Display;

use serde_json::{Map, Value, json};

use super::keywords::{MAPS, VALUES};
use crate::excerpt;
use crate::schema::RemovedPattern;

/// A reference is not followed. It counts as leading to a pattern that is taken out.
const REFERENCES: [&str; 3] = ["$dynamicRef", "$recursiveRef", "$ref"];

/// The keywords that decide what `unevaluatedProperties` and `unevaluatedItems` apply to.
const EVALUATORS: [&str; 9] = [
    "allOf",
    "anyOf",
    "contains",
    "dependentSchemas",
    "else",
    "if",
    "oneOf",
    "patternProperties",
    "then",
];

/// A schema with only the patterns that `keep` approves of, and the others. `None` if that is all.
pub fn retain_patterns(
    schema: &Value,
    keep: fn(&str) -> bool,
) -> Option<(Value, Vec<RemovedPattern>)> {
    let mut loosener = Loosener { keep, verdicts: HashMap::new(), removed: Vec::new() };
    let mut loosened = schema.clone();
    loosener.schema(&mut loosened, "");
    (!loosener.removed.is_empty()).then_some((loosened, loosener.removed))
}

struct Loosener {
    keep: fn(&str) -> bool,
    /// `keep` may compile the pattern, and schemas repeat theirs.
    verdicts: HashMap<String, bool>,
    removed: Vec<RemovedPattern>,
}

impl Loosener {
    /// Loosens a schema or a list of them, and tells whether it may now admit more.
    fn schema(&mut self, schema: &mut Value, pointer: &str) -> bool {
        match schema {
            Value::Array(schemas) => self.each(schemas.iter_mut().enumerate(), pointer),
            Value::Object(keywords) => self.keywords(keywords, pointer),
            _ => false,
        }
    }

    fn each<'s>(
        &mut self,
        schemas: impl Iterator<Item = (impl Display, &'s mut Value)>,
        pointer: &str,
    ) -> bool {
        let mut is_looser = false;
        for (step, schema) in schemas {
            is_looser |= self.schema(schema, &below(pointer, step));
        }
        is_looser
    }

    fn keywords(&mut self, keywords: &mut Map<String, Value>, pointer: &str) -> bool {
        let mut looser = Vec::new();
        for (keyword, value) in keywords.iter_mut() {
            let is_looser = match (keyword.as_str(), value) {
                ("pattern", Value::String(pattern)) => self.rejects(pattern, pointer),
                (keyword, _) if REFERENCES.contains(&keyword) => true,
                (keyword, _) if VALUES.contains(&keyword) => false,
                (keyword, Value::Object(named)) if MAPS.contains(&keyword) => {
                    self.each(named.iter_mut(), &below(pointer, keyword))
                }
                (keyword, value) => self.schema(value, &below(pointer, keyword)),
            };
            if is_looser {
                looser.push(keyword.clone());
            }
        }
        if self.pattern_properties(keywords, pointer) {
            looser.push("patternProperties".into());
        }
        for keyword in &looser {
            loosen_dependents(keywords, keyword);
        }
        !looser.is_empty()
    }

    /// The fields that a removed pattern would have matched become additional ones.
    fn pattern_properties(&mut self, keywords: &mut Map<String, Value>, pointer: &str) -> bool {
        let Some(Value::Object(by_pattern)) = keywords.get_mut("patternProperties") else {
            return false;
        };
        let mut orphans = Vec::new();
        by_pattern.retain(|pattern, schema| {
            let is_rejected = self.rejects(pattern, pointer);
            if is_rejected {
                orphans.push(schema.take());
            }
            !is_rejected
        });
        if orphans.is_empty() {
            return false;
        }
        if let Some(additional) = keywords.get_mut("additionalProperties") {
            if *additional != false {
                orphans.push(additional.take());
            }
            // Draft 4 has `true` for this keyword, but not as a branch.
            let is_open = orphans.contains(&Value::Bool(true));
            *additional = if is_open { true.into() } else { json!({"anyOf": orphans}) };
        }
        true
    }

    fn rejects(&mut self, pattern: &str, pointer: &str) -> bool {
        let keep = self.keep;
        let is_kept = *self.verdicts.entry(pattern.into()).or_insert_with(|| keep(pattern));
        if !is_kept {
            let pointer = if pointer.is_empty() { "/" } else { pointer };
            self.removed.push(RemovedPattern { pointer: pointer.into(), pattern: pattern.into() });
        }
        !is_kept
    }
}

/// Takes out the rules that would be stricter now that `keyword` admits more.
fn loosen_dependents(keywords: &mut Map<String, Value>, keyword: &str) {
    match keyword {
        // Without `if`, `then` and `else` mean nothing.
        "pattern" | "not" | "if" => _ = keywords.remove(keyword),
        "contains" => _ = keywords.remove("maxContains"),
        "oneOf" => {
            if let Some(branches) = keywords.remove(keyword) {
                keywords.entry("anyOf").or_insert(branches);
            }
        }
        _ => {}
    }
    if REFERENCES.contains(&keyword) || EVALUATORS.contains(&keyword) {
        keywords.remove("unevaluatedProperties");
        keywords.remove("unevaluatedItems");
    }
}

fn below(pointer: &str, step: impl Display) -> String {
    format!("{}/{}", excerpt(pointer, 200), excerpt(&step.to_string(), 100))
}
