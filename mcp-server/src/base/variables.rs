//! The `MCPBELT_*` environment variables: their names, and how a value is read.

use std::ffi::OsString;

use super::Error;

macro_rules! variables {
    ($($name:ident)*) => {
        $(pub(crate) const $name: &str = concat!("MCPBELT_", stringify!($name));)*

        /// Every `MCPBELT_*` variable that a server reads, whatever its features.
        pub const VARIABLES: &[&str] = &[$($name),*];
    };
}

variables! {
    LISTEN SECRET PUBLIC_URL ALLOWED_ORIGINS TRUST_PROXY LEGACY STREAMING
    STORE DEPLOYMENT ROLE TASK_WAIT TIMELINE WEBHOOK_ALLOW
    ISSUER AUDIENCE SCOPES IMPLIED_SCOPES ALGORITHMS INTROSPECTION GROUPS_CLAIM ROLES_CLAIM
    TENANT_CLAIM DPOP API_KEYS API_KEYS_FILE POLICY AUDIT
    SIGN_IN SIGN_IN_CLIENT SIGN_IN_ALLOW SIGN_IN_SCOPES SIGN_IN_DOCUMENTS
}

/// AWS Lambda sets it.
pub(crate) const LAMBDA_API: &str = "AWS_LAMBDA_RUNTIME_API";

/// And this, in MiB.
pub(crate) const LAMBDA_MEMORY: &str = "AWS_LAMBDA_FUNCTION_MEMORY_SIZE";

/// A mistyped name must not leave a server open, or without its policy or its store. Only a near miss
/// counts, since clients and gateways have variables with the prefix too.
pub(crate) fn check_spelling(names: &[String]) -> Result<(), Error> {
    let is_set = |setting: &str| names.iter().any(|name| name == setting);
    for name in names.iter().filter(|name| !VARIABLES.contains(&name.as_str())) {
        let in_capitals = name.to_ascii_uppercase();
        if !in_capitals.starts_with("MCP") {
            continue;
        }
        let is_near = |setting: &str| match strsim::osa_distance(&in_capitals, setting) {
            // Windows finds a variable whatever its case.
            0 => !cfg!(windows),
            edits => edits == 1,
        };
        if let Some(meant) = VARIABLES.iter().find(|it| is_near(it) && !is_set(it)) {
            let problem =
                format!("is not set, but {name} is, which is no setting. Rename or unset that");
            return Err(Error::Setting { name: meant, problem });
        }
    }
    Ok(())
}

/// Where the variables come from: the environment, or a platform's bindings.
#[derive(Clone, Copy)]
pub(crate) struct Vars<'v>(pub(crate) &'v dyn Fn(&str) -> Option<OsString>);

impl Vars<'_> {
    /// An empty one counts as unset, as in a template that was not filled in.
    pub(crate) fn get(self, name: &'static str) -> Result<Option<String>, Error> {
        let value = self.0(name).map(OsString::into_string).transpose();
        let value = value.map_err(|_| Error::Setting { name, problem: "is not UTF-8".into() })?;
        Ok(value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()))
    }

    /// The items of a list that has commas or spaces between them.
    #[cfg(feature = "auth")]
    pub(crate) fn words(self, name: &'static str) -> Result<Vec<String>, Error> {
        let text = self.get(name)?.unwrap_or_default();
        Ok(list(&text).flat_map(str::split_whitespace).map(Into::into).collect())
    }

    pub(crate) fn flag(self, name: &'static str) -> Result<Option<bool>, Error> {
        let read = |flag: String| match flag.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(Error::Setting {
                name,
                problem: format!("`{flag}` is neither `true` nor `false`"),
            }),
        };
        self.get(name)?.map(read).transpose()
    }
}

/// The items of a list that someone typed with commas.
pub(crate) fn list(items: &str) -> impl Iterator<Item = &str> {
    items.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// What stands before and after the `=` in the value of `name`, which is to be written as `form`.
#[cfg(feature = "auth")]
pub(crate) fn pair(name: &'static str, text: &str, form: &str) -> Result<(String, String), Error> {
    let halves =
        text.split_once('=').map(|(left, right)| (left.trim().into(), right.trim().into()));
    halves.ok_or_else(|| Error::Setting { name, problem: format!("write it as {form}") })
}
