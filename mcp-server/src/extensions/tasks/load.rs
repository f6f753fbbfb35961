//! Reading a task's journal into memory, a few at a time and within the server's budget.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use mcpbelt_core::parsed_size;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::format::{Reader, Unreadable};
use crate::base::{Charge, NoRoom, Services, lock};
use crate::handler::StoredCall;
use crate::replay::Journal;
use crate::store::{Row, TaskRecord};

/// What a running task takes whatever its size, and what each row of its journal takes beside its text.
const RUNNING_TASK: usize = 32 * 1024;
pub(super) const ROW: usize = 400;

/// A journal's size is not known until it has been read. That of a new task is no more than a request's.
const NEW_AT_ONCE: u32 = 12;
/// So two of the others are read at once, and still a few new ones beside them.
const RESUMED_SHARE: u32 = 5;

/// More than this takes tens of milliseconds to decode.
const COSTLY_TO_DECODE: usize = 1 << 20;

/// How long a worker claims nothing after a task has found no room, and then only a few at a time.
pub(super) const NO_ROOM_PAUSE: Duration = Duration::from_secs(1);
const WARY_FOR: Duration = Duration::from_secs(10);
const WARY_CLAIM: usize = 8;

/// What the tasks that start in one process share.
pub(crate) struct Loader {
    readers: Semaphore,
    last_without_room: Mutex<Option<SystemTime>>,
}

impl Default for Loader {
    fn default() -> Self {
        Self { readers: Semaphore::new(NEW_AT_ONCE as usize), last_without_room: Mutex::default() }
    }
}

pub(super) struct Loaded {
    pub(super) call: StoredCall,
    pub(super) journal: Journal,
    pub(super) charge: Charge,
}

pub(super) enum NotLoaded {
    Unreadable(Unreadable),
    NoRoom(NoRoom),
}

fn is_new(task: &TaskRecord) -> bool {
    task.epoch <= 1
}

impl Loader {
    fn since_no_room(&self, services: &Services) -> Option<Duration> {
        services.runtime.now().duration_since((*lock(&self.last_without_room))?).ok()
    }

    /// How many tasks are worth claiming now.
    pub(super) fn appetite(&self, services: &Services) -> usize {
        match self.since_no_room(services) {
            Some(since) if since < NO_ROOM_PAUSE => 0,
            Some(since) if since < WARY_FOR => WARY_CLAIM,
            _ => usize::MAX,
        }
    }

    /// Waits until the task's journal may be read. `None` if that would be in vain.
    pub(super) async fn turn(
        &self,
        services: &Services,
        task: &TaskRecord,
    ) -> Option<SemaphorePermit<'_>> {
        let share = if is_new(task) { 1 } else { RESUMED_SHARE };
        let turn = self.readers.acquire_many(share).await.ok()?;
        (is_new(task) || self.appetite(services) > 0).then_some(turn)
    }

    pub(super) async fn load(
        &self,
        services: &Arc<Services>,
        id: &str,
        rows: Vec<Row>,
    ) -> Result<Loaded, NotLoaded> {
        let loaded = load(services, id, rows).await;
        if let Err(NotLoaded::NoRoom(NoRoom::Now { .. })) = loaded {
            if self.appetite(services) == usize::MAX {
                tracing::warn!("tasks wait for memory, at the limit `bytes_in_flight`");
            }
            *lock(&self.last_without_room) = Some(services.runtime.now());
        }
        loaded
    }
}

async fn load(services: &Arc<Services>, id: &str, rows: Vec<Row>) -> Result<Loaded, NotLoaded> {
    let (mut charge, bytes) =
        (Charge::default(), rows.iter().map(|row| row.value.len() + ROW).sum::<usize>());
    charge.add_lasting(&services.budget, RUNNING_TASK + bytes).map_err(NotLoaded::NoRoom)?;
    let call = Reader::new(services, id).call(&rows).map_err(NotLoaded::Unreadable)?;
    let trees = call.parts().map(|part| parsed_size(part.get().as_bytes())).sum();
    charge.add_lasting(&services.budget, trees).map_err(NotLoaded::NoRoom)?;

    let (own_services, id) = (services.clone(), id.to_owned());
    let decode = move || {
        let journal = Reader::new(&own_services, &id).entries(&rows).collect::<Result<_, _>>()?;
        Ok(Loaded { call, journal, charge })
    };
    let decoded = if bytes < COSTLY_TO_DECODE { decode() } else { services.unblock(decode).await };
    decoded.map_err(NotLoaded::Unreadable)
}
