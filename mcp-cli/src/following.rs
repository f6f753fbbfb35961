//! The task that a command is following, so that it can say how to get back to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mcpbelt_client::protocol::{Task, UNFINISHED_KEY};

use crate::target::Target;

#[derive(Clone)]
pub struct Following {
    /// The options that name the server, as they are typed.
    server: String,
    /// The server ends with the command.
    is_started: bool,
    task: Arc<Mutex<Option<String>>>,
    /// The task is that of a call which said it is not finished, and is cancelled with that call.
    ends_with_call: Arc<AtomicBool>,
}

impl Following {
    pub fn new(target: &Target) -> Self {
        Self {
            server: target.words.clone(),
            is_started: target.is_started(),
            task: Arc::default(),
            ends_with_call: Arc::default(),
        }
    }

    fn task(&self) -> MutexGuard<'_, Option<String>> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` once the task has ended.
    pub fn set(&self, task: Option<&str>) {
        *self.task() = task.map(str::to_owned);
        self.ends_with_call.store(false, Ordering::Relaxed);
    }

    /// Notes the task of a call that is under way.
    pub fn watch(&self, task: &Task) {
        self.set(Some(&task.task_id));
        let is_unfinished =
            task.meta.as_ref().is_some_and(|it| it.extra.contains_key(UNFINISHED_KEY));
        self.ends_with_call.store(is_unfinished, Ordering::Relaxed);
    }

    /// Forgets a task that an interruption has cancelled along with its call, and returns its id.
    pub fn take_cancelled(&self) -> Option<String> {
        self.task().take_if(|_| self.ends_with_call.load(Ordering::Relaxed))
    }

    pub fn task_id(&self) -> Option<String> {
        self.task().clone()
    }

    /// The command line that does `verb` to the task, if there is a task.
    pub fn command(&self, verb: &str) -> Option<String> {
        let id = self.task_id()?;
        // Another server's ids may look like options.
        let (quoted, server) = (shlex::try_quote(&id).ok()?, &self.server);
        Some(if id.starts_with('-') {
            format!("mcpbelt tasks {verb} {server} -- {quoted}")
        } else {
            format!("mcpbelt tasks {verb} {quoted} {server}")
        })
    }

    pub fn advice(&self) -> Option<String> {
        let goes_on = if self.is_started {
            "The task is kept, and goes on when you reattach from this folder."
        } else {
            "The task is left with the server."
        };
        let (wait, cancel) = (self.command("wait")?, self.command("cancel")?);
        Some(format!("{goes_on}\n  Reattach: {wait}\n  Stop it:  {cancel}"))
    }
}
