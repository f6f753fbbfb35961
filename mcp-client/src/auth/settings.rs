//! What the user says about how to get tokens.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::grant::{Grant, IdentityProvider};
use super::issuer::Issuer;
use super::{Account, Assertion, Credentials};
use crate::{BoxError, Error};

/// The parameters of an authorization request that protect it, or have a setting of their own.
const RESERVED_PARAMS: [&str; 11] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "dpop_jkt",
    "redirect_uri",
    "request",
    "request_uri",
    "resource",
    "response_type",
    "scope",
    "state",
];

pub(crate) fn is_reserved_param(name: &str) -> bool {
    RESERVED_PARAMS.iter().any(|reserved| name.trim().eq_ignore_ascii_case(reserved))
}

/// What is sent as `resource` (RFC 8707), or as `audience`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum ResourceParam {
    /// The server, as its metadata names it.
    #[default]
    Published,
    Omitted,
    Given(String),
}

pub(super) type Browser =
    dyn Fn(Visit) -> BoxFuture<'static, Result<Option<String>, BoxError>> + Send + Sync;

/// A page at which a person has to log in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Visit {
    /// The page. It is `https`, or `http` on loopback or at the server's own origin.
    pub url: String,
    /// The authorization server that it belongs to.
    pub issuer: String,
    /// The scopes that are asked for.
    pub scopes: Vec<String>,
}

/// How a server's tokens are got, and where they are kept. [`Http::oauth`] hands it out.
///
/// By default they come from a person's login, the client registers itself, and the login lasts
/// as long as the [`Http`] and its clones. Without [`on_login`](Self::on_login), a request that needs
/// a person fails with [`Error::LoginNeeded`](crate::Error::LoginNeeded).
///
/// [`Http`]: crate::Http
/// [`Http::oauth`]: crate::Http::oauth
///
/// ```
/// use mcpbelt_client::Http;
/// use mcpbelt_client::auth::Assertion;
///
/// let server = Http::new("https://tools.example.com/mcp")
///     .oauth(|oauth| oauth.issuer("https://login.example.com").workload(Assertion::file("/var/run/token")));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(super) is_off: bool,
    pub(super) grant: Grant,
    pub(super) client: Option<Credentials>,
    pub(super) client_name: Option<String>,
    pub(super) metadata_document: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) trusts_server_issuer: bool,
    pub(super) scopes: Vec<String>,
    pub(super) redirect_uri: Option<String>,
    pub(super) dpop: Option<bool>,
    pub(super) assumes_pkce: bool,
    pub(super) resource: ResourceParam,
    pub(super) audience: ResourceParam,
    pub(super) actor: Option<Assertion>,
    pub(super) authorization_params: BTreeMap<String, String>,
    pub(super) account: Account,
    pub(super) browser: Option<Arc<Browser>>,
    pub(super) advice: Option<String>,
}

impl OAuth {
    /// Keeps logins in this account, and uses the one that it has for the server.
    pub fn account(self, account: &Account) -> Self {
        Self { account: account.clone(), ..self }
    }

    /// As [`account`](Self::account), but a login that only the earlier account has is still used,
    /// and renewed there.
    pub fn prefer_account(self, account: &Account) -> Self {
        Self { account: super::layered::over(account, self.account.clone()), ..self }
    }

    /// Lets a request wait for a person to log in, for up to ten minutes that no time-out counts.
    ///
    /// `show` brings the person to the visit's URL. If it returns `None`, their browser is awaited on
    /// loopback. It may instead return the URL at which the browser ended up, as when that is on
    /// another machine. It is dropped if the browser arrives first.
    pub fn on_login<F>(self, show: impl Fn(Visit) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<String>, BoxError>> + Send + 'static,
    {
        Self { browser: Some(Arc::new(move |visit| Box::pin(show(visit)))), ..self }
    }

    /// A sentence for the end of [`Error::LoginNeeded`](crate::Error::LoginNeeded), on how to log in
    /// with your program.
    pub fn advice(self, sentence: impl Into<String>) -> Self {
        Self { advice: Some(sentence.into()), ..self }
    }

    /// Is this client, which has been registered with the authorization server.
    pub fn client(self, credentials: Credentials) -> Self {
        Self { client: Some(credentials), ..self }
    }

    /// The name by which the client registers itself, which the consent page shows. It is `mcpbelt`
    /// otherwise.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: Some(name.into()), ..self }
    }

