//! A server's process: starting it, draining its pipes, ending it, and saying how it ended.

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::{join, maybe_done};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, Command};
use tokio::time::timeout;

use super::OpenOptions;
use super::lines::{read_lines, write_lines};
use super::link::{Driver, Link};
use super::stderr_tail::StderrTail;
use crate::error::explain;
use crate::traffic::Tap;
use crate::wire::multiplex::Closed;
use crate::{Error, Traffic};

/// How long a child has to exit after its stdin is closed, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long the pipes of a child that has exited are read: a grandchild may hold them open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

#[cfg(unix)]
const SIGTERM: i32 = 15;

const LINE_BYTES: usize = 64 * 1024;

/// The child with all that it started, which is killed if this is dropped.
struct Group(Box<dyn ChildWrapper>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

impl Group {
    /// Only the first process can be waited for. That the others have gone too, as a server behind
    /// a launcher must be given time to, shows when nobody holds `stderr` open any more.
    async fn stop(mut self, stderr: impl Future) -> io::Result<ExitStatus> {
        let mut stderr = pin!(maybe_done(stderr));
        if let Ok((status, ())) = timeout(EXIT_TIMEOUT, join(self.0.wait(), &mut stderr)).await {
            return status;
        }
        #[cfg(unix)]
        if self.0.signal(SIGTERM).is_ok()
            && let Ok((status, ())) = timeout(EXIT_TIMEOUT, join(self.0.wait(), &mut stderr)).await
        {
            return status;
        }
        let _ = self.0.start_kill();
        self.0.wait().await
    }
}

pub(super) fn start(
    mut command: Command,
    show_stderr: bool,
    options: &OpenOptions,
) -> Result<Link, Error> {
    let name = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
    let mut child = command
        .spawn()
        .map_err(|error| Error::Unreachable(explain(format!("cannot start `{name}`"), &error)))?;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin().take(), child.stdout().take(), child.stderr().take())
    else {
        return Err(Error::Connection(format!("`{name}` was started without its pipes")));
    };

    #[cfg(unix)]
    let reaper = child.id().and_then(super::reaper::Reaper::start);
    let mut group = Group(child);
    let (link, Driver { reader, writer, mut end_wanted }) = Link::new(options);
    let (multiplex, stderr_tail) = (link.multiplex.clone(), link.stderr_tail.clone());
    let mut writer = tokio::spawn(writer.run(write_lines(stdin)));
    let tap = options.intake.tap.clone();
    let logger = tokio::spawn(read_stderr(stderr, show_stderr, stderr_tail.clone(), tap));
    let lines = read_lines(stdout, options.limits.message_bytes, options.limits.memory.clone());
    let mut reader = tokio::spawn(reader.run(lines));
    tokio::spawn(async move {
        let (mut read_error, mut first) = (None, "");
        tokio::select! {
            read = &mut reader => {
                read_error = read.ok().and_then(Result::err);
                if timeout(DRAIN_TIMEOUT, group.0.wait()).await.is_err() {
                    first = "it closed its stdout, and then ";
                }
            }
            _ = group.0.wait() => drop(timeout(DRAIN_TIMEOUT, &mut reader).await),
            _ = &mut writer => drop(timeout(DRAIN_TIMEOUT, &mut reader).await),
            _ = end_wanted.changed() => {}
        }
        writer.abort();
        let status = group.stop(logger).await;
        #[cfg(unix)]
        drop(reaper);
        let how = match (read_error, status) {
            (Some(error), _) | (None, Err(error)) => error.to_string(),
            (None, Ok(status)) => format!("{first}{status}"),
        };
        let why = format!("the server `{name}` has ended ({how}){}", stderr_tail.text());
        multiplex.fail_all(Closed::Lost(why));
        drop(end_wanted);
    });
    Ok(link)
}

async fn read_stderr(
    stderr: ChildStderr,
    show: bool,
    stderr_tail: Arc<StderrTail>,
    tap: Tap,
) -> io::Result<()> {
    let mut lines =
        pin!(read_lines(stderr, LINE_BYTES, Default::default()).map_ok(|line| line.bytes));
    while let Some(line) = lines.try_next().await? {
        stderr_tail.push(&line);
        tap.show(Traffic::Stderr(line.trim_ascii_end()));
        if show {
            let _ = io::Write::write_all(&mut io::stderr(), &line);
        }
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}
