//! Coming back to a call that has outlasted its request: to wait for it, or to end it.

use mcpbelt_core::{ErrorCode, Item, JsonObject, RpcError, Tool};

use super::call::{GuardedCall, PausedCall, Stage, Target};
use super::outcome::{RoundOutcome, read_state, rejection};
use super::round::Round;
use super::route::Route;
use super::work::{Callee, Cancellation, Handle, UpstreamWork};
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
    /// [the policy allows](Self::check_access). `None` if its server does not know the work. An
    /// error is never the work's own, and after a [retryable](RpcError::is_retryable) one it may go on.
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
            Err(ForwardError::Refused(error)) if !error.is_retryable() => {
                return match (error.code, &work.handle) {
                    (ErrorCode::MISSING_CLIENT_CAPABILITY, _) => Err(*error),
                    (ErrorCode::INVALID_PARAMS, Handle::Task(_)) => Ok(None),
                    _ => Err(RpcError::internal(rejection(target.tool.name(), &error))),
                };
            }
            Err(error) => return Err(RpcError::unavailable(error.to_string())),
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

    /// Whether its server says that this work still runs. `None` if it cannot be reached, and for
    /// work behind its "not finished", which can only be [waited for](Self::wait_for).
    pub async fn is_running(&self, work: &UpstreamWork) -> Option<bool> {
        let Handle::Task(id) = &work.handle else { return None };
        let server = self.toolbox.catalog.server(&work.server)?;
        let status = GuardedCall::new(self, Route::General).task_server(server).status(id).await;
        Some(status.ok()?.is_some_and(|status| !status.is_terminal()))
    }

    /// Has its server stop this work, whatever the policy now says.
    pub async fn cancel(&self, work: &UpstreamWork) -> Result<Cancellation, ForwardError> {
        let Some(server) = self.toolbox.catalog.server(&work.server) else {
            return Ok(Cancellation::NotFound);
        };
        let server = GuardedCall::new(self, Route::General).task_server(server);
        let is_known = server.cancel(&work.handle).await?;
        // Some servers refuse to cancel what has ended, and others acknowledge it.
        Ok(if server.had_ended(&work.handle).await {
            Cancellation::TooLate
        } else if is_known {
            Cancellation::Cancelled
        } else {
            Cancellation::NotFound
        })
    }

    /// Whether this `request_state` is that of the toolbox's own question before a call. Such a call
    /// has been told nothing by its user but whether it may run.
    pub fn is_for_approval(request_state: &str) -> bool {
        let held = read_state(Some(request_state.into()));
        matches!(held, Ok(Some(PausedCall { stage: Stage::Approval, .. })))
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