    /// Is the client that the Client ID Metadata Document at this `https` URL describes, wherever
    /// those are understood.
    pub fn metadata_document(self, url: impl Into<String>) -> Self {
        Self { metadata_document: Some(url.into()), ..self }
    }

    /// Uses only this authorization server, so that no other is ever shown the client's credentials.
    /// It may have a private address, although the server is public.
    ///
    /// The server may list it under another name, if the metadata for that name bears this one, as
    /// at Entra and Atlassian. `{tenantid}` in the metadata's name stands for any tenant.
    ///
    /// A grant without a person needs it. So does a [`client`](Self::client) with a secret or a key,
    /// unless the server is on this machine.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Does without an [`issuer`](Self::issuer), and shows the client's secret or JWT to whichever
    /// authorization server the server names first. That may be the server itself.
    pub fn trust_server_issuer(self) -> Self {
        Self { trusts_server_issuer: true, ..self }
    }

    /// Asks for these scopes too. With any, those that the server suggests are left out.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Where the browser is sent back to, instead of `http://127.0.0.1/callback`. On loopback
    /// without a port, it gets a free one. Elsewhere, [`on_login`](Self::on_login) has to catch it.
    pub fn redirect_uri(self, uri: impl Into<String>) -> Self {
        Self { redirect_uri: Some(uri.into()), ..self }
    }

    /// Insists on tokens that are bound to a key, or declines them. By default they are used
    /// wherever the server and its authorization server both offer them.
    pub fn dpop(self, is_used: bool) -> Self {
        Self { dpop: Some(is_used), ..self }
    }

    /// Vouches that the authorization server has PKCE with S256, although its metadata does not list
    /// it, as at Entra and Cognito. PKCE is used either way.
    pub fn pkce(self, is_supported: bool) -> Self {
        Self { assumes_pkce: is_supported, ..self }
    }

    /// Whether requests name the server as their `resource`, as they do by default. Entra refuses
    /// that parameter. Without it, only the scopes say what a token is for.
    pub fn resource(self, is_sent: bool) -> Self {
        let resource = if is_sent { ResourceParam::Published } else { ResourceParam::Omitted };
        Self { resource, ..self }
    }

    /// Sends this as the `resource`, whatever the server's metadata says. The server gets tokens
    /// that are good wherever this name is.
    pub fn resource_name(self, name: impl Into<String>) -> Self {
        Self { resource: ResourceParam::Given(name.into()), ..self }
    }

    /// Sends this as `audience`, by which some issuers know a server, or with `None` leaves that out.
    /// By default only Auth0 is sent one: the server's URL, since it ignores `resource`.
    pub fn audience(self, audience: Option<&str>) -> Self {
        let given = |name: &str| ResourceParam::Given(name.into());
        Self { audience: audience.map_or(ResourceParam::Omitted, given), ..self }
    }

    /// Adds a parameter to the address at which a person logs in, such as Google's
    /// `access_type=offline`. A `prompt` replaces the `prompt=consent` that goes with the scope
    /// `offline_access`, and an empty value leaves a parameter out.
    ///
    /// The login fails for a parameter that protects it or has a setting, such as `state` or `scope`.
    pub fn authorization_param(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.authorization_params.insert(name.into(), value.into());
        self
    }

    /// Gets tokens with the [`client`](Self::client)'s own secret or key, and no person.
    pub fn client_credentials(self) -> Self {
        Self { grant: Grant::ClientCredentials, ..self }
    }

    /// Gets tokens for a JWT that the program's platform has given it, such as Kubernetes.
    pub fn workload(self, jwt: Assertion) -> Self {
        Self { grant: Grant::Workload(jwt), ..self }
    }

    /// Gets tokens by leave of the identity provider `issuer`, which knows this program as `client`
    /// and has given it a user's `id_token`.
    pub fn enterprise(
        self,
        issuer: impl Into<String>,
        client: Credentials,
        id_token: Assertion,
    ) -> Self {
        let provider = IdentityProvider { issuer: issuer.into(), client, id_token };
        Self { grant: Grant::Enterprise(provider), ..self }
    }

