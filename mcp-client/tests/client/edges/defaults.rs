//! The page's tables against the code.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpbelt_client::{catalog, toolbox};

const PAGE: &str = include_str!("../../../../docs/reference/limits.md");

/// A default of the page's, as `Debug` shows it.
fn as_shown(default: &str) -> String {
    let (number, unit) = default.split_once(' ').unwrap_or((default, ""));
    let number: u64 = number.replace(',', "").parse().expect(default);
    let time = |seconds| format!("{:?}", Duration::from_secs(number * seconds));
    match unit {
        "" => number.to_string(),
        "KiB" => (number << 10).to_string(),
        "MiB" => (number << 20).to_string(),
        "GiB" => (number << 30).to_string(),
        "ms" => format!("{:?}", Duration::from_millis(number)),
        "s" => time(1),
        "min" => time(60),
        "h" => time(60 * 60),
        "days" => time(24 * 60 * 60),
        _ => panic!("`{default}` has a unit that is not known"),
    }
}

/// The limits in the rows between two marks. A row may have several.
fn documented(from: &str, to: &str) -> BTreeMap<String, String> {
    let part = PAGE.split_once(from).expect(from).1.split(to).next().unwrap();
    let mut limits = BTreeMap::new();
    for row in part.lines().filter(|row| row.starts_with("| `") && !row.contains("Cache::new")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let names = cells[1].split(", ").map(|name| name.trim_matches('`').into());
        limits.extend(names.zip(cells[2].split(", ").map(as_shown)));
    }
    limits
}

fn defaults<L: Default + std::fmt::Debug>() -> BTreeMap<String, String> {
    let shown = format!("{:#?}", L::default());
    let fields = shown.lines().filter_map(|line| line.trim_matches([' ', ',']).split_once(": "));
    // The client's private handle on its budget is no setting.
    fields
        .filter(|(name, _)| *name != "memory")
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn the_manual_has_every_limit_with_its_default() {
    assert_eq!(documented("\n## Server", "\n## "), defaults::<mcpbelt_server::Limits>());
    assert_eq!(documented("\n## Client", "\n## "), defaults::<mcpbelt_client::Limits>());
    assert_eq!(documented("| The catalog's", "\n\n"), defaults::<catalog::Limits>());
    assert_eq!(documented("| The toolbox's", "\n\n"), defaults::<toolbox::Limits>());
}
