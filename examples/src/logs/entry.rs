//! What can be read from a log line without knowing its format.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

const LEVELS: &str =
    "trace|debug|info|notice|warn|warning|err|error|severe|crit|critical|alert|emerg|fatal|panic";

/// A level that is named as one, as in JSON and logfmt. pino and bunyan write a number.
static LEVEL_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r#"(?i-u)\b(?:level|lvl|severity|levelname)"?\s*[=:]\s*"?({LEVELS}|[1-6]0)\b"#))
});

/// A level that stands as a word of its own, which `/error` and `error.log` do not.
static LEVEL_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(r"(?i-u)(?:^|(?u:[\s\[(<|:]))({LEVELS})(?:$|(?u:[\s\])>|:,]))"))
});

/// klog and glog begin a line with the level's initial and the date.
static LEVEL_INITIAL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)^([IWEF])\d{4} \d\d:"));

/// ISO 8601 and its near relations, the Common Log Format, and syslog.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?-u)\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?",
        r"|\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}",
        r"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d",
    ))
});

/// Words with a digit in them: numbers, ids, addresses.
static VARYING: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)[A-Za-z]*\d[\w.:-]*\b"));

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// The line's level: that of a `level` field, else the first word that is one.
pub fn level(line: &str) -> Option<Level> {
    let found =
        [&LEVEL_INITIAL, &LEVEL_FIELD, &LEVEL_WORD].iter().find_map(|it| it.captures(line))?;
    Some(match found[1].to_ascii_lowercase().as_str() {
        "trace" | "debug" | "10" | "20" => Level::Debug,
        "info" | "notice" | "i" | "30" => Level::Info,
        "warn" | "warning" | "w" | "40" => Level::Warning,
        _ => Level::Error,
    })
}

/// The line's time, as it is written.
pub fn time(line: &str) -> Option<&str> {
    TIME.find(line).map(|time| time.as_str())
}

/// The line without what differs from one occurrence to the next.
pub fn pattern(line: &str) -> String {
    VARYING.replace_all(&TIME.replace(line, ""), "#").trim().to_owned()
}
