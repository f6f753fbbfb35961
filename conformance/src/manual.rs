//! The samples in the manual, for tests that they are true.

use std::path::{Path, PathBuf};

/// The folders of the crates whose documentation includes the pages in their `reference/`.
pub const CRATES_WITH_PAGES: [&str; 4] =
    ["mcp-client", "mcp-gateway", "mcp-server", "registry-probe"];

/// The folder of the workspace.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The path from the root and the text of each page, those that rustdoc shows too.
pub fn pages() -> Vec<(String, String)> {
    let manual = ["", "docs/", "docs/guides/", "docs/reference/"];
    let beside_code = ["conformance/", "examples/", "formats/"];
    let of_crates = CRATES_WITH_PAGES.map(|folder| format!("{folder}/reference/"));
    let mut pages = Vec::new();
    for folder in manual.into_iter().chain(beside_code).map(String::from).chain(of_crates) {
        for file in root().join(&folder).read_dir().expect("the manual is there").flatten() {
            if file.path().extension() == Some("md".as_ref()) {
                let text = std::fs::read_to_string(file.path()).expect("a page is text");
                pages.push((format!("{folder}{}", file.file_name().display()), text));
            }
        }
    }
    pages
}

/// The page and the text of each sample in this language. There has to be one.
pub fn blocks(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (page, text) in pages() {
        let fenced = text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
        let wanted = fenced.filter(|(info, _)| info.split(',').next() == Some(language));
        found.extend(wanted.map(|(_, block)| (page.clone(), block.to_owned())));
    }
    assert!(!found.is_empty(), "the manual has no sample in {language}");
    found
}

/// The arguments of each use of `program` in the shell's samples. There has to be one.
pub fn commands(program: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    for (page, block) in blocks("sh") {
        for line in block.replace("\\\n", "").lines() {
            let mut words = shlex::split(line).unwrap_or_else(|| panic!("{page}: {line}"));
            words.truncate(
                words.iter().position(|word| word == ">" || word == ">>").unwrap_or(words.len()),
            );
            for command in words.split(|word| word == "&&") {
                let is_cargo_run = command.starts_with(&["cargo".into(), "run".into()]);
                let Some(at) = command.iter().position(|it| Path::new(it).ends_with(program))
                else {
                    continue;
                };
                if is_cargo_run {
                    found.push(
                        command.iter().skip_while(|it| *it != "--").skip(1).cloned().collect(),
                    );
                } else if command[0] != "cargo" {
                    found.push(command[at + 1..].to_vec());
                }
            }
        }
    }
    assert!(!found.is_empty(), "the manual never runs {program}");
    found
}
