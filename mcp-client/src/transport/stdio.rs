//! Reaching a server that is a child process, and starting it again when it has ended.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use mcpbelt_core::internal::opaque_debug;
use tokio::process::Command;

use super::environment::Inheritance;
use super::link::{Link, LinkWire};
use super::{OpenOptions, Transport, child, program};
use crate::Error;
use crate::error::explain;

/// A server that is started as a child process, and ended with its own children when the client
/// is closed or dropped. If it ends by itself, the requests in flight fail with its exit status and
/// the end of its stderr, and the next request starts it again.
///
/// ```
/// use mcpbelt_client::{Client, Stdio};
///
/// # async fn example() -> Result<(), mcpbelt_client::BoxError> {
/// let client = Client::connect(Stdio::new("log-server").args(["/var/log"])).await?;
/// client.close().await;
/// # Ok(()) }
/// ```
#[must_use]
#[derive(Clone)]
pub struct Stdio {
    program: OsString,
    arguments: Vec<OsString>,
    /// `None` takes a variable away.
    variables: Vec<(OsString, Option<OsString>)>,
    /// It is no part of the [identity](Self::identity), so that approvals outlast a change of it.
    pub(crate) inheritance: Inheritance,
    /// The variables that its config file's own host would set. Nor are these a part of it.
    pub(crate) announced: Vec<(&'static str, String)>,
    folder: Option<PathBuf>,
    show_stderr: bool,
}

opaque_debug!(Stdio);

impl Stdio {
    /// Runs `program` directly, not through a shell.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            arguments: Vec::new(),
            variables: Vec::new(),
            inheritance: Inheritance::All,
            announced: Vec::new(),
            folder: None,
            show_stderr: false,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets an environment variable. The child also inherits this process's, unless it has a
    /// [`minimal_env`](Self::minimal_env).
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), Some(value.as_ref().into())));
        self
    }

    /// Lets the child inherit only what programs need to run, such as the path, the home folder, the
    /// locale and proxies, and the variables that fit a name in `also`, in which `*` is any text.
    ///
    /// A server from a config file has this already.
    pub fn minimal_env(mut self, also: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inheritance = Inheritance::Minimal(also.into_iter().map(Into::into).collect());
        self
    }

    /// Keeps an environment variable from the child.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), None));
        self
    }

    /// Keeps the child from inheriting a variable, unless [`minimal_env`](Self::minimal_env) has
    /// its whole name. A value that [`env`](Self::env) gives it stays.
    pub fn env_withhold(mut self, name: impl AsRef<OsStr>) -> Self {
        if !self.inheritance.names(&name.as_ref().to_string_lossy()) {
            self.variables.insert(0, (name.as_ref().into(), None));
        }
        self
    }

    /// Runs it in this folder.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = Some(folder.as_ref().into());
        self
    }

    /// Copies its stderr to ours. Either way, the last lines appear in the error if it ends.
    pub fn show_stderr(mut self, show: bool) -> Self {
        self.show_stderr = show;
        self
    }

    /// What tells it from other servers. It holds their secrets.
    #[cfg(feature = "toolbox")]
    pub(crate) fn identity(&self) -> serde_json::Value {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let variables = self.variables.iter().map(|(name, it)| (text(name), it.as_ref().map(text)));
        serde_json::json!({
            "program": text(&self.program),
            "arguments": Vec::from_iter(self.arguments.iter().map(text)),
            "variables": serde_json::Value::from_iter(variables),
            "folder": self.folder.as_deref().map(Path::to_string_lossy),
        })
    }

    /// The folder that it runs in.
    #[cfg(feature = "toolbox")]
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        std::path::absolute(self.folder.as_deref().unwrap_or(Path::new("."))).ok()
    }

    /// When its program and its scripts were last changed, where it names them by their paths.
    #[cfg(feature = "toolbox")]
    pub(crate) fn last_edited(&self) -> Option<std::time::SystemTime> {
        const SCRIPTS: [&str; 9] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar", "dll"];
        let is_script = |word: &&OsString| {
            Path::new(word).extension().is_some_and(|kind| SCRIPTS.iter().any(|it| kind == *it))
        };
        let files = self.arguments.iter().filter(is_script).chain([&self.program]);
        let folder = self.folder.clone().unwrap_or_default();
        files.filter_map(|file| folder.join(file).metadata().ok()?.modified().ok()).max()
    }

    /// The entry's `PATH` comes before ours. Its name may be in any case.
    fn find_on_windows(&self) -> Option<PathBuf> {
        let given = self.variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let paths = [given.and_then(|(_, path)| path.clone()), std::env::var_os("PATH")];
        let paths = Vec::from_iter(paths.into_iter().flatten());
        program::find(&self.program, &paths, self.folder.as_deref())
    }

    fn start(&self, options: &OpenOptions) -> Result<Link, Error> {
        let found = if cfg!(windows) { self.find_on_windows() } else { None };
        let mut command = Command::new(found.as_deref().map_or(&*self.program, Path::as_os_str));
        command.args(&self.arguments);
        let no_home = |error| Error::Unreachable(explain("cannot make its home folder", &error));
        self.inheritance.apply(&mut command).map_err(no_home)?;
        // Inherited, these would make a server built on our own crate serve elsewhere.
        command.env_remove("MCPBELT_LISTEN").env_remove("AWS_LAMBDA_RUNTIME_API");
        command.envs(self.announced.iter().cloned());
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(folder) = &self.folder {
            // The system's error would seem to be about the program.
            if !folder.is_dir() {
                let (program, folder) = (self.program.display(), folder.display());
                let problem = format!("cannot start `{program}`: there is no folder {folder}");
                return Err(Error::Unreachable(problem));
            }
            command.current_dir(folder);
        }
        child::start(command, self.show_stderr, options)
    }
}

impl From<Stdio> for Transport {
    fn from(server: Stdio) -> Self {
        Self::new(move |options| {
            let startup_hint = server.inheritance.startup_hint();
            let mut wire = LinkWire::reopening(move || server.start(&options))?;
            wire.startup_hint = startup_hint;
            Ok(wire)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_windows_a_program_is_found_on_the_path_that_its_entry_sets() {
        let bin = tempfile::tempdir().unwrap();
        std::fs::write(bin.path().join("serve.cmd"), "").unwrap();
        let server = Stdio::new("serve").env("PATH", "elsewhere").env("Path", bin.path());
        assert_eq!(server.find_on_windows(), Some(bin.path().join("serve.cmd")));
    }
}
