//! The commands, by the protocol's nouns.

pub mod prompts;
pub mod resources;
pub mod store;
pub mod tasks;
pub mod tools;

use mcpbelt_client::protocol::ErrorCode;
use mcpbelt_client::{Pages, Skipped};
use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::output;

/// A whole list, and what was left out of it.
pub struct List<T> {
    items: Vec<T>,
    problems: Vec<String>,
}

impl<T: Serialize> List<T> {
    /// A server without the method simply has none.
    async fn fetch(pages: Pages<T>) -> Result<Self, Failure> {
        let (items, skipped) = match pages.all().await {
            Ok(all) => (all.items, all.skipped),
            Err(error) if error.code() == Some(ErrorCode::METHOD_NOT_FOUND) => Default::default(),
            Err(error) => return Err(error.into()),
        };
        let describe = |Skipped { name, reason, .. }| format!("`{name}` is left out: {reason}");
        Ok(Self { items, problems: skipped.into_iter().map(describe).collect() })
    }

    /// The items as JSON, each with the name of its server.
    fn labelled(&self, server: &str) -> Value {
        let label = |item| {
            let mut item = json!(item);
            item["server"] = server.into();
            item
        };
        self.items.iter().map(label).collect()
    }
}

/// Warns of each problem, and returns them as the `errors` of a JSON listing.
fn errors<'p>(server: &str, problems: impl IntoIterator<Item = &'p String>) -> Value {
    let problems = problems.into_iter().inspect(|problem| output::warn(problem));
    problems.map(|message| json!({"server": server, "message": message})).collect()
}

/// The names of arguments as a usage line shows them: the optional ones last, and in brackets.
fn usage<'n>(arguments: impl Iterator<Item = (&'n String, bool)>) -> String {
    let (required, optional): (Vec<_>, Vec<_>) = arguments.partition(|&(_, required)| required);
    let optional = optional.into_iter().map(|(name, _)| format!("[{name}]"));
    required.into_iter().map(|(name, _)| name.clone()).chain(optional).collect::<Vec<_>>().join(" ")
}
