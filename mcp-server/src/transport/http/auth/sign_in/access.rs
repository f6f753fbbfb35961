//! From one of the server's own access tokens to its caller.

use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::{JsonObject, Principal};
use serde_json::json;

use super::AuthorizationServer;
use super::grants::{Bearer, CACHE_TTL, Grant, Ticket, TicketKind};
use crate::transport::http::auth::claims::texts;
use crate::transport::http::auth::failure::{AuthFailure, Scheme};

/// The claim that has the id of a caller's grant.
const GRANT_CLAIM: &str = "mcpbelt_grant";

impl AuthorizationServer {
    /// The store is asked once a minute for each token, and the provider never.
    pub(crate) async fn caller(
        &self,
        scheme: Scheme,
        token: &str,
        resource: &str,
    ) -> Result<Principal, AuthFailure> {
        if scheme != Scheme::Bearer {
            return Err(AuthFailure::Anonymous("This server's own tokens are bearer tokens."));
        }
        let now = self.services.runtime.since_epoch();
        match self.grants.bearers.get(token, now).filter(|it| it.resource == resource) {
            Some(bearer) => Ok(bearer.caller.clone()),
            None => Box::pin(self.look_up(token, resource, now)).await,
        }
    }

    async fn look_up(
        &self,
        token: &str,
        resource: &str,
        now: Duration,
    ) -> Result<Principal, AuthFailure> {
        const NO_STORE: &str =
            "The token cannot be checked, since the server's store is in trouble.";
        let invalid = |why| AuthFailure::invalid(Scheme::Bearer, why);
        let opened = self.grants.open(TicketKind::Access, token, resource).await;
        let (ticket, grant) =
            opened.map_err(|_| AuthFailure::Unavailable(NO_STORE))?.ok_or_else(|| {
                invalid("The token or key is not this server's own, or has been revoked.")
            })?;
        let expires = Duration::from_secs(ticket.expires);
        if expires <= now {
            return Err(invalid("The token has expired."));
        }
        let caller = self.principal(&ticket, &grant);
        let bearer =
            Bearer { caller: caller.clone(), grant: ticket.grant, resource: resource.into() };
        self.grants.bearers.insert(token, Arc::new(bearer), expires.min(now + CACHE_TTL));
        Ok(caller)
    }

    /// Its `iss` is the provider, so that a user owns the same tasks if the server's URL changes.
    fn principal(&self, ticket: &Ticket, Grant { user, client, .. }: &Grant) -> Principal {
        let email = user.emails.first();
        let claims = [
            ("iss", json!(self.settings.url)),
            ("sub", json!(user.id)),
            ("exp", json!(ticket.expires)),
            ("login", json!(user.login)),
            ("name", json!(user.claims.get("name"))),
            ("email", json!(email)),
            ("email_verified", json!(email.map(|_| true))),
            (GRANT_CLAIM, json!(ticket.grant)),
        ];
        let known = claims.into_iter().filter(|(_, value)| !value.is_null());
        Principal::new(self.provider.subject(user))
            .with_client(client)
            .with_scopes(&ticket.scopes)
            .with_groups(&user.organizations)
            .with_roles(texts(&user.claims, "roles"))
            .with_claims(JsonObject::from_iter(known.map(|(name, value)| (name.into(), value))))
    }

    /// The id of a caller's grant, if they have signed in here.
    pub(crate) fn grant_of<'c>(&self, caller: &'c Principal) -> Option<&'c str> {
        caller.claim(GRANT_CLAIM)?.as_str().filter(|_| caller.issuer() == Some(&self.settings.url))
    }
}
