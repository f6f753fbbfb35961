//! The manual as a whole, and its script. `src/lib.rs` compiles its Rust, and each command's tests
//! read its lines for the shell.

use std::path::Path;
use std::process::Command;

use mcpbelt_client::InMemory;
use mcpbelt_client::catalog::{Catalog, Source};
use mcpbelt_client::toolbox::Toolbox;
use mcpbelt_conformance::manual::{CRATES_WITH_PAGES, blocks, pages, root};
use regex::Regex;
use serde_json::json;

use crate::folder::*;

const CRATES: [&str; 7] = [
    "mcp-core",
    "mcp-server",
    "mcp-client",
    "mcp-gateway",
    "mcp-cli",
    "registry-probe",
    "stores/durable-objects",
];

#[test]
fn every_page_with_rust_is_compiled() {
    for (page, _) in blocks("rust") {
        assert!(include_str!("../../src/lib.rs").contains(&format!("\"../../{page}\"")), "{page}");
    }
}

#[test]
fn the_shell_can_read_its_samples() {
    for (page, block) in blocks("sh") {
        assert!(
            Command::new("bash").args(["-n", "-c", &block]).status().unwrap().success(),
            "{page}"
        );
    }
}

#[tokio::test]
async fn the_script_runs_against_the_log_server() {
    let logs = Logs::new(&[("a.log", b"timeout\ntimeout\n"), ("b.log", b"fine\n")]);
    let server = mcpbelt_examples::logs::server(logs.path("")).unwrap();
    let service = server.store_at("sqlite::memory:").unwrap().into_service();
    let toolbox = Toolbox::new(Catalog::start([Source::new("logs", InMemory::new(service))]));
    let [(_, code)] = &blocks("js")[..] else { panic!("there is a script that no test runs") };
    let result = toolbox.call("run_code", json!({"code": code})).await;
    assert_eq!(result.structured_content, Some(json!({"value": [2, 0], "logs": ["2 files"]})));
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"(?m)(?:\]\(|^\[[\w-]+\]: )([^\s):#]*)#?([^\s):]*)(?:\)|$)").unwrap();
    let punctuation = Regex::new(r"[^\w -]").unwrap();
    for (page, text) in pages() {
        for (_, [file, anchor]) in link.captures_iter(&text).map(|it| it.extract()) {
            let here = root().join(&page);
            let target = if file.is_empty() { here } else { here.with_file_name(file) };
            let target = std::fs::read(target).unwrap_or_else(|_| panic!("{page}: {file}"));
            let target = String::from_utf8_lossy(&target).to_lowercase();
            let headings = target.lines().filter_map(|it| it.strip_prefix('#')?.split_once(' '));
            let mut anchors =
                headings.map(|(_, it)| punctuation.replace_all(it, "").replace(' ', "-"));
            assert!(anchor.is_empty() || anchors.any(|it| it == anchor), "{page}: {file}#{anchor}");
        }
    }
}

#[test]
fn rustdoc_shows_each_page_of_a_crate_and_has_a_target_for_its_links() {
    let (by_label, by_path) =
        (Regex::new(r"\]\[([\w-]+)\]").unwrap(), Regex::new(r"\]\([^#:)]+[#)]").unwrap());
    for folder in CRATES_WITH_PAGES {
        let read = |file| std::fs::read_to_string(root().join(folder).join(file)).unwrap();
        let (module, links) = (read("src/reference.rs"), read("reference/links.txt"));
        for (page, text) in pages().iter().filter(|it| it.0.starts_with(folder)) {
            let name = Path::new(page).file_stem().unwrap().to_str().unwrap();
            assert!(module.split_once("pages!(").unwrap().1.contains(name), "{page}");
            assert!(!by_path.is_match(text), "{page} links to a file, where it needs a label");
            for (_, [label]) in by_label.captures_iter(text).map(|it| it.extract()) {
                let definition = format!("[{label}]: ");
                assert!(
                    text.contains(&definition) && links.contains(&definition),
                    "{page}: {label}"
                );
            }
        }
    }
}

#[test]
fn every_message_that_troubleshooting_quotes_is_in_the_source() {
    fn source(path: &Path) -> String {
        match path.read_dir() {
            Ok(within) => within.map(|it| source(&it.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap(),
        }
    }
    let source = CRATES.map(|it| source(&root().join(it).join("src"))).concat();
    let source = Regex::new(r"\\\n\s*").unwrap().replace_all(&source, "");
    let page = std::fs::read_to_string(root().join("docs/troubleshooting.md")).unwrap();
    let rows: Vec<_> =
        page.lines().filter_map(|it| it.strip_prefix("| `")?.split_once("` |")).collect();
    assert!(rows.len() > 20);
    for (message, _) in rows {
        assert!(source.contains(message), "{message}");
    }
}

#[test]
fn every_file_that_the_map_names_is_there() {
    fn has(folder: &Path, name: &str) -> bool {
        let mut within = folder.read_dir().into_iter().flatten().flatten();
        folder.join(name).exists() || within.any(|it| has(&it.path(), name))
    }
    let pages = ["docs/architecture.md", "formats/README.md"];
    let map = pages.map(|page| std::fs::read_to_string(root().join(page)).unwrap()).concat();
    for name in Regex::new(r"[\w/]+\.(rs|js)\b").unwrap().find_iter(&map).map(|it| it.as_str()) {
        assert!(CRATES.iter().any(|it| has(&root().join(it).join("src"), name)), "{name}");
    }
}
