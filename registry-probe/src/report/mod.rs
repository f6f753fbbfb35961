//! Readings, ready to be shown: as JSON, as CSV and as a page.

mod html;
mod recount;
mod subject;

use std::io;

use jiff::civil::Date;
use serde::Serialize;

use crate::census::Census;
use crate::reading::Tally;
use crate::sheet::cell;
use crate::{Gap, Reading, Snapshot};

/// The readings of one count. It serializes as `--json` prints it, and displays as a table.
///
/// ```
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let report = registry_probe::Snapshot::open("2026-12")?.report()?;
/// if let Some(servers) = report.reading("servers") {
///     println!("{servers}"); // With its scope, its date and its counter.
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// If not, the readings are lower bounds, and there are no shares.
    pub complete: bool,
    /// The figures.
    pub readings: Vec<Reading>,
    /// What is missing.
    pub gaps: Vec<Gap>,
    /// The scopes, and families such as `servers.age_days`, that have no reading because the
    /// entries lack their field.
    pub withheld: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
    /// The registry, or the files that were imported.
    pub source: String,
    /// The SHA-256 of the snapshot's entries.
    pub sha256: String,
    /// The SHA-256 of its manifest, which is the one to cite: it covers the date, the source and
    /// the counter as well as the entries.
    pub manifest_sha256: String,
    /// The figures that an earlier release misread, if [`Snapshot::verify`] has found any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<String>,
    #[serde(skip)]
    pub(crate) title: String,
    /// How the citation begins, if there may be one.
    #[serde(skip)]
    lead_in: Option<String>,
    #[serde(skip)]
    directory: Option<String>,
}

impl Report {
    /// One that is not a census, and so has nothing to cite.
    pub(crate) fn of(snapshot: &Snapshot, tally: Tally) -> Self {
        let manifest = snapshot.manifest();
        Self {
            complete: manifest.is_complete(),
            readings: tally.readings,
            gaps: manifest.gaps.clone(),
            withheld: tally.withheld,
            notes: [manifest.notes.clone(), tally.notes].concat(),
            source: manifest.source.clone(),
            sha256: manifest.sha256.clone(),
            manifest_sha256: snapshot.manifest_sha256.clone(),
            corrections: Vec::new(),
            title: subject::title(manifest, false),
            lead_in: None,
            directory: manifest.directory.clone(),
        }
    }

    pub(crate) fn of_census(snapshot: &Snapshot, census: Census) -> Self {
        let summary = &census.summary();
        let mut report = Self::of(snapshot, snapshot.manifest().readings_of(census));
        report.title = subject::title(snapshot.manifest(), summary.is_foreign);
        match subject::lead_in(snapshot.manifest(), summary) {
            Ok(lead_in) => report.lead_in = Some(lead_in),
            Err(why_not) => report.notes.push(why_not),
        }
        report
    }

    /// The same source's readings for an earlier day, which are marked as rebuilt.
    pub(crate) fn rebuilt(self, day: Date, tally: Tally, caveats: &[&str]) -> Self {
        let of = self.readings.first().map(|it| it.snapshot_date().to_string()).unwrap_or_default();
        let lead_in = format!(
            "Rebuilt for the end of {day} from a snapshot of {of}, {} had",
            subject::in_sentence(&self.title)
        );
        let mut notes = vec![format!(
            "These figures were not counted on {day}: they are rebuilt from the times of publication."
        )];
        notes.extend(caveats.iter().map(ToString::to_string).chain(tally.notes));
        Self {
            readings: tally.readings.into_iter().map(|it| it.rebuilt(day)).collect(),
            withheld: tally.withheld,
            notes,
            lead_in: self.lead_in.map(|_| lead_in),
            ..self
        }
    }

    /// The reading of a scope, unless it is withheld or there is no such scope.
    pub fn reading(&self, scope: &str) -> Option<&Reading> {
        self.readings.iter().find(|reading| reading.scope() == scope)
    }

    /// A sentence that gives the size of the registry with all that it needs. There is none if
    /// nothing has been read, or if a note says that the data or its date is not the registry's.
    pub fn citation(&self) -> Option<String> {
        if let Some(name) = &self.directory {
            let servers = self.reading(&format!("{name}.servers"))?;
            let (lead_in, figure, counter) =
                (self.lead_in.as_ref()?, servers.figure(), servers.counter());
            return Some(format!(
                "{lead_in} {figure} servers. Counted by {counter}; snapshot sha256:{:.16}.",
                self.manifest_sha256
            ));
        }
        let (servers, entries) = (self.reading("servers")?, self.reading("entries")?);
        if !self.complete && entries.value() == 0 {
            return None;
        }
        Some(format!(
            "{} {} servers (distinct names) in {} entries (versions), \
             deleted ones left out. Counted by {} from {}{}; snapshot sha256:{:.16}.",
            self.lead_in.as_ref()?,
            servers.figure(),
            entries.figure(),
            servers.counter(),
            self.source,
            if self.complete { "" } else { ", incompletely" },
            self.manifest_sha256,
        ))
    }

    /// Writes a row for each reading.
    pub fn write_csv(&self, to: impl io::Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(to);
        csv.write_record([
            "scope",
            "value",
            "of",
            "bound",
            "snapshot_date",
            "counter",
            "definition",
        ])?;
        for it in &self.readings {
            let [scope, counter, definition] =
                [it.scope(), it.counter(), it.definition()].map(cell);
            csv.serialize((
                scope,
                it.value(),
                it.of(),
                it.bound(),
                it.snapshot_date(),
                counter,
                definition,
            ))?;
        }
        csv.flush()
    }
}
