//! Keeping a line that is dated 1970, or 0001, from squeezing all the others into one bar.

use std::collections::BTreeMap;

use super::histogram::Histogram;

/// About two years. Lines with a whole empty span between them are not of one period.
const SPAN_SECONDS: i64 = 1 << 26;

/// A histogram for each span of time that has a line. Years have four digits, so there are few.
#[derive(Default)]
pub struct Spans(BTreeMap<i64, Span>);

#[derive(Default)]
struct Span {
    lines: u64,
    errors: u64,
    histogram: Histogram,
}

impl Spans {
    pub fn add(&mut self, second: i64, errors: u64) {
        let span = self.0.entry(second.div_euclid(SPAN_SECONDS)).or_default();
        (span.lines, span.errors) = (span.lines + 1, span.errors + errors);
        span.histogram.add(second, errors);
    }

    /// The period that has the most errors, or else lines, and how many errors are outside it. Of
    /// periods that are equal, the latest.
    pub fn without_strays(self) -> (Histogram, u64) {
        let spans = Vec::from_iter(self.0);
        let errors = |spans: &[(i64, Span)]| spans.iter().map(|(_, it)| it.errors).sum::<u64>();
        let lines = |spans: &[(i64, Span)]| spans.iter().map(|(_, it)| it.lines).sum::<u64>();
        let periods = spans.chunk_by(|(earlier, _), (later, _)| later - earlier == 1);
        let period = periods.max_by_key(|it| (errors(it), lines(it))).unwrap_or_default();
        let mut whole = Histogram::default();
        period.iter().for_each(|(_, span)| whole.merge(&span.histogram));
        (whole, errors(&spans) - errors(period))
    }
}
