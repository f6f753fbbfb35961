//! The two tools with which a host follows a call that is not finished: their names beside those of
//! the catalog's, and the ways in which a model calls them.

use mcpbelt_core::{CallToolParams, JsonObject, TaskTools};
use serde_json::Value;

use super::Toolbox;
use super::builtin;
use super::route::Route;
use crate::catalog::Caller;

/// A call of one of the [`task_tools`](Toolbox::task_tools), with the id that it was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskToolCall {
    /// Of the one that waits.
    Wait(String),
    /// Of the one that cancels.
    Cancel(String),
}

impl Toolbox {
    /// Names for `wait_for_task` and `cancel_task` that nothing in this caller's
    /// [list](Self::listed) has. The toolbox neither lists nor answers them: a gateway does.
    pub fn task_tools(&self, caller: &Caller) -> TaskTools {
        TaskTools::beside(|name| self.is_taken(name, caller))
    }

    /// Whether a call is one of those two, by its name or through one of the tools for calling.
    pub async fn as_task_tool_call(
        &self,
        call: &CallToolParams,
        caller: &Caller,
    ) -> Option<TaskToolCall> {
        let route = self.builtins().find(|own| own.name() == call.name);
        let route = route.and_then(|own| Some((own, own.route()?)));
        let name = match route {
            Some(_) => call.arguments.as_ref()?.get("name")?.as_str()?,
            None => &call.name,
        };
        let kind = match name.trim_start_matches("mcpbelt_") {
            "wait_for_task" => TaskToolCall::Wait,
            "cancel_task" if !matches!(route, Some((_, Route::ReadOnly))) => TaskToolCall::Cancel,
            _ => return None,
        };
        let id_in = |arguments: Option<&JsonObject>| {
            let id = arguments.and_then(|all| all.get("taskId")).and_then(Value::as_str);
            kind(id.unwrap_or_default().trim().to_owned())
        };
        let Some((own, _)) = route else {
            if self.lists_directly() {
                self.catalog.snapshot().await;
            }
            return (!self.is_taken(name, caller)).then(|| id_in(call.arguments.as_ref()));
        };
        // A catalog's only server has no `SERVER/` before its tools' names.
        if let Some((server, _)) = self.catalog.owner(name) {
            self.catalog.current().await;
            if server.listing().is_some_and(|listing| listing.tool(name).is_some()) {
                return None;
            }
        }
        let inner: builtin::Call = own.read(call.arguments.clone()?).ok()?;
        Some(id_in(Some(&inner.arguments)))
    }
}
