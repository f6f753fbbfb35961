//! Compiling with `jsonschema`, safely, and without its options.
//!
//! Its `ValidationOptions::build` is generic, so a crate that calls it compiles the whole validator
//! again, beside the copy that `jsonschema` has for itself: 3 MB, and half a minute. `validator_for`
//! uses that copy, but with the defaults. So what the options would say is done to the schema first.

use fancy_regex::{Assertion, Expr};
use jsonschema::{Draft, Registry};
use serde_json::{Value, json};

use super::keywords::{MAPS, VALUES};
use crate::excerpt;
use crate::schema::{Formats, InvalidSchema, RemovedPattern};

/// The last dialect in which `format` is a rule.
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

/// Its patterns have to be [regular](is_regular).
pub(super) fn compile(schema: &Value) -> Result<jsonschema::Validator, InvalidSchema> {
    let invalid = |path: &str, problem: String| {
        let problem = excerpt(&problem, 300);
        InvalidSchema(match path {
            "" => problem.into_owned(),
            path => format!("at {path}: {problem}"),
        })
    };
    resolve_offline(schema).map_err(|error| invalid("", error.to_string()))?;
    jsonschema::validator_for(schema)
        .map_err(|error| invalid(error.instance_path().as_str(), error.to_string()))
}

/// Fails for a schema that refers to another document. `validator_for` would fetch that, if any crate
/// in the build has turned on `jsonschema`'s default features.
fn resolve_offline(schema: &Value) -> Result<(), jsonschema::ReferencingError> {
    let draft = Draft::default().detect(schema);
    let resource = draft.create_resource_ref(schema);
    let base = resource.id().unwrap_or("json-schema:///").to_owned();
    Registry::new().add(base, resource)?.draft(draft).prepare().map(drop)
}

/// Left alone, `format` is a rule up to draft 7, and an annotation after that.
pub(super) fn set_formats(schema: &mut Value, formats: Formats) {
    match (formats, schema) {
        (Formats::Annotations, schema) => remove_formats(schema),
        (Formats::Rules, Value::Object(form)) => _ = form.insert("$schema".into(), DRAFT_7.into()),
        (Formats::Rules, _) => {}
    }
}

fn remove_formats(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(remove_formats),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    keywords.retain(|keyword, value| !(keyword == "format" && value.is_string()));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (keyword, _) if VALUES.contains(&keyword) => {}
            (keyword, Value::Object(named)) if MAPS.contains(&keyword) => {
                named.values_mut().for_each(remove_formats);
            }
            (_, value) => remove_formats(value),
        }
    }
}

/// Whether the validator's engine hands all of a pattern to a finite automaton. Otherwise it would
/// backtrack.
pub(super) fn is_regular(pattern: &str) -> bool {
    let backtracks = |part: &Expr| {
        use Assertion::{EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary};
        !matches!(
            part,
            Expr::Empty
                | Expr::Any { .. }
                | Expr::Literal { .. }
                | Expr::Delegate { .. }
                | Expr::Concat(_)
                | Expr::Alt(_)
                | Expr::Group(_)
                | Expr::Repeat { .. }
                | Expr::Assertion(StartText | EndText | StartLine { .. } | EndLine { .. })
                | Expr::Assertion(WordBoundary | NotWordBoundary)
        )
    };
    let Ok(translated) = jsonschema_regex::to_rust_regex(pattern) else { return false };
    Expr::parse_tree(&translated).is_ok_and(|tree| !tree.expr.has_descendant_or_self(backtracks))
}

/// Whether a pattern can be run in linear time.
pub fn can_run_pattern(pattern: &str) -> bool {
    is_regular(pattern) && compile(&json!({"pattern": pattern})).is_ok()
}

pub(in crate::schema) fn check_well_formed(
    RemovedPattern { pointer, pattern }: &RemovedPattern,
) -> Result<(), InvalidSchema> {
    if is_well_formed(pattern) {
        return Ok(());
    }
    let pattern = Value::from(excerpt(pattern, 100));
    Err(InvalidSchema(format!("at {pointer}: {pattern} is not a regular expression")))
}

/// Whether JavaScript would read a pattern. Without the `u` flag it takes nearly any escape, class
/// or brace, so each of those counts as a plain letter here.
fn is_well_formed(pattern: &str) -> bool {
    let (mut outline, mut rest) = (String::new(), pattern.chars());
    let mut in_class = false;
    while let Some(next) = rest.next() {
        match next {
            '\\' if rest.next().is_none() => return false,
            '[' => in_class = true,
            ']' if in_class => {
                in_class = false;
                outline.push('a');
            }
            _ if in_class => {}
            '\\' | ']' | '{' | '}' => outline.push('a'),
            _ => outline.push(next),
        }
    }
    !in_class && jsonschema_regex::is_valid_ecma_regex(&outline)
}
