//! Prompts, and the completion of their arguments.

use mcpbelt_server::protocol::TextContents;
use mcpbelt_server::{Args, Content, Context, Partial, Prompt, PromptMessage, Server, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::media::PNG;

pub fn add(server: Server) -> Server {
    server
        .prompt(Prompt::new(
            "test_simple_prompt",
            "Takes nothing",
            async || "This is a simple prompt for testing.",
        ))
        .prompt(
            Prompt::new("test_prompt_with_arguments", "Takes two", pair).complete("arg1", words),
        )
        .prompt(Prompt::new("test_prompt_with_embedded_resource", "Embeds a resource", embed))
        .prompt(Prompt::new("test_prompt_with_image", "Shows a picture", picture))
        .prompt(Prompt::new("test_input_required_result_prompt", "Asks for context", ask))
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// First test argument
    arg1: String,
    /// Second test argument
    arg2: String,
}

async fn pair(Args(Pair { arg1, arg2 }): Args<Pair>) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

async fn words(Args(typed): Args<Partial>) -> Vec<String> {
    let fitting =
        ["paris", "park", "party"].into_iter().filter(|word| word.starts_with(&typed.value));
    fitting.map(str::to_owned).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embed {
    /// URI of the resource to embed
    resource_uri: String,
}

async fn embed(Args(embed): Args<Embed>) -> Vec<PromptMessage> {
    let contents = TextContents::new(embed.resource_uri, "Embedded resource content for testing.");
    vec![
        PromptMessage::user(Content::resource(contents.mime_type("text/plain"))),
        PromptMessage::user("Please process the embedded resource above."),
    ]
}

async fn picture() -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(Content::image(PNG, "image/png")),
        PromptMessage::user("Please analyze the image above."),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

async fn ask(cx: Context) -> Result<String, ToolError> {
    let Background { context } =
        cx.form("user_context", "What context should the prompt use?").await?;
    Ok(format!("Answer with this in mind: {context}"))
}
