//! Holding a claim to what each scope was on its day.

use std::cmp::Ordering;

use indicatif::HumanCount;
use jiff::ToSpan;
use serde::Serialize;

use super::claim::Claim;
use crate::census::is_class;
use crate::history::Deletions;
use crate::time::day_of;
use crate::{Error, Reading, Snapshot, Window};

/// Two counts of one week have differed by 4%.
const NEAR: f64 = 0.05;

pub(super) const CAVEAT: &str = "A range allows for both ends of the day, with and without what is deleted now. \
    A crawl that lost pages can give any lower number, and a number that fits does not prove its scope.";

/// One scope on an earlier day.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Reconstruction {
    /// Its likeliest value at the end of the day. The scope has the day after an `@`.
    #[serde(flatten)]
    pub reading: Reading,
    /// The least at either end of the day, with or without what is deleted now.
    pub low: u64,
    /// The most.
    pub high: u64,
    /// The same for its share, in percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<[f64; 2]>,
    /// How the claim stands to them.
    pub verdict: Verdict,
}

/// Whether a scope could have given a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// The number is within its range.
    Fits,
    /// The number as printed is within 5% of that, as by rounding or a count of a few days before.
    Near,
    /// It is true as a bound, as `over 500` is of 3,000, but far off.
    Loose,
    /// It is not.
    No,
    /// The claim or its date could not be used.
    Unchecked,
}

impl Verdict {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Reconstruction {
    /// Without the day.
    pub(crate) fn scope(&self) -> &str {
        self.reading.scope().rsplit_once('@').map_or("", |(scope, _)| scope)
    }

    pub(crate) fn range(&self, is_share: bool) -> String {
        let [low, high] = match self.percent.filter(|_| is_share) {
            Some(ends) => ends.map(|it| format!("{it:.1}%")),
            None => [self.low, self.high].map(|it| HumanCount(it).to_string()),
        };
        if low == high { low } else { format!("{low} to {high}") }
    }

    pub(super) fn is_total(&self) -> bool {
        matches!(self.scope(), "servers" | "entries")
    }

    fn judge(&self, claim: &Claim) -> Option<Self> {
        let [low, high] =
            if claim.is_share { self.percent? } else { [self.low as f64, self.high as f64] };
        let gap_to = |[least, most]: [f64; 2]| (least - high).max(low - most);
        let side = if low > claim.range[1] { Ordering::Greater } else { Ordering::Less };
        let verdict = if gap_to(claim.range) <= 0.0 {
            Verdict::Fits
        } else if gap_to(claim.stated) <= claim.number * NEAR {
            Verdict::Near
        } else if claim.open_side == Some(side) && self.is_total() {
            Verdict::Loose
        } else {
            Verdict::No
        };
        Some(Self { verdict, ..self.clone() })
    }
}

/// Each scope that a claim for those days could be of.
pub(super) struct Candidates(pub(super) Vec<Reconstruction>);

impl Candidates {
    pub(super) fn of(snapshot: &Snapshot, days: Window) -> Result<Self, Error> {
        let [start, end] = snapshot.ends_of(days)?;
        let [likeliest, extremes @ ..] = snapshot.rebuild([
            (end, Deletions::AsDated),
            (end, Deletions::Before),
            (end, Deletions::After),
            (start, Deletions::Before),
            (start, Deletions::After),
        ])?;
        let months = [days.first, days.first.saturating_sub(1.month())]
            .map(|it| it.strftime(".new.%Y-%m").to_string());
        // Classes and months are so many that one would fit any small number.
        let is_wanted = |scope: &str| {
            let is_other_month =
                scope.contains(".new.") && !months.iter().any(|month| scope.ends_with(month));
            !is_class(scope)
                && !is_other_month
                && !scope.contains(".odd")
                && scope != "entries.per_server"
        };
        let with_range = |reading: Reading| {
            // A month's own figure began it at nothing.
            let is_of_whole_month = days.first != days.last && reading.scope().contains(".new.");
            let extremes = if is_of_whole_month { &extremes[..2] } else { &extremes[..] };
            let found = extremes
                .iter()
                .map(|tally| tally.readings.iter().find(|it| it.scope() == reading.scope()));
            let all = Vec::from_iter(found.chain([Some(&reading)]));
            let values = || all.iter().map(|it| it.map_or(0, Reading::value));
            let shares = || all.iter().flatten().filter_map(|it| it.percent());
            let percent = shares().reduce(f64::min).zip(shares().reduce(f64::max)).map(Into::into);
            let (low, high) = (values().min().unwrap_or(0), values().max().unwrap_or(0));
            let reading = reading.rebuilt(day_of(end)).with_day_in_scope();
            Reconstruction { reading, low, high, percent, verdict: Verdict::Unchecked }
        };
        Ok(Self(
            likeliest
                .readings
                .into_iter()
                .filter(|it| is_wanted(it.scope()))
                .map(with_range)
                .collect(),
        ))
    }

    /// The best fit first.
    pub(super) fn judge(&self, claim: &Claim) -> Vec<Reconstruction> {
        let distance = |it: &Reconstruction| {
            let value = it
                .reading
                .percent()
                .filter(|_| claim.is_share)
                .unwrap_or(it.reading.value() as f64);
            (value - claim.number).abs()
        };
        let mut all = Vec::from_iter(self.0.iter().filter_map(|it| it.judge(claim)));
        // Of those that fit, a total is the likeliest to have been published.
        let rank = |it: &Reconstruction| (it.verdict, it.verdict == Verdict::No || !it.is_total());
        all.sort_by(|a, b| rank(a).cmp(&rank(b)).then(distance(a).total_cmp(&distance(b))));
        all
    }
}
