//! Coming back to a call that has outlasted its request: to wait for it, or to end it.

use mcpbelt_core::{CallToolResult, ErrorCode, Item, JsonObject, RpcError, Tool};

use super::call::{GuardedCall, PausedCall, Stage, Target};
use super::control::Callee;
use super::outcome::{RoundOutcome, read_state, rejection};
use super::round::Round;
use super::route::Route;
use super::work::{Handle, UpstreamWork};
use crate::catalog::ForwardError;
use crate::follower::Follower;
use crate::unparsed;

impl Round<'_> {
    /// Whether the policy, as it is now, lets this caller have what comes of a call that has begun.
    /// A tool that is gone is judged by its name.
    pub async fn check_access(&self, callee: &Callee) -> Result<(), RpcError> {
        let Callee::Tool { server, tool } = callee else {
            #[cfg(feature = "code")]
            if *callee == Callee::Script {
                return self.toolbox.rules(&self.caller).check_scripts();
            }
            return Ok(());
        };
        let upstream = self.toolbox.catalog.server(server);
        if let Some(upstream) = upstream.as_ref().filter(|it| it.listing().is_none()) {
            upstream.client().await?;
        }
        let (listing, gone) =
            (upstream.and_then(|it| it.listing()), Tool::new(tool, JsonObject::new()));
        let listed = listing.as_ref().and_then(|listing| listing.tool(tool));
        let item = listed.map_or(Item::Tool(&gone), |entry| entry.item());
        self.toolbox.rules(&self.caller).check(server, item)
    }

    /// Goes on with a round that ended [unfinished](RoundOutcome::Unfinished), once
    /// [the policy allows](Self::check_access). `None` if its server does not know the work.
    ///
    /// After questions, give their `request_state` and the answers. Dropping the future cancels the
    /// work; [release](super::CallControl::release) the round to leave it be.
    pub async fn wait_for(
        &self,
        work: &UpstreamWork,
        request_state: Option<String>,
        answers: JsonObject,
    ) -> Result<Option<RoundOutcome>, RpcError> {
        self.check_access(&work.callee()).await?;
        let Some(server) = self.toolbox.catalog.server(&work.server) else { return Ok(None) };
        let Some(tool) = server.entry_even_if_gone(&work.tool) else { return Ok(None) };
        let target = Target { server, tool };
        let call = GuardedCall { is_resumable: true, ..GuardedCall::new(self, Route::General) };
        let held: Option<PausedCall> = read_state(request_state)?;
        let held = held.filter(|held| held.server == target.server.source.identity);
        let following = async {
            match (held.map(|held| held.stage), work.handle.clone()) {
                (Some(Stage::Task(follower)), _) => call.follow(&target, follower, answers).await,
                (Some(Stage::Unfinished { ticket, state }), _) => {
                    call.follow_unfinished(&target, ticket, Some((state, answers))).await
                }
                (_, Handle::Task(id)) => {
                    call.follow(&target, Follower::new(id), JsonObject::new()).await
                }
                (_, Handle::Unfinished(ticket)) => {
                    call.follow_unfinished(&target, ticket, None).await
                }
            }
        };
        let mut outcome = match unparsed::accepting(!work.keep_structured, following).await {
            Ok(outcome) => outcome,
            Err(ForwardError::Refused(error)) => match (error.code, &work.handle) {
                (ErrorCode::MISSING_CLIENT_CAPABILITY, _) => return Err(*error),
                (ErrorCode::INVALID_PARAMS, Handle::Task(_)) => return Ok(None),
                _ => target.complete(CallToolResult::error(rejection(target.tool.name(), &error))),
            },
            Err(error) => target.complete(CallToolResult::error(format!(
                "The wait for `{}` has failed, but the call may still be running. Wait for it \
                 again later, and do not repeat it. {error}",
                target.tool.name()
            ))),
        };
        match &mut outcome {
            RoundOutcome::Complete { result, .. } => {
                *result = self.truncate(std::mem::take(result), work.keep_structured).await;
            }
            RoundOutcome::Unfinished(again) => again.keep_structured = work.keep_structured,
            _ => {}
        }
        Ok(Some(outcome))
    }

    /// Has its server stop this work, whatever the policy now says. Returns whether the server
    /// knows the work.
    pub async fn cancel(&self, work: &UpstreamWork) -> Result<bool, ForwardError> {
        let Some(server) = self.toolbox.catalog.server(&work.server) else { return Ok(false) };
        GuardedCall::new(self, Route::General).task_server(server).cancel(&work.handle).await
    }

    /// Ends what waits for the answers to the questions that came with this `request_state`.
    pub fn abandon(&self, request_state: &str) {
        let call = GuardedCall::new(self, Route::General);
        if let Ok(Some(held)) = read_state(Some(request_state.into())) {
            call.cancel_paused(held);
        }
        #[cfg(feature = "code")]
        for held in super::code::paused_calls(request_state) {
            call.cancel_paused(held);
        }
    }
}
