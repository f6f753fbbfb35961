//! A figure as it is printed, and the values that it could stand for.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use indicatif::HumanCount;
use serde::Serialize;

use crate::Error;
use crate::reading::whole_as_integer;

#[derive(Clone, Copy)]
enum Qualifier {
    Over,
    Under,
    Nearly,
    About,
}

/// The first that ends the words before the number counts.
#[rustfmt::skip]
const BEFORE: [(Qualifier, &[&str]); 5] = [
    (Qualifier::Under, &["no more than", "not more than"]),
    (Qualifier::Over, &["no fewer than", "no less than", "over", "more than", "above", "at least", "upwards of", "north of", "exceeds", ">", ">=", "≥"]),
    (Qualifier::Under, &["under", "fewer than", "less than", "below", "at most", "up to", "<", "<=", "≤"]),
    (Qualifier::Nearly, &["nearly", "almost", "approaching"]),
    (Qualifier::About, &["about", "around", "close to", "roughly", "approximately", "approx.", "approx", "some", "estimated", "circa", "ca.", "c.", "~", "≈"]),
];
const AFTER: [&str; 3] = ["+", "plus", "or more"];
const SUFFIXES: [(&str, f64); 8] = [
    ("%", 1.0),
    ("percent", 1.0),
    ("per cent", 1.0),
    ("k", 1e3),
    ("thousand", 1e3),
    ("m", 1e6),
    ("mn", 1e6),
    ("million", 1e6),
];

/// A published figure, such as `24,247`, `2,000+`, `over 30k`, `about 25,000` or `62%`.
#[derive(Debug, Clone, Serialize)]
pub struct Claim {
    #[serde(rename = "claim", serialize_with = "whole_as_integer")]
    pub(super) number: f64,
    printed: String,
    /// Its number and its range are then in percent.
    pub(crate) is_share: bool,
    /// The least and the most that anyone would print so.
    pub(super) range: [f64; 2],
    /// Its number, or the two ends if it was printed as a range.
    #[serde(skip)]
    pub(super) stated: [f64; 2],
    /// On which side of its range it would still be true.
    #[serde(skip)]
    pub(super) open_side: Option<Ordering>,
}

/// A number, with what follows it.
struct Number<'t> {
    value: f64,
    /// The worth of its last digit, or zero if it is a count in full.
    rounding: f64,
    is_share: bool,
    rest: &'t str,
}

impl Claim {
    pub(super) fn speaks_of_servers(&self) -> bool {
        let words = self.printed.to_lowercase();
        words.contains("server") && !words.contains("entr") && !words.contains("version")
    }

    /// What it was taken to stand for, unless that is just what was printed.
    pub(crate) fn reading(&self) -> Option<String> {
        let [least, most] = self.range.map(|end| {
            if self.is_share {
                format!("{end:.1}%")
            } else {
                HumanCount(end.round() as u64).to_string()
            }
        });
        (self.range != self.stated).then(|| format!("{least} to {most}"))
    }

    fn read(printed: &str) -> Result<Self, &'static str> {
        let text = printed.to_lowercase().replace(char::is_whitespace, " ");
        let (before, rest) =
            text.split_at(text.find(|it: char| it.is_ascii_digit()).ok_or("it has no number")?);
        if before.ends_with(['-', '−', '$', '€', '£']) || before == "." {
            return Err("it is neither a count nor a share");
        }
        let Number { value: number, rounding, is_share, rest } = Number::read(rest)?;
        let rest = rest.trim_start();
        let after_dash = ["-", "–", "to ", "and "]
            .iter()
            .find_map(|it| rest.strip_prefix(it))
            .map(str::trim_start);
        let mut claim = Self {
            number,
            printed: printed.into(),
            is_share,
            range: [number; 2],
            stated: [number; 2],
            open_side: None,
        };
        if let Some(rest) = after_dash.filter(|it| it.starts_with(|it: char| it.is_ascii_digit())) {
            let end = Number::read(rest)?;
            // In `2-3k`, the first number means 2,000.
            if end.value < number || end.value > number * 100.0 {
                return Err("write both ends of its range in full");
            }
            (claim.range[1], claim.stated[1], claim.is_share) =
                (end.value, end.value, end.is_share);
            return Ok(claim);
        }
        if rest.contains(|it: char| it.is_ascii_digit()) {
            return Err("it has more than one number");
        }
        let ends_in = |word: &&str| {
            let start = before.trim_end().strip_suffix(word);
            start.is_some_and(|it| {
                !word.starts_with(char::is_alphabetic) || !it.ends_with(char::is_alphabetic)
            })
        };
        let qualifier = BEFORE.iter().find(|(_, words)| words.iter().any(ends_in)).map(|it| it.0);
        let qualifier =
            AFTER.iter().any(|it| rest.starts_with(it)).then_some(Qualifier::Over).or(qualifier);
        let leading_digit = |of: f64| 10_f64.powf(of.max(1.0).log10().floor());
        (claim.range, claim.open_side) = match qualifier {
            // It may have been rounded, or cut off.
            None => ([number - rounding / 2.0, number + rounding * 0.999_999], None),
            Some(Qualifier::Over) => {
                ([number, number + leading_digit(number)], Some(Ordering::Greater))
            }
            Some(Qualifier::Under) => {
                ([number - leading_digit(number - 1.0), number], Some(Ordering::Less))
            }
            Some(Qualifier::Nearly) => ([number * 0.9, number], None),
            Some(Qualifier::About) => ([number * 0.9, number * 1.1], None),
        };
        Ok(claim)
    }
}

