//! The benchmarks and the soak. `docs/performance.md` has their methods and figures.
//!
//! In a benchmark the server has one core and the load the other. Runs are interleaved, and medians
//! are reported. They need Linux, two cores, `taskset`, `wrk` and GNU `time`; tasks also need PostgreSQL.

mod calls;
mod catalog;
mod cores;
mod earlier;
mod eras;
mod events;
mod following;
mod footprint;
mod gateway;
mod growth;
mod http;
mod interrupt;
mod latency;
mod load;
mod openapi;
mod others;
mod protection;
mod registry;
mod rivals;
mod search;
mod server;
mod skills;
mod soak;
mod stdio;
mod stores;
mod stress;
mod tasks;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about)]
struct Options {
    /// How long each run lasts
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// How many runs each figure is the median of
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=100))]
    runs: u64,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Subcommand)]
enum Other {
    /// Measure wrong names and a server that keeps changing, in a small catalog and a large one
    Catalog {
        /// The size of the large one
        #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(100..))]
        tools: u32,
    },
    /// Measure calls a second on one core and on two
    Cores,
    /// Measure calls beside an earlier build of bench-server
    Earlier {
        /// That build
        program: PathBuf,
    },
    /// Measure a legacy call beside a modern one, and the command beside curl
    Eras,
    /// Measure emits, empty polls and many streams, with few events stored and with a million
    Events,
    /// Measure short work that becomes a task, and the writes of a confirmed call
    Following,
    /// Measure the crates, build time and size of a small server
    Footprint,
    /// Measure a realistic schema, a question, open streams and more tools
    Growth,
    /// Measure how long a crawl takes to exit after Ctrl-C
    Interrupt {
        /// How many entries it has read by then
        #[arg(long, default_value_t = 2_000_000)]
        entries: usize,
        /// This build of registry-probe, and not a new one
        #[arg(long)]
        program: Option<PathBuf>,
    },
    /// Measure a server with a long queue, a large sweep, many subscriptions and costly calls
    Load,
    /// Measure every SDK. Use bench/others/run, which installs them
    Others {
        #[arg(long, required = true, num_args = 2, value_names = ["PROGRAM", "SCRIPT"])]
        node: Vec<PathBuf>,
        #[arg(long, required = true, num_args = 2, value_names = ["PROGRAM", "SCRIPT"])]
        python: Vec<PathBuf>,
    },
    /// Measure the gateway: its tokens on the data in MCPBELT_TEST_DATA, and its time
    Gateway,
    /// Measure the gateway and a kept server beside others'. Use bench/rivals, which installs them
    Rivals {
        #[arg(required = true, num_args = 3, value_names = ["FASTMCP", "MCP_PROXY", "MCPORTER"])]
        programs: Vec<PathBuf>,
    },
    /// Measure the first search of a large OpenAPI description
    Openapi,
    /// Measure a call with an access token, and with telemetry that is off
    Protection,
    /// Measure registry-probe: a crawl of a stand-in, and reports
    Registry,
    /// Measure tool search, on the data in MCPBELT_TEST_DATA
    Search {
        /// Also rank with this sentence model: a name on Hugging Face, or a folder
        #[arg(long, value_name = "MODEL")]
        embeddings: Option<String>,
    },
    /// Measure the largest skill, and a list of many
    Skills,
    /// Load a server and a gateway among peers that misbehave, and check replies, memory and descriptors
    Stress {
        /// How long it lasts
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1440))]
        minutes: u32,
    },
    /// Measure tasks on both stores, instead of calls beside the peers
    Tasks,
    /// Replace an earlier release's replicas under running tasks. Use bench/upgrade, which builds both
    Upgrade { previous: PathBuf, current: PathBuf },
    /// Run tasks, and calls of clients without Tasks, through kills, and audit every step
    Soak {
        /// How many tasks run at once
        #[arg(long, default_value_t = 200)]
        tasks: usize,
        /// Send this many events to subscribers in every mode, instead
        #[arg(long, conflicts_with = "tasks")]
        events: Option<usize>,
        /// How often a server is killed
        #[arg(long, default_value_t = 25, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        kills: u32,
        /// The stores. Those of serverless platforms need `bench/soak`, which installs their stand-ins
        #[arg(long, value_delimiter = ',', default_value = "sqlite,postgres")]
        on: Vec<soak::StoreKind>,
        /// A `conformance-server` that is built already
        #[arg(long)]
        server: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    let Options { seconds, runs, other } = Options::parse();
    match other {
        None => calls::run(seconds, runs),
        Some(Other::Catalog { tools }) => catalog::run(runs, tools as usize),
        Some(Other::Cores) => cores::run(seconds, runs),
        Some(Other::Earlier { program }) => earlier::run(seconds, runs, &program),
        Some(Other::Eras) => eras::run(seconds, runs),
        Some(Other::Events) => events::run(seconds, runs),
        Some(Other::Following) => following::run(runs),
        Some(Other::Footprint) => footprint::run(),
        Some(Other::Growth) => growth::run(seconds, runs),
        Some(Other::Interrupt { entries, program }) => interrupt::run(entries, program),
        Some(Other::Load) => tokio::runtime::Runtime::new()?.block_on(load::run()),
        Some(Other::Others { node, python }) => others::run(seconds, runs, [node, python]),
        Some(Other::Gateway) => gateway::run(runs),
        Some(Other::Rivals { programs }) => rivals::run(seconds, runs, programs[..].try_into()?),
        Some(Other::Openapi) => openapi::run(),
        Some(Other::Protection) => protection::run(seconds, runs),
        Some(Other::Registry) => registry::run(runs),
        Some(Other::Search { embeddings }) => search::run(runs, embeddings.as_deref()),
        Some(Other::Skills) => skills::run(runs),
        Some(Other::Stress { minutes }) => stress::run(minutes),
        Some(Other::Tasks) => tasks::run(seconds, runs),
        Some(Other::Upgrade { previous, current }) => {
            tokio::runtime::Runtime::new()?.block_on(soak::upgrade::run(&previous, &current))
        }
        Some(Other::Soak { tasks, events, kills, on, server }) => {
            let server = server.map_or_else(server::task_server, Ok)?;
            let runtime = tokio::runtime::Runtime::new()?;
            match events {
                Some(events) => runtime.block_on(soak::events::run(&server, &on, events, kills)),
                None => runtime.block_on(soak::run(&server, &on, tasks, kills)),
            }
        }
    }
}

/// Measures each subject in turn, `runs` times over, so that a noisy minute hits them all alike.
fn medians<T: ?Sized, const N: usize>(
    runs: u64,
    subjects: [&T; N],
    measure: impl Fn(&T) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut figures = subjects.map(|_| Vec::new());
    for _ in 0..runs {
        for (subject, figures) in subjects.iter().zip(&mut figures) {
            figures.push(measure(subject)?);
        }
    }
    Ok(figures.map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    }))
}

#[test]
fn it_takes_every_line_that_the_manual_shows() {
    for words in mcpbelt_conformance::manual::commands("mcpbelt-bench") {
        Options::try_parse_from([String::new()].into_iter().chain(words)).unwrap();
    }
}
