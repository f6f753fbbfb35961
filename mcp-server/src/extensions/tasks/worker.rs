//! The worker: claims the tasks that are due, as many as it has room for, and sweeps.
//!
//! Between claims it sleeps until the store's next task is due, or a replica announces work.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};

use super::load::NO_ROOM_PAUSE;
use super::queue::{Claimed, Handover, Queue};
use super::sweep::{SWEEP_EVERY, sweep};
use super::{Tasks, has_task_tools};
use crate::base::variables::ROLE;
use crate::base::{Error, Services, lock};
use crate::store::changes::Registration;
use crate::store::{Claim, OpenMode, OpenStore, StoreError, TaskRecord};

/// A task that has lost this many workers in a row may be what crashes them. A worker runs one
/// such at a time, until it gets further, so that other tasks on that worker are not failed for it.
const ISOLATE_AFTER_ATTEMPTS: u32 = 3;

/// A task that is due may not be claimable at once, as while another worker is claiming it.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

/// A scheduler that works has started a worker by then.
const REMIND_AFTER: Duration = Duration::from_secs(1);

/// What a process does about tasks. `MCPBELT_ROLE`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It serves requests and runs tasks.
    #[default]
    All,
    /// It serves requests and stores tasks, for other processes to run.
    Serve,
    /// It runs tasks until it is stopped, and serves nothing: `run` is [`Server::work`](crate::Server::work).
    Work,
    /// It runs the tasks that are due, and ends: `run` is [`Server::drain`](crate::Server::drain).
    Drain,
}

impl Tasks {
    pub(super) fn start_worker(self: Arc<Self>, open: &OpenStore) {
        if self.works_in_background.load(Ordering::Relaxed) {
            for worker in self.workers(open, None) {
                self.env.services.runtime.spawn(Box::pin(worker.run(Role::All).map(drop)));
            }
        }
    }

    /// One for each queue.
    fn workers(self: &Arc<Self>, open: &OpenStore, deadline: Option<SystemTime>) -> Vec<Worker> {
        let busy = watch::Sender::new(1 + self.other_queues.len());
        let worker = |queue| Worker::new(self.clone(), queue, open.clone(), deadline, busy.clone());
        let mut all = vec![Worker { sweeps: true, ..worker(self.clone() as Arc<dyn Queue>) }];
        all.extend(self.other_queues.iter().cloned().map(worker));
        all
    }

    /// Runs a worker in the foreground, in the role `Work` or `Drain`. It is cut off at `deadline`.
    pub(crate) async fn work(
        self: &Arc<Self>,
        role: Role,
        deadline: Option<SystemTime>,
    ) -> Result<(), Error> {
        if !has_task_tools(&self.tools) && !self.tools.is_live() && self.other_queues.is_empty() {
            let problem = "there is nothing to run, since no tool may become a task".into();
            return Err(Error::Setting { name: ROLE, problem });
        }
        self.works_in_background.store(false, Ordering::Relaxed);
        let open = self.env.store.try_open(OpenMode::Create).await?;
        tracing::info!("running tasks, in the role {role:?}");
        let runs = self.workers(open, deadline).into_iter().map(|worker| worker.run(role));
        Ok(join_all(runs).await.into_iter().collect::<Result<(), _>>()?)
    }

    /// Wakes the deployment again for a task that no worker has come to: its wake-up may be lost.
    pub(super) async fn remind(&self, task: &TaskRecord) -> Result<(), StoreError> {
        let (store, now) = (&self.env.store, self.env.services.runtime.now());
        if !store.is_scheduled() || task.due.is_none_or(|due| now < due + REMIND_AFTER) {
            return Ok(());
        }
        let scheduled = store.schedule(Some(&task.id), Duration::ZERO).await;
        scheduled.inspect_err(|error| tracing::error!("{error}"))
    }
}

struct Worker {
    tasks: Arc<Tasks>,
    queue: Arc<dyn Queue>,
    sweeps: bool,
    /// How many of a drain's workers have something to do.
    busy: watch::Sender<usize>,
    services: Arc<Services>,
    handover: Handover,
    open: OpenStore,
    capacity: u32,
    slots: Arc<Semaphore>,
    /// One permit, for the isolated task that runs here.
    isolation_slot: Arc<Semaphore>,
    freed: Arc<Notify>,
    /// When a claim last found no task to isolate. `None` if the next should look for one.
    found_none_to_isolate: Option<SystemTime>,
    /// Whether it has claimed a task that it could not run.
    has_declined: Arc<AtomicBool>,
}

