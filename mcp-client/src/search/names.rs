//! Recognises a query that is a tool's name, which no score may overrule.

use std::collections::HashMap;

use super::document::Document;

/// Each `TOOL` and `SERVER/TOOL` with its position, under its bare letters.
#[derive(Default)]
pub(super) struct Names(HashMap<String, Vec<(usize, String)>>);

/// How well a query names a tool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameMatch {
    Not,
    /// But for case and punctuation.
    Loosely,
    Exactly,
}

impl Names {
    pub fn insert(&mut self, tool: usize, Document { server, name, .. }: &Document) {
        for name in [name.clone(), format!("{server}/{name}")] {
            self.0.entry(letters(&name)).or_default().push((tool, name));
        }
    }

    /// `letters` are the query's [`letters`].
    pub fn find(&self, query: &str, letters: &str) -> impl Iterator<Item = (usize, NameMatch)> {
        self.0.get(letters).into_iter().flatten().map(move |(tool, name)| {
            (*tool, if name == query { NameMatch::Exactly } else { NameMatch::Loosely })
        })
    }
}

/// A name without any stays as it is, or every such name would be the same.
pub(super) fn letters(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    if name.contains(char::is_alphanumeric) { letters.collect() } else { name.into() }
}
