//! The caller.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::JsonObject;

/// Where Entra ID, Auth0 and others name a token's tenant. The narrower ones come first.
const TENANT_CLAIMS: [&str; 4] = ["org_id", "tenant", "tenant_id", "tid"];

/// Who is calling. A clone is cheap.
///
/// A server makes one of an access token or an API key, or takes the one that your own middleware
/// has put into the request's extensions. A handler can then take it as an argument, lists become
/// `private`, and a question, a task or a legacy session is only for the [owner](Self::owner) who
/// began it.
///
/// ```
/// let ada = mcpbelt_core::Principal::new("ada").with_tenant("acme").with_scopes(["write"]);
/// assert!(ada.has_scope("write"));
/// assert_eq!(ada.tenant().as_deref(), Some("acme"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal(Arc<Identity>);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Identity {
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    client: Option<String>,
    scopes: Vec<String>,
    groups: Vec<String>,
    roles: Vec<String>,
    claims: JsonObject,
}

impl Principal {
    /// The caller that `subject` tells from the others of their issuer and tenant.
    pub fn new(subject: impl Into<String>) -> Self {
        Self(Arc::new(Identity { subject: subject.into(), ..Identity::default() }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Identity)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Names the tenant that the subject acts in, where no usual claim does.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        self.edit(|identity| identity.tenant = Some(tenant.into()))
    }

    /// Names the program that calls for the subject.
    #[must_use]
    pub fn with_client(self, id: impl Into<String>) -> Self {
        self.edit(|identity| identity.client = Some(id.into()))
    }

    /// Names the agent that acts for the subject, as the claim `act` does.
    #[must_use]
    pub fn with_actor(self, subject: impl Into<String>) -> Self {
        self.edit(|identity| {
            _ = identity.claims.insert("act".into(), json!({"sub": subject.into()}))
        })
    }

    /// Adds scopes.
    #[must_use]
    pub fn with_scopes(self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.edit(|identity| identity.scopes.extend(scopes.into_iter().map(Into::into)))
    }

    /// Adds groups.
    #[must_use]
    pub fn with_groups(self, groups: impl IntoIterator<Item: Into<String>>) -> Self {
        self.edit(|identity| identity.groups.extend(groups.into_iter().map(Into::into)))
    }

    /// Adds roles.
    #[must_use]
    pub fn with_roles(self, roles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.edit(|identity| identity.roles.extend(roles.into_iter().map(Into::into)))
    }

    /// Adds whatever else is known.
    #[must_use]
    pub fn with_claims(self, claims: JsonObject) -> Self {
        self.edit(|identity| identity.claims.extend(claims))
    }

    /// What tells this caller from the others of their issuer and tenant.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The tenant that was [named](Self::with_tenant), or else the first of the claims `org_id`,
    /// `tenant`, `tenant_id` and `tid`.
    pub fn tenant(&self) -> Option<Cow<'_, str>> {
        if let Some(named) = &self.0.tenant {
            return Some(named.into());
        }
        let claim = TENANT_CLAIMS.into_iter().find_map(|name| self.known_claim(name))?;
        Some(claim.as_str().map_or_else(|| claim.to_string().into(), Cow::from))
    }

    /// What tells this caller from all others: the subject within its issuer (the claim `iss`) and its
    /// tenant. Every claim that names a tenant counts. Key whatever you keep for a caller by this.
    ///
    /// It is the bare subject for a caller who has neither, and otherwise JSON such as
    /// `["ada",{"iss":"https://login.example.com","tid":"acme"}]`. It is stored, so its form is fixed.
    pub fn owner(&self) -> String {
        let Identity { subject, tenant, .. } = &*self.0;
        let mut within = BTreeMap::new();
        for name in ["iss"].into_iter().chain(TENANT_CLAIMS) {
            if let Some(claim) = self.known_claim(name) {
                within.insert(name, claim.clone());
            }
        }
        if let Some(tenant) = tenant {
            within.insert("named", tenant.as_str().into());
        }
        if within.is_empty() && !subject.starts_with('[') {
            return subject.clone();
        }
        let mut owner = json!([subject, within]);
        owner.sort_all_objects();
        owner.to_string()
    }

    fn known_claim(&self, name: &str) -> Option<&Value> {
        self.claim(name).filter(|claim| !claim.is_null())
    }

    /// The OAuth client that calls for the subject.
    pub fn client(&self) -> Option<&str> {
        self.0.client.as_deref()
    }

    /// The agent that acts for the subject, if the token was delegated to one (`act` in RFC 8693).
    /// Those that delegated it before are in [that claim](Self::claim).
    pub fn actor(&self) -> Option<&str> {
        self.claim("act")?.get("sub")?.as_str()
    }

    /// Who vouches for the subject: the claim `iss`. An API key has none.
    pub fn issuer(&self) -> Option<&str> {
        self.claim("iss")?.as_str()
    }

    /// The claim `email`, if the issuer says that it is verified.
    pub fn verified_email(&self) -> Option<&str> {
        self.claim("email")?.as_str().filter(|_| self.claim("email_verified") == Some(&json!(true)))
    }

    /// What the subject lets that client do.
    pub fn scopes(&self) -> &[String] {
        &self.0.scopes
    }

    /// The subject's groups.
    pub fn groups(&self) -> &[String] {
        &self.0.groups
    }

    /// The subject's roles.
    pub fn roles(&self) -> &[String] {
        &self.0.roles
    }

    /// One of the access token's claims, such as `email`.
    pub fn claim(&self, name: &str) -> Option<&Value> {
        self.0.claims.get(name)
    }

    /// Whether it has this scope. One that is asked for as `api://APP/NAME` or `https://HOST/PATH/NAME`
    /// is in Entra's tokens as just `NAME`, which counts.
    pub fn has_scope(&self, scope: &str) -> bool {
        let is_entras = scope.starts_with("api://")
            || scope.starts_with("https://") && self.claim("tid").is_some();
        let short = scope.rsplit_once('/').map(|it| it.1).filter(|_| is_entras);
        self.scopes().iter().any(|own| own == scope || Some(own.as_str()) == short)
    }
}

impl Serialize for Principal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Principal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Identity::deserialize(deserializer).map(Arc::new).map(Self)
    }
}
