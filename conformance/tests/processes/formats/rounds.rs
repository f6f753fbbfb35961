//! The claim on a state that was used, the question of a task that a request follows, and a handler's own seal.

use mcpbelt_client::protocol::{CallToolResult, ClientCapabilities, ElicitationCapability};

use super::*;

pub fn add(server: Server) -> Server {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Sealed {
        text: String,
    }
    let seal = async |cx: Context, State(when): When| cx.seal("when", when).await;
    let unseal = async |cx: Context, mcpbelt_server::Args(Sealed { text })| {
        cx.unseal("when", &text).await.map(Option::unwrap_or_default)
    };
    server.tool(Tool::new("seal", "", seal)).tool(Tool::new("unseal", "", unseal))
}

/// One round of a client without Tasks, which says yes if it has a state.
async fn round(notes: &Notes, tool: &str, state: Option<&Value>) -> Outcome<CallToolResult> {
    let mut call = CallToolParams::new(tool).arguments(to_object(()).unwrap());
    if let Some(state) = state {
        let yes = to_object(json!({"go": ElicitResult::accept()})).unwrap();
        call = call.request_state(state.as_str().unwrap()).input_responses(yes);
    }
    let can_ask = ClientCapabilities::new().elicitation(ElicitationCapability::new());
    let call = notes.client.request(call).meta(|meta| meta.client_capabilities = Some(can_ask));
    call.round().await.unwrap()
}

async fn state_of(notes: &Notes, tool: &str) -> Value {
    let Outcome::InputRequired(asked) = round(notes, tool, None).await else {
        panic!("no question")
    };
    asked.request_state.into()
}

async fn answered(notes: &Notes, tool: &str, state: &Value) -> String {
    let Outcome::Complete(result) = round(notes, tool, Some(state)).await else {
        panic!("no result")
    };
    result.text()
}

pub async fn begin(notes: &Notes) -> Value {
    let used = state_of(notes, "ask").await;
    answered(notes, "ask", &used).await;
    let sealed = notes.client.call_tool("seal", ()).await.unwrap().text();
    json!({"used": used, "followed": state_of(notes, "export").await, "sealed": sealed})
}

pub async fn go_on(notes: &Notes, held: &Value) {
    assert_eq!(answered(notes, "ask", &held["used"]).await, "Begun then, ended then.");
    assert_eq!(
        answered(notes, "export", &held["followed"]).await,
        r#"Begun then by ["staff"], ended now from turn 1."#
    );
    let opened = notes.client.call_tool("unseal", json!({"text": held["sealed"]})).await;
    assert_eq!(opened.unwrap().text(), "then");
}
