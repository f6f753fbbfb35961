//! `resources` and `read`.

use mcpbelt_client::protocol::Outcome;
use serde_json::json;

use super::{List, errors};
use crate::Session;
use crate::failure::Failure;

pub async fn list(Session { client, label, output, .. }: &Session) -> Result<(), Failure> {
    let (resources, templates) = tokio::try_join!(
        List::fetch(client.resources()),
        List::fetch(client.resource_templates())
    )?;
    let errors = errors(label, resources.problems.iter().chain(&templates.problems));
    if output.json {
        return output.document(&json!({
            "resources": resources.labelled(label),
            "resourceTemplates": templates.labelled(label),
            "errors": errors,
        }));
    }
    let resources =
        resources.items.into_iter().map(|it| (it.uri, it.name, it.mime_type, it.description));
    let templates = templates
        .items
        .into_iter()
        .map(|it| (it.uri_template, it.name, it.mime_type, it.description));
    let row = |(uri, name, format, description): (_, _, Option<_>, Option<_>)| {
        [uri, name, format.unwrap_or_default(), description.unwrap_or_default()]
    };
    output.table(
        ["URI", "Name", "Type", "Description"],
        resources.chain(templates).map(row).collect(),
    )
}

pub async fn read(Session { client, output, bar, .. }: &Session, uri: &str) -> Result<(), Failure> {
    let result = bar.follow(client.read_resource(uri)).await?;
    if output.json {
        return output.document(&Outcome::Complete(result));
    }
    result.contents.iter().try_for_each(|contents| output.contents(contents))
}
