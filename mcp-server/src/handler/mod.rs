//! Handlers: plain async functions, whose arguments and result say all that the server needs.

mod endpoint;
mod error;
mod extract;

pub(crate) use endpoint::{Arguments, Endpoint, Retry};
pub use error::ToolError;
pub use extract::{Args, Extract, Signature, State};
use serde_json::Value;

use crate::Context;

/// An async function that can be a tool, a prompt, a resource or a method.
///
/// It takes up to six [extractors](Extract) in any order, and returns something that is
/// [`IntoResult`]. `X` only tells the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler",
    label = "not a handler",
    note = "a handler is an `async fn` whose future is `Send`",
    note = "each of its arguments is `Args<T>`, `State<S>`, `Context`, `Principal` or `Option<Principal>`",
    note = "the `T` of `Args<T>` needs `#[derive(Deserialize, JsonSchema)]`",
    note = "a closure that captures has to be written `move || async move {{ … }}`; or use `State`"
)]
pub trait Handler<X>: Send + Sync + 'static {
    /// What the function returns.
    type Output;

    #[doc(hidden)]
    type Future: Future<Output = Self::Output> + Send + 'static;

    #[doc(hidden)]
    fn signature() -> Signature;

    #[doc(hidden)]
    fn call(&self, cx: &Context, arguments: Value) -> Result<Self::Future, ToolError>;
}

macro_rules! handler {
    ($($extractor:ident)*) => {
        #[diagnostic::do_not_recommend]
        #[allow(unused, reason = "a function may take nothing")]
        impl<F, Fut, $($extractor: Extract),*> Handler<($($extractor,)*)> for F
        where
            F: Fn($($extractor),*) -> Fut + Send + Sync + 'static,
            Fut: Future + Send + 'static,
        {
            type Output = Fut::Output;
            type Future = Fut;

            fn signature() -> Signature {
                let mut signature = Signature::default();
                $($extractor::describe(&mut signature);)*
                signature
            }

            fn call(&self, cx: &Context, mut arguments: Value) -> Result<Fut, ToolError> {
                Ok(self($($extractor::extract(cx, &mut arguments)?),*))
            }
        }
    };
}

handler!();
handler!(X1);
handler!(X1 X2);
handler!(X1 X2 X3);
handler!(X1 X2 X3 X4);
handler!(X1 X2 X3 X4 X5);
handler!(X1 X2 X3 X4 X5 X6);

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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<T>(pub T);
