//! The limits in `docs/reference/limits.md`, from both sides: at each the server works, and just past it the
//! server does what that page says. Those that other tests hold to their edge are not repeated.

mod legacy;
mod listener;
mod sizes;
mod tasks;
mod times;

use std::time::Duration;

use mcpbelt_server::{Args, Limits, Server, Tool};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::wire::*;

/// No default is this long, so a test that passes has used the setting.
const LIMIT: Duration = Duration::from_secs(7);
const MOMENT: Duration = Duration::from_millis(10);
const JUST_UNDER: Duration = LIMIT.saturating_sub(MOMENT);
const JUST_OVER: Duration = LIMIT.saturating_add(MOMENT);

fn limited(tool: Tool, change: impl FnOnce(&mut Limits)) -> Server {
    serving(tool).limits(change)
}

fn idle() -> Tool {
    Tool::new("t", "", async |_: Args<Value>| "Done.")
}

fn warns_of(log: &Events, limit: &str) -> bool {
    log.all().iter().any(|line| line.contains("WARN") && line.contains(&format!("`{limit}`")))
}
