//! Asking: confirmations, forms, pages, and the deprecated sampling and roots.

use mcpbelt_server::protocol::{self, InputRequired, Outcome, Role, SamplingMessage};
use mcpbelt_server::{AskError, CallToolResult, Content, Context, Json, State, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire::*;

pub async fn launch(cx: Context) -> Result<&'static str, ToolError> {
    cx.confirm("go", "Launch?").await?;
    Ok("Launched.")
}

fn keys(asked: &Value) -> Vec<&String> {
    asked["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}")).keys().collect()
}

#[tokio::test]
async fn only_a_yes_goes_on_whether_or_not_the_handler_uses_anyhow() {
    async fn with_anyhow(cx: Context) -> anyhow::Result<&'static str> {
        cx.confirm("go", "Launch?").await?;
        Ok("Launched.")
    }
    for tool in [Tool::new("t", "", launch), Tool::new("t", "", with_anyhow)] {
        let (server, call) = (serving(tool), call(json!({})));
        let asked = send(&server, &call).await.result();
        assert_eq!(asked["resultType"], "input_required");
        assert_eq!(asked["inputRequests"]["go"]["params"]["message"], "Launch?");

        let answer = async |action| {
            let asked = send(&server, &call).await.result();
            send(&server, &retry(&call, &asked, json!({"go": {"action": action}}))).await
        };
        assert_eq!(answer("accept").await.text(), "Launched.");
        assert_eq!(answer("decline").await.failure(), "The user declined.");
        assert!(answer("cancel").await.failure().contains("dismissed"));
        answer("perhaps").await.refused(200, -32602, "The answer to `go` is invalid");

        let mut unable = call.clone();
        unable["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let error = send(&server, &unable).await.refused(400, -32021, "elicitation");
        assert_eq!(error["data"], json!({"requiredCapabilities": {"elicitation": {"form": {}}}}));
    }
}

#[tokio::test]
async fn a_handler_that_ignores_the_outcome_still_waits_for_the_answer() {
    let events = Events::default();
    let careless = async |cx: Context, State(events): State<Events>| {
        let outcome = cx.confirm("go", "Launch?").await;
        events.note(matches!(outcome, Err(AskError::Declined)));
    };
    let (server, call) =
        (serving(Tool::new("t", "", careless)).state(events.clone()), call(json!({})));
    let asked = send(&server, &call).await.result();
    assert!(events.all().is_empty());
    send(&server, &retry(&call, &asked, json!({"go": {"action": "decline"}}))).await;
    assert_eq!(events.all(), ["true"]);
}

#[tokio::test]
async fn an_answer_that_was_not_asked_for_is_ignored() {
    async fn twice(cx: Context) -> Result<(), AskError> {
        cx.confirm("first", "One?").await?;
        cx.confirm("second", "Two?").await
    }
    let (server, call) = (serving(Tool::new("t", "", twice)), call(json!({})));
    let both = json!({"first": yes(), "second": yes()});
    let asked = send(&server, &retry(&call, &json!({}), both.clone())).await.result();
    assert_eq!(keys(&asked), ["first"]);
    assert_eq!(keys(&send(&server, &retry(&call, &asked, json!({}))).await.result()), ["first"]);
    assert_eq!(keys(&send(&server, &retry(&call, &asked, both)).await.result()), ["second"]);
}

#[tokio::test]
async fn a_question_that_could_not_be_shown_cannot_be_answered() {
    async fn fall_back(cx: Context) -> Result<&'static str, AskError> {
        match cx.visit("page", "Pay", "https://example.com").await {
            Err(AskError::Unsupported(_)) => {
                cx.confirm("go", "Bill you?").await.map(|()| "Billed.")
            }
            visited => visited.map(|()| "Paid."),
        }
    }
    let (server, mut call) = (serving(Tool::new("t", "", fall_back)), call(json!({})));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {}});
    let asked = send(&server, &call).await.result();
    let both = json!({"page": yes(), "go": yes()});
    assert_eq!(send(&server, &retry(&call, &asked, both)).await.text(), "Billed.");
}

#[tokio::test]
async fn a_yes_to_three_files_never_approves_three_hundred() {
    let delete = async |cx: Context, State(files): State<u32>| {
        cx.confirm("go", format!("Delete {files} files?")).await.map(|()| "Deleted.")
    };
    let (server, call) = (serving(Tool::new("t", "", delete)), call(json!({})));
    let asked = send(&server.clone().state(3_u32), &call).await.result();

    let later = server.state(300_u32);
    let again = send(&later, &retry(&call, &asked, json!({"go": yes()}))).await.result();
    assert_eq!(again["inputRequests"]["go#2"]["params"]["message"], "Delete 300 files?");
    assert_eq!(
        keys(&send(&later, &retry(&call, &again, json!({"go": yes()}))).await.result()),
        ["go#2"]
    );
    assert_eq!(
        send(&later, &retry(&call, &again, json!({"go#2": yes()}))).await.text(),
        "Deleted."
    );
}

#[tokio::test]
async fn a_question_in_a_loop_is_new_each_time_until_the_limit() {
    async fn nag(cx: Context) -> Result<(), AskError> {
        loop {
            cx.visit("pay", "Pay here", "https://pay.example.com").await?;
        }
    }
    let (server, call) =
        (serving(Tool::new("t", "", nag)).limits(|it| it.rounds = 3), call(json!({})));
    let mut answer = send(&server, &call).await;
    for key in ["pay", "pay#2", "pay#3"] {
        let asked = answer.result();
        let question =
            json!({"mode": "url", "message": "Pay here", "url": "https://pay.example.com"});
        assert_eq!(
            asked["inputRequests"],
            json!({key: {"method": "elicitation/create", "params": question}})
        );
        answer = send(&server, &retry(&call, &asked, json!({key: yes()}))).await;
    }
    answer.refused(200, -32603, "limit `rounds`");
}

