//! What a resource or a template is: a definition to publish and a function that reads.

use std::time::Duration;

use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{Annotations, CacheScope, Completion, Icon, JsonObject, RpcError};
use serde::Serialize;
use serde_json::Value;

use super::output::{Found, Reader};
use super::uri_template::{UriTemplate, could_leave_a_folder};
use crate::dispatch::{Access, Requirements, access_setters};
use crate::extensions::completers::Completers;
use crate::extensions::registry::Listed;
use crate::handler::{CheckLevel, Endpoint, Handler, HandlerEnv};

/// Something that a client can read, at one URI.
///
/// ```
/// use mcpbelt_server::Resource;
///
/// let terms = Resource::new("shop://terms", "terms", async || "No refunds.").mime_type("text/markdown");
/// ```
pub struct Resource {
    definition: mcpbelt_core::Resource,
    pub(crate) reader: Reader,
    pub(crate) requirements: Requirements,
    /// The URI of what it is a part of, such as a skill, which its reader has to be allowed too.
    pub(crate) part_of: Option<String>,
}

opaque_debug!(Resource);

impl Resource {
    /// A resource whose contents an async function returns.
    #[track_caller]
    pub fn new<H: Handler<X, Found>, X>(
        uri: impl Into<String>,
        name: impl Into<String>,
        handler: H,
    ) -> Self {
        let (endpoint, _) = Endpoint::typed(handler);
        Self {
            definition: mcpbelt_core::Resource::new(uri, name),
            reader: Reader::new(endpoint),
            requirements: Requirements::default(),
            part_of: None,
        }
    }

    /// Its size in bytes.
    #[must_use]
    pub fn size(mut self, bytes: u64) -> Self {
        self.definition.size = Some(bytes);
        self
    }
}

/// A family of resources, whose URIs fit one template.
///
/// ```
/// use mcpbelt_server::{Args, ResourceTemplate};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     id: u64,
/// }
///
/// async fn order(Args(order): Args<Order>) -> Option<&'static str> {
///     (order.id == 7).then_some("Two teas.") // `None` is "not found".
/// }
///
/// let orders = ResourceTemplate::new("shop://orders/{id}", "order", order);
/// ```
pub struct ResourceTemplate {
    definition: mcpbelt_core::ResourceTemplate,
    pub(crate) pattern: UriTemplate,
    pub(crate) reader: Reader,
    pub(crate) completers: Completers,
    raw_variables: Vec<String>,
    pub(crate) requirements: Requirements,
}

opaque_debug!(ResourceTemplate);

impl ResourceTemplate {
    /// A template whose variables an async function takes as its [`Args`](crate::Args).
    ///
    /// `{name}` matches one segment, `{+name}` also matches slashes, and a final `{?a,b}` takes
    /// query parameters. Values are percent-decoded, so `feature%2Fx` is `feature/x`.
    ///
    /// Against path traversal, a read is refused if a value has a `..` segment, is an absolute path
    /// or has a NUL, with either kind of slash. [`raw_variable`](Self::raw_variable) lifts that.
    ///
    /// # Panics
    ///
    /// If the template uses any other part of RFC 6570, or lacks a field that the handler needs.
    #[track_caller]
    pub fn new<H: Handler<X, Found>, X>(
        uri_template: impl Into<String>,
        name: impl Into<String>,
        handler: H,
    ) -> Self {
        let definition = mcpbelt_core::ResourceTemplate::new(uri_template, name);
        let pattern = match UriTemplate::parse(&definition.uri_template) {
            Ok(pattern) => pattern,
            Err(problem) => panic!("the URI template `{}` {problem}", definition.uri_template),
        };
        let (endpoint, schema) = Endpoint::typed(handler);
        let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        if let Some(field) = required.find(|field| !pattern.names().any(|name| *field == name)) {
            panic!("the URI template `{}` has no variable {field}", definition.uri_template);
        }
        Self {
            definition,
            pattern,
            reader: Reader::new(endpoint),
            completers: Completers::new(&schema),
            raw_variables: Vec::new(),
            requirements: Requirements::default(),
        }
    }

