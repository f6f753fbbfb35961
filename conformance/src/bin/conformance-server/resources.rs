//! Resources.

use mcpbelt_server::{Args, Json, Resource, ResourceTemplate, Server};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::media::PNG;

pub fn add(server: Server) -> Server {
    let text = async || "This is the content of the static text resource.";
    server
        .resource(Resource::new("test://static-text", "static-text", text).description("Some text"))
        .resource(
            Resource::new("test://static-binary", "static-binary", async || PNG.to_vec())
                .description("A picture")
                .mime_type("image/png"),
        )
        .resource_template(
            ResourceTemplate::new("test://template/{id}/data", "template", record)
                .description("A record, by its id"),
        )
}

#[derive(Deserialize, JsonSchema)]
struct Record {
    id: String,
}

async fn record(Args(Record { id }): Args<Record>) -> Json<Value> {
    Json(json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}))
}
