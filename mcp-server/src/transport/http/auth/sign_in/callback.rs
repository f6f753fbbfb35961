//! A user's way to the provider and back.

use std::time::Duration;

use http::{Response, StatusCode};
use serde::{Deserialize, Serialize};

use super::client::fingerprint;
use super::grants::{Grant, Ticket, TicketKind};
use super::provider::{ProviderError, Secrets, Tokens, Want};
use super::request::{CodeRequest, challenge_of};
use super::{AuthorizationServer, User};
use crate::transport::http::Body;
use crate::transport::http::auth::browser::{
    Cookie, Incoming, Params, Problem, as_shown, redirect,
};

/// How long a user may take at the provider.
const VISIT_LIFETIME: Duration = Duration::from_mins(10);
const CODE_LIFETIME: Duration = Duration::from_mins(5);

/// What browsers keep of a cookie, less its name.
const COOKIE_BYTES: usize = 4000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    /// The user has agreed to a client's request.
    Client(CodeRequest),
    /// Someone has opened the link with this id, which is for one user alone.
    Link(String),
}

impl Purpose {
    fn want(&self) -> Want {
        if let Self::Client(_) = self { Want::Access } else { Want::Identity }
    }

    fn end(&self, issuer: &str, problem: Problem) -> Problem {
        if let Self::Client(request) = self { request.end(issuer, problem) } else { problem }
    }
}

/// It is in a cookie, so only the browser that has consented can come back, and a stranger stores nothing.
#[derive(Serialize, Deserialize)]
struct Visit {
    purpose: Purpose,
    secrets: Secrets,
    expires: u64,
}

pub(crate) enum Returned {
    ToClient(Response<Body>),
    Identified { link: String, subject: String },
}

fn callback_url(incoming: &Incoming) -> String {
    format!("{}/oauth/callback", incoming.resource)
}

fn visit_purpose(incoming: &Incoming, state: &str) -> String {
    format!("visit {} {state}", incoming.resource)
}

fn stale() -> Problem {
    let text = "It has expired or been used, or it was begun in another browser. Start again from \
                your program.";
    Problem::new(StatusCode::BAD_REQUEST, "This sign-in cannot be finished", text)
}

impl AuthorizationServer {
    /// Finds out who has opened a link. They come back as [`Returned::Identified`].
    pub(crate) async fn identify(
        &self,
        incoming: &Incoming<'_>,
        link: &str,
    ) -> Result<Response<Body>, Problem> {
        self.send_to_provider(incoming, Purpose::Link(link.into())).await
    }

    pub(super) async fn send_to_provider(
        &self,
        incoming: &Incoming<'_>,
        purpose: Purpose,
    ) -> Result<Response<Body>, Problem> {
        let random = || self.services.runtime.random_key();
        let secrets = Secrets { state: random(), verifier: random(), nonce: random() };
        let (back, challenge) = (callback_url(incoming), challenge_of(&secrets.verifier));
        let page = self.provider.page(purpose.want(), &back, &secrets, &challenge).await;
        let page = page.map_err(|error| purpose.end(incoming.resource, self.explain(&error)))?;
        let visit = Visit { purpose, secrets, expires: self.now() + VISIT_LIFETIME.as_secs() };
        let state = &visit.secrets.state;
        let sealed = self.store.seal(&visit_purpose(incoming, state), &visit).await?;
        if sealed.len() > COOKIE_BYTES {
            let problem = Problem::bad_request("Its `state` and its `redirect_uri` are too long.");
            return Err(visit.purpose.end(incoming.resource, problem));
        }
        let mut response = redirect(page.as_str());
        Cookie::new(incoming, "state", state).set(&mut response, &sealed, VISIT_LIFETIME);
        Ok(response)
    }

    /// Fails if this browser is on no such visit. Otherwise also returns the cookie, which is spent.
    pub(crate) async fn take_callback(
        &self,
        incoming: &Incoming<'_>,
    ) -> Result<(Result<Returned, Problem>, Cookie), Problem> {
        let params = incoming.query()?;
        let state = params.get("state").ok_or_else(stale)?;
        let cookie = Cookie::new(incoming, "state", state);
        let sealed = cookie.get(incoming).ok_or_else(stale)?;
        let visit: Option<Visit> =
            self.store.unseal(&visit_purpose(incoming, state), sealed).await?;
        let visit = visit.filter(|visit| self.now() < visit.expires).ok_or_else(stale)?;
        // On another replica, the provider takes its code once, and a state makes one grant.
        if self.returned.get(state, Duration::from_secs(self.now())).is_some() {
            return Err(stale());
        }
        self.returned.insert(state, (), Duration::from_secs(visit.expires));
        let returned = async {
            let (user, tokens) = self.who_returns(incoming, &params, &visit).await?;
            Ok(match &visit.purpose {
                Purpose::Client(request) => {
                    Returned::ToClient(self.grant(incoming, request, state, user, tokens).await?)
                }
                Purpose::Link(link) => Returned::Identified {
                    link: link.clone(),
                    subject: self.provider.subject(&user),
                },
            })
        };
        Ok((returned.await.map_err(|it| visit.purpose.end(incoming.resource, it)), cookie))
    }