enum WakeReason {
    Announcement,
    SlotFreed,
    Timer,
}

impl Worker {
    fn new(
        tasks: Arc<Tasks>,
        queue: Arc<dyn Queue>,
        open: OpenStore,
        deadline: Option<SystemTime>,
        busy: watch::Sender<usize>,
    ) -> Self {
        let services = tasks.env.services.clone();
        let capacity = services.limits.running_tasks.clamp(1, 1 << 20);
        let (at_latest, grace) = match deadline {
            None => (None, services.limits.handover_grace),
            Some(deadline) => {
                let quarter = services.runtime.until(deadline) / 4;
                // What is left is for storing how the tasks stand.
                let grace = quarter - (quarter / 4).min(Duration::from_secs(5));
                (Some(deadline - quarter), grace)
            }
        };
        let handover = Handover { at_latest, grace, waits_for_next_step: false };
        Self {
            tasks,
            queue,
            sweeps: false,
            busy,
            services,
            handover,
            open,
            capacity: capacity as u32,
            slots: Arc::new(Semaphore::new(capacity)),
            isolation_slot: Arc::new(Semaphore::new(1)),
            freed: Arc::default(),
            found_none_to_isolate: None,
            has_declined: Arc::default(),
        }
    }

    fn run(mut self, role: Role) -> impl Future<Output = Result<(), StoreError>> {
        let shutdown_waits = self.services.shutdown.hold();
        async move {
            let outcome = if role == Role::Drain {
                self.drain().await
            } else {
                self.work().await;
                Ok(())
            };
            let _all_handed_over = self.slots.acquire_many(self.capacity).await;
            self.tasks.env.store.flush_changes().await;
            let scheduled = self.schedule_next().await;
            drop(shutdown_waits);
            outcome.and(scheduled)
        }
    }

    /// The unit of the worker's short waits: a second, or less where leases are short.
    fn tick(&self) -> Duration {
        (self.services.limits.task_lease / 4).clamp(SHORTEST_SLEEP, Duration::from_secs(1))
    }

    async fn work(&mut self) {
        let (tasks, open, sweeps) = (self.tasks.clone(), self.open.clone(), self.sweeps);
        let Services { shutdown, runtime, .. } = &*tasks.env.services;
        let sweeping = shutdown.unless_begun(async {
            if !sweeps {
                return;
            }
            loop {
                if let Err(error) = sweep(&tasks.env, &open, || false).await {
                    tracing::error!("{error}");
                }
                runtime.sleep(SWEEP_EVERY).await;
            }
        });
        let claiming = async {
            let announced = tasks.env.store.hub.join_in_background(self.queue.announcements());
            while !shutdown.has_begun() {
                if let Err(error) = self.claim_and_wait(&announced).await {
                    tracing::error!("no tasks can be claimed until the store is back: {error}");
                    shutdown.unless_begun(self.wait_for_store()).await;
                }
            }
        };
        tokio::join!(sweeping, claiming);
    }

    /// Starts what is due, and returns when more may be.
    async fn claim_and_wait(&mut self, announced: &Registration<'_>) -> Result<(), StoreError> {
        self.claim_due().await?;
        let waited = self.services.shutdown.unless_begun(self.wait_for_work(announced)).await;
        if let Some(WakeReason::Timer | WakeReason::SlotFreed) = waited.transpose()? {
            self.found_none_to_isolate = None;
        }
        Ok(())
    }

