//! The order in which a server has written a schema's fields. The client's parser sorts them.

use std::collections::HashMap;

use jsonc_parser::ast::{Object, Value};

/// Past this all are forgotten, since each question may be worded anew.
const KEPT: usize = 50_000;

/// A schema's key, and the key beside it that names its owner.
const PLACES: [(&str, &str); 2] = [("inputSchema", "name"), ("requestedSchema", "message")];

/// By a tool's or an event type's name, or by a question's message.
#[derive(Default)]
pub struct FieldOrders(HashMap<String, Vec<String>>);

impl FieldOrders {
    pub fn found_in(message: &str) -> Self {
        let mut found = Self::default();
        if !PLACES.iter().any(|(schema, _)| message.contains(schema)) {
            return found;
        }
        let parsed = jsonc_parser::parse_to_ast(message, &Default::default(), &Default::default());
        let root = parsed.ok().and_then(|parsed| parsed.value);
        let mut open = Vec::from_iter(&root);
        while let Some(value) = open.pop() {
            match value {
                Value::Array(array) => open.extend(&array.elements),
                Value::Object(object) => match order_in(object) {
                    Some((owner, fields)) => _ = found.0.insert(owner, fields),
                    None => open.extend(object.properties.iter().map(|member| &member.value)),
                },
                _ => {}
            }
        }
        found
    }

    pub fn extend(&mut self, more: Self) {
        if self.0.len() > KEPT && !more.0.is_empty() {
            self.0.clear();
        }
        self.0.extend(more.0);
    }

    pub fn of(&self, owner: &str) -> &[String] {
        self.0.get(owner).map_or(&[], Vec::as_slice)
    }
}

fn order_in(object: &Object) -> Option<(String, Vec<String>)> {
    PLACES.iter().find_map(|(schema, owner)| {
        let fields = &object.get_object(schema)?.get_object("properties")?.properties;
        let names = fields.iter().map(|field| field.name.as_str().to_owned());
        Some((object.get_string(owner)?.value.to_string(), names.collect()))
    })
}
