//! The caching hints of a result: `ttlMs` and `cacheScope`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::read::FromJson;
use crate::shape::{Shape, Shaped};

/// How long a result stays fresh, in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Ttl(pub u64);

impl From<Duration> for Ttl {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Ttl> for Duration {
    fn from(ttl: Ttl) -> Self {
        Self::from_millis(ttl.0)
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(deserializer)?;
        // The cast saturates, so a negative time reads as 0, as the specification asks.
        Ok(Self(number.as_u64().unwrap_or_else(|| number.as_f64().unwrap_or(0.0) as u64)))
    }
}

impl FromJson for Ttl {}

impl Shaped for Ttl {
    const SHAPE: Shape = Shape::Number;
}

/// Who may reuse a cached result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CacheScope {
    /// Any caller.
    Public,
    /// Only the caller that asked, with the same credentials. An unknown scope reads as this.
    #[default]
    #[serde(other)]
    Private,
}

impl FromJson for CacheScope {}

impl Shaped for CacheScope {
    const SHAPE: Shape = Shape::read_as::<Self>();
}
