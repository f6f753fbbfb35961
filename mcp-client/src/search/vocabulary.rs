//! The words that the tools use, and which of them a word of a query may stand for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use rust_stemmers::{Algorithm, Stemmer};

/// The number of a stem. That of one which has gone is used again.
pub(super) type Term = usize;

/// Shorter words begin too many others, and are one slip away from too many.
const MIN_GUESS: usize = 4;
/// From this many letters on, a word may have two typos.
const LONG_WORD: usize = 9;
/// What stands before a word in a compound is a word too: `chart` ends `flowchart`, and `rain`
/// does not end `train`.
const MIN_HEAD: usize = 3;
/// How many longer stems a stem may be the beginning of, and how many the end.
const COMPLETIONS: usize = 8;
/// How many words are compared with a mistyped one, letter by letter.
const COMPARISONS: usize = 256;

#[derive(Default)]
pub(super) struct Vocabulary {
    stems: BTreeMap<Box<str>, Term>,
    /// Each stem backwards, which sorts them by their ends.
    reversed: BTreeMap<Box<str>, Term>,
    /// The words too, by their lengths, since a typo in an ending leaves nothing that looks like the stem.
    spellings: BTreeMap<usize, BTreeMap<Box<str>, Spelling>>,
    unused: Vec<Term>,
}

struct Spelling {
    fingerprint: Fingerprint,
    term: Term,
    /// How many segments have it.
    uses: usize,
}

impl Vocabulary {
    pub fn insert_stem(&mut self, stem: &str) -> Term {
        if let Some(&term) = self.stems.get(stem) {
            return term;
        }
        let term = self.unused.pop().unwrap_or(self.stems.len());
        self.stems.insert(stem.into(), term);
        self.reversed.insert(reverse(stem), term);
        term
    }

    pub fn remove_stem(&mut self, stem: &str) {
        self.unused.extend(self.stems.remove(stem));
        self.reversed.remove(&reverse(stem));
    }

    pub fn insert_word(&mut self, word: &str, term: Term) {
        let Some(fingerprint) = Fingerprint::of(word) else { return };
        let words = self.spellings.entry(fingerprint.length).or_default();
        words.entry(word.into()).or_insert(Spelling { fingerprint, term, uses: 0 }).uses += 1;
    }

    /// Undoes one [`insert_word`](Self::insert_word).
    pub fn remove_word(&mut self, word: &str) {
        let Some(words) = self.spellings.get_mut(&word.chars().count()) else { return };
        let Some(spelling) = words.get_mut(word) else { return };
        spelling.uses -= 1;
        if spelling.uses == 0 {
            words.remove(word);
        }
    }

    pub fn find(&self, word: &str) -> Option<Term> {
        self.stems.get(&*stem(word)).copied()
    }

    /// The terms that this word begins with, and those that begin or end with it.
    pub fn related_terms(&self, word: &str) -> Vec<Term> {
        let stem = stem(word);
        if stem.chars().count() < MIN_GUESS {
            return Vec::new();
        }
        let beginnings = stem.char_indices().skip(MIN_GUESS).map(|(end, _)| &stem[..end]);
        let shorter = beginnings.filter_map(|beginning| self.stems.get(beginning));
        let longer = completions(&self.stems, &stem, 1);
        let backwards = reverse(&stem);
        let compounds = completions(&self.reversed, &backwards, MIN_HEAD);
        shorter.chain(longer).chain(compounds).copied().collect()
    }

    /// The terms of the words that are the fewest typos away, if that is few enough.
    pub fn corrections(&self, word: &str) -> Vec<Term> {
        let Some(typed) = Fingerprint::of(word) else { return Vec::new() };
        let allowed = if typed.length < LONG_WORD { 1 } else { 2 };
        let lengths = typed.length - allowed..=typed.length + allowed;
        let close = self.spellings.range(lengths).flat_map(|(_, words)| words);
        let compared: Vec<_> = close
            .filter(|(_, other)| typed.is_within(allowed, &other.fingerprint))
            .take(COMPARISONS)
            .map(|(other, spelling)| (strsim::osa_distance(word, other), spelling.term))
            .collect();
        let fewest = compared.iter().map(|&(typos, _)| typos).fold(allowed, usize::min);
        let nearest = compared.into_iter().filter(|&(typos, _)| typos == fewest);
        nearest.map(|(_, term)| term).collect()
    }
}

/// The terms whose keys are `start` and then at least `more` bytes.
fn completions<'v>(
    terms: &'v BTreeMap<Box<str>, Term>,
    start: &str,
    more: usize,
) -> impl Iterator<Item = &'v Term> {
    let after = terms.range::<str, _>((Excluded(start), Unbounded));
    let rests = after.map_while(move |(key, term)| Some((key.strip_prefix(start)?, term)));
    rests.take(COMPLETIONS).filter(move |(rest, _)| rest.len() >= more).map(|(_, term)| term)
}

fn reverse(word: &str) -> Box<str> {
    word.chars().rev().collect()
}

pub(super) fn stem(word: &str) -> Cow<'_, str> {
    Stemmer::create(Algorithm::English).stem(word)
}

/// Enough of a word to tell, in a few instructions, that most others are far from it.
struct Fingerprint {
    length: usize,
    /// The set of its letters.
    letters: u32,
}

impl Fingerprint {
    /// Short words and those with digits have none: `ipv6` is not a slip for `ipv4`.
    fn of(word: &str) -> Option<Self> {
        let length = word.chars().count();
        let letters = word.chars().fold(0, |set, c| set | 1 << (u32::from(c) % u32::BITS));
        let can_be_mistyped = length >= MIN_GUESS && !word.contains(char::is_numeric);
        can_be_mistyped.then_some(Self { length, letters })
    }

    /// A typo adds at most one letter, and takes at most one away.
    fn is_within(&self, typos: usize, other: &Self) -> bool {
        (self.letters & !other.letters).count_ones() as usize <= typos
            && (other.letters & !self.letters).count_ones() as usize <= typos
    }
}
