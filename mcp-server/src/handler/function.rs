//! Handlers: plain async functions, whose arguments and result say all that the server needs.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mcpbelt_core::Outcome;
use serde_json::Value;

use super::ToolError;
use super::extract::{Argument, Extract, Signature, Source};

/// One run of a handler.
pub(crate) type Run<R> = BoxFuture<'static, Result<Outcome<R>, ToolError>>;

/// An async function that can be a tool, a prompt, a resource or a method.
///
/// It takes up to six [extractors](Extract) in any order, its future is `Send`, and it returns
/// something that is [`IntoResult<R>`]. `X` is the tuple of its arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    note = "a handler is an `async fn` with up to six arguments, none of which is a reference",
    note = "a closure that captures has to be written `move || async move {{ … }}`; or use `State`"
)]
pub trait Handler<X, R>: Send + Sync + 'static {
    #[doc(hidden)]
    fn signature() -> Signature;

    #[doc(hidden)]
    fn output_schema() -> Option<schemars::Schema>;

    #[doc(hidden)]
    fn start(self: Arc<Self>, source: Source<'_>, arguments: Value) -> Result<Run<R>, ToolError>;
}

// One implementation with a bound for each rule, so that the compiler names the rule that a
// function breaks: the derive that is missing, or the value that is not `Send`.
impl<F, X, R> Handler<X, R> for F
where
    F: AsyncFunction<X> + Send + Sync + 'static,
    X: Extract,
    F::Future: Send,
    <F::Future as Future>::Output: IntoResult<R>,
{
    fn signature() -> Signature {
        let mut signature = Signature::default();
        X::describe(&mut signature);
        signature
    }

    fn output_schema() -> Option<schemars::Schema> {
        <F::Future as Future>::Output::output_schema()
    }

    fn start(
        self: Arc<Self>,
        source: Source<'_>,
        mut arguments: Value,
    ) -> Result<Run<R>, ToolError> {
        let extracted = X::extract(source, &mut arguments)?;
        Ok(Box::pin(async move {
            let output = self.call(extracted.await?).await;
            output.into_result().map(Outcome::Complete)
        }))
    }
}

/// A function that takes the arguments in the tuple `X` and returns a future.
pub trait AsyncFunction<X> {
    type Future: Future + 'static;

    fn call(&self, arguments: X) -> Self::Future;
}

macro_rules! arity {
    ($($name:ident: $type:ident),*) => {
        impl<F, Fut, $($type),*> AsyncFunction<($($type,)*)> for F
        where
            F: Fn($($type),*) -> Fut,
            Fut: Future + 'static,
        {
            type Future = Fut;

            fn call(&self, ($($name,)*): ($($type,)*)) -> Fut {
                self($($name),*)
            }
        }

        #[allow(unused, reason = "a function may take nothing")]
        impl<$($type: Argument + Extract<$type::Via>),*> Extract for ($($type,)*) {
            fn describe(signature: &mut Signature) {
                $($type::describe(signature);)*
            }

            fn extract(
                source: Source<'_>,
                arguments: &mut Value,
            ) -> Result<impl Future<Output = Result<Self, ToolError>> + Send + use<$($type),*>, ToolError> {
                $(let $name = $type::extract(source, arguments)?;)*
                Ok(async move { Ok(($($name.await?,)*)) })
            }
        }
    };
}

arity!();
arity!(a: X1);
arity!(a: X1, b: X2);
arity!(a: X1, b: X2, c: X3);
arity!(a: X1, b: X2, c: X3, d: X4);
arity!(a: X1, b: X2, c: X3, d: X4, e: X5);
arity!(a: X1, b: X2, c: X3, d: X4, e: X5, f: X6);

/// What a handler may return, where the protocol wants an `R`.
///
/// | Handler of a | Returns, alone or in a `Result` |
/// |---|---|
/// | tool | `String`, `&str`, [`Json<T>`], `Content`, `Vec<Content>`, `CallToolResult`, `()` |
/// | prompt | `String`, `&str`, `PromptMessage`, `Vec<PromptMessage>`, `GetPromptResult` |
/// | resource | `String`, `&str`, `Vec<u8>`, [`Json<T>`], `ReadResourceResult`; `None` is "not found" |
/// | completion | `Vec<String>` |
/// | method | [`Json<T>`], `()` |
#[diagnostic::on_unimplemented(
    message = "this handler cannot return `{Self}`",
    note = "return a `String`, or `Json<T>` with `#[derive(Serialize, JsonSchema)]` on `T`",
    note = "either may be in a `Result<_, ToolError>`; the docs of `IntoResult` list the rest"
)]
pub trait IntoResult<R> {
    /// Converts the value.
    fn into_result(self) -> Result<R, ToolError>;

    /// The schema of a tool's `structuredContent`, if this type gives it any.
    fn output_schema() -> Option<schemars::Schema> {
        None
    }
}

impl<R, T: IntoResult<R>, E: Into<ToolError>> IntoResult<R> for Result<T, E> {
    fn into_result(self) -> Result<R, ToolError> {
        self.map_err(Into::into)?.into_result()
    }

    fn output_schema() -> Option<schemars::Schema> {
        T::output_schema()
    }
}

/// A structured result. From a tool, `T` also becomes the output schema.
///
/// ```
/// use mcpbelt_server::Json;
///
/// #[derive(serde::Serialize, schemars::JsonSchema)]
/// struct Price {
///     cents: u32,
/// }
///
/// async fn price() -> Json<Price> {
///     Json(Price { cents: 250 })
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<T>(pub T);
