//! Who an HTTP request is from: by an API key or, with the feature `auth`, by an access token.

#[cfg(feature = "sign-in")]
mod browser;
#[cfg(feature = "auth")]
mod cache;
mod challenge;
#[cfg(feature = "auth")]
mod claims;
#[cfg(feature = "sign-in")]
pub(crate) mod connect;
#[cfg(feature = "auth")]
mod dpop;
mod failure;
#[cfg(feature = "auth")]
mod fetch;
#[cfg(feature = "auth")]
mod issuer;
#[cfg(feature = "auth")]
mod jwt;
#[cfg(feature = "policy")]
mod key_file;
#[cfg(feature = "auth")]
mod metadata;
#[cfg(feature = "auth")]
mod remote;
#[cfg(feature = "sign-in")]
pub(crate) mod routes;
#[cfg(feature = "sign-in")]
pub(crate) mod sign_in;
#[cfg(feature = "auth")]
mod signature;
#[cfg(feature = "auth")]
mod token;
#[cfg(feature = "auth")]
mod verifier;

use std::collections::HashMap;
#[cfg(feature = "policy")]
use std::sync::Arc;

use failure::{AuthFailure, Scheme};
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
#[cfg(feature = "auth")]
pub use issuer::{Dpop, Issuer};
#[cfg(feature = "policy")]
pub(crate) use key_file::KeyFile;
use mcpbelt_core::Principal;
#[cfg(all(feature = "auth", feature = "axum"))]
pub(crate) use metadata::METADATA_PATH;
use sha2::{Digest, Sha256};
#[cfg(feature = "auth")]
pub(crate) use token::Tokens;
#[cfg(feature = "auth")]
pub use verifier::{TokenError, TokenVerifier};

use super::HttpEndpoint;
use crate::base::variables::{API_KEYS, ISSUER, SIGN_IN};
use crate::base::{Error, Runtime};
use crate::handler::Context;

pub(crate) const DPOP_NONCE: HeaderName = HeaderName::from_static("dpop-nonce");

pub(crate) const MIN_KEY_CHARS: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Auth {
    /// By their digests, so that the time of a lookup says nothing about a key.
    keys: HashMap<[u8; 32], Principal>,
    #[cfg(feature = "policy")]
    pub(crate) key_file: Option<Arc<KeyFile>>,
    #[cfg(feature = "auth")]
    pub(crate) tokens: Option<Arc<token::Tokens>>,
    #[cfg(feature = "sign-in")]
    pub(crate) sign_in: Option<sign_in::SignIn>,
    #[cfg(feature = "sign-in")]
    pub(crate) connector: Option<Arc<dyn connect::Connector>>,
    /// A variable which shows that callers were meant to be checked.
    pub(crate) meant_by: Option<&'static str>,
}

/// Among the extensions of a request whose bearer token is an issuer's.
#[derive(Clone)]
#[cfg_attr(not(feature = "auth"), allow(dead_code, reason = "only tokens have it"))]
struct FromIssuer;

impl Context {
    /// The bearer token of this request, if an issuer has made it. It is
    /// there to be exchanged at that issuer for another (RFC 8693). Never send it to any other server.
    pub fn access_token(&self) -> Option<&str> {
        self.extensions().get::<FromIssuer>()?;
        credentials(self.headers(), None).ok().map(|(_, token)| token)
    }
}

impl Auth {
    pub(crate) fn is_on(&self) -> bool {
        self.has_keys() || self.takes_tokens()
    }

    pub(crate) fn has_keys(&self) -> bool {
        #[cfg(feature = "policy")]
        if self.key_file.is_some() {
            return true;
        }
        !self.keys.is_empty()
    }

    pub(crate) fn takes_tokens(&self) -> bool {
        #[cfg(feature = "auth")]
        if self.tokens.is_some() {
            return true;
        }
        self.has_sign_in()
    }

    fn has_sign_in(&self) -> bool {
        #[cfg(feature = "sign-in")]
        if self.sign_in.is_some() {
            return true;
        }
        false
    }

    #[cfg(feature = "auth")]
    pub(crate) fn issuers(&self) -> &[Issuer] {
        self.tokens.as_ref().map_or(&[], |tokens| &tokens.issuers)
    }

    /// One with the same name takes its place.
    #[cfg(feature = "auth")]
    pub(crate) fn add_issuer(&mut self, issuer: Issuer) {
        let mut all = self.issuers().to_vec();
        match all.iter_mut().find(|known| known.url == issuer.url) {
            Some(known) => *known = issuer,
            None => all.push(issuer),
        }
        all.sort_by_key(Issuer::is_spiffe);
        assert!(
            all[1..].iter().all(|it| it.verifier.is_none() && it.introspection.is_none()),
            "only the first issuer can have introspection or a verifier, since an opaque token does not say whose it is"
        );
        self.tokens = Tokens::new(all);
    }

