//! Finding out which era a server speaks: `server/discover` first, and `initialize` if that fails
//! in any way that a modern server would not.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::Revision;
use mcpbelt_core::{DiscoverParams, DiscoverResult, ErrorCode, PROTOCOL_VERSION};
use serde_json::Value;
use tokio::time::timeout;

use crate::connection::Connection;
use crate::legacy::Legacy;
use crate::{Call, Error};

/// How far apart the replies of a server that was only slow to start may be.
const SLOW_START_GAP: Duration = Duration::from_millis(250);

/// The two families of revisions, which do not understand each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Era {
    /// 2026-07-28: every request stands alone.
    Modern,
    /// 2024-11-05 to 2025-11-25: a session begins with `initialize`.
    Legacy,
}

type Probed = Result<DiscoverResult, Error>;

/// The server's description and, if it is of the legacy era, the wire to it.
type Found = (DiscoverResult, Option<Legacy>);

pub(crate) async fn detect(
    modern: &Arc<Connection>,
    chosen: Option<Revision>,
) -> Result<Found, Error> {
    match chosen {
        Some(revision) if revision.is_legacy() => return initialize(modern, revision).await,
        Some(_) => return Ok((probe(modern).await?, None)),
        None => {}
    }
    if modern.cache.is_legacy() {
        match initialize(modern, Revision::LATEST_LEGACY).await {
            Ok(found) => return Ok(found),
            Err(_) => modern.cache.set_legacy(false),
        }
    }
    let (mut probing, limits) = (probe(modern), &modern.limits);
    match modern.within(limits.probe.min(limits.startup / 2), &mut probing).await {
        Some(probed) => choose_era(modern, probed).await,
        None => after_silence(modern, probing).await,
    }
}

fn probe(modern: &Arc<Connection>) -> BoxFuture<'static, Probed> {
    Call::typed(modern, DiscoverParams::new()).timeout(modern.limits.startup).into_future()
}

fn is_one_connection(modern: &Connection) -> bool {
    modern.wire.endpoint().is_none()
}

async fn choose_era(modern: &Arc<Connection>, probed: Probed) -> Result<Found, Error> {
    let revision = match &probed {
        Ok(server) if is_modern(server) => None,
        Ok(server) => newest(server.supported_versions.iter().map(String::as_str)),
        Err(error) => fallback_revision(error),
    };
    let Some(revision) = revision else { return Ok((probed?, None)) };
    let mut found = initialize(modern, revision).await;
    // It may have refused the probe, and then died of it.
    let died_late =
        matches!((&probed, &found), (Err(Error::Rpc { .. }), Err(Error::Connection(_))));
    if died_late && is_one_connection(modern) {
        found = initialize(modern, revision).await;
    }
    modern.cache.set_legacy(found.is_ok() && !probed.as_ref().is_err_and(Error::is_transient));
    match (found, probed) {
        (Err(second), Err(first @ Error::Rpc { .. }))
            if first.code() != Some(ErrorCode::METHOD_NOT_FOUND) =>
        {
            Err(match second.code() {
                // A modern server after all, so what it said first is what matters.
                _ if is_modern_refusal(&second) => first,
                // That may be a modern server that misses `_meta`, or a legacy one's own objection.
                Some(ErrorCode::INVALID_PARAMS) => {
                    second.with_hint(Some(&format!("To `server/discover` it said: {first}")))
                }
                _ => second,
            })
        }
        // The probe was lost on its way to a modern server.
        (Err(second), Err(first)) if first.is_transient() && is_modern_refusal(&second) => {
            Ok((probe(modern).await?, None))
        }
        (found, _) => found,
    }
}

/// Whether it is what a modern server says to `initialize`.
fn is_modern_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode(-32022..=-32020) | ErrorCode::METHOD_NOT_FOUND))
}

