//! What someone probably meant by a name that does not exist.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

const MAX_SUGGESTED: usize = 3;
const MAX_LISTED: usize = 12;
const MIN_SIMILARITY: f64 = 0.6;

/// Comparing two names takes the product of their lengths.
const MAX_NAME_CHARS: usize = 128;

/// How many pairs of letters are compared for one suggestion, which is about a millisecond.
const COMPARISON_BUDGET: usize = 100_000;

/// The names that are close to `typed`, the closest first.
///
/// Each name is read once. Among very many, only those that have the most pairs of letters in common
/// with `typed` are then compared with it letter by letter.
pub fn nearest<'n>(typed: &str, names: &[&'n str]) -> Vec<&'n str> {
    let (typed, mut name) = (String::from_iter(normalized(typed)), String::new());
    let mut is_typed = [false; BIGRAMS];
    bigrams(&typed).for_each(|bigram| is_typed[bigram] = true);
    let is_part_of = |name: &str| typed.len() >= 3 && name.contains(&typed);

    let mut likely = BinaryHeap::with_capacity(names.len());
    for (at, given) in names.iter().enumerate() {
        name.clear();
        name.extend(normalized(given));
        let shared = bigrams(&name).filter(|&bigram| is_typed[bigram]).count();
        let mut per_mille = 1000 * shared / name.len().max(typed.len()).max(1);
        if is_part_of(&name) {
            per_mille = per_mille.max((1000.0 * MIN_SIMILARITY) as usize);
        }
        likely.push((per_mille, Reverse(at)));
    }

    let (mut close, mut spent) = (Vec::new(), 0);
    while spent < COMPARISON_BUDGET
        && let Some((_, Reverse(at))) = likely.pop()
    {
        let name = String::from_iter(normalized(names[at]));
        spent += (typed.chars().count() + 1) * (name.chars().count() + 1);
        let similarity = strsim::normalized_damerau_levenshtein(&typed, &name);
        if similarity >= MIN_SIMILARITY || is_part_of(&name) {
            close.push((similarity.max(MIN_SIMILARITY), at));
        }
    }
    close.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    close.into_iter().take(MAX_SUGGESTED).map(|(_, at)| names[at]).collect()
}

fn normalized(name: &str) -> impl Iterator<Item = char> {
    let lower = name.chars().flat_map(char::to_lowercase).take(MAX_NAME_CHARS);
    lower.map(|c| if c == '-' { '_' } else { c })
}

const BIGRAMS: usize = 128 * 128;

/// A number below [`BIGRAMS`] for each pair of neighbouring bytes.
fn bigrams(name: &str) -> impl Iterator<Item = usize> {
    name.as_bytes()
        .windows(2)
        .map(|pair| usize::from(pair[0] % 128) * 128 + usize::from(pair[1] % 128))
}

/// A sentence that offers the nearest names or, failing that, says what there is.
pub fn advice(typed: &str, names: &[&str]) -> String {
    match (nearest(typed, names), names.len()) {
        (close, _) if !close.is_empty() => format!("Did you mean {}?", close.join(" or ")),
        (_, 0) => "There are none.".into(),
        (_, ..=MAX_LISTED) => format!("Choose from {}.", names.join(", ")),
        (_, count) => format!("None of the {count} has a name like it."),
    }
}
