//! `tools` and `call`.

use mcpbelt_client::protocol::{JsonObject, Outcome, Tool};
use serde_json::{Value, json};

use super::{List, errors, usage};
use crate::failure::{Failure, Status};
use crate::output::Output;
use crate::{Session, arguments, suggest};

pub async fn list(session: &Session) -> Result<(), Failure> {
    report(&session.output, &session.label, List::fetch(session.client.tools()).await)
}

/// With `--json`, a server that failed is part of the document too.
pub fn report(
    output: &Output,
    server: &str,
    tools: Result<List<Tool>, Failure>,
) -> Result<(), Failure> {
    let tools = match tools {
        Err(failure)
            if output.json && !matches!(failure.status, Status::Usage | Status::Interrupted) =>
        {
            output.document(&json!({"tools": [], "errors": errors(server, &failure.message)}))?;
            return Err(Failure::silent(failure.status));
        }
        tools => tools?,
    };
    let errors = errors(server, &tools.problems);
    if output.json {
        return output.document(&json!({"tools": tools.labelled(server), "errors": errors}));
    }
    let row = |Tool { name, description, input_schema, .. }| {
        let schema = Value::Object(input_schema);
        let requires = |name: &str| {
            schema["required"].as_array().is_some_and(|all| all.contains(&name.into()))
        };
        let names = schema["properties"].as_object().into_iter().flat_map(JsonObject::keys);
        [name, usage(names.map(|name| (name, requires(name)))), description.unwrap_or_default()]
    };
    output.table(["Tool", "Arguments", "Description"], tools.items.into_iter().map(row).collect())
}

pub async fn call(
    session: &Session,
    name: &str,
    given: JsonObject,
    pairs: &[String],
) -> Result<(), Failure> {
    let Session { client, output, bar, .. } = session;
    let tools = List::fetch(client.tools()).await?;
    let Some(tool) = tools.items.iter().find(|tool| tool.name == name) else {
        tools.problems.iter().for_each(crate::output::warn);
        let names: Vec<_> = tools.items.iter().map(|tool| tool.name.as_str()).collect();
        return Err(Failure::usage(format!(
            "there is no tool `{name}`. {}",
            suggest::advice(name, &names)
        )));
    };
    let arguments = arguments::from_pairs(&tool.input_schema.clone().into(), pairs, given)?;
    let result = bar.follow(client.call_tool(name, arguments)).await?;

    if output.json {
        output.document(&Outcome::Complete(&result))?;
    } else if result.failed() {
        return Err(Failure::new(
            Status::ToolFailed,
            format!("`{name}` failed: {}", result.text()),
        ));
    } else if let ([], Some(structured)) = (result.content.as_slice(), &result.structured_content) {
        output.document(structured)?;
    } else {
        result.content.iter().try_for_each(|block| output.content(block))?;
    }
    if result.failed() { Err(Failure::silent(Status::ToolFailed)) } else { Ok(()) }
}
