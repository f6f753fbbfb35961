//! From a call of the model's to what answers it: one of the toolbox's own tools, or a server's.

use mcpbelt_core::{CallToolParams, CallToolResult, Content, JsonObject, RpcError};

use super::call::{GuardedCall, Refusal, Resume};
use super::outcome::{RoundOutcome, done, read_state, stamp_of};
use super::round::Round;
use super::route::Route;
use super::work::Callee;
use super::{builtin, skills};
use crate::catalog::Entry;

/// A call of a server's tool.
struct ServerCall {
    name: String,
    arguments: JsonObject,
    resume: Option<Resume>,
    route: Route,
    /// Whether the caller has named the tool itself, and not given it to one of the toolbox's own.
    is_direct: bool,
}

impl Round<'_> {
    /// Runs the round. It fails only where the protocol has the caller's program, not its model,
    /// put things right: an unknown tool, a state that cannot be read, a capability to declare, a
    /// scope to get.
    ///
    /// A `request_state` counts once. If it comes again, nothing is run, and the result says so.
    pub async fn call(&self, call: CallToolParams) -> Result<RoundOutcome, RpcError> {
        let (used, stamp) =
            (&self.toolbox.used_states, call.request_state.as_deref().and_then(stamp_of));
        if stamp.is_some_and(|stamp| !used.claim(stamp)) {
            return Ok(done(Self::already_answered()));
        }
        // Boxed, or a caller's own future nests deeper than the compiler's recursion limit.
        let outcome = Box::pin(self.dispatch(call)).await;
        // Scopes are checked before anything is sent, and the same answer comes with a better token.
        if let (Some(stamp), Err(error)) = (stamp, &outcome)
            && error.required_scopes().is_some()
        {
            used.give_back(stamp);
        }
        outcome
    }

    /// The result for a `request_state` that has been used before, here or on another replica.
    pub fn already_answered() -> CallToolResult {
        CallToolResult::error(
            "This question has been answered before, and an answer counts once, so nothing was \
             run now. The call may or may not have had its effect. Check that before you repeat it.",
        )
    }

    async fn dispatch(&self, call: CallToolParams) -> Result<RoundOutcome, RpcError> {
        let CallToolParams { name, arguments, input_responses, request_state, .. } = call;
        let arguments = arguments.unwrap_or_default();
        let answers = input_responses.unwrap_or_default();
        let failed = |problem| Ok(done(CallToolResult::error(problem)));

        let own = self.toolbox.builtins().find(|it| it.name() == name);
        let (name, arguments, route) = match own {
            Some(own) if let Some(route) = own.route() => match own.read(arguments) {
                Ok(builtin::Call { name, arguments }) => match self.lookup_named(&name) {
                    Some(own) => return Ok(done(self.look_up_truncated(own, arguments).await)),
                    None => (name, arguments, route),
                },
                Err(problem) => return failed(problem),
            },
            #[cfg(feature = "code")]
            Some(own @ builtin::Builtin::RunCode) => {
                return match own.read(arguments) {
                    Ok(builtin::RunCode { code }) => {
                        self.run_code(&code, read_state(request_state)?, answers).await
                    }
                    Err(problem) => failed(problem),
                };
            }
            Some(own) => return Ok(done(self.look_up_truncated(own, arguments).await)),
            None => {
                let (name, route) = self.route_direct_call(name).await?;
                (name, arguments, route)
            }
        };
        let resume = read_state(request_state)?.map(|held| Resume { held, answers });
        if let Some(control) = self.control.as_ref().filter(|_| route == Route::View) {
            control.set_callee(|| Callee::View);
        }
        let is_direct = own.is_none();
        self.call_server(ServerCall { name, arguments, resume, route, is_direct }).await
    }

    /// The catalog's name for a tool that the caller has named itself, and the route of that call.
    async fn route_direct_call(&self, name: String) -> Result<(String, Route), RpcError> {
        if self.caller.capabilities().has_apps() {
            if let Some(tool) = self.toolbox.called_by_view(&name, &self.caller).await? {
                return Ok((tool.name().into(), Route::View));
            }
            if self.is_for_host {
                self.toolbox.check_listed(&name).await?;
            }
        }
        let is_listed = self.toolbox.is_listed(&name).await;
        Ok((name, if is_listed { Route::Listed } else { Route::General }))
    }

    /// Sends a call through the guards, and fits what comes of it for the model.
    async fn call_server(&self, call: ServerCall) -> Result<RoundOutcome, RpcError> {
        let ServerCall { name, arguments, resume, route, is_direct } = call;
        let mut call = GuardedCall { is_direct, ..GuardedCall::new(self, route) };
        let mut outcome = match call.run(&name, arguments, resume).await {
            Ok(outcome) => outcome,
            Err(Refusal::Protocol(error)) => return Err(*error),
            Err(Refusal::UnknownTool(advice)) if is_direct => {
                return Err(RpcError::invalid_params(advice));
            }
            Err(Refusal::UnknownTool(problem) | Refusal::Stopped(problem)) => {
                return Ok(done(self.truncate(CallToolResult::error(problem), false).await));
            }
        };
        let promises_structured = |entry: &Entry| call.promises_structured(entry);
        match &mut outcome {
            RoundOutcome::Complete { result, tool: Some(tool) } if route != Route::View => {
                let (origin, whole) = (skills::origin(tool), std::mem::take(result));
                *result = self.truncate_with_origin(origin, whole, promises_structured(tool)).await;
                if let Some(warning) = &call.repeat_warning {
                    result.content.push(Content::text(warning));
                }
            }
            RoundOutcome::Task { tool, keep_structured, .. } => {
                *keep_structured = promises_structured(tool)
            }
            RoundOutcome::Unfinished(work) => {
                let listing = self.toolbox.catalog.server(&work.server).and_then(|it| it.listing());
                let tool = listing.as_ref().and_then(|listing| listing.tool(&work.tool));
                work.keep_structured = tool.is_some_and(|tool| promises_structured(tool));
            }
            _ => {}
        }
        Ok(outcome)
    }
}
