//! Finding out which era a server speaks: `server/discover` first, and `initialize` if that fails
//! in any way that a modern server would not.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use mcpbelt_core::legacy::Revision;
use mcpbelt_core::{DiscoverParams, DiscoverResult, ErrorCode, PROTOCOL_VERSION};
use serde_json::Value;
use tokio::time::timeout;

use super::Legacy;
use crate::client::Connection;
use crate::{Call, Error};

/// How far apart the replies of a server that was only slow to start may be.
const TOGETHER: Duration = Duration::from_millis(250);

/// The two families of revisions, which do not understand each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// 2026-07-28: every request stands alone.
    Modern,
    /// 2024-11-05 to 2025-11-25: a session begins with `initialize`.
    Legacy,
}

/// The server's description and, if it is of the legacy era, the wire to it.
type Found = (DiscoverResult, Option<Legacy>);

pub(crate) async fn detect(modern: &Arc<Connection>, era: Option<Era>) -> Result<Found, Error> {
    let startup = modern.limits.startup;
    let probe = || Call::typed(modern, DiscoverParams::new()).timeout(startup).into_future();
    match era {
        Some(Era::Modern) => return Ok((probe().await?, None)),
        Some(Era::Legacy) => return initialize(modern, Revision::NEWEST).await,
        None => {}
    }
    if modern.cache.is_legacy() {
        match initialize(modern, Revision::NEWEST).await {
            Ok(found) => return Ok(found),
            Err(_) => modern.cache.set_legacy(false),
        }
    }
    let is_child = modern.wire.endpoint().is_none();
    let mut probing = pin!(maybe_done(probe()));
    if timeout(modern.limits.probe.min(startup / 2), &mut probing).await.is_err() {
        // It ignores the probe or is slow to start, and only its next reply tells which.
        let mut greeting = pin!(maybe_done(initialize(modern, Revision::NEWEST)));
        tokio::select! {
            () = &mut greeting => drop(timeout(TOGETHER, &mut probing).await),
            () = &mut probing => {}
        }
        if matches!(probing.as_mut().output_mut(), Some(Ok(server)) if is_modern(server)) {
            // A child that has agreed to a session may now take nothing else.
            if is_child {
                let _ = timeout(TOGETHER, &mut greeting).await;
                if !matches!(greeting.take_output(), Some(Err(Error::Rpc { .. }))) {
                    modern.wire.reset().await;
                    return Ok((probe().await?, None));
                }
            }
        } else {
            (&mut greeting).await;
            match greeting.take_output() {
                // The probe has killed it, perhaps.
                Some(Err(Error::Connection(_))) if is_child => {}
                Some(outcome) if probing.as_mut().output_mut().is_none() || outcome.is_ok() => {
                    return outcome.inspect(|_| modern.cache.set_legacy(true));
                }
                _ => {}
            }
        }
    }
    let probed = probing.take_output().unwrap_or_else(|| Err(Error::cut_short("server/discover")));
    let revision = match &probed {
        Ok(server) if is_modern(server) => None,
        Ok(server) => newest(server.supported_versions.iter().map(String::as_str)),
        Err(error) => fallback(error, is_child),
    };
    let Some(revision) = revision else { return Ok((probed?, None)) };
    let mut found = initialize(modern, revision).await;
    // It may have refused the probe and then died of it.
    if is_child && matches!((&probed, &found), (Err(Error::Rpc { .. }), Err(Error::Connection(_))))
    {
        found = initialize(modern, revision).await;
    }
    match (found, probed) {
        (Ok(found), _) => Ok(found).inspect(|_| modern.cache.set_legacy(true)),
        // A modern server after all, so what it said first is what matters.
        (Err(second), Err(first @ Error::Rpc { .. })) if lacks_initialize(&second) => Err(first),
        (Err(error), _) => Err(error),
    }
}

async fn initialize(modern: &Connection, revision: Revision) -> Result<Found, Error> {
    let legacy = Legacy::new(modern, revision);
    Ok((legacy.session().await?.server.clone(), Some(legacy)))
}

fn is_modern(server: &DiscoverResult) -> bool {
    server.supported_versions.iter().any(|version| version == PROTOCOL_VERSION)
}

fn newest<'v>(versions: impl Iterator<Item = &'v str>) -> Option<Revision> {
    versions.filter_map(Revision::named).max()
}

/// The revision to offer after the probe has failed, unless the failure is no sign of an era.
fn fallback(error: &Error, is_child: bool) -> Option<Revision> {
    let may_be_legacy = match error {
        _ if error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 407)) => {
            false
        }
        Error::Rpc { error, .. } if error.code == ErrorCode::UNSUPPORTED_VERSION => {
            let supported = error.data.as_ref()?["supported"].as_array()?;
            return newest(supported.iter().filter_map(Value::as_str));
        }
        Error::Rpc { error, .. } => {
            !matches!(error.code, ErrorCode::HEADER_MISMATCH | ErrorCode::MISSING_CLIENT_CAPABILITY)
        }
        Error::Http { .. } | Error::Protocol(_) => true,
        Error::Connection(why) => is_child || !why.starts_with(crate::error::UNREACHABLE),
        _ => false,
    };
    may_be_legacy.then_some(Revision::NEWEST)
}

fn lacks_initialize(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode(-32022..=-32020 | -32602 | -32601)))
}
