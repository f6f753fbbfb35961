//! `Mcp-Param-*`: the arguments that a tool's schema marks with `x-mcp-header`.

use http::{HeaderMap, HeaderName};
use serde_json::Value;

use super::{compare, decode, encode, single};
use crate::{JsonObject, RpcError, excerpt};

const ANNOTATION: &str = "x-mcp-header";

/// Bounds on one tool's annotations, far above what a server would take as headers.
const MAX_MIRRORS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

/// The largest integer that every JSON reader holds exactly.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// The arguments of one tool that are mirrored into headers.
#[derive(Debug, Clone, Default)]
pub struct ParamHeaders(Vec<Mirror>);

#[derive(Debug, Clone)]
struct Mirror {
    /// The header's name as the schema spells it, for messages.
    label: String,
    header: HeaderName,
    path: Vec<String>,
}

/// An `x-mcp-header` that breaks the specification's rules, which makes its whole tool invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("x-mcp-header {name} {problem}")]
pub struct InvalidAnnotation {
    name: String,
    problem: &'static str,
}

impl ParamHeaders {
    /// Finds the annotations in a tool's input schema.
    pub fn from_schema(schema: &JsonObject) -> Result<Self, InvalidAnnotation> {
        let mut found = Self::default();
        found.collect(schema, Some(Vec::new()))?;
        Ok(found)
    }

    /// `path` is `None` once the way from the root has left the chain of `properties`.
    fn collect(
        &mut self,
        schema: &JsonObject,
        path: Option<Vec<&str>>,
    ) -> Result<(), InvalidAnnotation> {
        if let Some(name) = schema.get(ANNOTATION) {
            self.add(name, schema, path.as_deref()).map_err(|problem| InvalidAnnotation {
                name: excerpt(&name.to_string(), 60).into_owned(),
                problem,
            })?;
        }
        for (keyword, value) in schema {
            match (keyword.as_str(), value) {
                // These hold data, in which the annotation's name means nothing.
                ("const" | "default" | "enum" | "examples", _) => {}
                (
                    "properties" | "patternProperties" | "dependentSchemas" | "dependencies"
                    | "$defs" | "definitions",
                    Value::Object(named),
                ) => {
                    for (name, child) in named {
                        let Some(child) = child.as_object() else { continue };
                        let path = path.as_deref().filter(|_| keyword == "properties");
                        self.collect(child, path.map(|path| [path, &[name]].concat()))?;
                    }
                }
                (_, Value::Object(child)) => self.collect(child, None)?,
                (_, Value::Array(children)) => {
                    for child in children.iter().filter_map(Value::as_object) {
                        self.collect(child, None)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Value,
        schema: &JsonObject,
        path: Option<&[&str]>,
    ) -> Result<(), &'static str> {
        let name =
            name.as_str().filter(|name| !name.is_empty()).ok_or("must be a non-empty string")?;
        let label = format!("Mcp-Param-{name}");
        let header = HeaderName::try_from(&label).map_err(|_| "is not a valid header name")?;
        let path = path
            .filter(|path| !path.is_empty())
            .ok_or("must be on a property that is reached through `properties` alone")?;
        let types = match schema.get("type") {
            Some(Value::Array(types)) => types.iter().filter(|kind| *kind != "null").collect(),
            single => Vec::from_iter(single),
        };
        let allowed =
            |kind: &&Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
        if types.is_empty() || !types.iter().all(allowed) {
            return Err("must be on a string, an integer or a boolean");
        }
        if self.0.len() >= MAX_MIRRORS || path.concat().len() > MAX_PATH_BYTES {
            return Err("is past the limit of 256 for a tool, or has a path of over 4 KiB");
        }
        if self.0.iter().any(|mirror| mirror.header == header) {
            return Err("is used twice; names are compared without regard to case");
        }
        self.0.push(Mirror {
            label,
            header,
            path: path.iter().map(|&key| key.to_owned()).collect(),
        });
        Ok(())
    }

    /// Adds a header for each mirrored argument that has a value.
    pub fn write(&self, arguments: &Value, headers: &mut HeaderMap) -> Result<(), RpcError> {
        for mirror in &self.0 {
            if let Some((text, _)) = mirror.read(arguments)? {
                headers.insert(&mirror.header, encode(&text));
            }
        }
        Ok(())
    }

    /// Checks that the headers say what the arguments say, no less and no more.
    pub fn check(&self, arguments: &Value, headers: &HeaderMap) -> Result<(), RpcError> {
        for mirror in &self.0 {
            let found = single(headers, &mirror.header)?.map(decode);
            match (mirror.read(arguments)?, found) {
                (None, None) => {}
                (None, Some(_)) => {
                    return Err(mirror.refuse("is sent, but the body has no such argument"));
                }
                // Integers are compared as numbers: `42.0` is `42`.
                (Some((_, Value::Number(number))), Some(Some(found)))
                    if found.parse().ok() == number.as_f64() => {}
                (Some((text, _)), found) => compare(&mirror.label, found, &text)?,
            }
        }
        Ok(())
    }
}

impl Mirror {
    /// The argument as a header spells it. One of another type is left to the schema to refuse.
    fn read<'a>(&self, arguments: &'a Value) -> Result<Option<(String, &'a Value)>, RpcError> {
        let mut value = arguments;
        for key in &self.path {
            // A server may later decode such a string, and find an argument that no proxy saw.
            if value.is_string() {
                return Err(self.refuse("cannot be read from inside a string. Send an object"));
            }
            value = &value[key];
        }
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Bool(flag) => flag.to_string(),
            Value::Number(number) => match number.as_f64() {
                Some(number) if number.abs() <= MAX_SAFE_INTEGER => number.to_string(),
                _ => return Err(self.refuse("cannot hold an integer beyond 2^53 - 1")),
            },
            _ => return Ok(None),
        };
        Ok(Some((text, value)))
    }

    fn refuse(&self, problem: &str) -> RpcError {
        let (label, argument) = (&self.label, self.path.join("."));
        RpcError::header_mismatch(format!("{label}, which mirrors `{argument}`, {problem}."))
    }
}
