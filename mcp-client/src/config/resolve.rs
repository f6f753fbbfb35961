//! From a server's description to a way to reach it.

use std::fmt;
use std::path::{Path, PathBuf};

use super::server::Launch;
use super::tree::Template;
use super::variables::Scope;
use super::{ConfigError, Secrets, ServerConfig, Variables, env_file, hosts};
use crate::{Http, Stdio, Transport};

/// A server whose variables are filled in.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resolved {
    /// What to give to [`Client::connect`](crate::Client::connect).
    pub reach: Reach,
    /// What to take out of its errors before they are shown.
    pub secrets: Secrets,
}

/// A way to reach a server, which can still be adjusted.
#[derive(Clone)]
pub enum Reach {
    /// It is started.
    Stdio(Stdio),
    /// It has a URL.
    Http(Http),
}

impl From<Reach> for Transport {
    fn from(reach: Reach) -> Self {
        match reach {
            Reach::Stdio(child) => child.into(),
            Reach::Http(remote) => remote.into(),
        }
    }
}

impl fmt::Debug for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Stdio(_)) { "Stdio" } else { "Http" })
    }
}

/// The folders that a list's paths start from.
pub(super) struct Folders {
    /// For a relative `cwd` or `envFile`.
    pub(super) base: PathBuf,
    /// `${workspaceFolder}`.
    pub(super) workspace: PathBuf,
    /// The list serves every project, so its workspace is wherever it is used.
    pub(super) is_global: bool,
    /// The list belongs to a project, in whose folder its servers run.
    pub(super) is_project: bool,
}

impl Folders {
    pub(super) fn of(file: &Path, variables: &Variables) -> Self {
        let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
        let folder = file.parent().unwrap_or(&file);
        let is_global = hosts::is_global(&file, variables);
        let project = hosts::project_of(&file).filter(|_| !is_global);
        let base = project.unwrap_or(folder).to_owned();
        let here = std::env::current_dir().ok().filter(|_| is_global);
        let (workspace, is_project) = (here.unwrap_or_else(|| base.clone()), project.is_some());
        Self { base, workspace, is_global, is_project }
    }
}

impl ServerConfig {
    /// Fills in its variables and reads its `envFile`. Nothing is started, and `disabled` is the
    /// caller's to heed.
    pub fn resolve(&self, variables: &Variables) -> Result<Resolved, ConfigError> {
        let launch = self.launch.as_ref().map_err(Clone::clone)?;
        let mut scope = Scope {
            outer: variables,
            own: Default::default(),
            input_defaults: &self.input_defaults,
            folders: Folders::of(&self.place.file, variables),
            secrets: Secrets::default(),
            refuses_empty: false,
        };
        if let Some(named) = &self.env_file {
            let file = scope.fill_path(named)?;
            let read = env_file::read(&scope.folders.base.join(file));
            scope.own.extend(read.map_err(|error| named.place.error(error))?);
        }
        let reach = match launch {
            Launch::Command { words, env, folder } => {
                Reach::Stdio(scope.command(words, env, folder.as_ref())?)
            }
            Launch::Address { url, headers } => Reach::Http(scope.address(url, headers)?),
        };
        Ok(Resolved { reach, secrets: scope.secrets })
    }
}

impl Scope<'_> {
    fn command(
        &mut self,
        words: &[Template],
        env: &[(String, Option<Template>)],
        folder: Option<&Template>,
    ) -> Result<Stdio, ConfigError> {
        let mut removed = Vec::new();
        for (name, value) in env {
            match value.as_ref().map(|value| self.fill_value(value)).transpose()? {
                Some(value) => drop(self.own.insert(name.clone(), value)),
                None => removed.push(name),
            }
        }
        let folder = folder.map(|it| self.fill_path(it)).transpose()?;
        let folder = folder.map(|folder| self.folders.base.join(folder));
        let folder = folder.or_else(|| self.folders.is_project.then(|| self.folders.base.clone()));

        let mut program = self.fill_path(&words[0])?;
        // Platforms differ on whether `./server` is looked for before the change of folder, or after.
        if let Some(folder) = folder.as_ref().filter(|_| program.components().count() > 1) {
            program = folder.join(program);
        }
        let arguments: Vec<_> =
            words[1..].iter().map(|it| self.fill(it)).collect::<Result<_, _>>()?;
        self.secrets.add_arguments(&arguments);
        let mut child =
            folder.into_iter().fold(Stdio::new(program).args(arguments), Stdio::current_dir);
        for (name, value) in &self.own {
            self.secrets.add(name, value);
            child = child.env(name, value);
        }
        Ok(removed.into_iter().fold(child, Stdio::env_remove))
    }

    fn address(
        &mut self,
        url: &Template,
        headers: &[(String, Template)],
    ) -> Result<Http, ConfigError> {
        self.refuses_empty = true;
        let address = self.fill(url)?.trim().to_owned();
        if !["http://", "https://"].iter().any(|it| address.to_lowercase().starts_with(it)) {
            return Err(url.place.error("this must begin with http:// or https://"));
        }
        self.secrets.add_url(&address);
        headers.iter().try_fold(Http::new(address), |remote, (name, template)| {
            let (name, value) =
                (name.trim().to_owned(), self.fill_value(template)?.trim().to_owned());
            self.secrets.add(&name, &value);
            let checked = crate::transport::parse_headers([(name.clone(), value.clone())]);
            checked.map(|_| remote.header(name, value)).map_err(|error| template.place.error(error))
        })
    }
}
