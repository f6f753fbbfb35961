//! Scores tools by the words that they share with a query: BM25F, over an inverted index.
//!
//! Whatever depends on all the tools, such as a word's rarity, is worked out for each query from
//! running totals. So a server comes or goes at the cost of its own words.

use std::collections::{HashMap, HashSet};
use std::iter::zip;
use std::sync::Arc;

use super::names::{self, NameMatch};
use super::segment::{FIELDS, NAME, Segment, WEIGHTS};
use super::vocabulary::{Term, Vocabulary};
use super::words;

/// BM25's `k1`: the weighted count at which a word earns half of what it ever can.
const SATURATION: f32 = 2.0;
/// BM25's `b`: how far a word counts less in a long field.
const LENGTH_PENALTY: f32 = 0.5;
/// What a tool gains if the query has every word of its name.
const WHOLE_NAME_BONUS: f32 = 0.3;
/// What a word is worth that the query may mean, but does not have.
const GUESS: f32 = 0.5;
/// The most that a guess earns, as a share of what the query's own word does.
const GUESS_CEILING: f32 = 0.8;
/// How far a word's rarity is taken among servers rather than tools. A large server repeats its
/// subject in every tool, which makes the most telling word look common.
const BY_SERVERS: f32 = 0.75;

#[derive(Default)]
pub(crate) struct Lexical {
    vocabulary: Vocabulary,
    /// By term.
    entries: Vec<Entry>,
    /// `None` where a segment has gone.
    slots: Vec<Option<Slot>>,
    tools: usize,
    servers: usize,
    /// For each field, its words in all tools, and how many tools have any.
    lengths: [(usize, usize); FIELDS],
}

struct Slot {
    segment: Arc<Segment>,
    /// The number of its first tool among all.
    start: usize,
    /// The term of each of the segment's own.
    terms: Vec<Term>,
}

#[derive(Default)]
struct Entry {
    /// The slots that use it, each with the term's place in its segment.
    users: Vec<(usize, usize)>,
    tools: usize,
}

