//! Reading a schema as a plain one. What is malformed is not plain, so the general validator says why.

use serde_json::{Map, Value, json};

use super::{Additional, Bound, Schema, Type};
use crate::schema::{Formats, Rules};

/// Those in which the plain keywords mean the same.
const DIALECTS: [&str; 2] =
    ["https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"];

/// The keyword that keeps a schema from being plain.
type NotPlain<'s> = &'s str;

impl Schema {
    pub(in crate::schema) fn compile(
        schema: &Value,
        formats: Formats,
    ) -> Result<Self, NotPlain<'_>> {
        let keywords = match schema {
            Value::Bool(true) => return Ok(Self::default()),
            Value::Object(keywords) => keywords,
            _ => return Err("false"),
        };
        if let Some(inner) = beside_null(keywords) {
            let inner = Self::compile(inner, formats)?;
            let choices = inner.choices.map(|(_, values)| ("anyOf", values));
            return Ok(Self { is_nullable: true, choices, ..inner });
        }
        let mut compiled = Self::default();
        for (keyword, rule) in keywords.iter().filter(|(key, rule)| !is_annotation(key, rule)) {
            compiled.add(keyword, rule, formats)?;
        }
        let takes_text = compiled.types.is_empty() || compiled.types.contains(&Type::String);
        if formats == Formats::Rules && takes_text && keywords.contains_key("format") {
            return Err("format");
        }
        Ok(compiled)
    }

    fn add<'s>(
        &mut self,
        keyword: &'s str,
        rule: &'s Value,
        formats: Formats,
    ) -> Result<(), NotPlain<'s>> {
        match (keyword, rule) {
            ("format", Value::String(_)) => {}
            ("type", rule) => self.types = types(rule).ok_or(keyword)?,
            ("const" | "enum" | "anyOf" | "oneOf", rule) if self.choices.is_none() => {
                self.choices = Some(choices(keyword, rule, formats).ok_or(keyword)?);
            }
            ("items", each) => self.items = Some(Box::new(Self::compile(each, formats)?)),
            ("properties", Value::Object(properties)) => {
                for (name, schema) in properties {
                    self.properties.insert(name.clone(), Self::compile(schema, formats)?);
                }
            }
            ("required", Value::Array(names)) => {
                let texts = Vec::from_iter(names.iter().filter_map(Value::as_str));
                if texts.len() < names.len() || !are_distinct(texts.clone()) {
                    return Err(keyword);
                }
                self.required = texts.into_iter().map(Into::into).collect();
            }
            ("additionalProperties", Value::Bool(false)) => self.additional = Additional::Refused,
            ("additionalProperties", each) => {
                self.additional = Additional::Each(Box::new(Self::compile(each, formats)?));
            }
            (_, Value::Number(limit)) => {
                let bound = Bound::ALL.into_iter().find(|it| it.keyword() == keyword);
                let is_count = keyword.ends_with("Length") || keyword.ends_with("Items");
                let bound = bound.filter(|_| !is_count || limit.is_u64()).ok_or(keyword)?;
                self.bounds.push((bound, limit.clone()));
            }
            _ => return Err(keyword),
        }
        Ok(())
    }
}

fn is_annotation(keyword: &str, rule: &Value) -> bool {
    match keyword {
        "default" => true,
        "$comment" | "description" | "title" => rule.is_string(),
        "deprecated" | "readOnly" | "writeOnly" => rule.is_boolean(),
        "enumNames" | "examples" => rule.is_array(),
        "$schema" => DIALECTS.iter().any(|dialect| rule == dialect),
        _ => keyword.starts_with("x-"),
    }
}

/// The other branch, if all that a schema says is "this or null", as that of an `Option` does.
fn beside_null(keywords: &Map<String, Value>) -> Option<&Value> {
    let [first, second] = keywords.get("anyOf")?.as_array()?.as_slice() else { return None };
    let says_no_more =
        keywords.iter().all(|(key, rule)| key == "anyOf" || is_annotation(key, rule));
    (says_no_more && *second == json!({"type": "null"})).then_some(first)
}

fn types(rule: &Value) -> Option<Vec<Type>> {
    let names = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
    let mut types: Vec<_> =
        names.iter().map(|it| Type::named(it.as_str()?)).collect::<Option<_>>()?;
    types.sort_unstable();
    (!types.is_empty() && are_distinct(types.clone())).then_some(types)
}

/// The scalars that a rule lists. An enum whose variants have descriptions is a union of such lists.
fn choices(keyword: &str, rule: &Value, formats: Formats) -> Option<(&'static str, Vec<Value>)> {
    let of_branches = || {
        let mut all = Vec::new();
        for branch in rule.as_array()? {
            let branch = Schema::compile(branch, formats).ok().filter(|it| !it.is_nullable)?;
            let (_, listed) = branch.choices.as_ref()?;
            all.extend(listed.iter().filter(|choice| branch.is_valid(choice)).cloned());
        }
        Some(all)
    };
    let (keyword, values) = match keyword {
        "const" => ("const", vec![rule.clone()]),
        "enum" => ("enum", rule.as_array()?.clone()),
        "anyOf" => ("anyOf", of_branches()?),
        _ => {
            // What two branches list fits neither.
            let values = of_branches()?;
            let texts = values.iter().map(Value::as_str).collect::<Option<_>>()?;
            are_distinct(texts).then_some(("oneOf", values))?
        }
    };
    let are_scalars = values.iter().all(|it| !it.is_array() && !it.is_object());
    (are_scalars && !values.is_empty()).then_some((keyword, values))
}

fn are_distinct<T: Ord>(mut items: Vec<T>) -> bool {
    items.sort_unstable();
    items.windows(2).all(|pair| pair[0] != pair[1])
}
