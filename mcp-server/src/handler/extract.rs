//! The arguments that a handler can take.

use std::any::type_name;
use std::sync::Arc;

use futures_util::future::ready;
use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{Principal, RequestMeta, RpcError, from_value};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Context, ToolError, schema};

/// An argument of a handler: [`Args`], [`State`], [`Context`], [`Principal`], `Option<Principal>`, or
/// a type of your own that is [`FromCaller`].
pub trait Extract<Via = BuiltIn>: Sized + Send + 'static {
    #[doc(hidden)]
    fn describe(signature: &mut Signature);

    /// Fails at once where the call does not fit the handler, and later where its caller does not.
    #[doc(hidden)]
    fn extract(
        source: Source<'_>,
        arguments: &mut Value,
    ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<Self, Via>, ToolError>;
}

/// Picks a type's one way to be [extracted](Extract), whatever its parameters are. With two ways to
/// choose from, the compiler would not name the derive that the `T` of an `Args<T>` lacks.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}`",
    note = "wrap the caller's arguments in `Args<T>`, and your own values in `State<S>`",
    note = "the other arguments are `Context`, `Principal`, `Option<Principal>` and what is `FromCaller`"
)]
pub trait Argument {
    type Via;
}

#[derive(Debug)]
pub enum BuiltIn {}

impl<T> Argument for Args<T> {
    type Via = BuiltIn;
}

impl<S> Argument for State<S> {
    type Via = BuiltIn;
}

impl Argument for Context {
    type Via = BuiltIn;
}

#[diagnostic::do_not_recommend]
impl<T: FromCaller> Argument for T {
    type Via = Caller;
}

/// A type of your own that handlers can take as an argument, such as a tenant.
///
/// It is made anew each time the handler runs, from what a task keeps too. So it is there inside a
/// task, on any replica.
///
/// ```
/// use mcpbelt_server::{Caller, FromCaller, Tool, ToolError};
///
/// struct Tenant(String);
///
/// impl FromCaller for Tenant {
///     async fn from_caller(caller: &Caller) -> Result<Self, ToolError> {
///         let tenant = caller.principal().and_then(|principal| principal.tenant());
///         Ok(Self(tenant.ok_or("Sign in to an organisation first.")?.into()))
///     }
/// }
///
/// let tool = Tool::new("tenant", "Name the tenant", async |Tenant(name): Tenant| name);
/// ```
pub trait FromCaller: Sized + Send + 'static {
    /// An error ends the call before the handler begins.
    fn from_caller(caller: &Caller) -> impl Future<Output = Result<Self, ToolError>> + Send;
}

/// What [`FromCaller`] has to go by. It has no headers, since a task has none.
pub struct Caller {
    cx: Context,
    module_states: Option<Arc<http::Extensions>>,
}

opaque_debug!(Caller);

impl Caller {
    /// Who calls, if they are known.
    pub fn principal(&self) -> Option<&Principal> {
        self.cx.0.request.principal()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.cx
    }

    /// The request's `_meta`, which is the client's own word.
    pub fn meta(&self) -> &RequestMeta {
        self.cx.meta()
    }

    /// The value that a handler would get as [`State<S>`].
    pub fn state<S: Clone + Send + Sync + 'static>(&self) -> Result<S, ToolError> {
        Source { cx: &self.cx, module_states: self.module_states.as_ref() }.state()
    }
}

impl<T: FromCaller> Extract<Caller> for T {
    fn describe(_: &mut Signature) {}

    fn extract(
        source: Source<'_>,
        _: &mut Value,
    ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<T>, ToolError> {
        let caller = Caller { cx: source.cx.clone(), module_states: source.module_states.cloned() };
        Ok(async move {
            let extracted = T::from_caller(&caller).await;
            extracted.map_err(|error| caller.cx.0.env.errors.describe(error).in_extractor())
        })
    }
}

/// What a handler's arguments are taken from.
#[derive(Clone, Copy)]
pub struct Source<'s> {
    pub(super) cx: &'s Context,
    pub(super) module_states: Option<&'s Arc<http::Extensions>>,
}

