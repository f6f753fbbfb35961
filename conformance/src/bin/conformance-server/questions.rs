//! Tools that ask.

use mcpbelt_server::protocol::{
    self, CallToolParams, CallToolResult, CreateMessageParams, ElicitResult, Field,
    FormElicitation, FormSchema, InputRequired, JsonObject, Outcome, Role, SamplingMessage,
    StringField,
};
use mcpbelt_server::{AskError, Content, Context, Error, Server, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn add(server: Server) -> Result<Server, Error> {
    let name = |scenario| format!("test_input_required_result_{scenario}");
    let no_arguments = JsonObject::from_iter([("type".into(), "object".into())]);
    let by_hand = protocol::Tool::new(name("elicitation"), no_arguments).description("Asks a name");
    Ok(server
        .tool(Tool::raw(by_hand, greet)?)
        .tool(Tool::new(name("sampling"), "Asks the model", capital))
        .tool(Tool::new(name("list_roots"), "Asks for the roots", roots))
        .tool(Tool::new(name("request_state"), "Asks for a yes", agree))
        .tool(Tool::new(name("tampered_state"), "Asks for a yes", agree))
        .tool(Tool::new(name("multiple_inputs"), "Asks three things at once", three_at_once))
        .tool(Tool::new(name("multi_round"), "Asks two things in turn", two_in_turn))
        .tool(Tool::new(name("capabilities"), "Asks whoever can answer", whoever_can))
        .tool(Tool::new("test_missing_capability", "Needs sampling", capital))
        .tool(Tool::new("test_streaming_elicitation", "Asks for a yes", agree)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Person {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Favourite {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Agreement {
    ok: bool,
}

/// Raw, since one scenario answers without having been asked, and a typed tool ignores that.
async fn greet(_: Context, call: CallToolParams) -> Result<Outcome<CallToolResult>, ToolError> {
    let answer = call.input_responses.and_then(|mut answers| answers.remove("user_name"));
    let answer = answer.and_then(|answer| protocol::from_value::<ElicitResult>(answer).ok());
    if let Some(Person { name }) = answer.and_then(|it| protocol::from_object(it.content?).ok()) {
        return Ok(Outcome::Complete(CallToolResult::new([Content::text(format!(
            "Hello, {name}!"
        ))])));
    }
    let mut form = FormSchema::default().required(["name".to_owned()]);
    form.properties.insert("name".into(), Field::String(StringField::new()));
    Ok(InputRequired::new()
        .ask("user_name", FormElicitation::new("What is your name?", form))
        .into())
}

pub fn conversation(question: &str, max_tokens: i64) -> CreateMessageParams {
    CreateMessageParams::new([SamplingMessage::new(Role::User, question)], max_tokens)
}

async fn capital(cx: Context) -> Result<String, ToolError> {
    let question = conversation("What is the capital of France?", 100);
    Ok(cx.sample("capital_question", question).await?.content.text())
}

async fn roots(cx: Context) -> Result<String, ToolError> {
    let uris: Vec<_> = cx.roots("client_roots").await?.into_iter().map(|root| root.uri).collect();
    Ok(format!("The roots are {}.", uris.join(", ")))
}

async fn agree(cx: Context) -> Result<String, ToolError> {
    let Agreement { ok } = cx.form("confirm", "Please confirm").await?;
    Ok(format!("state-ok: {ok}"))
}

async fn three_at_once(cx: Context) -> Result<String, ToolError> {
    let (person, greeting, roots) = tokio::try_join!(
        cx.form::<Person>("user_name", "What is your name?"),
        cx.sample("greeting", conversation("Generate a greeting", 50)),
        cx.roots("client_roots"),
    )?;
    Ok(format!("{} {} has {} roots.", greeting.content.text(), person.name, roots.len()))
}

async fn two_in_turn(cx: Context) -> Result<String, ToolError> {
    let Person { name } = cx.form("step1", "Step 1: What is your name?").await?;
    let Favourite { color } = cx.form("step2", "Step 2: What is your favorite color?").await?;
    Ok(format!("{name} likes {color}."))
}

async fn whoever_can(cx: Context) -> Result<String, ToolError> {
    match cx.form::<Person>("user_name", "What is your name?").await {
        Err(AskError::Unsupported(_)) => capital(cx).await,
        answer => Ok(answer?.name),
    }
}