impl Lexical {
    /// Makes these its servers, and numbers their tools in this order. Only what is new is read.
    pub fn set(&mut self, segments: &[Arc<Segment>]) {
        let mut next = 0;
        let mut starts = HashMap::new();
        for segment in segments {
            starts.insert(Arc::as_ptr(segment), next);
            next += segment.lengths.len();
        }
        let mut gone = HashMap::new();
        for (at, place) in self.slots.iter_mut().enumerate() {
            let Some(slot) = place else { continue };
            match starts.remove(&Arc::as_ptr(&slot.segment)) {
                Some(start) => slot.start = start,
                None => gone.extend(place.take().map(|slot| (at, slot))),
            }
        }
        self.remove(&gone);
        let mut free = Vec::from_iter((0..self.slots.len()).filter(|&at| self.slots[at].is_none()));
        for segment in segments {
            let Some(start) = starts.remove(&Arc::as_ptr(segment)) else { continue };
            let at = free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            });
            self.slots[at] =
                Some(Slot { terms: self.insert(segment, at), segment: segment.clone(), start });
        }
        self.tools = next;
        self.servers = segments.iter().filter(|segment| !segment.lengths.is_empty()).count();
    }

    fn insert(&mut self, segment: &Segment, slot: usize) -> Vec<Term> {
        let mut terms = Vec::with_capacity(segment.terms.len());
        for (own, postings) in segment.terms.iter().enumerate() {
            let term = self.vocabulary.insert_stem(&postings.stem);
            if term == self.entries.len() {
                self.entries.push(Entry::default());
            }
            self.entries[term].users.push((slot, own));
            self.entries[term].tools += postings.tools;
            terms.push(term);
        }
        for (word, own) in &segment.words {
            self.vocabulary.insert_word(word, terms[*own]);
        }
        self.count_lengths(segment, |total, part| *total += part);
        terms
    }

    fn remove(&mut self, gone: &HashMap<usize, Slot>) {
        let mut touched = HashSet::new();
        for Slot { segment, terms, .. } in gone.values() {
            for (&term, postings) in zip(terms, &segment.terms) {
                self.entries[term].tools -= postings.tools;
                if self.entries[term].tools == 0 {
                    self.vocabulary.remove_stem(&postings.stem);
                }
                touched.insert(term);
            }
            segment.words.iter().for_each(|(word, _)| self.vocabulary.remove_word(word));
            self.count_lengths(segment, |total, part| *total -= part);
        }
        for term in touched {
            self.entries[term].users.retain(|&(slot, _)| self.slots[slot].is_some());
        }
    }

    fn count_lengths(&mut self, segment: &Segment, count: fn(&mut usize, usize)) {
        for tool in &segment.lengths {
            for ((words, tools), &length) in zip(&mut self.lengths, tool) {
                count(words, length.into());
                count(tools, (length > 0).into());
            }
        }
    }

    fn idf(&self, term: Term) -> f32 {
        let Entry { users, tools } = &self.entries[term];
        let (by_tools, by_servers) = (idf(*tools, self.tools), idf(users.len(), self.servers));
        by_tools + BY_SERVERS * (by_servers - by_tools)
    }

    /// How well the query names each tool.
    pub(super) fn name_matches(&self, query: &str) -> Vec<NameMatch> {
        let (mut matches, letters) = (vec![NameMatch::Not; self.tools], names::letters(query));
        for Slot { segment, start, .. } in self.slots.iter().flatten() {
            for (tool, found) in segment.names.find(query, &letters) {
                matches[start + tool] = found.max(matches[start + tool]);
            }
        }
        matches
    }

    /// Each tool's score, from 0 for no word in common to 1 for the best.
    pub(super) fn scores(&self, query: &str) -> Vec<f32> {
        let usual_lengths = self.lengths.map(|(words, tools)| words as f32 / tools.max(1) as f32);
        let (mut scores, mut named) = (vec![0.0; self.tools], vec![0.0; self.tools]);
        for (term, weight) in self.query_weights(query) {
            let idf = self.idf(term);
            for &(slot, own) in &self.entries[term].users {
                let Some(Slot { segment, start, .. }) = &self.slots[slot] else { continue };
                for in_tool in segment.terms[own].all.chunk_by(|a, b| a.tool == b.tool) {
                    let (tool, mut count) = (in_tool[0].tool as usize, 0.0);
                    for posting in in_tool {
                        let (field, times) = (usize::from(posting.field), f32::from(posting.count));
                        let length = f32::from(segment.lengths[tool][field]);
                        let penalty = LENGTH_PENALTY * (length / usual_lengths[field] - 1.0);
                        count += times * WEIGHTS[field] / (1.0 + penalty);
                        if field == NAME {
                            named[start + tool] += weight * times / length;
                        }
                    }
                    scores[start + tool] += weight * idf * count / (count + SATURATION);
                }
            }
        }
        for (score, named) in scores.iter_mut().zip(named) {
            *score *= 1.0 + WHOLE_NAME_BONUS * named;
        }
        let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        scores.iter_mut().for_each(|score| *score /= best);
        scores
    }

    /// The terms that a query asks for, each with how surely it does, up to 1. They are in the
    /// query's order, so that sums round the same way however the index came about.
    fn query_weights(&self, query: &str) -> Vec<(Term, f32)> {
        let (mut weights, mut places) = (Vec::new(), HashMap::new());
        let mut add = |term, weight: f32| {
            let at = *places.entry(term).or_insert_with(|| {
                weights.push((term, weight));
                weights.len() - 1
            });
            weights[at].1 = weight.max(weights[at].1);
        };
        let idf = |term: Term| self.idf(term);
        let mut previous = String::new();
        words::split(query, |word| {
            let exact = self.vocabulary.find(word);
            if let Some(term) = exact {
                add(term, 1.0);
            } else {
                for term in self.vocabulary.corrections(word) {
                    add(term, GUESS);
                }
            }
            for term in self.vocabulary.related_terms(word) {
                // Being rare must not lift `listen` over the `list` that was asked for.
                let ceiling = |exact| GUESS_CEILING * idf(exact) / idf(term);
                add(term, exact.map_or(GUESS, ceiling).min(GUESS));
            }
            // `file system` also asks for `filesystem`.
            previous.push_str(word);
            if let Some(term) = self.vocabulary.find(&previous) {
                add(term, GUESS);
            }
            word.clone_into(&mut previous);
        });
        weights
    }
}

/// BM25's inverse document frequency, in the form that is always positive.
fn idf(users: usize, all: usize) -> f32 {
    (((all - users) as f32 + 0.5) / (users as f32 + 0.5)).ln_1p()
}
