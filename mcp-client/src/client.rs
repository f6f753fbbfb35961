//! The client, with a method for each of the protocol's.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mcpbelt_core::{
    CallToolParams, CallToolResult, CompleteParams, CompleteResult, CompletionArgument,
    DiscoverResult, GetPromptParams, GetPromptResult, Implementation, JsonObject, Method,
    PROTOCOL_VERSION, Prompt, ReadResourceParams, ReadResourceResult, Reference, Resource,
    ResourceTemplate, Tool, to_object,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::Connection;
use crate::{Call, Era, Pages};

/// A connection to one server. A clone is cheap, and any number of requests may be in flight.
///
/// ```
/// use mcpbelt_client::{Client, Http};
///
/// # async fn example() -> Result<(), mcpbelt_client::BoxError> {
/// let client = Client::connect(Http::new("https://tools.example.com/mcp")).await?;
/// let result = client.call_tool("greet", serde_json::json!({"name": "Ada"})).await?;
/// println!("{}", result.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) connection: Arc<Connection>,
    pub(crate) server: Arc<DiscoverResult>,
    pub(crate) era: Era,
}

impl Client {
    /// What the server said of itself when the client connected.
    pub fn server(&self) -> &DiscoverResult {
        &self.server
    }

    /// The name and version that the server gave. They are not verified.
    pub fn server_info(&self) -> Option<&Implementation> {
        self.server.meta.as_ref()?.server_info.as_ref()
    }

    /// The era that is spoken with the server. The client's methods are the same in both.
    pub fn era(&self) -> Era {
        self.era
    }

    /// The revision that is spoken with the server, such as `2025-06-18`.
    pub fn protocol_version(&self) -> &str {
        let agreed = self.server.supported_versions.first().filter(|_| self.era == Era::Legacy);
        agreed.map_or(PROTOCOL_VERSION, String::as_str)
    }

    /// Lists the tools.
    pub fn tools(&self) -> Pages<Tool> {
        Pages::new(&self.connection, None)
    }

    /// Lists the prompts.
    pub fn prompts(&self) -> Pages<Prompt> {
        Pages::new(&self.connection, None)
    }

    /// Lists the resources.
    pub fn resources(&self) -> Pages<Resource> {
        Pages::new(&self.connection, None)
    }

    /// Lists the resource templates.
    pub fn resource_templates(&self) -> Pages<ResourceTemplate> {
        Pages::new(&self.connection, None)
    }

    /// Calls a tool. `arguments` is anything that serializes as an object, or `()`.
    ///
    /// If the server makes a task of it, or says that it is not finished, the call follows that;
    /// see [`Call::detach`] for not to.
    /// A failure that the tool itself reports is `Ok`, with [`failed`](CallToolResult::failed) true.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        let params = to_object(arguments).map(|arguments| {
            JsonObject::from_iter([
                ("name".into(), name.into()),
                ("arguments".into(), arguments.into()),
            ])
        });
        let mut call = Call::new(&self.connection, CallToolParams::NAME, params);
        call.read_complete = CallToolResult::read_object;
        call
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Call<ReadResourceResult> {
        self.request(ReadResourceParams::new(uri))
    }

    /// Fills in a prompt: `get_prompt("review", [("language", "Rust")])`.
    pub fn get_prompt<'a>(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Call<GetPromptResult> {
        let arguments = arguments.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.request(GetPromptParams::new(name).arguments(BTreeMap::from_iter(arguments)))
    }

    /// Asks for values of a prompt's or a template's `argument` that go on from `typed`.
    pub fn complete(&self, of: Reference, argument: &str, typed: &str) -> Call<CompleteResult> {
        self.request(CompleteParams::new(of, CompletionArgument::new(argument, typed)))
    }

    /// Sends any request that has a type, the protocol's or your own.
    pub fn request<M: Method>(&self, params: M) -> Call<M::Result> {
        Call::typed(&self.connection, params)
    }

    /// Sends a request by its method's name.
    pub fn request_by_name<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Call<R> {
        Call::new(&self.connection, method, to_object(params))
    }

    /// Ends a child process, a connection or a legacy session, and waits for that. Dropping the last
    /// clone ends it without waiting.
    pub async fn close(self) {
        self.connection.cancellations.sent().await;
        self.connection.wire.close().await;
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.server_info().map(|server| &server.name);
        f.debug_struct("Client").field("server", &server).finish_non_exhaustive()
    }
}
