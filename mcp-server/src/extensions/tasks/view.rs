//! A stored task as a client sees it.

use std::time::{Duration, SystemTime};

use mcpbelt_core::{ResultMeta, TASK_PROGRESS_KEY, TASK_TIMELINE_KEY, Task, TaskStatus, Ttl};
use serde_json::json;

use super::format::{Detail, Reader, Unreadable};
use crate::base::Services;
use crate::replay::Report;
use crate::store::TaskRecord;

/// Most tasks that are short are very short, and nobody minds two seconds on top of a long one.
const QUICKEST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// A worker with room would have come to a task by now.
const OVERDUE: Duration = Duration::from_secs(3);

/// `interval` is the tool's own `poll_interval`.
pub(super) fn view(
    services: &Services,
    record: &TaskRecord,
    interval: Option<Duration>,
) -> Result<Task, Unreadable> {
    let since = |then| services.runtime.now().duration_since(then).unwrap_or_default();
    let by_age = || (since(record.created) / 4).clamp(QUICKEST_POLL, SLOWEST_POLL);
    let reader = Reader::new(services, &record.id);
    let mut task = reader.view(record)?;
    if services.keeps_timeline
        && let Some(Report { timeline, .. }) = reader.progress(record)?
    {
        task.meta.get_or_insert_default().extra.insert(TASK_TIMELINE_KEY.into(), json!(timeline));
    }
    if record.due.is_some_and(|due| since(due) > OVERDUE) {
        task.status_message = Some("It is waiting for a worker.".into());
    }
    Ok(task.poll_interval_ms(interval.unwrap_or_else(by_age)))
}

impl Reader<'_> {
    pub(super) fn view(self, record: &TaskRecord) -> Result<Task, Unreadable> {
        let time = |time: SystemTime| humantime::format_rfc3339_millis(time).to_string();
        // The protocol counts from creation, so this grows for as long as the task is alive.
        let ttl = Ttl::from(record.expires.duration_since(record.created).unwrap_or_default());
        let (created, updated) = (time(record.created), time(record.updated));
        let mut task = Task::new(&record.id, record.status, created, updated, ttl);
        if !record.status.is_terminal()
            && let Some(Report { done, total, message, .. }) = self.progress(record)?
        {
            task.status_message = message.filter(|_| record.status == TaskStatus::Working);
            task.meta = done.map(|done| progress(done, total));
        }
        Ok(match self.detail(record)? {
            Some(Detail::Questions(questions)) => task.input_requests(questions),
            Some(Detail::Result(result)) => task.result(result),
            Some(Detail::Error(error)) => task.status_message(&error.message).error(error),
            Some(Detail::Reason(reason)) => task.status_message(reason),
            // The next claim may be by a replica that can run it.
            Some(Detail::Declined(_, epoch)) if record.epoch == epoch + 1 => task.status_message(
                "It is waiting for a replica that can run it. The server's log says why.",
            ),
            Some(Detail::Declined(..)) | None => task,
        })
    }
}

fn progress(done: u64, total: Option<u64>) -> ResultMeta {
    let (mut meta, mut progress) = (ResultMeta::new(), json!({ "progress": done }));
    if let Some(total) = total {
        progress["total"] = total.into();
    }
    meta.extra.insert(TASK_PROGRESS_KEY.into(), progress);
    meta
}