#[tokio::test]
#[expect(deprecated)]
async fn joined_questions_share_a_round_and_only_the_unanswered_come_again() {
    async fn three(cx: Context) -> Result<String, ToolError> {
        let chat = protocol::CreateMessageParams::new([SamplingMessage::new(Role::User, "Hi")], 9);
        let ((), said, roots) =
            tokio::try_join!(cx.confirm("a", "?"), cx.sample("b", chat), cx.roots("c"))?;
        Ok(format!("{} {}", said.content.text(), roots[0].uri))
    }
    let (server, call) = (serving(Tool::new("t", "", three)), call(json!({})));
    let asked = send(&server, &call).await.result();
    assert_eq!(keys(&asked), ["a", "b", "c"]);
    let some = json!({"a": yes(), "c": {"roots": [{"uri": "file:///a"}]}});
    let asked = send(&server, &retry(&call, &asked, some)).await.result();
    assert_eq!(keys(&asked), ["b"]);
    let said = json!({"b": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Ho"}}});
    assert_eq!(send(&server, &retry(&call, &asked, said)).await.text(), "Ho file:///a");
}

#[tokio::test]
async fn a_question_from_a_spawned_task_is_asked_and_does_not_leak_the_task() {
    let events = Events::default();
    let spawner = async |cx: Context, State(events): State<Events>| {
        tokio::spawn(async move { events.note(cx.confirm("go", "?").await.is_ok()) }).await
    };
    let server = serving(Tool::new("t", "", spawner)).state(events.clone());
    assert_eq!(keys(&send(&server, &call(json!({}))).await.result()), ["go"]);
    tokio::task::yield_now().await;
    assert_eq!(events.all(), ["false"]);
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Booking {
    /// Where to write.
    #[schemars(email)]
    email: String,
    #[schemars(range(min = 1, max = 8))]
    guests: u8,
    seat: Option<Seat>,
    #[serde(default)]
    meals: Vec<Meal>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Seat {
    /// By the window
    Window,
    Aisle,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Meal {
    Lunch,
    Dinner,
}

pub async fn book(cx: Context) -> Result<Json<Booking>, AskError> {
    cx.form("booking", "Who is coming?").await.map(Json)
}

#[tokio::test]
async fn a_typed_form_is_shown_in_the_forms_own_dialect_and_its_answer_is_checked() {
    let (server, call) = (serving(Tool::new("t", "", book)), call(json!({})));
    let asked = send(&server, &call).await.result();
    assert_eq!(
        asked["inputRequests"]["booking"]["params"]["requestedSchema"],
        json!({
            "type": "object",
            "required": ["email", "guests"],
            "properties": {
                "email": {"type": "string", "format": "email", "description": "Where to write."},
                "guests": {"type": "integer", "minimum": 1, "maximum": 8},
                "seat": {"type": "string", "oneOf": [
                    {"const": "Aisle", "title": "Aisle"},
                    {"const": "Window", "title": "By the window"},
                ]},
                "meals": {"type": "array", "items": {"type": "string", "enum": ["Lunch", "Dinner"]}, "default": []},
            },
        })
    );
    let answer = async |content| {
        send(
            &server,
            &retry(&call, &asked, json!({"booking": {"action": "accept", "content": content}})),
        )
        .await
    };
    let good = json!({"email": "a@example.com", "guests": 2, "seat": "Window", "meals": ["Lunch"]});
    answer(json!({"email": "a@example.com", "guests": 9})).await.refused(200, -32602, "`guests`");
    answer(json!({"email": "nobody", "guests": 1})).await.refused(200, -32602, "`email`");
    assert_eq!(answer(good.clone()).await.result()["structuredContent"], good);
}

#[tokio::test]
async fn a_question_that_cannot_be_asked_says_why() {
    #[derive(Deserialize, JsonSchema)]
    struct Nested {
        #[expect(dead_code)]
        booking: Booking,
    }
    let nested = async |cx: Context| cx.form::<Nested>("f", "?").await.map(drop);
    let server = serving(Tool::new("t", "", nested))
        .method("own/ask", async |cx: Context| cx.confirm("go", "?").await);
    send(&server, &call(json!({}))).await.refused(200, -32603, "`booking` is not a string");
    ask(&server, "own/ask", json!({})).await.refused(
        200,
        -32603,
        "only tools, prompts and resources",
    );
}

#[tokio::test]
async fn a_raw_handlers_own_state_is_sealed_and_its_questions_respect_capabilities() {
    let definition =
        protocol::from_value(json!({"name": "t", "inputSchema": {"type": "object"}})).unwrap();
    let tool = Tool::raw(definition, async |cx, call| {
        if call.request_state.is_some() {
            cx.confirm("go", "?").await?;
        }
        let page = protocol::UrlElicitation::new("Sign in", "https://example.com");
        Ok(match call.request_state {
            Some(state) => Outcome::Complete(CallToolResult::new([Content::text(state)])),
            None => InputRequired::new().ask("page", page).request_state("upstream 7").into(),
        })
    });
    let (server, mut call) = (serving(tool.unwrap()), call(json!({})));
    let asked = send(&server, &call).await.result();
    assert!(!asked.to_string().contains("upstream"));
    let asked = send(&server, &retry(&call, &asked, json!({}))).await.result();
    assert_eq!(
        send(&server, &retry(&call, &asked, json!({"go": yes()}))).await.text(),
        "upstream 7"
    );
    let forged = retry(&call, &json!({"requestState": "upstream 8"}), json!({}));
    send(&server, &forged).await.refused(200, -32602, "was changed");

    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {}});
    send(&server, &call).await.refused(400, -32021, "url");
}
