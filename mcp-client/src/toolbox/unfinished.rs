//! Following a server that has said "not finished", with its own tool for waiting.

use mcpbelt_core::{CallToolParams, CallToolResult, JsonObject, Method, Outcome};
use tokio::time::{Instant, sleep_until};

use super::call::{GuardedCall, Stage, Target};
use super::follow::{CancelOnDrop, MIN_WAIT, OUTAGE_PAUSE, may_pass};
use super::outcome::{Questions, RoundOutcome};
use super::work::{Handle, Ticket};
use crate::catalog::ForwardError;
use crate::drop_as_timeout;

impl GuardedCall<'_> {
    /// Waits for the result or the next questions. `answered` is the `requestState` of the last
    /// questions, and their answers.
    pub(super) async fn follow_unfinished(
        &self,
        target: &Target,
        mut ticket: Ticket,
        mut answered: Option<(Option<String>, JsonObject)>,
    ) -> Result<RoundOutcome, ForwardError> {
        let server = &target.server;
        let mut running =
            CancelOnDrop::new(self.task_server(server.clone()), Handle::Unfinished(ticket.clone()));
        self.report_work(target, Handle::Unfinished(ticket.clone()));
        let outage = self.toolbox.catalog.client().limits.outage;
        let (mut due, mut failing_since) = (None, None);
        loop {
            if answered.is_none() {
                tokio::select! {
                    biased;
                    () = self.released() => return Ok(target.unfinished(running.disarm())),
                    () = sleep_until(due.unwrap_or_else(Instant::now)) => {}
                }
            }
            due = Some(Instant::now() + MIN_WAIT);
            let (mut params, has_answers) = (ticket.params(&ticket.wait), answered.is_some());
            if let Some((state, answers)) = answered.take() {
                params.insert("inputResponses".into(), answers.into());
                params.extend(state.map(|state| ("requestState".into(), state.into())));
            }
            // Answers must not be dropped on their way, so the wait that carries them is a short one.
            // Nor may any be so long that work without progress looks like a server that hangs.
            let longest = if has_answers { MIN_WAIT } else { server.tool_silence() / 2 };
            let caller = self.caller.without_tasks().waiting_at_most(longest);
            let wait = server.forward::<CallToolResult>(CallToolParams::NAME, &params, &caller);
            let outcome = tokio::select! {
                biased;
                // A plain cancellation of this request would cancel the work.
                outcome = drop_as_timeout(wait, || true) => outcome,
                () = self.released(), if !has_answers => {
                    return Ok(target.unfinished(running.disarm()));
                }
                () = self.another_call_asks(server), if !has_answers => {
                    running.disarm();
                    return Ok(target.pause(Stage::SetAside(ticket), Questions::new()));
                }
            };
            match outcome {
                Ok(Outcome::Complete(result)) => {
                    let Some(again) = result.unfinished() else {
                        running.disarm();
                        return Ok(target.complete(result));
                    };
                    (ticket, failing_since) = (again.into(), None);
                    self.report_work(target, Handle::Unfinished(ticket.clone()));
                    running.replace(Handle::Unfinished(ticket.clone()));
                }
                Ok(Outcome::InputRequired(asked)) => {
                    running.disarm();
                    self.note_question(server);
                    let stage = Stage::Unfinished { ticket, state: asked.request_state };
                    return Ok(target.pause(stage, asked.input_requests.unwrap_or_default()));
                }
                Ok(_) => return Err(self.give_up(running, ForwardError::of_unknown_kind())),
                Err(error) => {
                    let since = failing_since.get_or_insert_with(Instant::now);
                    if !may_pass(&error) || since.elapsed() > outage {
                        return Err(self.give_up(running, error));
                    }
                    // Answers are not sent again. A question whose answer was lost is asked again.
                    due = Some(Instant::now() + OUTAGE_PAUSE);
                }
            }
        }
    }
}
