//! `server.json`, by the registry's schema of 2025-12-11 and the rules that it has beside that.

use mcpbelt_client::protocol::excerpt;
use reqwest::Url;
use serde_json::{Value, json};

use super::Facts;
use super::bundle::{short_name, without_nulls};
use crate::failure::Failure;
use crate::output::warn;

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
const TEXT_CHARS: usize = 100;
const NAME_CHARS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Forge {
    GitHub,
    GitLab,
}

pub struct Repository {
    pub url: String,
    pub owner: String,
    forge: Forge,
}

impl Repository {
    pub fn parse(given: &str) -> Result<Self, Failure> {
        let unfit = || {
            Failure::usage(format!(
                "`{given}` is not a repository such as https://github.com/OWNER/NAME. The registry \
                 takes bundles from GitHub and GitLab alone; --bundle-only needs neither."
            ))
        };
        let url = Url::parse(given.trim()).map_err(|_| unfit())?;
        let (forge, host) = match url.host_str().map(|host| host.trim_start_matches("www.")) {
            Some(host @ "github.com") => (Forge::GitHub, host),
            Some(host @ "gitlab.com") => (Forge::GitLab, host),
            _ => return Err(unfit()),
        };
        // What follows the repository, such as `/tree/main/server`, is a place inside it.
        let segments = url.path().split('/').filter(|it| !it.is_empty());
        let mut path = Vec::from_iter(segments.take_while(|it| *it != "-"));
        if forge == Forge::GitHub {
            path.truncate(2);
        }
        let [owner, _, ..] = path[..] else { return Err(unfit()) };
        let url = format!("https://{host}/{}", path.join("/").trim_end_matches(".git"));
        Ok(Self { url, owner: owner.into(), forge })
    }

    pub fn download_url(&self, version: &str, file: &str) -> String {
        match self.forge {
            Forge::GitHub => format!("{}/releases/download/v{version}/{file}", self.url),
            Forge::GitLab => format!("{}/-/releases/v{version}/downloads/{file}", self.url),
        }
    }
}

/// What the author has said of the entry.
pub struct Listing<'l> {
    pub name: Option<&'l str>,
    pub remote: Option<&'l str>,
}

pub fn make(
    facts: &Facts,
    repository: &Repository,
    listing: Listing,
    download: &str,
    digest: &str,
) -> Result<Value, Failure> {
    let name = match (listing.name, repository.forge) {
        (Some(name), _) => name.to_owned(),
        (None, Forge::GitHub) => {
            format!("io.github.{}/{}", repository.owner, short_name(&facts.info))
        }
        (None, Forge::GitLab) => {
            return Err(Failure::usage("give --name, under a domain of yours: com.example/NAME"));
        }
    };
    check_name(&name)?;
    let remote = listing.remote.map(|remote| {
        let url = Url::parse(remote).ok().filter(|url| url.scheme() == "https");
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        url.ok_or_else(|| {
            Failure::usage("--remote takes an https URL without a user or a password")
        })
    });
    let variables = facts
        .variables
        .iter()
        .map(|(name, is_secret)| json!({"name": name, "isRequired": true, "isSecret": is_secret}));
    Ok(without_nulls(json!({
        "$schema": SCHEMA,
        "name": name,
        "title": facts.info.title.as_deref().filter(|it| !it.is_empty()).map(|it| fitted("title", it)),
        "description": fitted("description", &facts.description),
        "version": facts.info.version,
        "repository": {
            "url": repository.url,
            "source": if repository.forge == Forge::GitHub { "github" } else { "gitlab" },
        },
        // The registry has refused a bundle's `version` and `registryBaseUrl`, which its URL gives.
        "packages": [{
            "registryType": "mcpb",
            "identifier": download,
            "fileSha256": digest,
            "transport": {"type": "stdio"},
            "environmentVariables": Value::from_iter(variables),
        }],
        "remotes": remote.transpose()?.map(|url| json!([{"type": "streamable-http", "url": url.as_str()}])),
    })))
}

fn check_name(name: &str) -> Result<(), Failure> {
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
    };
    let (namespace, own) = name.split_once('/').unwrap_or_default();
    if is_made_of(namespace, ".-") && is_made_of(own, "._-") && name.len() <= NAME_CHARS {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "the registry takes a name such as com.example/notes, not `{name}`"
    )))
}

fn fitted(what: &str, text: &str) -> String {
    if text.chars().count() <= TEXT_CHARS {
        return text.to_owned();
    }
    warn(format_args!(
        "in server.json the {what} is cut to the registry's {TEXT_CHARS} characters"
    ));
    excerpt(text, TEXT_CHARS - 1).into_owned()
}
