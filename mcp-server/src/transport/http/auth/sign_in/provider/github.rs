//! GitHub, which has OAuth but no OpenID Connect: its REST API says who a user is.

use http::StatusCode;
use http::header::RETRY_AFTER;
use serde_json::Value;
use url::Url;

use super::{Endpoints, Provider, ProviderError, Want, api_failure};
use crate::transport::http::auth::fetch::Fetch;
use crate::transport::http::auth::sign_in::User;

/// The most that GitHub puts on a page.
const PER_PAGE: usize = 100;
const MOST_PAGES: usize = 10;

impl Provider {
    pub(super) fn github_endpoints(&self, want: Want) -> Result<Endpoints, ProviderError> {
        let scopes = match want {
            // GitHub keeps ten tokens for each set of scopes, so this one pushes no grant's out.
            Want::Identity => vec!["read:user"],
            Want::Access if self.settings.names_organizations() => vec!["user:email", "read:org"],
            Want::Access => vec!["user:email"],
        };
        let site = &self.settings.url;
        Ok(Endpoints {
            authorization: parse(&format!("{site}/login/oauth/authorize"))?,
            token: parse(&format!("{site}/login/oauth/access_token"))?,
            takes_basic: false,
            scopes,
            params: Vec::new(),
        })
    }

    pub(super) async fn github_user(&self, token: &str, want: Want) -> Result<User, ProviderError> {
        let profile = self.get(token, "/user").await?.unwrap_or_default();
        let (Some(id), Some(claims)) = (profile["id"].as_u64(), profile.as_object()) else {
            return Err(ProviderError::Other("GitHub's /user gave no `id`".into()));
        };
        let login = profile["login"].as_str().map(Into::into);
        let mut user =
            User { id: id.to_string(), login, claims: claims.clone(), ..User::default() };
        if want == Want::Identity {
            return Ok(user);
        }
        // The profile's own `email` does not say whether it is verified.
        let mut emails = self.list(token, "/user/emails?").await?;
        emails.retain(|it| it["verified"] == true);
        emails.sort_by_key(|it| it["primary"] != true);
        user.emails = emails.iter().filter_map(|it| Some(it["email"].as_str()?.into())).collect();

        let is_for_organizations = |scope: &String| scope.ends_with(":org");
        if self.settings.names_organizations()
            || self.settings.provider_scopes.iter().any(is_for_organizations)
        {
            // Unlike /user/orgs, this also answers a GitHub App.
            let mut memberships = self.list(token, "/user/memberships/orgs?state=active&").await?;
            memberships.retain(|it| it["state"] == "active");
            // GitHub ignores a name's case and lets its owner change that, and groups are compared exactly.
            let name = |it: &Value| Some(it["organization"]["login"].as_str()?.to_lowercase());
            user.organizations = memberships.iter().filter_map(name).collect();
        }
        Ok(user)
    }

    /// `start` ends where a further parameter can follow.
    async fn list(&self, token: &str, start: &str) -> Result<Vec<Value>, ProviderError> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let path = format!("{start}per_page={PER_PAGE}&page={page}");
            let Some(Value::Array(items)) = self.get(token, &path).await? else { break };
            all.extend(items);
            if all.len() < page * PER_PAGE {
                break;
            }
        }
        Ok(all)
    }

    /// `None` if the application has no permission for it.
    async fn get(&self, token: &str, path: &str) -> Result<Option<Value>, ProviderError> {
        let url = parse(&format!("{}{path}", api_of(&self.settings.url)))?;
        let reply = Fetch::get(url.clone()).bearer(token).send(&self.services).await;
        let (head, body) = reply.map_err(ProviderError::Unavailable)?.into_parts();
        let is_limited = head.headers.contains_key(RETRY_AFTER)
            || head.headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0")
            || body["message"].as_str().is_some_and(|it| it.contains("rate limit"));
        match head.status {
            StatusCode::OK if !body.is_null() => Ok(Some(body)),
            StatusCode::FORBIDDEN if is_limited => Err(ProviderError::Unavailable(format!(
                "{url} says that its rate limit is reached"
            ))),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
            status => Err(api_failure(&url, status)),
        }
    }
}

/// GitHub's own sites have a host for the API, and an Enterprise Server has a path.
fn api_of(site: &str) -> String {
    match site.strip_prefix("https://") {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        _ => format!("{site}/api/v3"),
    }
}

fn parse(url: &str) -> Result<Url, ProviderError> {
    url.parse().map_err(|error| ProviderError::Other(format!("{url}: {error}")))
}

#[test]
fn each_kind_of_site_has_its_api() {
    assert_eq!(api_of("https://github.com"), "https://api.github.com");
    assert_eq!(api_of("https://acme.ghe.com"), "https://api.acme.ghe.com");
    assert_eq!(api_of("https://git.example.com"), "https://git.example.com/api/v3");
}
