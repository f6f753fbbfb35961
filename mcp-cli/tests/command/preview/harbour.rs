//! A server that has one of everything that the page shows.

use std::time::Duration;

use mcpbelt_server::events::{Emitter, EventName, EventType};
use mcpbelt_server::{
    Args, Attempts, Context, Partial, Prompt, Resource, ResourceTemplate, Server, Skills, Tool,
    ToolError,
};

const HAILED: EventName<Named> = EventName::new("ship.hailed");

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Named {
    name: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Signature {
    #[schemars(email)]
    email: String,
    #[schemars(length(min = 2))]
    initials: String,
}

async fn hail(events: Emitter, Args(ship): Args<Named>) -> Result<String, ToolError> {
    let done = format!("Hailed {}.", ship.name);
    events.emit(&HAILED, ship).await?;
    Ok(done)
}

async fn sign(cx: Context) -> Result<String, ToolError> {
    let Signature { email, initials } = cx.form("signature", "Who signs?").await?;
    Ok(format!("{initials} {email}"))
}

async fn load(cx: Context) -> Result<&'static str, ToolError> {
    let work = async || Ok::<_, ToolError>(());
    cx.step("weigh", work).await?;
    cx.continue_as_task().await?;
    let hoist = async |attempt: mcpbelt_server::Attempt| {
        if attempt.number == 1 { Err(ToolError::new("The crane is busy.")) } else { Ok(()) }
    };
    cx.step_with_retries("hoist", Attempts::new(2), hoist).await?;
    cx.confirm("sail", "Sail?").await?;
    cx.step("cast off", work).await?;
    Ok("Sailed.")
}

async fn dawdle(cx: Context) -> Result<&'static str, ToolError> {
    cx.continue_as_task().await?;
    cx.sleep("a while", Duration::from_secs(2)).await?;
    Ok("Done.")
}

/// Its URL.
pub fn busy_harbour() -> String {
    let berths = async |Args(_): Args<Partial>| vec!["north quay".to_owned()];
    let berth = async |Args(it): Args<Named>| format!("{} is free.", it.name);
    let moor = async |Args(it): Args<Named>| format!("Moor at {}.", it.name);
    let skills = Skills::from_files([
        ("knots/SKILL.md", "---\nname: knots\ndescription: Tie knots.\n---\nSee bowline.md.\n"),
        ("knots/bowline.md", "Over and under."),
    ]);
    let server = Server::new("harbour", "1.0.0")
        .timeline(true)
        .task_wait(Duration::from_millis(500))
        .tool(Tool::new("hail", "Hail a ship", hail))
        .tool(Tool::new("sign", "Sign the log", sign))
        .tool(Tool::new("load", "Load a ship", load).may_become_task())
        .tool(Tool::new("dawdle", "Take a while", dawdle).may_become_task())
        .resource(Resource::new("harbour://tides", "tides", async || "High at noon."))
        .resource_template(
            ResourceTemplate::new("harbour://berths/{name}", "berth", berth)
                .complete("name", berths),
        )
        .prompt(Prompt::new("moor", "Moor a ship", moor).complete("name", berths))
        .skills(skills)
        .event(EventType::new(&HAILED, "A ship was hailed"));
    crate::fixture::serving(server)
}