impl<'t> Number<'t> {
    /// `text` begins with a digit.
    fn read(text: &'t str) -> Result<Self, &'static str> {
        let (mut groups, mut marks, mut rest) = (Vec::new(), Vec::new(), text);
        let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        loop {
            let (group, after) = rest.split_at(digits(rest));
            groups.push(group);
            let mut letters = after.chars();
            rest = match (letters.next(), digits(letters.as_str())) {
                (Some(mark @ (',' | '.')), 1..) | (Some(mark @ (' ' | '\'' | '’' | '_')), 3) => {
                    marks.push(mark);
                    letters.as_str()
                }
                _ => {
                    rest = after;
                    break;
                }
            };
        }
        let suffix = SUFFIXES.iter().find_map(|(word, scale)| {
            let rest = rest
                .trim_start()
                .strip_prefix(word)
                .filter(|it| !it.starts_with(char::is_alphabetic))?;
            Some((*scale, rest))
        });
        let (mut scale, rest) = suffix.unwrap_or((1.0, rest));
        let mut is_share = suffix.is_some() && scale == 1.0;

        let mut fraction = "";
        if !marks.is_empty() && (is_share || !is_grouped(&groups, &marks)) {
            let mark =
                marks.pop().filter(|mark| matches!(mark, ',' | '.') && !marks.contains(mark));
            fraction = mark
                .and(groups.pop())
                .filter(|_| is_grouped(&groups, &marks))
                .ok_or("its digits are grouped in no known way")?;
        } else if scale > 1.0 && !marks.is_empty() {
            return Err("its separator could be for thousands or for decimals");
        }
        let value: f64 =
            format!("{}.{fraction}0", groups.concat()).parse().map_err(|_| "it has no number")?;
        let is_whole = suffix.is_none() && value.fract() == 0.0;
        if suffix.is_none() && !is_whole {
            // As a spreadsheet saves a percentage.
            (is_share, scale) = (
                true,
                Some(100.0)
                    .filter(|_| value < 1.0)
                    .ok_or("it is not a whole number, and has no % or k")?,
            );
        }
        if value * scale > if is_share { 100.0 } else { 1e15 } {
            return Err("it is too large");
        }
        let rounding = if is_whole { 0.0 } else { scale / 10_f64.powf(fraction.len() as f64) };
        Ok(Self { value: (value * scale * 1e6).round() / 1e6, rounding, is_share, rest })
    }
}

/// In thousands, or as in India: `1,27,542`.
fn is_grouped(groups: &[&str], marks: &[char]) -> bool {
    let [first, middle @ .., last] = groups else { return true };
    marks.iter().all(|mark| *mark == marks[0])
        && first.len() <= 3
        && !first.starts_with('0')
        && middle.iter().all(|it| matches!(it.len(), 2 | 3))
        && last.len() == 3
}

impl FromStr for Claim {
    type Err = Error;

    fn from_str(printed: &str) -> Result<Self, Error> {
        Self::read(printed.trim())
            .map_err(|why| Error::Invalid(format!("the claim cannot be read: {why}")))
    }
}

impl From<u64> for Claim {
    fn from(count: u64) -> Self {
        let (number, printed) = (count as f64, HumanCount(count).to_string());
        Self {
            number,
            printed,
            is_share: false,
            range: [number; 2],
            stated: [number; 2],
            open_side: None,
        }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.printed.fmt(f)
    }
}
