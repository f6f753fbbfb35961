//! Looking at tasks, and cancelling them, straight in the store and whoever's they are.

use std::sync::Arc;

use mcpbelt_core::Task;
use mcpbelt_core::internal::opaque_debug;
use serde_json::Value;

use super::change::{RACES, cancellation};
use super::format::{Reader, Writer, parse};
use super::id::is_id;
use crate::base::variables::SECRET;
use crate::base::{Error, Sealer};
use crate::replay::Kind;
use crate::store::changes::{Change, message};
use crate::store::{Store, StoreError, TaskRecord};

/// Inspects and cancels the tasks of a store, with no server running. To list them, ask the
/// [`Store`] itself. `mcpbelt store` is built on this.
pub struct Operator {
    store: Arc<dyn Store>,
    sealer: Sealer,
}

opaque_debug!(Operator);

/// What a task holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Inspection {
    /// The task as its caller sees it.
    pub task: Task,
    /// The arguments of its call.
    pub arguments: Value,
    /// The keys of its finished steps, sorted.
    pub steps: Vec<String>,
    /// Its checkpoints, by key.
    pub checkpoints: mcpbelt_core::JsonObject,
}

impl Operator {
    /// An operator who can read what is not sealed.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, sealer: Sealer::default() }
    }

    /// Gives the operator the servers' keys, as in `MCPBELT_SECRET`.
    pub fn secret(mut self, keys: &str) -> Result<Self, Error> {
        self.sealer.set(keys).map_err(|problem| Error::Setting { name: SECRET, problem })?;
        Ok(self)
    }

    /// Reads a task's record, whose parts may be sealed.
    pub async fn find(&self, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        if is_id(id) { self.store.get_task(id).await } else { Ok(None) }
    }

    /// Opens a task. It fails if the task is sealed with a key that the operator lacks.
    pub async fn inspect(&self, record: &TaskRecord) -> Result<Inspection, StoreError> {
        let reader = Reader { sealer: &self.sealer, id: &record.id };
        let unreadable = |why| StoreError::other(why).during("read the task");
        let rows = self.store.read_journal(&record.id).await?;
        let call = reader.call(&rows).map_err(unreadable)?;
        let mut inspection = Inspection {
            task: reader.view(record).map_err(unreadable)?,
            arguments: parse(&call.arguments).map_err(unreadable)?,
            steps: Vec::new(),
            checkpoints: Default::default(),
        };
        for entry in reader.entries(&rows) {
            let (kind, key, mut value) = entry.map_err(unreadable)?;
            match kind {
                Kind::Step => inspection.steps.push(key),
                Kind::Checkpoint => _ = inspection.checkpoints.insert(key, value[1].take()),
                _ => {}
            }
        }
        inspection.steps.sort();
        Ok(inspection)
    }

    /// Cancels a task unless it has ended, and returns it as it then is. It needs no key.
    pub async fn cancel(&self, id: &str) -> Result<Option<TaskRecord>, StoreError> {
        for _ in 0..RACES {
            let Some(task) = self.find(id).await? else { return Ok(None) };
            let (plain, reason) = (Writer { sealing: None, id }, "An operator cancelled it.");
            let Some(update) = cancellation(&task, plain, reason) else { return Ok(Some(task)) };
            if self.store.update_task(&update).await? {
                let topics = [Change::Task(id.into()).topic(), Change::Lease(id.into()).topic()];
                self.store.append(&message::append(&task.deployment, "operator", &topics)).await?;
            }
        }
        Err(StoreError::other("the task kept changing meanwhile; try again"))
    }
}
