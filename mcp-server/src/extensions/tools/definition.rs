//! What a tool is: a definition to publish and a function to call.

use std::sync::Arc;

use futures_util::FutureExt;
use mcpbelt_core::headers::ParamHeaders;
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{CallToolParams, CallToolResult, Icon, Outcome, ToolAnnotations};
use serde::Serialize;
use serde_json::Value;

use crate::base::Error;
use crate::dispatch::{Access, Requirements, access_setters};
use crate::extensions::registry::Listed;
use crate::handler::schema::Schema;
use crate::handler::{CheckLevel, Context, Endpoint, Handler, HandlerEnv, ToolError};

/// A function that a model can call.
///
/// ```
/// use mcpbelt_server::{Server, Tool};
///
/// async fn opening_hours() -> &'static str {
///     "9 to 5"
/// }
///
/// let tool = Tool::new("opening_hours", "Say when the shop is open", opening_hours).read_only();
/// let server = Server::new("shop", "1.0.0").tool(tool);
/// ```
pub struct Tool {
    pub(crate) definition: mcpbelt_core::Tool,
    pub(crate) endpoint: Endpoint<CallToolResult>,
    pub(super) output: Option<Schema>,
    pub(crate) mirrored: ParamHeaders,
    /// What other extensions know of it, by type.
    pub(crate) attachments: http::Extensions,
    pub(crate) requirements: Requirements,
    /// The versions that only finish their tasks.
    pub(crate) earlier: Vec<Arc<Self>>,
}

opaque_debug!(Tool);

access_setters!(Tool);