    async fn who_returns(
        &self,
        incoming: &Incoming<'_>,
        params: &Params,
        visit: &Visit,
    ) -> Result<(User, Tokens), Problem> {
        let provider = self.provider.name();
        let is_its_own = self.provider.may_be_named(params.get("iss")).await;
        if !is_its_own.map_err(|error| self.explain(&error))? {
            return Err(Problem::bad_request(format!("The answer is not from {provider}.")));
        }
        let found = async {
            let code = match (params.get("error"), params.get("code")) {
                (None, Some(code)) => code,
                (Some("access_denied"), _) => return Ok(None),
                (error, _) => return Err(refused(error, params.get("error_description"))),
            };
            let tokens =
                self.provider.redeem(code, &callback_url(incoming), &visit.secrets).await?;
            Ok(Some((self.provider.user(&tokens, visit.purpose.want()).await?, tokens)))
        };
        found.await.map_err(|error| self.explain(&error))?.ok_or_else(|| {
            let text = format!("Access was denied at {provider}, so you are not signed in.");
            Problem::new(StatusCode::FORBIDDEN, "The sign-in was refused", text)
        })
    }

    async fn grant(
        &self,
        incoming: &Incoming<'_>,
        request: &CodeRequest,
        state: &str,
        user: User,
        tokens: Tokens,
    ) -> Result<Response<Body>, Problem> {
        let (subject, provider) = (self.provider.subject(&user), self.provider.name());
        if !self.settings.admits(&user).await {
            tracing::info!("{:?} ({subject}) is not allowed to sign in", user.label());
            let text = format!(
                "You are {} at {provider}, with the id {}, and that account is not allowed here. Ask \
                 this server's operator to add it. An address counts only if {provider} has verified it.",
                as_shown(user.label()),
                as_shown(&user.id),
            );
            return Err(Problem::new(StatusCode::FORBIDDEN, "You have no access", text));
        }
        tracing::info!("{:?} ({subject}) signs in", user.label());
        // By its state, so that this is good for one grant.
        let id = format!("{:.22}", fingerprint(state));
        if !self.grants.create(&id, &Grant::new(request, user), &tokens).await? {
            return Err(stale());
        }
        let expires = self.now() + CODE_LIFETIME.as_secs();
        let ticket = Ticket { grant: id, serial: 0, expires, scopes: Vec::new() };
        let code = self.grants.seal(TicketKind::Code, &ticket, incoming.resource).await?;
        Ok(redirect(request.answer(incoming.resource, "code", &code).ok_or_else(stale)?.as_str()))
    }

    /// Logs the cause, and says what a user can know of it.
    pub(super) fn explain(&self, error: &ProviderError) -> Problem {
        let provider = self.provider.name();
        let (status, title, text) = match error {
            ProviderError::Unavailable(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The provider cannot be reached",
                format!("{provider} is down or does not answer. Try again in a while."),
            ),
            ProviderError::WrongClient(_) => (
                StatusCode::BAD_GATEWAY,
                "The server is set up wrongly",
                format!(
                    "{provider} has refused this server's client id or client secret. Its operator \
                     has to correct MCPBELT_SIGN_IN_CLIENT."
                ),
            ),
            ProviderError::Revoked(_) => (
                StatusCode::BAD_REQUEST,
                "This sign-in cannot be finished",
                format!(
                    "{provider} says that it has expired or been used. Start again from your program."
                ),
            ),
            ProviderError::Other(_) => (
                StatusCode::BAD_GATEWAY,
                "The sign-in has failed",
                format!(
                    "{provider} has refused this server's request, or its answer cannot be used."
                ),
            ),
        };
        let reference = self.services.log_failure("A sign-in", error);
        let text = format!("{text} The server's log has the cause under reference {reference}.");
        Problem::new(status, title, text)
    }
}

/// For an error with which the provider has sent the browser back.
fn refused(error: Option<&str>, description: Option<&str>) -> ProviderError {
    let words = [error.unwrap_or("no code"), description.unwrap_or_default()].map(as_shown);
    let text = format!("the provider sent the user back with: {}", words.join(" "));
    match error {
        Some("server_error" | "temporarily_unavailable") => ProviderError::Unavailable(text),
        Some("invalid_client" | "unauthorized_client") => ProviderError::WrongClient(text),
        _ => ProviderError::Other(text),
    }
}
