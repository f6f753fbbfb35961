//! A server for Cloudflare Workers, with a resource and a skill beside the tools.
#![cfg(target_family = "wasm")]

#[path = "../../starter/src/tools.rs"]
mod tools;

use mcpbelt_durable_objects::{ServerExt, export_class};
use mcpbelt_server::{Body, Error, Resource, Server, Skills, WorkerService};
use worker::{Env, HttpRequest, event};

fn server(env: &Env) -> Result<Server, Error> {
    let skills = Skills::from_files([(
        "start-over/SKILL.md",
        include_str!("../skills/start-over/SKILL.md"),
    )]);
    Server::new("on-workers", env!("CARGO_PKG_VERSION"))
        .with_durable_objects(env)
        .merge(tools::all())
        .resource(Resource::new("notes://about", "about", async || "This runs on Workers."))
        .skills(skills)
        .deployment("on-workers")
}

/// It reads settings such as MCPBELT_SECRET from the Worker's variables, again whenever they change.
static SERVICE: WorkerService = WorkerService::new(server);

export_class!(SERVICE);

#[event(fetch)]
async fn fetch(
    request: HttpRequest,
    env: Env,
    _: worker::Context,
) -> worker::Result<http::Response<Body>> {
    Ok(SERVICE.respond(request, &env).await)
}
