//! The part of a tool that is searched. However large the tool, this is small.

use std::collections::VecDeque;

use mcpbelt_core::{JsonObject, Tool};
use serde_json::Value;

/// How much is read of a description, of the parameters' names, and of their descriptions.
const FIELD_BYTES: usize = 4096;
/// How many of a schema's subschemas are read, the outermost first.
const SUBSCHEMAS: usize = 256;

pub(super) struct Document {
    pub server: String,
    pub name: String,
    pub title: String,
    pub description: String,
    /// The parameters' names.
    pub parameters: String,
    /// The parameters' descriptions and choices.
    pub hints: String,
}

impl Document {
    pub fn new(tool: &(&str, &Tool)) -> Self {
        let mut document = Self::without_schema(tool);
        document.read_schema(&tool.1.input_schema);
        document
    }

    pub fn without_schema(&(server, tool): &(&str, &Tool)) -> Self {
        let title = tool.title.as_deref().or_else(|| tool.annotations.as_ref()?.title.as_deref());
        let field = |text: Option<&str>| clip(text.unwrap_or_default().trim(), FIELD_BYTES).into();
        Self {
            server: field(Some(server)),
            name: field(Some(&tool.name)),
            title: field(title),
            description: field(tool.description.as_deref()),
            parameters: String::new(),
            hints: String::new(),
        }
    }

    /// The description's first sentence, which says what the tool does, and the rest, which often
    /// says what other tools do.
    pub fn summary_and_details(&self) -> (&str, &str) {
        let text = &self.description;
        let end = text.char_indices().find(|&(at, c)| match c {
            '.' | '!' | '?' => text[at + 1..].starts_with(char::is_whitespace),
            _ => matches!(c, '\n' | '。' | '！' | '？'),
        });
        text.split_at(end.map_or(text.len(), |(at, _)| at))
    }

    /// The schema need not be valid. A `$ref` is not followed: `$defs` are read where they stand.
    fn read_schema(&mut self, root: &JsonObject) {
        let mut queue = VecDeque::from([root]);
        for _ in 0..SUBSCHEMAS {
            let Some(schema) = queue.pop_front() else { break };
            let object = |key| schema.get(key).and_then(Value::as_object).into_iter().flatten();
            let one_or_many = |key| match schema.get(key) {
                Some(Value::Array(many)) => many.as_slice(),
                one => one.map_or(&[][..], std::slice::from_ref),
            };

            append(&mut self.parameters, object("properties").map(|(name, _)| name.as_str()));
            let hints = ["description", "enum"].into_iter().flat_map(one_or_many);
            append(&mut self.hints, hints.filter_map(Value::as_str));

            let named = ["properties", "$defs", "definitions"].into_iter().flat_map(object);
            let unnamed = ["items", "anyOf", "oneOf", "allOf"].into_iter().flat_map(one_or_many);
            let inner = named.map(|(_, schema)| schema).chain(unnamed);
            queue.extend(inner.filter_map(Value::as_object).take(SUBSCHEMAS - queue.len()));
        }
    }
}

fn append<'t>(field: &mut String, texts: impl Iterator<Item = &'t str>) {
    for text in texts {
        let Some(room) = FIELD_BYTES.checked_sub(field.len()) else { break };
        field.extend([clip(text, room), " "]);
    }
}

pub(super) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
