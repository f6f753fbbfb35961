//! Where engines run: on threads, or in processes that can be killed.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, mpsc};

use mcpbelt_core::internal::opaque_debug;
use mcpbelt_core::{Charge, NoRoom};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::engine::{self, Host};
use super::messages::{MAX_STACK, Order, Report};
use crate::lock;
use crate::memory::Memory;
use crate::wire::{encode, line};

/// Workers that wait for the next script, each with a new engine ready.
const SPARE_WORKERS: usize = 2;

/// What a worker's stack has beyond a script's.
const STACK_MARGIN: usize = 8 * 1024 * 1024;

/// Where `run_code` runs its scripts. Each gets a new engine, with nothing in it but the language,
/// `tools` and `console`.
///
/// The default is threads of this process. QuickJS heeds the time limit only between the steps of a
/// script, so one that is deep in a built-in, such as a search of one huge string for another,
/// fails on time but keeps its thread busy until that returns. [`Sandbox::process`] has no such gap.
#[derive(Default)]
pub struct Sandbox {
    command: Option<(OsString, Vec<OsString>)>,
    spare: Mutex<Vec<Line>>,
    turns: OnceLock<Semaphore>,
}

opaque_debug!(Sandbox);

/// An engine that is lent to one script. Dropping it stops the script.
pub(super) struct Worker<'s>(Line, &'s Sandbox);

enum Line {
    Thread(mpsc::Sender<Order>, UnboundedReceiver<Report>),
    /// Dropping the child kills it.
    Process(Box<(Child, ChildStdin, BufReader<ChildStdout>)>),
}

impl Sandbox {
    /// Runs scripts in processes of this program, which has to call [`serve_sandbox`]. It gets no
    /// environment, and is killed if a script outlasts its time or is cancelled.
    pub fn process(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let command = Some((program.into(), arguments.into_iter().map(Into::into).collect()));
        Self { command, ..Self::default() }
    }

    /// Waits until fewer than `at_once` scripts run.
    pub(super) async fn acquire(&self, at_once: usize) -> Option<SemaphorePermit<'_>> {
        self.turns.get_or_init(|| Semaphore::new(at_once.clamp(1, 4096))).acquire().await.ok()
    }

    pub(super) fn worker(&self) -> io::Result<Worker<'_>> {
        let spare = std::iter::from_fn(|| lock(&self.spare).pop());
        let alive = spare.filter_map(|mut line| line.is_alive().then_some(line)).next();
        Ok(Worker(alive.map_or_else(|| self.start(), Ok)?, self))
    }

    fn start(&self) -> io::Result<Line> {
        let Some((program, arguments)) = &self.command else {
            let ((orders, ordered), (reported, reports)) = (mpsc::channel(), unbounded_channel());
            spawn(Channels(ordered, reported.clone()), move || reported.is_closed())?;
            return Ok(Line::Thread(orders, reports));
        };
        let mut command = Command::new(program);
        command.args(arguments).env_clear().kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Line::Process(Box::new((child, stdin, BufReader::new(stdout)))))
    }
}

impl Line {
    fn is_alive(&mut self) -> bool {
        match self {
            Self::Thread(_, reports) => !reports.is_closed(),
            Self::Process(process) => matches!(process.0.try_wait(), Ok(None)),
        }
    }
}

impl Worker<'_> {
    /// Gives it back, once its script has come to its end.
    pub(super) fn release(self) {
        let mut spare = lock(&self.1.spare);
        if spare.len() < SPARE_WORKERS {
            spare.push(self.0);
        }
    }

    /// Gives an order, and waits for the script to come to rest. `None` if the engine has died.
    pub(super) async fn exchange(
        &mut self,
        order: Order,
        memory: &Memory,
    ) -> Option<Result<(Report, Charge), NoRoom>> {
        match &mut self.0 {
            Line::Thread(orders, reports) => {
                orders.send(order).ok()?;
                Some(Ok((reports.recv().await?, Charge::default())))
            }
            Line::Process(process) => {
                let (_, stdin, stdout) = &mut **process;
                stdin.write_all(&encode(&order)).await.ok()?;
                drop(order);
                stdin.write_all(b"\n").await.ok()?;
                let line = line::Line::read(stdout, usize::MAX, memory).await.ok()??;
                // Its strings are unescaped into a buffer, and copied from there.
                let reserve =
                    |mut charge| memory.grow(&mut charge, 3 * line.length).map(|()| charge);
                match line.charge.and_then(reserve) {
                    Ok(charge) => Some(Ok((serde_json::from_slice(&line.bytes).ok()?, charge))),
                    Err(no_room) => Some(Err(no_room)),
                }
            }
        }
    }
}

/// Starts a thread that runs one script after another.
fn spawn(
    mut host: impl Host + Send + 'static,
    is_abandoned: impl Fn() -> bool + Clone + Send + 'static,
) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("run_code".into());
    let work = move || while engine::run(&mut host, is_abandoned.clone()) {};
    thread.stack_size(MAX_STACK + STACK_MARGIN).spawn(work).map(drop)
}

struct Channels(mpsc::Receiver<Order>, UnboundedSender<Report>);

impl Host for Channels {
    fn order(&mut self) -> Option<Order> {
        self.0.recv().ok()
    }

    fn report(&mut self, report: Report) {
        let _ = self.1.send(report);
    }
}

struct Pipes(mpsc::Receiver<Order>);

impl Host for Pipes {
    fn order(&mut self) -> Option<Order> {
        self.0.recv().ok()
    }

    fn report(&mut self, report: Report) {
        let mut line = encode(&report);
        line.push(b'\n');
        let _ = io::stdout().write_all(&line);
    }
}

/// Is the program of a [`Sandbox::process`]: runs the scripts that come on stdin.
///
/// It returns when stdin ends, even in the middle of a script. The program should then exit.
pub fn serve_sandbox() -> io::Result<()> {
    let (orders, ordered) = mpsc::channel();
    spawn(Pipes(ordered), || false)?;
    for line in io::stdin().lock().split(b'\n') {
        orders.send(serde_json::from_slice(&line?)?).map_err(io::Error::other)?;
    }
    Ok(())
}
