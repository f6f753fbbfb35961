//! Tools that ask nothing.

use std::time::Duration;

use mcpbelt_server::protocol::{self, CallToolResult, LogLevel, Outcome, TextContents};
use mcpbelt_server::{Args, Content, Context, Error, Live, Prompt, Server, State, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::media::{PNG, WAV};

pub fn add(server: Server) -> Result<Server, Error> {
    let (tools, prompts) = (server.live_tools(), server.live_prompts());
    Ok(server
        .state(tools)
        .state(prompts)
        .tool(Tool::new(
            "test_simple_text",
            "Returns text",
            async || "This is a simple text response for testing.",
        ))
        .tool(Tool::new("test_image_content", "Returns a picture", async || {
            Content::image(PNG, "image/png")
        }))
        .tool(Tool::new("test_audio_content", "Returns a sound", async || {
            Content::audio(WAV, "audio/wav")
        }))
        .tool(Tool::new("test_embedded_resource", "Returns a resource", embedded))
        .tool(Tool::new("test_multiple_content_types", "Returns three kinds", mixed))
        .tool(Tool::new("test_error_handling", "Always fails", async || {
            Err::<(), _>("This tool intentionally returns an error for testing")
        }))
        .tool(Tool::new("test_tool_with_progress", "Reports progress", progress))
        .tool(Tool::new("test_logging_tool", "Logs, if asked to", logging))
        .tool(Tool::new("test_mirrored_header", "Has a mirrored argument", mirrored))
        .tool(Tool::new("test_trigger_tool_change", "Adds or removes a tool", toggle_tool))
        .tool(Tool::new("test_trigger_prompt_change", "Adds or removes a prompt", toggle_prompt))
        .tool(full_schema()?))
}

async fn embedded() -> Content {
    let text = "This is an embedded resource content.";
    Content::resource(TextContents::new("test://embedded-resource", text).mime_type("text/plain"))
}

async fn mixed() -> Vec<Content> {
    let data = TextContents::new("test://mixed-content-resource", r#"{"test":"data","value":123}"#);
    vec![
        Content::text("Multiple content types test:"),
        Content::image(PNG, "image/png"),
        Content::resource(data.mime_type("application/json")),
    ]
}

async fn progress(cx: Context) -> &'static str {
    cx.progress(0, 100);
    for done in [50, 100] {
        tokio::time::sleep(Duration::from_millis(50)).await;
        cx.progress(done, 100);
    }
    "Finished."
}

async fn logging(cx: Context) -> &'static str {
    cx.log(LogLevel::Info, "The tool is running.");
    "Finished."
}

#[derive(Deserialize, JsonSchema)]
struct Placement {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

async fn mirrored(Args(placement): Args<Placement>) -> String {
    placement.region
}

async fn toggle_tool(State(tools): State<Live<Tool>>) -> &'static str {
    if !tools.remove("test_transient") {
        tools.insert(Tool::new("test_transient", "Comes and goes", async || "Here."));
    }
    "Changed."
}

async fn toggle_prompt(State(prompts): State<Live<Prompt>>) -> &'static str {
    if !prompts.remove("test_transient") {
        prompts.insert(Prompt::new("test_transient", "Comes and goes", async || "Here."));
    }
    "Changed."
}

/// A schema with the keywords that `json-schema-2020-12` expects to find unchanged.
fn full_schema() -> Result<Tool, Error> {
    let text = json!({"type": "string"});
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": text, "city": text},
        }},
        "properties": {
            "name": text,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": text,
            "email": text,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    let schema = schema.as_object().cloned().unwrap_or_default();
    let definition = protocol::Tool::new("json_schema_2020_12_tool", schema)
        .description("Tool with JSON Schema 2020-12 features");
    Tool::raw(definition, async |_, call| {
        let echo = Content::text(serde_json::to_string(&call.arguments)?);
        Ok(Outcome::Complete(CallToolResult::new([echo])))
    })
}
