//! A toolbox with a small catalog and with a large one: wrong names, a server that keeps changing,
//! and how long anything else waits for the runtime's one thread meanwhile.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use mcpbelt_client::InMemory;
use mcpbelt_client::catalog::{Catalog, Source};
use mcpbelt_client::toolbox::Toolbox;
use mcpbelt_server::{Server, Tool};
use serde_json::{Value, json};

const SERVER_TOOLS: usize = 100;
const VERBS: [&str; 7] = ["get", "list", "create", "delete", "update", "search", "export"];
const TICK: Duration = Duration::from_millis(1);

pub fn run(runs: u64, tools: usize) -> Result<()> {
    println!(
        "| Tools | A call, ms | A search | A call after a change | A search after a change | 20 wrong names | The thread's longest stall |\n|---|---|---|---|---|---|---|"
    );
    for tools in [tools / 100, tools / 10, tools] {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(measure(runs as usize, tools))?;
    }
    Ok(())
}

/// One of 4,096 made-up words, of which the first are the most common.
fn word(random: &mut fastrand::Rng) -> String {
    let rarest = random.usize(1..=4096);
    let number = random.usize(..rarest);
    let syllables = ["ba", "ko", "mi", "tu", "ran", "sel", "dor", "fip"];
    (0..4).map(|place| syllables[number >> (3 * place) & 7]).collect()
}

fn tool(name: &str, random: &mut fastrand::Rng) -> Tool {
    let description = Vec::from_iter((0..40).map(|_| word(random))).join(" ");
    Tool::new(name, description, async || "Done.").read_only()
}

async fn measure(runs: usize, tools: usize) -> Result<()> {
    let (mut random, mut sources) = (fastrand::Rng::with_seed(1), Vec::new());
    let source =
        |name: &str, server: Server| Source::new(name, InMemory::new(server.into_service()));
    for number in 0..tools.div_ceil(SERVER_TOOLS) {
        let mut server = Server::new("s", "1");
        for at in 0..SERVER_TOOLS {
            let name = format!("{}_{}_{at}", VERBS[at % VERBS.len()], word(&mut random));
            server = server.tool(tool(&name, &mut random));
        }
        sources.push(source(&format!("server{number}"), server));
    }
    let changing = Server::new("s", "1");
    let live = changing.live_tools();
    for at in 0..16 {
        live.insert(tool(&format!("tool{at}"), &mut random));
    }
    sources.push(source("changing", changing));
    let catalog = Catalog::builder().limits(|it| it.list_ttl = Duration::from_hours(1));
    let toolbox = Toolbox::new(catalog.start(sources));
    let query = json!({"query": "export bababako kobababa"});
    timed(&toolbox, "search_tools", query.clone(), "/").await?;

    let mut times: [Vec<Duration>; 5] = Default::default();
    let mut stall = Duration::ZERO;
    let work = async {
        for run in 0..runs {
            let call =
                |at| json!({"name": format!("changing__tool{at}"), "arguments": {"run": run}});
            times[0].push(timed(&toolbox, "call_tool", call(1), "Done.").await?);
            times[1].push(timed(&toolbox, "search_tools", query.clone(), "/").await?);
            let mut changes = pin!(toolbox.catalog().changes());
            live.insert(tool("tool0", &mut random));
            changes.next().await;
            times[2].push(timed(&toolbox, "call_tool", call(2), "Done.").await?);
            times[3].push(timed(&toolbox, "search_tools", query.clone(), "/").await?);
            let wrong =
                Vec::from_iter((0..20).map(|_| format!("server0/get_{}_x", word(&mut random))));
            let describe = json!({"names": wrong});
            times[4].push(timed(&toolbox, "describe_tools", describe, "Did you mean").await?);
        }
        anyhow::Ok(())
    };
    let tick = async {
        loop {
            let start = Instant::now();
            tokio::time::sleep(TICK).await;
            stall = stall.max(start.elapsed().saturating_sub(TICK));
        }
    };
    tokio::select! {
        biased;
        () = tick => {}
        done = work => done?,
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    let cells = medians.iter().chain([&stall]).map(|it| format!("{:.2}", it.as_secs_f64() * 1e3));
    println!("| {tools} | {} |", Vec::from_iter(cells).join(" | "));
    Ok(())
}

async fn timed(
    toolbox: &Toolbox,
    tool: &str,
    arguments: Value,
    expected: &str,
) -> Result<Duration> {
    let start = Instant::now();
    let (result, time) = (toolbox.call(tool, arguments).await, start.elapsed());
    ensure!(result.text().contains(expected), "{tool} is wrong: {}", result.text());
    Ok(time)
}