    /// Lets a variable hold anything, `../x` and `/etc/passwd` too. The handler has to check it.
    ///
    /// # Panics
    ///
    /// If the template has no such variable.
    #[must_use]
    #[track_caller]
    pub fn raw_variable(mut self, variable: &str) -> Self {
        let is_known = self.pattern.names().any(|name| name == variable);
        assert!(is_known, "the URI template `{}` has no variable `{variable}`", self.key());
        self.raw_variables.push(variable.into());
        self
    }

    /// Whether its handlers may be given this value.
    pub(crate) fn accepts(&self, variable: &str, value: &str) -> bool {
        !could_leave_a_folder(value) || self.raw_variables.iter().any(|raw| raw == variable)
    }

    pub(super) fn check_variables(&self, variables: &JsonObject) -> Result<(), RpcError> {
        for (name, value) in variables {
            if !self.accepts(name, value.as_str().unwrap_or_default()) {
                return Err(RpcError::invalid_params(format!(
                    "Invalid URI: `{name}` may not have a `..` segment or a NUL, or be an absolute \
                     path."
                )));
            }
        }
        Ok(())
    }

    /// Suggests values for a variable. The handler takes `Args<`[`Partial`](crate::Partial)`>`.
    /// An enum's values are suggested without this.
    #[must_use]
    #[track_caller]
    pub fn complete<H: Handler<X, Completion>, X>(mut self, variable: &str, handler: H) -> Self {
        self.completers.add(variable, handler);
        self
    }
}

macro_rules! setters {
    ($($type:ident),*) => {$(
        impl $type {
            /// The name for people.
            #[must_use]
            pub fn title(mut self, title: impl Into<String>) -> Self {
                self.definition.title = Some(title.into());
                self
            }

            /// What it holds.
            #[must_use]
            pub fn description(mut self, description: impl Into<String>) -> Self {
                self.definition.description = Some(description.into());
                self
            }

            /// Its format, in the list and in what is read.
            #[must_use]
            pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
                self.definition.mime_type = Some(mime_type.into());
                self.reader.mime_type.clone_from(&self.definition.mime_type);
                self
            }

            /// Hints on how to use it.
            #[must_use]
            pub fn annotations(mut self, annotations: Annotations) -> Self {
                self.definition.annotations = Some(annotations);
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

            /// Lets clients keep what they read for `ttl`. By default they may not.
            #[must_use]
            pub fn cache(mut self, ttl: Duration, scope: CacheScope) -> Self {
                self.reader.cache = Some((ttl.into(), scope));
                self
            }
        }
    )*};
}

setters!(Resource, ResourceTemplate);
access_setters!(Resource, ResourceTemplate);

impl Listed for Resource {
    const FIELD: &'static str = "resources";

    fn key(&self) -> &str {
        &self.definition.uri
    }

    fn access(&self) -> Access<'_> {
        Access::resource(self.key()).requires(&self.requirements)
    }

    fn definition(&self) -> &impl Serialize {
        &self.definition
    }

    fn check(&self, env: &HandlerEnv, level: CheckLevel) -> Result<(), String> {
        self.reader.endpoint.check(env, level)
    }
}

impl Listed for ResourceTemplate {
    const FIELD: &'static str = "resourceTemplates";

    fn key(&self) -> &str {
        &self.definition.uri_template
    }

    fn access(&self) -> Access<'_> {
        Access::resource(self.key()).requires(&self.requirements)
    }

    fn definition(&self) -> &impl Serialize {
        &self.definition
    }

    fn check(&self, env: &HandlerEnv, level: CheckLevel) -> Result<(), String> {
        self.reader.endpoint.check(env, level).and_then(|()| self.completers.check(env, level))
    }
}
