//! What the scenarios of 2025-11-25 call. Nothing here knows of that era.

use std::time::Duration;

use mcpbelt_server::protocol::{self, LogLevel};
use mcpbelt_server::{
    Args, AskError, Context, Resource, ResourceUpdates, Server, State, Tool, ToolError,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const WATCHED: &str = "test://watched-resource";

pub fn add(server: Server) -> Server {
    let updates = server.resource_updates();
    let touch = async |State(updates): State<ResourceUpdates>| updates.notify(WATCHED);
    server
        .state(updates)
        .resource(Resource::new(WATCHED, "watched", async || "Watched.").description("It changes"))
        .tool(Tool::new("test_trigger_resource_update", "Announces a change", touch))
        .tool(Tool::new("test_tool_with_logging", "Logs three times", logging))
        .tool(Tool::new("test_sampling", "Asks the model", sampling))
        .tool(Tool::new("test_elicitation", "Asks for a name and an address", elicitation))
        .tool(Tool::new("test_elicitation_sep1034_defaults", "Asks with defaults", defaults))
        .tool(Tool::new("test_elicitation_sep1330_enums", "Asks with choices", choices))
        .tool(Tool::new("test_confirm", "Asks for a yes or a no", confirm))
}

async fn confirm(cx: Context) -> Result<&'static str, ToolError> {
    cx.confirm("go", "Go on?").await?;
    Ok("Confirmed.")
}

async fn logging(cx: Context) -> &'static str {
    cx.log(LogLevel::Info, "Tool execution started");
    for message in ["Tool processing data", "Tool execution completed"] {
        tokio::time::sleep(Duration::from_millis(50)).await;
        cx.log(LogLevel::Info, message);
    }
    "Finished."
}

#[derive(Deserialize, JsonSchema)]
struct Prompt {
    prompt: String,
}

async fn sampling(cx: Context, Args(Prompt { prompt }): Args<Prompt>) -> Result<String, ToolError> {
    let reply = cx.sample("reply", crate::questions::conversation(&prompt, 100)).await?;
    Ok(format!("LLM response: {}", reply.content.text()))
}

#[derive(Deserialize, JsonSchema)]
struct Shown {
    message: String,
}

async fn elicitation(cx: Context, Args(shown): Args<Shown>) -> Result<String, ToolError> {
    let text = |about| json!({"type": "string", "description": about});
    let fields =
        json!({"username": text("User's response"), "email": text("User's email address")});
    ask(&cx, &shown.message, json!({"properties": fields, "required": ["username", "email"]})).await
}

async fn defaults(cx: Context) -> Result<String, ToolError> {
    let fields = json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    ask(&cx, "Are these right?", json!({"properties": fields})).await
}

async fn choices(cx: Context) -> Result<String, ToolError> {
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled =
        [1, 2, 3].map(|n| json!({"const": format!("value{n}"), "title": format!("No. {n}")}));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["1", "2", "3"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    ask(&cx, "Choose.", json!({"properties": fields})).await
}

async fn ask(cx: &Context, message: &str, mut form: Value) -> Result<String, ToolError> {
    form["type"] = "object".into();
    let (action, content) = match cx.form_with("form", message, protocol::from_value(form)?).await {
        Ok(values) => ("accept", values),
        Err(AskError::Declined) => ("decline", Default::default()),
        Err(AskError::Cancelled) => ("cancel", Default::default()),
        Err(error) => return Err(error.into()),
    };
    Ok(format!("Elicitation completed: action={action}, content={}", Value::Object(content)))
}
