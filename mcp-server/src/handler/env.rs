//! What a server gives all its handlers.

use std::sync::Arc;

use super::ErrorDescriptions;
use crate::base::Services;
use crate::replay::UsedStates;
use crate::store::LazyStore;

pub(crate) struct HandlerEnv {
    pub(crate) services: Arc<Services>,
    pub(crate) store: Arc<LazyStore>,
    pub(crate) used_states: Arc<UsedStates>,
    /// The values that handlers take as `State`.
    pub(crate) states: http::Extensions,
    pub(crate) errors: ErrorDescriptions,
    /// Whether the server declares that it sends log messages.
    pub(crate) logging: bool,
}
