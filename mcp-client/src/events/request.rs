//! The extension's requests: sent only to a server that has it, with arguments mirrored into headers.

use futures_util::future::BoxFuture;
use http::HeaderMap;
use mcpbelt_core::{EVENTS_EXTENSION, ErrorCode, EventType, JsonObject, RpcError};
use serde_json::Value;

use crate::connection::Connection;
use crate::pages::ListItem;
use crate::round::Round;
use crate::{Client, Error, Pages};

impl ListItem for EventType {
    const METHOD: &str = "events/list";
    const FIELD: &str = "events";
    const KEY: &str = "name";

    fn validate(&self, connection: &Connection) -> Result<(), String> {
        if connection.wire.endpoint().is_none() {
            return Ok(());
        }
        connection.event_types.insert(self)
    }
}

impl Client {
    /// Lists the event types. A server without the Events extension has none, and is not asked.
    pub fn event_types(&self) -> Pages<EventType> {
        if self.connection.has_events { Pages::new(&self.connection, None) } else { Pages::empty() }
    }
}

/// Fails as a server without the extension would, which must not be sent its requests.
pub(super) fn require_events(connection: &Connection) -> Result<(), Error> {
    if connection.has_events {
        return Ok(());
    }
    let message = format!("The server has no events: it does not declare `{EVENTS_EXTENSION}`.");
    Err(Error::rpc(RpcError::new(ErrorCode::METHOD_NOT_FOUND, message)))
}

impl Round {
    pub(crate) fn exchange_about_events(&mut self) -> BoxFuture<'_, Result<JsonObject, Error>> {
        Box::pin(async move {
            let mut headers = self.event_headers(false).await?;
            match self.exchange(&headers).await {
                Err(error) if error.code() == Some(ErrorCode::HEADER_MISMATCH) => {
                    headers = self.event_headers(true).await?;
                    self.exchange(&headers).await
                }
                outcome => outcome,
            }
        })
    }

    /// Lists the event types first if this one is not known, or if what is known has proved `stale`.
    pub(super) async fn event_headers(&mut self, stale: bool) -> Result<HeaderMap, Error> {
        let connection = self.connection.clone();
        require_events(&connection)?;
        let name = self.params.get("name").and_then(Value::as_str);
        let must_list = connection.wire.endpoint().is_some()
            && name.is_some_and(|name| stale || !connection.event_types.contains(name));
        // After any other failure, the request itself will get the better answer.
        if must_list
            && let Err(error) = Pages::<EventType>::new(&connection, self.timeout).all().await
            && error.is_transient()
        {
            return Err(error);
        }
        connection.event_types.headers(&self.params)
    }
}
