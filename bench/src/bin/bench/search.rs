//! Tool search: how often it finds a relevant tool, and how long it takes. `mcp-client/reference/search.md` has the
//! method.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use mcpbelt_client::protocol::Tool;
use mcpbelt_client::search::Index;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::medians;

/// Each catalog, with its sets of queries.
pub const SETS: [(&str, &[&str]); 2] =
    [("livemcp", &["livemcp-agent", "livemcp-tasks"]), ("azure", &["azure-mixed"])];

#[derive(Deserialize)]
pub struct Entry {
    pub server: String,
    #[serde(flatten)]
    pub tool: Tool,
}

#[derive(Deserialize)]
pub struct Query {
    pub query: String,
    /// As `SERVER/TOOL`.
    pub relevant: Vec<String>,
}

pub fn run(runs: u64, model: Option<&str>) -> Result<()> {
    println!("| Ranker | Queries | hit@5 | recall@5 | MRR@10 | Median search, ms |");
    println!("|---|---|---|---|---|---|");
    rank("Lexical", |tools| Ok(Index::new(tools)))?;
    if let Some(name) = model {
        rank_with_model(name)?;
    }

    let catalog: Vec<Entry> = read("azure.tools")?;
    let copies: Vec<_> = (0..10)
        .flat_map(|copy| catalog.iter().map(move |it| (format!("{}-{copy}", it.server), &it.tool)))
        .collect();
    let tenfold: Vec<_> = copies.iter().map(|(server, tool)| (server.as_str(), *tool)).collect();
    let sizes = [&tenfold[..catalog.len()], &tenfold];
    let times = medians(runs, sizes, |tools| Ok(timed(|| Index::new(tools)).1))?;
    println!("\n| Tools | Lexical indexing, ms |\n|---|---|");
    for (tools, time) in sizes.iter().zip(times) {
        println!("| {} | {time:.0} |", tools.len());
    }
    Ok(())
}

#[cfg(feature = "embeddings")]
fn rank_with_model(name: &str) -> Result<()> {
    let (runtime, model) =
        (tokio::runtime::Runtime::new()?, mcpbelt_client::search::Model::new(name));
    rank(name, |tools| {
        let (index, time) = timed(|| runtime.block_on(Index::with_model(tools, &model)));
        let index = index?;
        eprintln!("Indexed {} tools with the model in {:.1} s", tools.len(), time / 1000.0);
        Ok(index)
    })
}

#[cfg(not(feature = "embeddings"))]
fn rank_with_model(_: &str) -> Result<()> {
    anyhow::bail!("a model needs the benchmark to be built with `--features embeddings`")
}

fn rank(ranker: &str, index: impl Fn(&[(&str, &Tool)]) -> Result<Index>) -> Result<()> {
    let mut rows = Vec::new();
    for (catalog, sets) in SETS {
        let catalog: Vec<Entry> = read(&format!("{catalog}.tools"))?;
        let tools: Vec<_> = catalog.iter().map(|it| (it.server.as_str(), &it.tool)).collect();
        let index = index(&tools)?;
        for set in sets {
            let (mut grades, mut times) = (Vec::new(), Vec::new());
            for query in read::<Query>(&format!("{set}.queries"))? {
                let (found, time) = timed(|| index.search(&query.query, 10, |_| true));
                grades.push(query.grade(found.into_iter().map(|tool| &catalog[tool])));
                times.push(time);
            }
            times.sort_by(f64::total_cmp);
            let median = times.get(times.len() / 2).with_context(|| format!("{set} is empty"))?;
            let row @ [hit, recall, mrr] = means(&grades);
            println!("| {ranker} | `{set}` | {hit:.1} | {recall:.1} | {mrr:.1} | {median:.3} |");
            rows.push(row);
        }
    }
    let [hit, recall, mrr] = means(&rows);
    println!("| {ranker} | Mean | {hit:.1} | {recall:.1} | {mrr:.1} | |");
    Ok(())
}

impl Query {
    /// The hit, the recall and the reciprocal rank, in percent.
    fn grade<'e>(&self, found: impl Iterator<Item = &'e Entry>) -> [f64; 3] {
        let names = found.map(|entry| format!("{}/{}", entry.server, entry.tool.name));
        let marks: Vec<_> = names.map(|name| self.relevant.contains(&name)).collect();
        let hits = marks.iter().take(5).filter(|&&relevant| relevant).count() as f64;
        let first = marks.iter().position(|&relevant| relevant);
        let reciprocal = first.map_or(0.0, |place| 1.0 / (place + 1) as f64);
        [hits.min(1.0), hits / self.relevant.len() as f64, reciprocal].map(|share| share * 100.0)
    }
}

fn means(rows: &[[f64; 3]]) -> [f64; 3] {
    std::array::from_fn(|column| {
        rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64
    })
}

/// In milliseconds.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64() * 1000.0)
}

pub fn read<T: DeserializeOwned>(name: &str) -> Result<Vec<T>> {
    let folder = std::env::var_os("MCPBELT_TEST_DATA").context("set MCPBELT_TEST_DATA")?;
    let path = Path::new(&folder).join(format!("tool-search/{name}.jsonl"));
    let parse = || -> Result<_> {
        std::fs::read_to_string(&path)?
            .lines()
            .map(|line| Ok(serde_json::from_str(line)?))
            .collect()
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}
