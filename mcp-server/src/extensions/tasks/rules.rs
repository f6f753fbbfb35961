//! What a tool says of its tasks.

use std::sync::Arc;
use std::time::Duration;

use super::create::create;
use crate::extensions::registry::Listed;
use crate::extensions::tools::Tool;
use crate::handler::TaskRules;

impl Tool {
    /// Lets its function call [`Context::continue_as_task`](crate::Context::continue_as_task). The server then declares the Tasks
    /// extension, uses a store, and resumes this tool's tasks when it starts. For clients without the
    /// extension it also lists the tools `wait_for_task` and `cancel_task`.
    #[must_use]
    pub fn may_become_task(self) -> Self {
        self.task_rules(|_| {})
    }

    /// As [`may_become_task`](Self::may_become_task), and a client without the extension is
    /// refused with `-32021` before the function runs.
    #[must_use]
    pub fn requires_task(self) -> Self {
        self.task_rules(|rules| rules.required = true)
    }

    /// How long its tasks wait for an answer, a worker or the reading of their result, in place of
    /// the limit `task_ttl`. It implies [`may_become_task`](Self::may_become_task).
    #[must_use]
    pub fn task_ttl(self, ttl: Duration) -> Self {
        self.task_rules(|rules| rules.ttl = Some(ttl))
    }

    /// How often clients should ask after its tasks. By default a quarter of the task's age, from
    /// 0.1 to 2 seconds. It implies [`may_become_task`](Self::may_become_task).
    #[must_use]
    pub fn poll_interval(self, interval: Duration) -> Self {
        self.task_rules(|rules| rules.poll_interval = Some(interval))
    }

    /// Raise this, from 0, when the function can no longer go on from the journals of its older
    /// self, as when a step is renamed or changes its meaning. It implies
    /// [`may_become_task`](Self::may_become_task).
    ///
    /// A task is run only by the version that began it. A replica that lacks that version leaves the
    /// task for one that has it, and the task fails only if none comes within its TTL. To finish
    /// older tasks after the old replicas are gone, keep an [`earlier_version`](Self::earlier_version).
    #[must_use]
    pub fn task_version(self, version: u32) -> Self {
        self.task_rules(|rules| rules.version = version)
    }

    /// Keeps an earlier version of this tool, which finishes the tasks that it began and takes no
    /// new calls. Remove it once those have ended.
    ///
    /// ```
    /// # use mcpbelt_server::Tool;
    /// # async fn export() {}
    /// # async fn export_as_before() {}
    /// let tool = Tool::new("export", "Export the pages", export)
    ///     .task_version(1)
    ///     .earlier_version(Tool::new("export", "", export_as_before).task_version(0));
    /// ```
    ///
    /// # Panics
    ///
    /// If `earlier` has another name, or a `task_version` that this tool already has.
    #[must_use]
    #[track_caller]
    pub fn earlier_version(mut self, earlier: Self) -> Self {
        let name = self.key();
        assert!(earlier.key() == name, "an earlier version of `{name}` needs the same name");
        let mut earlier = earlier.may_become_task();
        self = self.may_become_task();
        for version in earlier.versions().filter_map(Self::version) {
            assert!(
                self.at_version(version).is_none(),
                "`{}` has `task_version` {version} twice; set it before `earlier_version`",
                self.key()
            );
        }
        self.earlier.append(&mut earlier.earlier);
        self.earlier.push(Arc::new(earlier));
        self
    }

    /// Whether a client without the extension may be given its task to follow.
    pub(super) fn is_followed(&self) -> bool {
        self.endpoint.task.is_some_and(|rules| !rules.required)
    }

    pub(super) fn version(&self) -> Option<u32> {
        self.endpoint.task.map(|rules| rules.version)
    }

    fn versions(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.earlier.iter().map(|tool| &**tool))
    }

    fn at_version(&self, version: u32) -> Option<&Self> {
        self.versions().find(|tool| tool.version() == Some(version))
    }

    fn task_rules(mut self, change: impl FnOnce(&mut TaskRules)) -> Self {
        change(self.endpoint.task.get_or_insert(TaskRules {
            required: false,
            version: 0,
            ttl: None,
            poll_interval: None,
            create: |env, request, yielded| Box::pin(create(env, request, yielded)),
        }));
        self
    }
}
