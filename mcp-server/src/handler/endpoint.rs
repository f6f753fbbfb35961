//! A handler with its types erased, and the one way in which every handler is run: open the state,
//! check the arguments, replay, and seal the state again if it asks.

use mcpbelt_core::{InputRequired, JsonObject, Outcome, RpcError, may_require_input};
use serde_json::Value;

use super::extract::Requirement;
use super::{Handler, Run, ToolError};
use crate::replay::{Binding, Drive, Resumed};
use crate::schema::{self, Schema};
use crate::server::Inspection;
use crate::{Context, Request, Server};

type Start<R> = dyn Fn(&Context, Value, Retry) -> Result<Run<R>, ToolError> + Send + Sync;

pub(crate) struct Endpoint<R> {
    /// `None` for a handler that takes no arguments.
    input: Option<Schema>,
    arguments: Arguments,
    states: Vec<Requirement>,
    can_ask: bool,
    start: Box<Start<R>>,
}

/// How arguments arrive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arguments {
    Json,
    /// As strings, whatever their types: those of a prompt or of a URI template.
    Strings,
}

/// What a request brings from the round before.
#[derive(Default)]
pub(crate) struct Retry {
    pub(crate) responses: Option<JsonObject>,
    pub(crate) state: Option<String>,
}

impl Retry {
    pub(crate) fn take(request: &mut Request) -> Result<Self, RpcError> {
        if !may_require_input(&request.method) {
            return Ok(Self::default());
        }
        Ok(Self {
            responses: request.take("inputResponses")?,
            state: request.take("requestState")?,
        })
    }
}

impl<R: 'static> Endpoint<R> {
    /// Also returns the input schema to publish.
    #[track_caller]
    pub(crate) fn typed<H: Handler<X, R>, X>(
        handler: H,
        arguments: Arguments,
    ) -> (Self, JsonObject) {
        let mut signature = H::signature();
        assert!(signature.schemas.len() <= 1, "a handler takes one `Args`; put all fields in it");
        let derived = signature.schemas.pop();
        let published = schema::publish(derived.clone());
        assert!(
            published["type"] == "object",
            "the `T` of `Args<T>` must be a struct with named fields, since arguments have names"
        );
        let endpoint = Self {
            input: derived.map(Schema::derived),
            arguments,
            states: signature.states,
            can_ask: signature.can_ask,
            start: Box::new(move |cx, arguments, _| handler.start(cx, arguments)),
        };
        (endpoint, published)
    }

    /// A handler that sees the answers itself, with whatever state it returned in the round before.
    pub(crate) fn raw(
        schema: JsonObject,
        start: impl Fn(&Context, Value, Retry) -> Run<R> + Send + Sync + 'static,
    ) -> Self {
        Self {
            input: Some(Schema::written(schema)),
            arguments: Arguments::Json,
            states: Vec::new(),
            can_ask: true,
            start: Box::new(move |cx, arguments, retry| Ok(start(cx, arguments, retry))),
        }
    }

    pub(crate) fn inspect(&self, server: &Server, how: Inspection) -> Result<(), String> {
        self.states.iter().try_for_each(|require| require(&server.0.states))?;
        self.input.as_ref().map_or(Ok(()), |schema| schema.inspect("input", how))
    }

    /// Runs one round. `name` is the tool, prompt or resource that was asked for.
    pub(crate) async fn run(
        &self,
        server: &Server,
        request: Request,
        name: &str,
        mut arguments: Value,
        retry: Retry,
    ) -> Result<Outcome<R>, ToolError> {
        let binding = if self.can_ask || retry.state.is_some() {
            Binding::new(server, &request, name, &arguments)
        } else {
            Binding::default()
        };
        let Resumed { mut journal, own_state, rounds } = binding.open(server, retry.state)?;
        journal.record_answers(retry.responses.iter().flatten());
        if let Some(schema) = &self.input {
            schema.admit(&mut arguments, self.arguments, server)?;
        }

        let cx = Context::new(server.clone(), request, journal);
        let retry = Retry { responses: retry.responses, state: own_state.clone() };
        let drive = Drive::new(cx.clone(), (self.start)(&cx, arguments, retry)?, own_state);
        let limit = server.0.limits.call_timeout;
        let mut asked: Box<InputRequired> = match server.0.runtime.within(limit, drive).await {
            Some(Ok(Outcome::InputRequired(asked))) => asked,
            Some(done) => return done,
            None => {
                return Err(RpcError::internal(format!(
                    "The call was stopped after {limit:?}, the server's limit `call_timeout`."
                ))
                .into());
            }
        };

        let capabilities = cx.client_capabilities();
        let mut questions = asked.input_requests.iter().flat_map(|questions| questions.values());
        if let Some(missing) = questions.find_map(|question| capabilities.missing_for(question)) {
            return Err(RpcError::missing_capability(&missing).into());
        }
        let state = Resumed {
            journal: cx.0.round.take_journal(),
            own_state: asked.request_state.take(),
            rounds: rounds + 1,
        };
        // A raw handler that asks and remembers nothing needs no state, and so no secret.
        if !state.is_empty() || asked.input_requests.as_ref().is_none_or(|all| all.is_empty()) {
            asked.request_state = Some(binding.seal(server, state)?);
        }
        Ok(Outcome::InputRequired(asked))
    }
}
