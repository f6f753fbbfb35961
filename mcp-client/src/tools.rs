//! A round of `tools/call`, with its arguments mirrored into headers and its result checked.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcpbelt_core::{ErrorCode, Flaw, FlawKind, JsonObject, Tool, object_size};
use serde_json::Value;

use crate::blocking::VALIDATION;
use crate::known_tools::KnownTool;
use crate::round::Round;
use crate::{Error, Pages};

impl Round {
    fn tool_name(&self) -> String {
        self.params.get("name").and_then(Value::as_str).unwrap_or_default().to_owned()
    }

    /// Boxed, as is all that the generic `Call` awaits, so that a user's crate does not compile it again.
    pub(crate) fn call_tool(&mut self) -> BoxFuture<'_, Result<JsonObject, Error>> {
        Box::pin(async move {
            let name = self.tool_name();
            let mut tool = self.definition(&name, false).await?;
            let result = match self.exchange(&tool.headers(&self.params)?).await {
                // The server refused before running anything, so it is safe to try again.
                Err(error) if error.code() == Some(ErrorCode::HEADER_MISMATCH) => {
                    tool = self.definition(&name, true).await?;
                    self.exchange(&tool.headers(&self.params)?).await?
                }
                result => result?,
            };
            self.check_output(&tool, result).await
        })
    }

    /// Holds the result of this call's task to the schema that a result in a reply is held to.
    pub(crate) fn check_task_output(
        &mut self,
        result: JsonObject,
    ) -> BoxFuture<'_, Result<JsonObject, Error>> {
        Box::pin(async move {
            let tool = self.connection.tools.get(&self.tool_name()).unwrap_or_default();
            self.check_output(&tool, result).await
        })
    }

    async fn check_output(
        &mut self,
        tool: &Arc<KnownTool>,
        mut result: JsonObject,
    ) -> Result<JsonObject, Error> {
        if tool.mend_output(&mut result) {
            self.connection.flaws.report(&Flaw::new(FlawKind::ArrayForObject, "structuredContent"));
        }
        let (result, checked) = self.check_against(tool, result).await;
        if checked.is_ok() {
            return Ok(result);
        }
        let (name, _held) =
            (self.tool_name(), self.connection.limits.memory.taken(|| object_size(&result)));
        let tool = self.definition(&name, true).await.map_err(Error::after_start)?;
        let (result, checked) = self.check_against(&tool, result).await;
        checked.map(|()| result).map_err(|problem| {
            Error::protocol(format_args!(
                "`{name}` ran, but its result breaks its output schema: {problem}"
            ))
        })
    }

    /// Returns the result too, which a costly check takes to another thread.
    async fn check_against(
        &mut self,
        tool: &Arc<KnownTool>,
        result: JsonObject,
    ) -> (JsonObject, Result<(), String>) {
        if !tool.is_costly_to_check(&result) {
            let checked = tool.check_output(&result);
            return (result, checked);
        }
        let (tool, charge) =
            (tool.clone(), self.connection.limits.memory.taken(|| object_size(&result)));
        let check = move || (tool.check_output(&result), result, charge);
        let (checked, result, _charge) = Box::pin(VALIDATION.run(check)).await;
        (result, checked)
    }

    /// Lists the tools if this one is not known, or if what is known has proved `stale`.
    async fn definition(&mut self, name: &str, stale: bool) -> Result<Arc<KnownTool>, Error> {
        let (connection, tools, timeout) = (&self.connection, &self.connection.tools, self.timeout);
        if let Some(known) = tools.get(name).filter(|_| !stale) {
            return Ok(known);
        }
        let list = async {
            let _listing = tools.listing.lock().await;
            if stale {
                connection.cache.invalidate("tools/list", None);
            }
            if stale || tools.get(name).is_none() {
                Pages::<Tool>::new(connection, timeout).all().await?;
            }
            Ok(tools.get_or_insert(name))
        };
        let after = self.timeout.unwrap_or(connection.limits.call_timeout);
        match Box::pin(tokio::time::timeout(after, list)).await {
            Ok(Ok(known)) => Ok(known),
            Ok(Err(
                error @ (Error::Unreachable(_) | Error::Connection(_) | Error::Timeout { .. }),
            )) => Err(error),
            // A server may well run a tool that it cannot list.
            Ok(Err(_)) => Ok(tools.get(name).unwrap_or_default()),
            Err(_) => Err(connection.wire.timed_out("tools/list", after)),
        }
    }
}
