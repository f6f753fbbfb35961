//! A server for AWS Lambda. Anywhere else, the same binary speaks stdio.

#[path = "../../starter/src/tools.rs"]
mod tools;

use mcpbelt_dynamodb::WithAws;
use mcpbelt_server::{Error, Server};

#[tokio::main]
async fn main() -> Result<(), Error> {
    Server::new("on-lambda", env!("CARGO_PKG_VERSION"))
        .with_aws()
        // Instances and releases that have this name share their tasks.
        .deployment("on-lambda")?
        .merge(tools::all())
        .run()
        .await
}