impl Tool {
    /// A tool from an async function. Its [`Args`](crate::Args) give the input schema, and a
    /// [`Json`](crate::Json) result the output schema.
    ///
    /// # Panics
    ///
    /// If the name is not 1 to 128 of `A-Z a-z 0-9 _ - .`, if the arguments are not a struct, or if
    /// an `x-mcp-header` breaks the specification's rules.
    #[track_caller]
    pub fn new<H: Handler<X, CallToolResult>, X>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: H,
    ) -> Self {
        let name = name.into();
        assert!(is_good_name(&name), "the tool name `{name}` {NAME_RULE}");
        let (endpoint, input_schema) = Endpoint::typed(handler);
        let mut definition = mcpbelt_core::Tool::new(name, input_schema).description(description);
        definition.output_schema =
            H::output_schema().map(|mut schema| std::mem::take(schema.ensure_object()));
        match Self::assemble(definition, endpoint) {
            Ok(tool) => tool,
            Err(error) => panic!("the tool {error}"),
        }
    }

    /// A tool from a definition, which is published as it is and whose schemas are enforced.
    ///
    /// The handler gets the call as JSON, and may return `input_required` itself. Whatever it puts
    /// in `request_state` is sealed on the way out, and is verified and opened on the way back. The
    /// `input_responses` are the client's own: unchecked, and perhaps never asked for.
    pub fn raw<F, Fut>(definition: mcpbelt_core::Tool, handler: F) -> Result<Self, Error>
    where
        F: Fn(Context, CallToolParams) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Outcome<CallToolResult>, ToolError>> + Send + 'static,
    {
        let name = definition.name.clone();
        if definition.input_schema.get("type").is_none_or(|kind| kind != "object") {
            return Err(Error::definition(&name, r#"its input schema needs "type": "object""#));
        }
        let endpoint =
            Endpoint::raw(Some(&definition.input_schema), move |cx, arguments, input| {
                let mut call = CallToolParams::new(&name);
                if let Value::Object(arguments) = arguments {
                    call.arguments = Some(arguments);
                }
                (call.input_responses, call.request_state) = (input.responses, input.state);
                handler(cx.clone(), call).boxed()
            });
        Self::assemble(definition, endpoint)
    }

    fn assemble(
        definition: mcpbelt_core::Tool,
        endpoint: Endpoint<CallToolResult>,
    ) -> Result<Self, Error> {
        let mcpbelt_core::Tool { name, input_schema, output_schema, .. } = &definition;
        let mirrored =
            ParamHeaders::from_schema(input_schema).map_err(|e| Error::definition(name, e))?;
        let output = output_schema.as_ref().map(Schema::written);
        let (attachments, requirements, earlier) = Default::default();
        let tool =
            Self { definition, endpoint, output, mirrored, attachments, requirements, earlier };
        tool.warn_of_trouble();
        Ok(tool)
    }

    /// Warns of what is legal but trips up hosts. A tool is usually made before `run` has set up
    /// the log, so `run` calls this again if it does.
    pub(crate) fn warn_of_trouble(&self) {
        let mcpbelt_core::Tool { name, input_schema, .. } = &self.definition;
        // Only a raw tool can have such a name: a gateway has to pass on what others chose.
        if !is_good_name(name) {
            tracing::warn!("the tool name `{name}` {NAME_RULE}; some hosts will refuse it");
        }
        if let Some(union) =
            ["anyOf", "oneOf", "allOf"].iter().find(|k| input_schema.contains_key(**k))
        {
            tracing::warn!(
                "the input schema of `{name}` has `{union}` at its root, which some model APIs \
                 refuse; put the alternatives under a field"
            );
        }
    }

    /// Changes this version and the earlier ones alike.
    pub(crate) fn edit_versions(&mut self, change: &impl Fn(&mut Self)) {
        change(self);
        for earlier in &mut self.earlier {
            change(Arc::get_mut(earlier).expect("only a running task shares a version"));
        }
    }

    /// # Panics
    ///
    /// If that is no good name.
    #[track_caller]
    pub(crate) fn prefix_name(&mut self, prefix: &str) {
        let name = format!("{prefix}{}", self.definition.name);
        assert!(is_good_name(&name), "the tool name `{name}` {NAME_RULE}");
        self.edit_versions(&|tool| tool.definition.name.clone_from(&name));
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

    /// Adds a key to the definition's `_meta`.
    #[must_use]
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.definition.meta.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Hints that it changes nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.hint(|hints| hints.read_only_hint(true))
    }

    /// Hints that it may overwrite or delete.
    #[must_use]
    pub fn destructive(self) -> Self {
        self.hint(|hints| hints.read_only_hint(false).destructive_hint(true))
    }

    /// Hints that it changes things, but only by adding to them.
    #[must_use]
    pub fn additive(self) -> Self {
        self.hint(|hints| hints.read_only_hint(false).destructive_hint(false))
    }

    /// Hints that a repeated call has no further effect.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.hint(|hints| hints.idempotent_hint(true))
    }

    /// Hints whether it reaches things outside the server, such as the web.
    #[must_use]
    pub fn open_world(self, open: bool) -> Self {
        self.hint(|hints| hints.open_world_hint(open))
    }

    fn hint(mut self, add: impl FnOnce(ToolAnnotations) -> ToolAnnotations) -> Self {
        self.definition.annotations =
            Some(add(self.definition.annotations.take().unwrap_or_default()));
        self
    }
}

pub(crate) const NAME_RULE: &str = "should be 1 to 128 letters, digits, `_`, `-` or `.`";

pub(crate) fn is_good_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=128).contains(&name.len()) && name.bytes().all(allowed)
}

impl Listed for Tool {
    const FIELD: &'static str = "tools";

    fn key(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> &impl Serialize {
        &self.definition
    }

    fn access(&self) -> Access<'_> {
        Access::tool(&self.definition).requires(&self.requirements)
    }

    fn check(&self, env: &HandlerEnv, level: CheckLevel) -> Result<(), String> {
        self.endpoint.check(env, level)?;
        self.earlier.iter().try_for_each(|earlier| earlier.check(env, level))?;
        self.output.as_ref().map_or(Ok(()), |schema| schema.check("output", level))
    }
}