    async fn wait_for_work(&self, announced: &Registration<'_>) -> Result<WakeReason, StoreError> {
        if self.slots.available_permits() == 0 {
            let _ = self.allowing_for_suspends(self.tick(), self.slots.acquire()).await;
            return Ok(WakeReason::SlotFreed);
        }
        if self.queue.appetite() == 0 {
            self.services.runtime.sleep(NO_ROOM_PAUSE / 4).await;
            return Ok(WakeReason::Timer);
        }
        // A replica can die between storing a task and announcing it. Asking once in each lease
        // finds that task as soon as any other that the replica held.
        let longest = self.services.limits.task_lease.max(SHORTEST_SLEEP);
        loop {
            let runs_isolated = self.isolation_slot.available_permits() == 0;
            let attempts = if runs_isolated { 0..ISOLATE_AFTER_ATTEMPTS } else { 0..u32::MAX };
            let due_in = self.next_due(attempts).await?.filter(|due_in| *due_in <= longest);
            let pause = due_in.map_or(longest, |it| it.max(SHORTEST_SLEEP) + self.delay());
            let woken = async {
                tokio::select! {
                    biased;
                    _ = announced.changes() => WakeReason::Announcement,
                    _ = self.isolation_slot.acquire(), if runs_isolated => WakeReason::SlotFreed,
                    () = self.services.runtime.sleep(pause) => WakeReason::Timer,
                }
            };
            match self.allowing_for_suspends(pause, woken).await {
                WakeReason::Timer if due_in.is_none() => {}
                woken => return Ok(woken),
            }
        }
    }

    /// A worker that has declined a task comes late to the next, and by an uneven time, or it could
    /// always be there before a replica that can run it.
    fn delay(&self) -> Duration {
        if !self.has_declined.load(Ordering::Relaxed) {
            return Duration::ZERO;
        }
        self.tick() - self.services.runtime.jitter(self.tick())
    }

