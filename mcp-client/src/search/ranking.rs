//! The tools that fit a query, the best first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::zip;

use super::document::clip;
use super::lexical::Lexical;
use super::names::NameMatch;

/// How much of a query is read.
const QUERY_BYTES: usize = 4096;

/// Yields the tools' positions, with ties in their order. It sorts no more than is asked for.
#[derive(Default)]
pub(crate) struct Ranking(BinaryHeap<(NameMatch, u32, Reverse<usize>)>);

/// The part of a query that counts.
pub(crate) fn clip_query(query: &str) -> &str {
    clip(query.trim(), QUERY_BYTES)
}

impl Ranking {
    /// `blend` may change the words' scores. `position` gives that of a tool, by its number in `index`.
    pub fn new(
        index: &Lexical,
        query: &str,
        blend: impl FnOnce(&str, &mut [f32]),
        position: impl Fn(usize) -> usize,
    ) -> Self {
        let query = clip_query(query);
        if query.is_empty() {
            return Self::default();
        }
        let mut scores = index.scores(query);
        blend(query, &mut scores);
        // Positive floats are in the order of their bits.
        let scores = scores.into_iter().map(|score| if score > 0.0 { score.to_bits() } else { 0 });
        let ranks = zip(index.name_matches(query), scores).enumerate();
        let fitting = ranks.filter(|&(_, rank)| rank > (NameMatch::Not, 0));
        Self(
            fitting.map(|(tool, (named, score))| (named, score, Reverse(position(tool)))).collect(),
        )
    }
}

impl Iterator for Ranking {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.0.pop().map(|(.., Reverse(position))| position)
    }
}
