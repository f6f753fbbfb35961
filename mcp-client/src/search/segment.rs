//! One server's tools, cut into terms. Nothing here depends on another server, so it is made once
//! and serves every index that has the server.

use std::collections::HashMap;

use mcpbelt_core::Tool;

use super::document::Document;
use super::names::Names;
use super::vocabulary::stem;
use super::words;

pub(super) const FIELDS: usize = 7;
pub(super) const NAME: usize = 0;
/// In the order of [`fields`].
pub(super) const WEIGHTS: [f32; FIELDS] = [3.0, 4.0, 1.75, 1.75, 0.35, 0.75, 0.35];

fn fields(document: &Document) -> [&str; FIELDS] {
    let Document { name, server, title, parameters, hints, .. } = document;
    let (summary, details) = document.summary_and_details();
    [name, server, title, summary, details, parameters, hints]
}

pub(crate) struct Segment {
    pub(super) names: Names,
    /// Each word as it is spelled, and its place in `terms`.
    pub(super) words: Vec<(Box<str>, usize)>,
    pub(super) terms: Vec<Postings>,
    /// How many words each field of each tool has.
    pub(super) lengths: Vec<[u16; FIELDS]>,
}

/// Where one stem is used.
pub(super) struct Postings {
    pub(super) stem: Box<str>,
    /// In the order of the tools.
    pub(super) all: Vec<Posting>,
    /// How many tools that is.
    pub(super) tools: usize,
}

/// How often a stem stands in one field of one tool.
pub(super) struct Posting {
    pub(super) tool: u32,
    pub(super) field: u8,
    pub(super) count: u16,
}

impl Segment {
    pub(crate) fn new(tools: &[(&str, &Tool)]) -> Self {
        let (mut names, mut lengths) = (Names::default(), Vec::with_capacity(tools.len()));
        let (mut terms, mut by_word, mut by_stem) = (Vec::new(), HashMap::new(), HashMap::new());
        for (document, tool) in tools.iter().map(Document::new).zip(0..) {
            names.insert(tool as usize, &document);
            let mut length = [0u16; FIELDS];
            for (text, field) in fields(&document).into_iter().zip(0u8..) {
                words::split(text, |word| {
                    let term = by_word.get(word).copied().unwrap_or_else(|| {
                        let term = *by_stem.entry(Box::<str>::from(stem(word))).or_insert_with_key(
                            |stem| {
                                terms.push(Postings {
                                    stem: stem.clone(),
                                    all: Vec::new(),
                                    tools: 0,
                                });
                                terms.len() - 1
                            },
                        );
                        by_word.insert(Box::<str>::from(word), term);
                        term
                    });
                    terms[term].count(tool, field);
                    let length = &mut length[usize::from(field)];
                    *length = length.saturating_add(1);
                });
            }
            lengths.push(length);
        }
        terms.iter_mut().for_each(|postings| postings.all.shrink_to_fit());
        Self { names, words: by_word.into_iter().collect(), terms, lengths }
    }
}

impl Postings {
    fn count(&mut self, tool: u32, field: u8) {
        match self.all.last_mut() {
            Some(last) if (last.tool, last.field) == (tool, field) => {
                last.count = last.count.saturating_add(1);
            }
            last => {
                self.tools += usize::from(last.is_none_or(|last| last.tool != tool));
                self.all.push(Posting { tool, field, count: 1 });
            }
        }
    }
}