    /// Awaits `wait`, which takes at most `limit`. If the process was suspended meanwhile, as when a
    /// laptop sleeps, leases have run out whose holders are alive.
    async fn allowing_for_suspends<T>(&self, limit: Duration, wait: impl Future<Output = T>) -> T {
        let (runtime, mut wait) = (&self.services.runtime, pin!(wait));
        loop {
            // For the tasks that run here, even a short suspend has to be noticed.
            let step = if self.is_idle() { limit } else { self.tick() };
            let before = runtime.now();
            let output = runtime.within(step, &mut wait).await;
            let elapsed = runtime.now().duration_since(before).unwrap_or_default();
            if elapsed.saturating_sub(step) > self.tick() {
                self.let_holders_renew().await;
            }
            if let Some(output) = output {
                return output;
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.slots.available_permits() == self.capacity as usize
    }

    async fn wait_for_store(&self) {
        let Self { tasks, services, open, .. } = self;
        services.runtime.sleep(self.tick()).await;
        while tasks.env.store.try_call(open.store.sweep(1)).await.is_err() {
            services.runtime.sleep(self.tick()).await;
        }
        self.let_holders_renew().await;
    }

    /// Leases may have run out that their holders could not renew. They get to do that first.
    async fn let_holders_renew(&self) {
        self.services.runtime.sleep(2 * self.tick()).await;
    }

    async fn drain(&mut self) -> Result<(), StoreError> {
        let (tasks, runtime, mut runs) = (self.tasks.clone(), self.services.runtime.clone(), 0);
        let announced = tasks.env.store.hub.join_in_background(self.queue.announcements());
        while !self.handover.has_begun(&self.services) {
            let was_idle = self.is_idle();
            self.found_none_to_isolate = None;
            let claimed = self.claim_due().await;
            match claimed.inspect_err(|_| self.busy.send_modify(|busy| *busy -= 1))? {
                0 if was_idle => {
                    if self.rest(&announced).await {
                        continue;
                    }
                    tracing::info!(runs, "no more tasks are due");
                    return self.sweep_after_drain().await;
                }
                started => runs += started,
            }
            // More may fall due while those here are running.
            let freed = async {
                tokio::select! {
                    () = self.freed.notified() => {}
                    _ = announced.changes() => {}
                    () = self.handover.begins(&self.services) => {}
                }
            };
            runtime.within(self.tick(), pin!(freed)).await;
        }
        Ok(())
    }

    /// Waits while other queues are being drained, and returns whether this one has work again.
    async fn rest(&self, announced: &Registration<'_>) -> bool {
        self.busy.send_modify(|busy| *busy -= 1);
        let mut busy = self.busy.subscribe();
        let has_work = tokio::select! {
            biased;
            _ = announced.changes(), if !self.tasks.other_queues.is_empty() => true,
            _ = busy.wait_for(|busy| *busy == 0) => false,
            () = self.handover.begins(&self.services) => false,
        };
        self.busy.send_modify(|busy| *busy += usize::from(has_work));
        has_work
    }

    /// A function that a scheduler wakes drains for every task, and need not sweep so often.
    async fn sweep_after_drain(&self) -> Result<(), StoreError> {
        let Self { tasks, services, .. } = self;
        if !self.sweeps {
            return Ok(());
        }
        let now = services.runtime.now();
        if tasks.env.store.is_scheduled() {
            let mut swept = lock(&tasks.swept);
            if swept.is_some_and(|then| now < then + SWEEP_EVERY) {
                return Ok(());
            }
            *swept = Some(now);
        }
        sweep(&tasks.env, &self.open, || self.handover.has_begun(services)).await
    }

    /// Returns how many tasks it has started.
    async fn claim_due(&mut self) -> Result<usize, StoreError> {
        let (mut started, now) = (0, self.services.runtime.now());
        // A busy worker is woken for every new task, and need not look for these so often.
        let has_just_looked = self
            .found_none_to_isolate
            .is_some_and(|then| now.duration_since(then).is_ok_and(|since| since < self.tick()));
        if !has_just_looked
            && self.slots.available_permits() > 0
            && let Ok(isolation_slot) = self.isolation_slot.clone().try_acquire_owned()
        {
            match self.claim(ISOLATE_AFTER_ATTEMPTS..u32::MAX, 1).await?.pop() {
                Some(task) => {
                    self.start(task, now, Some(isolation_slot));
                    started += 1;
                }
                None => self.found_none_to_isolate = Some(now),
            }
        }
        let room = self.slots.available_permits().min(self.queue.appetite());
        for task in self.claim(0..ISOLATE_AFTER_ATTEMPTS, room).await? {
            self.start(task, now, None);
            started += 1;
        }
        // If this process dies, something has to wake another when these leases run out.
        let lease = self.services.limits.task_lease;
        if started > 0
            && let Err(error) = self.tasks.env.store.schedule(None, lease).await
        {
            tracing::warn!("{error}");
        }
        Ok(started)
    }

    /// `None` if it could get nothing.
    fn new_claim(&self, attempts: Range<u32>, limit: usize) -> Option<Claim> {
        let tools = self.queue.kinds();
        if limit == 0 || tools.is_empty() {
            return None;
        }
        let (deployment, lease) =
            (self.queue.name(&self.open.deployment), self.services.limits.task_lease);
        Some(Claim { deployment, tools, attempts, limit, lease })
    }

    async fn claim(
        &self,
        attempts: Range<u32>,
        limit: usize,
    ) -> Result<Vec<TaskRecord>, StoreError> {
        let Some(claim) = self.new_claim(attempts, limit) else { return Ok(Vec::new()) };
        self.tasks.env.store.try_call(self.open.store.claim_tasks(&claim)).await
    }

    async fn next_due(&self, attempts: Range<u32>) -> Result<Option<Duration>, StoreError> {
        let Some(claim) = self.new_claim(attempts, 1) else { return Ok(None) };
        self.tasks.env.store.try_call(self.open.store.next_due(&claim)).await
    }

    /// Tells the scheduler, if there is one, of the first work that this worker leaves behind.
    async fn schedule_next(&self) -> Result<(), StoreError> {
        let store = &self.tasks.env.store;
        if store.source.scheduler.is_some()
            && let Some(due_in) = self.next_due(0..u32::MAX).await?
        {
            store.schedule(None, due_in).await?;
        }
        Ok(())
    }

    fn start(
        &self,
        task: TaskRecord,
        claimed: SystemTime,
        isolation_slot: Option<OwnedSemaphorePermit>,
    ) {
        let (place, freed) = (self.slots.clone().try_acquire_owned(), self.freed.clone());
        let run = self.queue.clone().run(Claimed {
            open: self.open.clone(),
            task,
            at: claimed,
            handover: self.handover,
            isolation_slot,
            has_declined: self.has_declined.clone(),
        });
        self.services.runtime.spawn(Box::pin(async move {
            run.await;
            drop(place);
            freed.notify_one();
        }));
    }
}