    #[cfg_attr(not(feature = "policy"), expect(unused_variables))]
    fn holder_of(&self, key: &str, runtime: &dyn Runtime) -> Option<Principal> {
        let digest: [u8; 32] = Sha256::digest(key).into();
        #[cfg(feature = "policy")]
        if let Some(caller) =
            self.key_file.as_ref().and_then(|it| it.keys(runtime).get(&digest).cloned())
        {
            return Some(caller);
        }
        self.keys.get(&digest).cloned()
    }

    pub(crate) fn add_key(&mut self, key: &str, caller: Principal) -> Result<(), String> {
        let whose = format!("the key of `{}`", caller.subject());
        if key.len() < MIN_KEY_CHARS || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "{whose} needs {MIN_KEY_CHARS} or more ASCII characters and no space; \
                 `openssl rand -hex 32` makes one"
            ));
        }
        match self.keys.insert(Sha256::digest(key).into(), caller.clone()) {
            Some(other) if other != caller => Err(format!("{whose} is another caller's too")),
            _ => Ok(()),
        }
    }

    /// A deployment whose template was not filled in must not be open to all.
    pub(crate) fn check_is_as_meant(&self, looks_deployed: bool) -> Result<(), Error> {
        let Some(name) = self.meant_by.filter(|_| !self.is_on() && looks_deployed) else {
            return Ok(());
        };
        let problem = format!(
            "is there, but none of {ISSUER}, {SIGN_IN} and {API_KEYS} has a value, so anyone could \
             call this server. If that is meant, unset it"
        );
        Err(Error::Setting { name, problem })
    }

    /// The callers who have an API key.
    #[cfg(feature = "webhooks")]
    #[cfg_attr(not(feature = "policy"), expect(unused_variables))]
    pub(crate) fn key_holders(&self, runtime: &dyn Runtime) -> Vec<Principal> {
        #[cfg(feature = "policy")]
        if let Some(file) = &self.key_file {
            return file.keys(runtime).values().chain(self.keys.values()).cloned().collect();
        }
        self.keys.values().cloned().collect()
    }

    /// Gives a caller the tenant that the issuer's `tenant_claim` finds among their claims.
    pub(crate) fn with_tenant(&self, caller: Principal) -> Principal {
        #[cfg(feature = "auth")]
        if let Some(tokens) = &self.tokens {
            return tokens.with_tenant(caller);
        }
        caller
    }
}

impl HttpEndpoint {
    /// Puts the caller into the request, and returns a nonce for their next proof if one is due.
    pub(super) fn authenticate<'a>(
        &'a self,
        request: &'a mut Parts,
    ) -> BoxFuture<'a, Result<Option<HeaderValue>, AuthFailure>> {
        Box::pin(async move {
            // No `Debug` output of the request shows it from here on.
            if let Some(header) = request.headers.get_mut(AUTHORIZATION) {
                header.set_sensitive(true);
            }
            let (scheme, token) = credentials(&request.headers, request.uri.query())?;
            let (auth, is_bearer) = (&self.settings.auth, scheme == Scheme::Bearer);
            if is_bearer
                && auth.has_keys()
                && let Some(caller) = auth.holder_of(token, &*self.backend.services.runtime)
            {
                request.extensions.insert(caller);
                return Ok(None);
            }
            #[cfg(feature = "sign-in")]
            if let Some(server) = &self.flows.sign_in
                && (auth.tokens.is_none() || sign_in::is_access_token(token))
            {
                let resource = self.settings.site.url().ok_or(AuthFailure::NO_URL)?;
                let caller = server.caller(scheme, token, resource).await?;
                request.extensions.insert(caller);
                return Ok(None);
            }
            #[cfg(feature = "auth")]
            if let Some(tokens) = &auth.tokens {
                let (caller, nonce) = tokens.check(self, request, scheme, token).await?;
                request.extensions.insert(caller);
                if is_bearer {
                    request.extensions.insert(FromIssuer);
                }
                return Ok(nonce);
            }
            Err(AuthFailure::invalid(Scheme::Bearer, "The API key is not known."))
        })
    }
}

fn credentials<'h>(
    headers: &'h HeaderMap,
    query: Option<&str>,
) -> Result<(Scheme, &'h str), AuthFailure> {
    const IN_QUERY: &str = "A token in the URL is not accepted. Send it only in Authorization.";
    let is_in_query =
        query.is_some_and(|it| it.split('&').any(|it| it.starts_with("access_token=")));
    let mut all = headers.get_all(AUTHORIZATION).iter();
    let header = match (all.next(), all.next()) {
        (None, _) if is_in_query => return Err(AuthFailure::Anonymous(IN_QUERY)),
        (None, _) => {
            return Err(AuthFailure::Anonymous("This server needs credentials in Authorization."));
        }
        _ if is_in_query => return Err(AuthFailure::Malformed(IN_QUERY)),
        (Some(only), None) => only,
        _ => return Err(AuthFailure::Malformed("The request has two Authorization headers.")),
    };
    let (scheme, token) = header.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    let mut known = [Scheme::Bearer, Scheme::Dpop].into_iter();
    let scheme = known.find(|known| known.name().eq_ignore_ascii_case(scheme));
    Ok((
        scheme.ok_or(AuthFailure::Anonymous("Authorization must be: Bearer TOKEN."))?,
        token.trim(),
    ))
}
