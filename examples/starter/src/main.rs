//! The server. It speaks stdio, or HTTP if `MCPBELT_LISTEN` names an address.

mod tools;

use mcpbelt_server::{Error, Server};

#[tokio::main]
async fn main() -> Result<(), Error> {
    Server::new("starter", env!("CARGO_PKG_VERSION"))
        // Replicas and releases that have this name share their tasks.
        .deployment("starter")?
        .merge(tools::all())
        .run()
        .await
}
