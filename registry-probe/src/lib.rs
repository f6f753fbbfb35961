//! Counts the Model Context Protocol registry. Every figure is a [`Reading`], which says what was
//! counted, on which day and by whom, and rests on a [`Snapshot`] that anyone can recount.
//!
//! ```no_run
//! use registry_probe::Crawl;
//!
//! # async fn count() -> Result<(), registry_probe::Error> {
//! let snapshot = Crawl::new("2026-12").counter("The Gazette").run().await?;
//! for reading in snapshot.report()?.readings {
//!     println!("{reading}");
//! }
//! # Ok(()) }
//! ```
//!
//! [`reference`](mod@reference) has the corner cases that the manual leaves out.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]

mod audit;
mod census;
mod crawl;
mod diff;
mod directory;
mod downloads;
mod endpoints;
mod entry;
mod error;
mod export;
mod fetch;
mod history;
mod import;
mod listed;
mod log;
mod overlap;
mod page;
mod reading;
#[cfg(all(doc, not(doctest)))]
pub mod reference;
mod report;
#[cfg(feature = "serve")]
mod serve;
mod sheet;
mod snapshot;
mod spelling;
mod terminal;
mod time;

pub use self::audit::{Audit, Claim, Claims, Finding, Findings, Reconstruction, Verdict};
pub use self::crawl::{Crawl, OFFICIAL_REGISTRY, Progress};
pub use self::diff::Diff;
pub use self::downloads::{Downloads, Index, Package};
pub use self::endpoints::Survey;
pub use self::error::Error;
pub use self::history::Series;
pub use self::import::Import;
pub use self::overlap::{Overlap, Shared};
pub use self::reading::{Bound, Change, Incomparable, Reading};
pub use self::report::Report;
pub use self::snapshot::{Gap, Manifest, Snapshot};
pub use self::time::{Date, Timestamp, Window};

/// How this release names itself in manifests and requests, and as the default counter.
const TOOL: &str = concat!("registry-probe/", env!("CARGO_PKG_VERSION"));
