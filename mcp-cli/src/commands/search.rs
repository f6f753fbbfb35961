//! `search`.

use std::time::Duration;

use clap::Args;
use mcpbelt_client::toolbox::Toolbox;
use serde_json::json;

use crate::catalog::CatalogOptions;
use crate::embeddings::Embeddings;
use crate::failure::Failure;
use crate::output::{self, Output};

#[derive(Args)]
pub struct Search {
    /// What is needed, in a few words
    #[arg(required = true)]
    query: Vec<String>,
    /// How many tools to show
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
    /// How much of each tool --json shows
    #[arg(long, default_value = "card", value_parser = ["name", "card", "full"], requires = "json")]
    detail: String,
    /// Print one JSON document, as the gateway's search_tools returns it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    embeddings: Embeddings,
    #[command(flatten)]
    catalog: CatalogOptions,
}

impl Search {
    pub async fn run(self) -> Result<(), Failure> {
        let query = self.query.join(" ");
        if query.trim().is_empty() {
            return Err(Failure::usage("the query is empty. Say what is needed, in a few words."));
        }
        let add_model = self.embeddings.configure()?;
        let with_model = |catalog| {
            // A person can see the bar, and can stop waiting.
            add_model(catalog).limits(|limits| limits.model_wait = Duration::MAX)
        };
        self.catalog
            .with_toolbox(with_model, async |toolbox| self.show(toolbox, &query).await)
            .await
    }

    async fn show(&self, toolbox: &Toolbox, query: &str) -> Result<(), Failure> {
        let arguments = json!({"query": query, "limit": self.limit, "detail": self.detail});
        let result = toolbox.call("search_tools", arguments).await;
        let found =
            result.structured_content.as_ref().ok_or_else(|| Failure::usage(result.text()))?;
        ["warning", "note"].iter().filter_map(|key| found[key].as_str()).for_each(output::warn);
        let (output, tools) =
            (Output::new(self.json), found["tools"].as_array().into_iter().flatten());
        let row = |tool: &serde_json::Value| {
            ["name", "parameters", "description"]
                .map(|key| tool[key].as_str().unwrap_or_default().into())
        };
        match tools.map(row).collect::<Vec<_>>() {
            _ if self.json => output.document(found),
            rows if rows.is_empty() => Ok(()),
            rows => output.table(["Tool", "Arguments", "Description"], rows),
        }
    }
}
