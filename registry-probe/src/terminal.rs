//! Results for a terminal, which the registry's text never gets to steer.

use std::fmt::{self, Display, Formatter};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use mcpbelt_client::protocol::{escape_control_chars, excerpt};

use crate::{Audit, Bound, Diff, Findings, Overlap, Reading, Report, Series, Verdict, census};

const MAX_NAMES: usize = 20;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (classes, main): (Vec<_>, Vec<_>) = self.readings.iter().partition(|it| is_class(it));
        readings(f, main)?;
        if !classes.is_empty() {
            line(f, "--json, --csv and --html also have the classes of each distribution.")?;
        }
        if !self.complete && self.readings.iter().all(|it| it.bound() == Bound::Lower) {
            line(f, "INCOMPLETE: these are lower bounds, and shares are withheld.")?;
        } else if !self.complete {
            line(f, "INCOMPLETE: not every figure could be had.")?;
        }
        self.gaps.iter().try_for_each(|gap| line(f, gap))?;
        self.notes.iter().try_for_each(|note| line(f, note))?;
        if let Some(citation) = self.citation() {
            line(f, format!("Cite as: {citation}"))?;
        }
        Ok(())
    }
}

impl Display for Diff {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(first) = self.changes.first() {
            let rows = self.changes.iter().filter(|it| !is_class(&it.new)).map(|change| {
                let (old, new, moved) = (&change.old, &change.new, change.to_string());
                [new.scope().into(), old.figure(), new.figure(), moved, new.definition().into()]
            });
            let (old, new) = (date_and_counter(&first.old), date_and_counter(&first.new));
            line(f, format!("Old: {old}. New: {new}."))?;
            table(f, ["Scope", "Old", "New", "Change", "Definition"], rows)?;
        }
        let mut unmatched = self.unmatched.iter().filter(|it| !is_class(it));
        unmatched.try_for_each(|it| line(f, format!("In one only: {it}")))?;
        readings(f, self.readings.iter().collect())?;
        for (sign, names) in [('+', &self.added), ('-', &self.removed), ('~', &self.updated)] {
            names.iter().take(MAX_NAMES).try_for_each(|name| line(f, format!("{sign} {name}")))?;
            if names.len() > MAX_NAMES {
                line(f, format!("{sign} and more, which --json lists"))?;
            }
        }
        Ok(())
    }
}

impl Display for Audit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(first) = self.scopes.first() {
            line(
                f,
                format!("Reconstructed from the snapshot of {}.", date_and_counter(&first.reading)),
            )?;
        }
        let rows = self.scopes.iter().map(|it| {
            let (range, verdict) = (it.range(self.claim.is_share), it.verdict.name());
            [
                it.reading.scope().into(),
                it.reading.figure(),
                range,
                verdict,
                it.reading.definition().into(),
            ]
        });
        table(f, ["Scope", "End of day", "Range", "Claim", "Definition"], rows)?;
        line(f, "What a reconstruction cannot know:")?;
        self.caveats.iter().try_for_each(|caveat| line(f, format!("- {caveat}")))?;

        if let Some(range) = self.claim.reading() {
            line(f, format!("`{}` is read as {range}.", self.claim))?;
        }
        let claim = format!("The claim of {} on {}", self.claim, self.on);
        let [fits, near, loose] = [Verdict::Fits, Verdict::Near, Verdict::Loose].map(|verdict| {
            let scopes = self.scopes.iter().filter(|it| it.verdict == verdict);
            Vec::from_iter(scopes.map(|it| it.reading.scope())).join(", ")
        });
        if !fits.is_empty() {
            line(f, format!("{claim} could be: {fits}."))
        } else if !near.is_empty() {
            line(f, format!("{claim} fits no scope, but is within 5% of: {near}."))
        } else if !loose.is_empty() {
            line(f, format!("{claim} is true only as a distant bound, of: {loose}."))
        } else {
            line(f, format!("{claim} fits no scope."))
        }
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { snapshot_date, counter, manifest_sha256, .. } = self;
        line(
            f,
            format!(
                "Rebuilt from the snapshot of {snapshot_date}, counted by {counter}; sha256:{manifest_sha256:.16}."
            ),
        )?;
        let rows = self.claims.iter().map(|it| {
            let date = it.date.map(String::from).unwrap_or_default();
            [
                it.verdict.name(),
                excerpt(&it.claim, 30).into(),
                date,
                excerpt(&it.source, 30).into(),
                it.summary.clone(),
            ]
        });
        table(f, ["Verdict", "Claim", "Date", "Source", "Finding"], rows)?;
        line(f, "What a reconstruction cannot know:")?;
        self.caveats.iter().try_for_each(|caveat| line(f, format!("- {caveat}")))
    }
}

impl Display for Series {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        table(f, ["Day", "Servers", "Entries", "Publishers", "Basis"], self.milestones())?;
        line(
            f,
            "--json and --csv have every day, and more scopes. What a rebuilt figure cannot know:",
        )?;
        self.caveats.iter().try_for_each(|caveat| line(f, format!("- {caveat}")))
    }
}

impl Display for Overlap {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        readings(f, self.readings.iter().collect())?;
        line(f, "--json and --csv name the servers.")
    }
}

/// These would make a table too long to take in.
fn is_class(reading: &Reading) -> bool {
    census::is_class(reading.scope()) || reading.scope().starts_with("entries.new.")
}

fn readings(f: &mut Formatter<'_>, readings: Vec<&Reading>) -> fmt::Result {
    let Some(first) = readings.first() else { return Ok(()) };
    let rebuilt = first.rebuilt_for().map(|day| format!("rebuilt for {day} from the snapshot "));
    line(f, format!("Readings {}of {}.", rebuilt.unwrap_or_default(), date_and_counter(first)))?;
    let rows = readings.iter().map(|it| [it.scope().into(), it.figure(), it.definition().into()]);
    table(f, ["Scope", "Value", "Definition"], rows)
}

fn date_and_counter(reading: &Reading) -> String {
    format!("{}, counted by {}", reading.snapshot_date(), reading.counter())
}

/// Only the last column wraps.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(heading).add_rows(rows.map(|row| row.map(one_line)));
    table.set_constraints(vec![ColumnConstraint::ContentWidth; N - 1]);
    // A narrow terminal would leave the last column a letter or two.
    let fixed: u16 = table.column_max_content_widths()[..N - 1]
        .iter()
        .fold(0, |sum, it| sum.saturating_add(it.saturating_add(2)));
    if let Some(width) = table.width() {
        table.set_width(width.max(fixed.saturating_add(30)));
    }
    writeln!(f, "\n{}\n", table.trim_fmt())
}

fn line(f: &mut Formatter<'_>, text: impl Display) -> fmt::Result {
    writeln!(f, "{}", one_line(text))
}

fn one_line(text: impl Display) -> String {
    escape_control_chars(&text.to_string().replace(['\n', '\t'], " "))
}
