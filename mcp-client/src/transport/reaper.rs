//! Ends a server's process group if this process dies without doing so, as under SIGKILL.
//!
//! A shell waits for the end of a pipe that only this process holds. Unlike Linux's parent-death
//! signal, that reaches the server's own children, does not depend on which thread started it, and
//! works on every Unix.

use std::process::Stdio;

use tokio::process::{Child, Command};

/// The server's stdin has ended at the same moment. It gets the same time as from `close`.
const SCRIPT: &str = r#"read _
for signal in TERM KILL; do
  for _ in 1 2; do kill -0 "-$1" || exit; sleep 1; done
  kill "-$signal" "-$1"
done"#;

/// Dropping it ends the shell, and leaves the group alone.
pub(super) struct Reaper {
    _shell: Child,
}

impl Reaper {
    /// `None` where there is no shell, as in some containers, whose processes end together anyway.
    pub(super) fn start(group: u32) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "mcpbelt-reaper", &group.to_string()]).current_dir("/");
        shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it outlives a signal to ours.
        match shell.process_group(0).kill_on_drop(true).spawn() {
            Ok(shell) => Some(Self { _shell: shell }),
            Err(error) => {
                tracing::debug!("a server may outlive this process, since /bin/sh fails: {error}");
                None
            }
        }
    }
}
