//! A whole call for this process's one agent, whose questions go to the client's handlers.

use std::ops::ControlFlow;

use mcpbelt_core::{
    CallToolParams, CallToolResult, JsonObject, Outcome, RequestMeta, from_object, to_object,
};
use serde::Serialize;

use super::outcome::{Questions, RoundOutcome};
use super::round::Round;
use super::{LOCAL, Toolbox};
use crate::Error;
use crate::catalog::Caller;
use crate::round_loop::{self, MultiRound};

impl Toolbox {
    /// Calls one of the [tools](Self::tools), or any of the catalog's by its `SERVER/TOOL`, for this
    /// process's one agent. Whatever goes wrong is in the result, for the model to read.
    ///
    /// Questions, approvals among them, go to the handlers of the
    /// [catalog's client](crate::catalog::Builder::client). Dropping the future cancels the call.
    pub async fn call(&self, name: &str, arguments: impl Serialize) -> CallToolResult {
        let client = self.catalog.client();
        let meta = RequestMeta::current(client.capabilities.clone());
        // The toolbox then follows any task itself.
        let caller = Caller::new(meta).id(LOCAL).without_tasks();
        let round = Round { is_for_host: false, ..self.round(caller) };
        let arguments = match to_object(arguments) {
            Ok(arguments) => arguments,
            Err(error) => return CallToolResult::error(format!("Invalid arguments: {error}")),
        };
        let params = to_object(CallToolParams::new(name).arguments(arguments)).unwrap_or_default();
        match round_loop::run(&mut AgentCall { round, params }, client.limits.rounds).await {
            Ok(ControlFlow::Break(result)) => result,
            Ok(ControlFlow::Continue(_)) => {
                CallToolResult::error("The server made a task unasked.")
            }
            Err(Error::Rpc { error, .. }) => CallToolResult::error(error.message),
            Err(error) => CallToolResult::error(error.to_string()),
        }
    }
}

struct AgentCall<'t> {
    round: Round<'t>,
    params: JsonObject,
}

impl MultiRound for AgentCall<'_> {
    type Output = CallToolResult;

    fn params(&mut self) -> &mut JsonObject {
        &mut self.params
    }

    async fn send(&mut self) -> Result<Outcome<CallToolResult>, Error> {
        let call = from_object(self.params.clone()).map_err(|it| Error::Invalid(it.to_string()))?;
        Ok(match self.round.call(call).await.map_err(Error::rpc)? {
            RoundOutcome::Complete { result, .. } => Outcome::Complete(result),
            RoundOutcome::InputRequired(asked) => asked.into(),
            RoundOutcome::Task { task, .. } => Outcome::Task(task),
            RoundOutcome::Unfinished(_) => unreachable!("nothing can release this round"),
        })
    }

    async fn answer(&mut self, questions: Questions) -> Result<JsonObject, Error> {
        self.round.toolbox.catalog.client().handlers.answer_all(questions).await
    }
}
