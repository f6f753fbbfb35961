//! From how a run has stopped to its reply: seal its state if it asks, and store it if it yields.

use std::borrow::Cow;

use mcpbelt_core::internal::{may_become_task, may_require_input};
use mcpbelt_core::{InputRequest, InputRequired, Outcome, RpcError, excerpt};

use super::{Context, StoredCall, TaskRules, ToolError, Yielded};
use crate::base::handler_bug;
use crate::replay::{Binding, Opened, Resumed, Stop};

/// What a round has to know, once its handler has stopped, of how it began.
pub(super) struct Conclusion<'n> {
    /// The tool, prompt or resource that was asked for.
    pub(super) name: Cow<'n, str>,
    pub(super) binding: Binding,
    /// The state that the request brought, with its journal taken out.
    pub(super) opened: Option<Box<Opened>>,
    /// Whether it brought that state with no answer that a handler could take.
    pub(super) has_no_answer: bool,
    /// `None` if it cannot become a task.
    pub(super) task: Option<Box<(TaskRules, StoredCall)>>,
}

impl Conclusion<'_> {
    pub(super) fn into_owned(self) -> Conclusion<'static> {
        Conclusion { name: self.name.into_owned().into(), ..self }
    }

    pub(super) async fn reach<R>(
        self,
        cx: &Context,
        stop: Stop<Result<Outcome<R>, ToolError>>,
    ) -> Result<Outcome<R>, ToolError> {
        let (asked, asks_again) = match stop {
            Stop::Returned(Ok(Outcome::InputRequired(asked))) => (asked, false),
            Stop::Returned(Ok(task @ Outcome::Task(_))) => {
                check_method(cx, may_become_task, "a task")?;
                cx.0.request.require_tasks()?;
                return Ok(task);
            }
            Stop::Returned(done) => return done.map_err(|it| cx.0.env.errors.describe(it)),
            Stop::Failed(error) => return Err(error.into()),
            Stop::Asks(questions) => {
                let mut asked = InputRequired::new().input_requests(questions);
                // A raw handler that asks through its context needs its state again when replayed.
                asked.request_state =
                    self.opened.as_ref().and_then(|it| it.state.own_state.clone());
                (Box::new(asked), self.has_no_answer)
            }
            Stop::Yields if let Some(task) = self.task => {
                let ((rules, call), journal) = (*task, cx.0.round.take_journal());
                let (tool, seed) = (self.name.into_owned(), self.opened.map(|it| it.seed()));
                let yielded = Yielded { tool, rules, call, journal, seed };
                let created = (rules.create)(&cx.0.env, &cx.0.request, yielded);
                return Ok(Outcome::Task(Box::new(created.await?)));
            }
            Stop::Yields | Stop::Sleeps(_) => unreachable!("it is not, nor may be, a task"),
        };
        Ok(Outcome::InputRequired(Box::pin(self.suspend(cx, asked, asks_again)).await?))
    }

    /// Checks that the client can answer, and seals what the next round needs into the questions.
    ///
    /// A state that only `asks_again` stands for the one that came: an answer counts for one of them.
    async fn suspend(
        self,
        cx: &Context,
        mut asked: Box<InputRequired>,
        asks_again: bool,
    ) -> Result<Box<InputRequired>, RpcError> {
        check_method(cx, may_require_input, "`input_required`")?;
        let capabilities = cx.client_capabilities();
        for (key, question) in asked.input_requests.iter().flatten() {
            if let InputRequest::Other(_) = question {
                let key = excerpt(key, 100);
                return Err(handler_bug(format!(
                    "The question `{key}` is of no kind that MCP has."
                )));
            }
            if let Some(missing) = capabilities.missing_for(question) {
                return Err(RpcError::missing_capability(&missing));
            }
        }
        let before = self.opened.as_deref();
        let state = Resumed {
            journal: cx.0.round.take_journal(),
            own_state: asked.request_state.take(),
            rounds: before.map_or(0, |it| it.state.rounds) + u32::from(!asks_again),
            trace: before.and_then(|it| it.state.trace.clone()).or(cx.meta().traceparent.clone()),
        };
        // A raw handler that asks and remembers nothing needs no state, and so no secret.
        if !state.is_empty() || asked.input_requests.as_ref().is_none_or(|all| all.is_empty()) {
            let (store, stands_for) = (&cx.0.env.store, before.filter(|_| asks_again));
            let sealed = self.binding.seal(cx.services(), store, state, stands_for);
            asked.request_state = Some(sealed.await?);
        }
        Ok(asked)
    }
}

fn check_method(cx: &Context, allows: fn(&str) -> bool, result: &str) -> Result<(), RpcError> {
    let method = &cx.0.request.method;
    if allows(method) {
        return Ok(());
    }
    Err(handler_bug(format!("`{method}` cannot be answered with {result}.")))
}
