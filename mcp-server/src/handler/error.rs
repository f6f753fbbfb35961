//! How a handler fails, and how much of that its caller is told.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use mcpbelt_core::{CallToolResult, RpcError};
use serde::{Deserialize, Serialize};

use crate::base::Services;
use crate::replay::Refused;

type BoxError = Box<dyn Error + Send + Sync>;

/// A handler's failure.
///
/// | Made with | A tool's caller gets | Other callers get |
/// |---|---|---|
/// | [`ToolError::new`], or `?` on a string literal | An `isError` result with the text | `-32602` with the text |
/// | `?` on any other error, a `String` too | An `isError` result with a reference into the log | `-32603` with the same |
/// | `?` on an [`RpcError`] | That protocol error | The same |
///
/// So `?` never shows a path, a query or a password to a model by accident. To show text that is made
/// at run time, say so: `.map_err(ToolError::new)?`, or once for an error type of your own with
/// [`Server::describe_error`](crate::Server::describe_error).
///
/// ```
/// use mcpbelt_server::ToolError;
///
/// async fn read_notes() -> Result<String, ToolError> {
///     // This error goes to the log, since it may have a path. The caller gets a reference.
///     let notes = std::fs::read_to_string("notes.txt")?;
///     if notes.is_empty() {
///         return Err(ToolError::new("There are no notes yet.")); // The model reads this one.
///     }
///     Ok(notes)
/// }
/// ```
#[derive(Debug)]
pub struct ToolError {
    kind: Kind,
    is_permanent: bool,
    is_from_extractor: bool,
}

#[derive(Debug)]
enum Kind {
    Visible(String),
    Internal(BoxError),
    /// An internal one that is in the log already, under this reference.
    Logged(String),
    Protocol(Box<RpcError>),
}

/// A failure as it is stored: all that its caller is told, and nothing else.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SettledError {
    Visible(String),
    Logged(String),
    Protocol(Box<RpcError>),
}

impl From<SettledError> for ToolError {
    fn from(error: SettledError) -> Self {
        Self::of(match error {
            SettledError::Visible(message) => Kind::Visible(message),
            SettledError::Logged(reference) => Kind::Logged(reference),
            SettledError::Protocol(error) => Kind::Protocol(error),
        })
    }
}

impl ToolError {
    /// A failure that the caller can read and act on. Say what to change.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(Kind::Visible(message.to_string()))
    }

    /// A failure whose detail goes to the log alone.
    pub fn internal(detail: impl Into<BoxError>) -> Self {
        Self::of(Kind::Internal(detail.into()))
    }

    /// Marks it as one that another attempt would not mend, such as a card that was declined.
    /// [`step_with_retries`](crate::Context::step_with_retries) then returns it at once.
    #[must_use]
    pub fn permanent(self) -> Self {
        Self { is_permanent: true, ..self }
    }

    /// Whether it is [permanent](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    fn of(kind: Kind) -> Self {
        Self { kind, is_permanent: false, is_from_extractor: false }
    }

    pub(super) fn in_extractor(self) -> Self {
        Self { is_from_extractor: true, ..self }
    }

    /// Whether an extractor has failed in a way that may pass, as when its database is down.
    pub(crate) fn is_transient_extraction_failure(&self) -> bool {
        self.is_from_extractor && !self.is_permanent && matches!(self.kind, Kind::Internal(_))
    }

    pub(crate) fn invalid_arguments(problem: impl fmt::Display) -> Self {
        Self::new(format_args!("Invalid arguments: {problem}"))
    }

    pub(super) fn as_protocol_error(&self) -> Option<&RpcError> {
        if let Kind::Protocol(error) = &self.kind { Some(error) } else { None }
    }

    /// Logs what the caller is not told.
    pub(super) fn settle(self, services: &Services) -> SettledError {
        match self.kind {
            Kind::Visible(message) => SettledError::Visible(message),
            Kind::Internal(_) => SettledError::Logged(services.log_failure("The handler", self)),
            Kind::Logged(reference) => SettledError::Logged(reference),
            Kind::Protocol(error) => SettledError::Protocol(error),
        }
    }

    /// As a tool reports it. `what` names the tool.
    pub(crate) fn into_tool_result(
        self,
        services: &Services,
        what: impl fmt::Display,
    ) -> Result<CallToolResult, RpcError> {
        match self.kind {
            Kind::Visible(message) => Ok(CallToolResult::error(message)),
            Kind::Internal(_) => Ok(CallToolResult::error(services.conceal(what, self))),
            Kind::Logged(at) => Ok(CallToolResult::error(Services::concealed(what, &at))),
            Kind::Protocol(error) => Err(*error),
        }
    }

    /// As anything else reports it.
    pub(crate) fn into_rpc(self, services: &Services, what: impl fmt::Display) -> RpcError {
        match self.kind {
            Kind::Visible(message) => RpcError::invalid_params(message),
            Kind::Internal(_) => RpcError::internal(services.conceal(what, self)),
            Kind::Logged(at) => RpcError::internal(Services::concealed(what, &at)),
            Kind::Protocol(error) => *error,
        }
    }
}

/// What the author has said of their own error types.
#[derive(Clone, Default)]
pub(crate) struct ErrorDescriptions(Vec<Arc<Describe>>);

type Describe = dyn Fn(&(dyn Error + 'static)) -> Option<ToolError> + Send + Sync;

impl ErrorDescriptions {
    pub(crate) fn add<E: Error + 'static>(
        &mut self,
        describe: impl Fn(&E) -> Option<ToolError> + Send + Sync + 'static,
    ) {
        self.0.push(Arc::new(move |error| describe(error.downcast_ref()?)));
    }

    pub(crate) fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// The outermost cause that has a description stands for the whole error.
    pub(crate) fn describe(&self, error: ToolError) -> ToolError {
        let Kind::Internal(internal) = &error.kind else { return error };
        let describe = |cause| self.0.iter().find_map(|describe| describe(cause));
        let described = causes(&**internal).find_map(describe);
        match described {
            Some(described) if error.is_permanent => described.permanent(),
            described => described.unwrap_or(error),
        }
    }
}

impl<E: Into<BoxError> + 'static> From<E> for ToolError {
    fn from(error: E) -> Self {
        if let Some(literal) = (&error as &dyn Any).downcast_ref::<&'static str>() {
            return Self::new(literal);
        }
        let error = match error.into().downcast::<RpcError>() {
            Ok(error) => return Self::of(Kind::Protocol(error)),
            Err(other) => other,
        };
        // An `AskError` keeps its meaning inside any other error.
        let asked = causes(&*error).find_map(|cause| match cause.downcast_ref::<Box<RpcError>>() {
            Some(error) => Some(Kind::Protocol(error.clone())),
            None => cause.is::<Refused>().then(|| Kind::Visible(cause.to_string())),
        });
        Self::of(asked.unwrap_or(Kind::Internal(error)))
    }
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Visible(message) => message.fmt(f),
            Kind::Logged(reference) => write!(f, "the failure under reference {reference}"),
            Kind::Protocol(error) => error.fmt(f),
            Kind::Internal(error) => {
                error.fmt(f)?;
                causes(&**error).skip(1).try_for_each(|cause| write!(f, ": {cause}"))
            }
        }
    }
}