/// The server ignores the probe or is slow to start, and only what it does next tells which.
async fn after_silence(
    modern: &Arc<Connection>,
    mut probing: BoxFuture<'_, Probed>,
) -> Result<Found, Error> {
    let mut initializing = pin!(initialize(modern, Revision::LATEST_LEGACY));
    let (probed, initialized) = tokio::select! {
        initialized = &mut initializing => {
            let is_refused = initialized.as_ref().is_err_and(|it| it.code().is_some() || it.status().is_some());
            let time_limit = if is_refused { modern.limits.startup } else { SLOW_START_GAP };
            (timeout(time_limit, probing).await.ok(), Some(initialized))
        }
        probed = &mut probing => {
            let time_limit = if probed.as_ref().is_ok_and(is_modern) { SLOW_START_GAP } else { Duration::MAX };
            (Some(probed), timeout(time_limit, initializing).await.ok())
        }
    };
    match (probed, initialized) {
        (Some(Ok(server)), initialized) if is_modern(&server) => {
            // A server that has agreed to a session may now take nothing else on this connection.
            if is_one_connection(modern) && !matches!(initialized, Some(Err(Error::Rpc { .. }))) {
                if modern.wire.reset().await {
                    return Ok((probe(modern).await?, None));
                }
                if let Some(Ok(legacy)) = initialized {
                    return Ok(legacy);
                }
            }
            Ok((server, None))
        }
        // The probe has killed it, perhaps.
        (_, Some(Err(Error::Connection(_)))) if is_one_connection(modern) => {
            initialize(modern, Revision::LATEST_LEGACY).await
        }
        (_, initialized) => initialized.unwrap_or_else(|| Err(Error::stream_ended("initialize"))),
    }
}

/// Offers `first`, and then older revisions: a server should answer with its own, but some refuse.
async fn initialize(modern: &Connection, first: Revision) -> Result<Found, Error> {
    let mut refusal = match offer(modern, first).await {
        Err(refusal) if may_refuse_revision(&refusal) => refusal,
        outcome => return outcome,
    };
    let listed = listed_revisions(&refusal);
    let is_worth_it =
        |it: &Revision| *it < first && listed.as_ref().is_none_or(|listed| listed.contains(it));
    for revision in Revision::ALL.iter().copied().filter(is_worth_it) {
        let mut outcome = offer(modern, revision).await;
        // It may have died of the offer before.
        if is_one_connection(modern) && matches!(outcome, Err(Error::Connection(_))) {
            outcome = offer(modern, revision).await;
        }
        match outcome {
            Err(error) if !may_refuse_revision(&error) && !error.is_transient() => {
                return Err(error);
            }
            Err(error) if reason(&error) != reason(&refusal) => {
                refusal = refusal.with_hint(Some(&format!("To {revision} it said: {error}")));
            }
            Err(_) => {}
            found => return found,
        }
    }
    Err(refusal)
}

fn may_refuse_revision(error: &Error) -> bool {
    if is_about_credentials(error) || error.status().is_some_and(|status| status == 429) {
        return false;
    }
    match error {
        Error::Rpc { error, .. } => !matches!(
            error.code,
            ErrorCode::METHOD_NOT_FOUND
                | ErrorCode::HEADER_MISMATCH
                | ErrorCode::MISSING_CLIENT_CAPABILITY
        ),
        Error::Http { status, .. } => *status == 400,
        _ => false,
    }
}

/// What a refusal first said, without what has been added to it.
fn reason(error: &Error) -> Option<&str> {
    match error {
        Error::Rpc { error, .. } => error.message.lines().next(),
        Error::Http { body, .. } => body.lines().next(),
        _ => None,
    }
}

/// The legacy revisions among those that a refusal says the server has, if it says.
fn listed_revisions(error: &Error) -> Option<Vec<Revision>> {
    let Error::Rpc { error, .. } = error else { return None };
    let supported = error.data.as_ref()?["supported"].as_array()?;
    Some(supported.iter().filter_map(Value::as_str).filter_map(Revision::legacy).collect())
}

async fn offer(modern: &Connection, revision: Revision) -> Result<Found, Error> {
    let legacy = Legacy::new(modern, revision);
    Ok((legacy.describe_server().await?, Some(legacy)))
}

fn is_modern(server: &DiscoverResult) -> bool {
    server.supported_versions.iter().any(|version| version == PROTOCOL_VERSION)
}

fn newest<'v>(versions: impl Iterator<Item = &'v str>) -> Option<Revision> {
    versions.filter_map(Revision::legacy).max()
}

/// The revision to offer after the probe has failed, unless the failure is no sign of an era.
fn fallback_revision(error: &Error) -> Option<Revision> {
    let may_be_legacy = match error {
        _ if is_about_credentials(error) => false,
        _ if error.code() == Some(ErrorCode::UNSUPPORTED_VERSION) => {
            return listed_revisions(error)?.into_iter().max();
        }
        Error::Rpc { error, .. } => {
            !matches!(error.code, ErrorCode::HEADER_MISMATCH | ErrorCode::MISSING_CLIENT_CAPABILITY)
        }
        Error::Http { .. } | Error::Protocol(_) | Error::Connection(_) => true,
        _ => false,
    };
    may_be_legacy.then_some(Revision::LATEST_LEGACY)
}

fn is_about_credentials(error: &Error) -> bool {
    error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 407))
}
