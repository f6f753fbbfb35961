//! Prompts: defining them, `prompts/list` and `prompts/get`.

use std::sync::Arc;

use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{
    Completion, GetPromptResult, Icon, JsonObject, PromptArgument, PromptMessage, RpcError,
    ServerCapabilities, excerpt,
};
use serde::Serialize;
use serde_json::Value;

use super::completers::Completers;
use super::lister::Lister;
use super::registry::{Listed, Registry};
use crate::dispatch::{
    Access, Extension, Method, Registrar, Requirements, access_setters, require_offered,
};
use crate::handler::{
    CheckLevel, Endpoint, Handler, HandlerEnv, IntoResult, Reply, Request, RoundInput, ToolError,
};

/// Messages that a user can pick and fill in, such as a slash command.
///
/// ```
/// use mcpbelt_server::{Args, Prompt};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     language: String,
/// }
///
/// let prompt = Prompt::new("review", "Review a change", async |Args(review): Args<Review>| {
///     format!("Review this {} code.", review.language)
/// });
/// ```
pub struct Prompt {
    pub(crate) definition: mcpbelt_core::Prompt,
    pub(crate) endpoint: Endpoint<GetPromptResult>,
    pub(crate) completers: Completers,
    pub(crate) requirements: Requirements,
}

opaque_debug!(Prompt);

access_setters!(Prompt);

impl Prompt {
    /// A prompt from an async function. The fields of its [`Args`](crate::Args) are the prompt's
    /// arguments, which arrive as strings and are read as the fields' types.
    #[track_caller]
    pub fn new<H: Handler<X, GetPromptResult>, X>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: H,
    ) -> Self {
        let (endpoint, schema) = Endpoint::typed(handler);
        let mut definition = mcpbelt_core::Prompt::new(name).description(description);
        definition.arguments = Some(arguments(&schema)).filter(|all| !all.is_empty());
        Self {
            definition,
            endpoint,
            completers: Completers::new(&schema),
            requirements: Requirements::default(),
        }
    }

    /// The name for people.
    #[must_use]
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.definition.title = Some(title.into());
        self
    }

    /// Adds a picture.
    #[must_use]
    pub fn icon(mut self, icon: Icon) -> Self {
        self.definition.icons.get_or_insert_default().push(icon);
        self
    }

    /// Suggests values for an argument. The handler takes `Args<`[`Partial`](crate::Partial)`>`.
    /// An enum's values are suggested without this.
    #[must_use]
    #[track_caller]
    pub fn complete<H: Handler<X, Completion>, X>(mut self, argument: &str, handler: H) -> Self {
        self.completers.add(argument, handler);
        self
    }
}

/// The required ones come first, in the order of the struct: some hosts fill them in by position.
fn arguments(schema: &JsonObject) -> Vec<PromptArgument> {
    let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let position = |name: &str| required.iter().position(|required| required == name);
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let mut arguments: Vec<_> = properties
        .map(|(name, property)| {
            let mut argument = PromptArgument::new(name).required(position(name).is_some());
            argument.title = property["title"].as_str().map(str::to_owned);
            argument.description = property["description"].as_str().map(str::to_owned);
            argument
        })
        .collect();
    arguments.sort_by_key(|argument| position(&argument.name).unwrap_or(usize::MAX));
    arguments
}

impl Listed for Prompt {
    const FIELD: &'static str = "prompts";

    fn key(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> &impl Serialize {
        &self.definition
    }

    fn access(&self) -> Access<'_> {
        Access::prompt(self.key()).requires(&self.requirements)
    }

    fn check(&self, env: &HandlerEnv, level: CheckLevel) -> Result<(), String> {
        self.endpoint.check(env, level).and_then(|()| self.completers.check(env, level))
    }
}

pub(crate) struct Prompts {
    pub(crate) env: Arc<HandlerEnv>,
    pub(crate) lister: Lister,
    pub(crate) registry: Arc<Registry<Prompt>>,
    pub(crate) is_taken_over: bool,
}

impl Extension for Prompts {
    fn register(self: Arc<Self>, registrar: &mut Registrar) {
        self.registry.register_check(registrar);
        registrar.open_method("prompts/list", &self, Self::list);
        registrar.method("prompts/get", GetPrompt(self));
    }

    fn declare(&self, capabilities: &mut ServerCapabilities) {
        capabilities.prompts = self.is_offered().then(|| self.registry.capability());
    }
}

impl Prompts {
    fn is_offered(&self) -> bool {
        self.is_taken_over || self.registry.is_offered()
    }

    async fn list(self: Arc<Self>, request: Request) -> Result<Reply, RpcError> {
        require_offered(self.is_offered(), &request)?;
        self.registry.page(&self.lister, request)
    }
}

pub(super) fn find(registry: &Registry<Prompt>, name: &str) -> Result<Arc<Prompt>, RpcError> {
    registry.get(name).ok_or_else(|| {
        let name = excerpt(name, 128);
        RpcError::invalid_params(format!("Unknown prompt: {name}. See prompts/list."))
    })
}

struct GetPrompt(Arc<Prompts>);

impl Method for GetPrompt {
    type Target = Arc<Prompt>;

    async fn find(&self, request: &mut Request) -> Result<Arc<Prompt>, RpcError> {
        require_offered(self.0.is_offered(), request)?;
        find(&self.0.registry, &request.require::<String>("name")?)
    }

    async fn answer(&self, prompt: Arc<Prompt>, mut request: Request) -> Result<Reply, RpcError> {
        let (mut arguments, input) = (request.take_arguments()?, RoundInput::take(&mut request)?);
        // Hosts send an empty string for a box that the user left blank.
        for declared in prompt.definition.arguments.iter().flatten() {
            if declared.required != Some(true) && arguments[&declared.name] == "" {
                arguments[&declared.name] = Value::Null;
            }
        }
        let (env, name) = (&self.0.env, prompt.key());
        match prompt.endpoint.run(env, request, name, arguments, input).await {
            Ok(outcome) => Ok(outcome.into()),
            Err(error) => Err(error.into_rpc(&env.services, format_args!("The prompt `{name}`"))),
        }
    }
}

impl IntoResult<GetPromptResult> for GetPromptResult {
    fn into_result(self) -> Result<Self, ToolError> {
        Ok(self)
    }
}

impl IntoResult<GetPromptResult> for Vec<PromptMessage> {
    fn into_result(self) -> Result<GetPromptResult, ToolError> {
        Ok(GetPromptResult::new(self))
    }
}

impl IntoResult<GetPromptResult> for PromptMessage {
    fn into_result(self) -> Result<GetPromptResult, ToolError> {
        Ok(GetPromptResult::new([self]))
    }
}

impl IntoResult<GetPromptResult> for String {
    fn into_result(self) -> Result<GetPromptResult, ToolError> {
        PromptMessage::user(self).into_result()
    }
}

impl IntoResult<GetPromptResult> for &str {
    fn into_result(self) -> Result<GetPromptResult, ToolError> {
        PromptMessage::user(self).into_result()
    }
}