    /// Exchanges someone's access token for one that is only for this server, and has only the
    /// [`scopes`](Self::scopes) (RFC 8693). The token is shown to the [`issuer`](Self::issuer) alone.
    pub fn token_exchange(self, subject_token: Assertion) -> Self {
        Self { grant: Grant::Exchange(Some(subject_token)), ..self }
    }

    /// As [`token_exchange`](Self::token_exchange), for the token of whoever calls a gateway, which
    /// puts that in for each of its callers.
    pub fn callers_token_exchange(self) -> Self {
        Self { grant: Grant::Exchange(None), ..self }
    }

    /// Presents this program's own JWT in a token exchange, so that the new token names it as the
    /// agent that acts.
    pub fn actor(self, jwt: Assertion) -> Self {
        Self { actor: Some(jwt), ..self }
    }

    pub(crate) fn exchanges_callers_token_at(&self) -> Option<&str> {
        self.issuer
            .as_deref()
            .filter(|_| !self.is_off && matches!(self.grant, Grant::Exchange(None)))
    }

    pub(super) fn exchanges_for_set_scopes(&self) -> bool {
        matches!(self.grant, Grant::Exchange(_)) && !self.scopes.is_empty()
    }

    pub(super) fn audience_to_send(&self, resource: &str, issuer: &Issuer) -> Option<String> {
        match &self.audience {
            ResourceParam::Given(name) => Some(name.clone()),
            ResourceParam::Published if issuer.is_auth0 => {
                self.resource_to_send(resource).map(Into::into)
            }
            _ => None,
        }
    }

    /// Keeps OAuth off, whatever else is set.
    pub fn off(self) -> Self {
        Self { is_off: true, ..self }
    }

    pub(super) fn resource_to_send<'r>(&self, resource: &'r str) -> Option<&'r str> {
        (self.resource != ResourceParam::Omitted).then_some(resource)
    }

    pub(super) fn check_authorization_params(&self) -> Result<(), Error> {
        match self.authorization_params.keys().find(|name| is_reserved_param(name)) {
            Some(name) => Err(Error::Invalid(format!(
                "the login sets `{name}` itself, so it cannot be among `oauth.authorizationParams`"
            ))),
            None => Ok(()),
        }
    }

    /// What tells it from other settings. It holds their secrets.
    #[cfg(feature = "toolbox")]
    pub(crate) fn identity(&self) -> serde_json::Value {
        use serde_json::json;
        let client = |it: &Credentials| json!([it.id, it.secret_bytes()]);
        let grant = match &self.grant {
            _ if self.is_off => json!("off"),
            Grant::Code => json!("code"),
            Grant::ClientCredentials => json!("client_credentials"),
            Grant::Workload(_) => json!("workload"),
            Grant::Exchange(_) => json!("token_exchange"),
            Grant::Enterprise(provider) => json!([provider.issuer, client(&provider.client)]),
        };
        let mut identity = json!({
            "grant": grant,
            "client": self.client.as_ref().map(client),
            "issuer": self.issuer,
            "scopes": self.scopes,
            "dpop": self.dpop,
            "account": self.account.name(),
        });
        // Absent unless they are set, since stored approvals are tied to the digest of this.
        match &self.resource {
            ResourceParam::Published => {}
            ResourceParam::Omitted => identity["resource"] = false.into(),
            ResourceParam::Given(name) => identity["resource"] = name.as_str().into(),
        }
        if let ResourceParam::Given(name) = &self.audience {
            identity["audience"] = name.as_str().into();
        }
        if let Some(method) = self.client.as_ref().and_then(|client| client.method.as_deref()) {
            identity["method"] = method.into();
        }
        identity
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("is_off", &self.is_off)
            .field("grant", &self.grant)
            .field("client", &self.client)
            .field("issuer", &self.issuer)
            .field("scopes", &self.scopes)
            .field("dpop", &self.dpop)
            .field("resource", &self.resource)
            .field("account", &self.account)
            .finish_non_exhaustive()
    }
}
