//! Questions: for the user, the model or the client.

use std::fmt::Display;

use futures_util::future::BoxFuture;
use mcpbelt_core::internal::{Validator, may_require_input, narrow_whole_numbers};
use mcpbelt_core::{
    ElicitAction, ElicitResult, FormElicitation, FormSchema, InputRequest, JsonObject, RpcError,
    UrlElicitation, from_value,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Context, form};
use crate::base::handler_bug;
use crate::handler::schema;
use crate::replay::AskError;

impl Context {
    /// Asks the user for a yes. Anything else is an error, so `?` stops the handler.
    ///
    /// `key` names the question on the wire. An answer counts only for the very `message` that the
    /// user saw: if a later round words it differently, the user is asked again.
    pub async fn confirm(
        &self,
        key: impl Display,
        message: impl Into<String>,
    ) -> Result<(), AskError> {
        let form = FormElicitation::new(message, FormSchema::default()).mode("form");
        self.elicit(&key.to_string(), form.into()).await.map(drop)
    }

    /// Asks the user to fill in a form whose fields are those of `T`: strings, numbers, booleans,
    /// enums without data, and lists of such enums. Never ask for a secret this way.
    pub async fn form<T: DeserializeOwned + JsonSchema>(
        &self,
        key: impl Display,
        message: impl Into<String>,
    ) -> Result<T, AskError> {
        let (key, rules) = (key.to_string(), schema::for_input::<T>());
        let fields = form::from_schema(rules.clone()).map_err(|problem| {
            handler_bug(format!("The form `{key}` cannot be shown: {problem}."))
        })?;
        self.fill_in(&key, message.into(), fields, rules.as_value(), narrow_whole_numbers).await
    }

    /// As [`form`](Self::form), for fields that are known only at run time.
    pub async fn form_with(
        &self,
        key: impl Display,
        message: impl Into<String>,
        fields: FormSchema,
    ) -> Result<JsonObject, AskError> {
        let (key, rules) = (key.to_string(), json!(fields));
        self.fill_in(&key, message.into(), fields, &rules, |_| {}).await
    }

    /// Sends the user to a page, for what must not pass through the client: a sign-in, a payment.
    ///
    /// `Ok` means that the user agreed to go, not that they finished. Check that yourself, and ask
    /// again if not.
    pub async fn visit(
        &self,
        key: impl Display,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<(), AskError> {
        self.elicit(&key.to_string(), UrlElicitation::new(message, url).into()).await.map(drop)
    }

    /// Asks the client's model.
    #[deprecated = "revision 2026-07-28 deprecates sampling: call a model's API directly"]
    #[expect(deprecated)]
    pub async fn sample(
        &self,
        key: impl Display,
        conversation: mcpbelt_core::CreateMessageParams,
    ) -> Result<mcpbelt_core::CreateMessageResult, AskError> {
        self.ask(&key.to_string(), conversation.into()).await
    }

    /// Asks for the folders that the client works in.
    #[deprecated = "revision 2026-07-28 deprecates roots: take paths as arguments or settings"]
    #[expect(deprecated)]
    pub async fn roots(&self, key: impl Display) -> Result<Vec<mcpbelt_core::Root>, AskError> {
        let question = InputRequest::Roots(mcpbelt_core::ListRootsRequest::new());
        Ok(self.ask::<mcpbelt_core::ListRootsResult>(&key.to_string(), question).await?.roots)
    }

    async fn fill_in<T: DeserializeOwned>(
        &self,
        key: &str,
        mut message: String,
        fields: FormSchema,
        rules: &Value,
        adapt: fn(&mut Value),
    ) -> Result<T, AskError> {
        let validator = Validator::with_formats(rules)
            .map_err(|error| handler_bug(format!("The form `{key}` has a bad schema: {error}")))?;
        let asked = message.clone();
        loop {
            let form = FormElicitation::new(message, fields.clone()).mode("form");
            let mut values = self.elicit(key, form.into()).await?.into();
            let checked = validator.check(&values).map_err(|violations| violations.to_string());
            adapt(&mut values);
            match checked.and_then(|()| from_value(values).map_err(|error| error.to_string())) {
                Ok(values) => return Ok(values),
                // A task has no request to refuse, and a slip must not cost all its work.
                Err(problem) if self.task_id().is_some() => {
                    message = format!("{asked}\n\nThe last answer was invalid: {problem}");
                }
                Err(problem) => return Err(self.invalid_answer(key, problem)),
            }
        }
    }

    fn elicit<'a>(
        &'a self,
        key: &'a str,
        question: InputRequest,
    ) -> BoxFuture<'a, Result<JsonObject, AskError>> {
        Box::pin(async move {
            let answer: ElicitResult = self.ask(key, question).await?;
            match answer.action {
                ElicitAction::Accept => Ok(answer.content.unwrap_or_default()),
                ElicitAction::Decline => Err(AskError::Declined),
                _ => Err(AskError::Cancelled),
            }
        })
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        key: &str,
        question: InputRequest,
    ) -> Result<T, AskError> {
        let method = &self.0.request.method;
        if !may_require_input(method) {
            return Err(handler_bug(format!(
                "`{method}` cannot ask `{key}`: only tools, prompts and resources may ask."
            ))
            .into());
        }
        let answer = self.0.round.ask(key, question, &self.client_capabilities()).await?;
        from_value(answer).map_err(|error| self.invalid_answer(key, error))
    }

    fn invalid_answer(&self, key: &str, problem: impl Display) -> AskError {
        self.0.round.note_invalid_answer();
        RpcError::invalid_params(format!(
            "The answer to `{key}` is invalid: {problem}. Correct it, and send the same requestState."
        ))
        .into()
    }
}
