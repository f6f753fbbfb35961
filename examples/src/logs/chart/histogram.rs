//! Counts over time in a fixed number of bars, which widen as the period grows.

use std::collections::BTreeMap;

const MOST_BARS: i64 = 80;

/// In seconds. Each divides the next, so that widening merges whole bars. Beyond a day they double.
const WIDTHS: [i64; 12] = [5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400];

pub struct Histogram {
    width: i64,
    /// By the second at which the bar begins.
    counts: BTreeMap<i64, u64>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { width: 1, counts: BTreeMap::new() }
    }
}

impl Histogram {
    /// Times may come in any order. A count of 0 still stretches the period.
    pub fn add(&mut self, second: i64, count: u64) {
        self.put(second, count);
        while self.ends().is_some_and(|[first, last]| (last - first) / self.width >= MOST_BARS) {
            self.widen();
        }
    }

    /// Adds another's bars, each of which stays whole.
    pub fn merge(&mut self, other: &Self) {
        while self.width < other.width {
            self.widen();
        }
        other.counts.iter().for_each(|(&second, &count)| self.add(second, count));
    }

    fn widen(&mut self) {
        self.width = WIDTHS.into_iter().find(|&it| it > self.width).unwrap_or(self.width * 2);
        for (second, count) in std::mem::take(&mut self.counts) {
            self.put(second, count);
        }
    }

    fn put(&mut self, second: i64, count: u64) {
        *self.counts.entry(second - second.rem_euclid(self.width)).or_default() += count;
    }

    fn ends(&self) -> Option<[i64; 2]> {
        Some([*self.counts.first_key_value()?.0, *self.counts.last_key_value()?.0])
    }

    pub fn width(&self) -> i64 {
        self.width
    }

    /// The beginning and the count of the first bar, the last, and each other that is not empty.
    pub fn bars(&self) -> impl Iterator<Item = (i64, u64)> {
        let ends = self.ends().unwrap_or_default();
        let all = self.counts.iter().map(|(&second, &count)| (second, count));
        all.filter(move |(second, count)| *count > 0 || ends.contains(second))
    }
}