opaque_debug!(Source<'s>);

impl Source<'_> {
    fn state<S: Clone + Send + Sync + 'static>(self) -> Result<S, ToolError> {
        let state = State::find(self.module_states.map(Arc::as_ref), &self.cx.0.env.states);
        state.cloned().map_err(ToolError::internal)
    }
}

/// What a handler's arguments say about it.
#[derive(Default)]
pub struct Signature {
    /// The schema of each `Args`. More than one is a mistake.
    pub(super) schemas: Vec<schemars::Schema>,
    pub(super) states: Vec<StateCheck>,
    /// Only a handler with a `Context` can ask, so only its arguments have to be digested.
    pub(super) can_ask: bool,
}

opaque_debug!(Signature);

/// Checks that the handler's module or the server has a state, or says what to add.
pub(super) type StateCheck = fn(Option<&http::Extensions>, &http::Extensions) -> Result<(), String>;

/// The caller's arguments. `T` is also their schema: its doc comments become descriptions, and its
/// `#[schemars(...)]` rules are enforced before the handler runs.
///
/// ```
/// use mcpbelt_server::Args;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// How many cups.
///     #[schemars(range(min = 1, max = 12))]
///     cups: u8,
/// }
///
/// async fn order(Args(order): Args<Order>) -> String {
///     format!("{} cups are on their way.", order.cups)
/// }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Args<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Extract for Args<T> {
    fn describe(signature: &mut Signature) {
        signature.schemas.push(schema::for_input::<T>());
    }

    fn extract(
        _: Source<'_>,
        arguments: &mut Value,
    ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<T>, ToolError> {
        let arguments = from_value(arguments.take()).map_err(ToolError::invalid_arguments)?;
        Ok(ready(Ok(Self(arguments))))
    }
}

/// A clone of the value of this type that was given to [`Server::state`](crate::Server::state).
///
/// ```
/// use mcpbelt_server::{Server, State, Tool};
///
/// #[derive(Clone)]
/// struct Motto(&'static str);
///
/// let tool = Tool::new("motto", "Tell the motto", async |State(motto): State<Motto>| motto.0);
/// let server = Server::new("shop", "1.0.0").state(Motto("Tea first.")).tool(tool);
/// ```
#[derive(Debug, Clone, Copy)]
pub struct State<S>(pub S);

impl<S: Clone + Send + Sync + 'static> State<S> {
    fn find<'s>(
        module: Option<&'s http::Extensions>,
        server: &'s http::Extensions,
    ) -> Result<&'s S, String> {
        let name = type_name::<S>();
        let missing = || format!("the handler takes State<{name}>; give one to `Server::state`");
        module.and_then(http::Extensions::get).or(server.get()).ok_or_else(missing)
    }
}

impl<S: Clone + Send + Sync + 'static> Extract for State<S> {
    fn describe(signature: &mut Signature) {
        signature.states.push(|module, server| Self::find(module, server).map(drop));
    }

    fn extract(
        source: Source<'_>,
        _: &mut Value,
    ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<S>, ToolError> {
        Ok(ready(source.state().map(Self)))
    }
}

impl Extract for Context {
    fn describe(signature: &mut Signature) {
        signature.can_ask = true;
    }

    fn extract(
        source: Source<'_>,
        _: &mut Value,
    ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<>, ToolError> {
        Ok(ready(Ok(source.cx.clone())))
    }
}

impl FromCaller for Option<Principal> {
    async fn from_caller(caller: &Caller) -> Result<Self, ToolError> {
        Ok(caller.principal().cloned())
    }
}

impl FromCaller for Principal {
    async fn from_caller(caller: &Caller) -> Result<Self, ToolError> {
        Ok(caller.principal().cloned().ok_or_else(RpcError::unauthenticated)?)
    }
}
