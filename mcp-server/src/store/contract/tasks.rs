//! The rules of a [`TaskStore`].

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use mcpbelt_core::TaskStatus::{Completed, InputRequired, Working};

use super::fixtures::{AWKWARD, HOUR, MOMENT, new_task, row, unique};
use crate::store::{Claim, Created, Filter, NewTask, Row, TaskRecord, TaskStore, Update};

pub(super) async fn check(store: &dyn TaskStore) {
    let fresh = || Fixture { store, deployment: unique() };
    a_task_reads_back_as_it_was_created(fresh()).await;
    quotas_count_unfinished_tasks(fresh()).await;
    a_claim_takes_only_what_it_asks_for_and_the_longest_due_first(fresh()).await;
    next_due_is_when_a_claim_would_first_get_a_task(fresh()).await;
    claims_at_once_share_no_task(fresh()).await;
    a_lease_passes_on_and_its_old_holder_cannot_write(fresh()).await;
    an_update_changes_what_it_names(fresh()).await;
    of_two_transitions_from_one_epoch_one_wins(fresh()).await;
    an_expired_task_is_gone_and_is_swept(fresh()).await;
    a_list_is_filtered_and_newest_first(fresh()).await;
    a_deployment_is_named_while_it_has_unfinished_tasks(fresh()).await;
}

fn ids<'t>(tasks: impl IntoIterator<Item = &'t TaskRecord>) -> Vec<&'t str> {
    tasks.into_iter().map(|task| task.id.as_str()).collect()
}

/// The store, as one deployment uses it.
struct Fixture<'s> {
    store: &'s dyn TaskStore,
    deployment: String,
}

impl Fixture<'_> {
    fn task(&self) -> NewTask {
        new_task(&self.deployment)
    }

    async fn create(&self, task: NewTask) -> TaskRecord {
        match self.store.create_task(&task).await.unwrap() {
            Created::Task(record) => *record,
            refused => panic!("a task within its quotas was refused: {refused:?}"),
        }
    }

    fn any_task(&self) -> Claim {
        let (deployment, tools) = (self.deployment.clone(), vec!["x".into(), "tool".into()]);
        Claim { deployment, tools, attempts: 0..u32::MAX, limit: 100, lease: HOUR }
    }

    async fn claim(&self, claim: Claim) -> Vec<TaskRecord> {
        self.store.claim_tasks(&claim).await.unwrap()
    }

    async fn update(&self, update: Update) -> bool {
        self.store.update_task(&update).await.unwrap()
    }

    async fn get(&self, task: &TaskRecord) -> TaskRecord {
        self.store.get_task(&task.id).await.unwrap().expect("the task exists")
    }

    async fn journal(&self, task: &TaskRecord) -> Vec<Row> {
        let mut rows = self.store.read_journal(&task.id).await.unwrap();
        rows.sort();
        rows
    }
}

async fn a_task_reads_back_as_it_was_created(it: Fixture<'_>) {
    let rows = vec![row("a", AWKWARD), row("b", &"x".repeat(1 << 20)), row("c", "")];
    let (tool, owner) = (AWKWARD.into(), Some(AWKWARD.into()));
    let task = NewTask { tool, owner, rows: rows.clone(), ..it.task() };
    let created = it.create(task.clone()).await;
    assert_eq!(created, TaskRecord::new(&task, created.created));
    assert_eq!(it.get(&created).await, created);
    assert!(it.journal(&created).await == rows, "the rows differ");
    assert_eq!(it.store.get_task("unknown").await.unwrap(), None);
}

async fn quotas_count_unfinished_tasks(it: Fixture<'_>) {
    let of = |owner: Option<&str>| {
        let owner = owner.map(str::to_owned);
        NewTask { owner, deployment_quota: 4, owner_quota: 1, ..it.task() }
    };
    let (first, refused) = (it.create(of(Some("a"))).await, of(Some("a")));
    assert!(it.update(Update::new(&first, None).with_transition(InputRequired, None)).await);
    assert_eq!(it.store.create_task(&refused).await.unwrap(), Created::OwnerFull);
    assert_eq!(it.store.get_task(&refused.id).await.unwrap(), None);
    for owner in [Some("b"), None, None] {
        it.create(of(owner)).await;
    }
    assert_eq!(it.store.create_task(&of(Some("c"))).await.unwrap(), Created::DeploymentFull);
    it.create(NewTask { deployment: unique(), ..of(Some("a")) }).await;
    assert!(
        it.update(Update::new(&it.get(&first).await, None).with_transition(Completed, None)).await
    );
    it.create(refused).await;
}

async fn a_claim_takes_only_what_it_asks_for_and_the_longest_due_first(it: Fixture<'_>) {
    it.create(NewTask { deployment: unique(), ..it.task() }).await;
    it.create(NewTask { tool: "another".into(), ..it.task() }).await;
    for due_in in [None, Some(HOUR)] {
        assert!(it.update(Update::new(&it.create(it.task()).await, due_in)).await);
    }
    let (later, sooner) = (it.create(it.task()).await, it.create(it.task()).await);
    assert!(it.update(Update::new(&later, Some(MOMENT))).await);
    tokio::time::sleep(2 * MOMENT).await;

    assert_eq!(it.claim(Claim { attempts: 1..5, ..it.any_task() }).await, []);
    let claimed = it.claim(Claim { limit: 1, attempts: 0..1, ..it.any_task() }).await;
    assert_eq!(claimed, [it.get(&sooner).await]);
    let TaskRecord { epoch, attempts, due, expires, updated, .. } = claimed[0];
    assert_eq!((epoch, attempts, updated), (1, 1, sooner.updated));
    assert!(due > Some(sooner.created + HOUR) && Some(expires) == due.map(|due| due + HOUR));
    assert_eq!(ids(&it.claim(it.any_task()).await), ids([&later]));
    assert_eq!(it.claim(it.any_task()).await, []);
}

async fn next_due_is_when_a_claim_would_first_get_a_task(it: Fixture<'_>) {
    let next_due = async |claim| it.store.next_due(&claim).await.unwrap();
    it.create(NewTask { deployment: unique(), ..it.task() }).await;
    it.create(NewTask { tool: "another".into(), ..it.task() }).await;
    assert!(it.update(Update::new(&it.create(it.task()).await, None)).await);
    assert_eq!(next_due(it.any_task()).await, None);

    for due_in in [5 * HOUR, 2 * HOUR, 4 * HOUR] {
        assert!(it.update(Update::new(&it.create(it.task()).await, Some(due_in))).await);
    }
    let wait = next_due(it.any_task()).await.expect("tasks are due later");
    assert!(HOUR < wait && wait <= 2 * HOUR, "{wait:?}");
    assert_eq!(next_due(Claim { attempts: 1..5, ..it.any_task() }).await, None);

    let due = it.create(it.task()).await;
    tokio::time::sleep(MOMENT).await;
    assert_eq!(next_due(it.any_task()).await, Some(Duration::ZERO));
    assert_eq!(it.get(&due).await, due);
}

async fn claims_at_once_share_no_task(it: Fixture<'_>) {
    let tasks = join_all((0..60).map(|_| it.create(it.task()))).await;
    let claims = join_all((0..12).map(|_| it.claim(Claim { limit: 7, ..it.any_task() }))).await;
    assert!(claims.iter().all(|claim| claim.len() <= 7));
    let claimed = [claims.concat(), it.claim(it.any_task()).await].concat();
    assert_eq!(claimed.len(), tasks.len());
    assert_eq!(BTreeSet::from_iter(ids(&claimed)), BTreeSet::from_iter(ids(&tasks)));
}

async fn a_lease_passes_on_and_its_old_holder_cannot_write(it: Fixture<'_>) {
    it.create(it.task()).await;
    let old = it.claim(Claim { lease: MOMENT, ..it.any_task() }).await.remove(0);
    tokio::time::sleep(2 * MOMENT).await;
    // A lease that has run out may be renewed until someone else takes it.
    assert!(it.update(Update::new(&old, Some(Duration::ZERO))).await);
    assert_eq!(it.claim(Claim { attempts: 0..1, ..it.any_task() }).await, []);
    let new = it.claim(it.any_task()).await.remove(0);
    assert_eq!((new.epoch, new.attempts), (2, 2));

    let late = Update { rows: vec![row("call", "late"), row("b", "")], ..Update::new(&old, None) };
    assert!(!it.update(late.with_transition(Completed, None)).await);
    assert_eq!(it.get(&new).await, new);
    assert_eq!(it.journal(&new).await, [row("call", "arguments")]);

    assert!(it.update(Update { attempts: Some(1), ..Update::new(&new, Some(HOUR)) }).await);
    assert_eq!(it.get(&new).await.attempts, 1);
}

async fn an_update_changes_what_it_names(it: Fixture<'_>) {
    it.create(it.task()).await;
    let held = it.claim(it.any_task()).await.remove(0);
    tokio::time::sleep(MOMENT).await;
    let rows = vec![row("a", "new"), row("call", "replaced")];
    assert!(it.update(Update { rows: rows.clone(), ..Update::new(&held, Some(5 * HOUR)) }).await);
    let renewed = it.get(&held).await;
    assert_eq!(it.journal(&held).await, rows);
    assert_eq!(renewed, TaskRecord { due: renewed.due, expires: renewed.expires, ..held.clone() });
    assert!(renewed.due > Some(held.created + 5 * HOUR));
    assert_eq!(Some(renewed.expires), renewed.due.map(|due| due + HOUR));

    assert!(it.update(Update { progress: Some("half".into()), ..Update::new(&held, None) }).await);
    let reported = it.get(&held).await;
    assert!(reported.updated > held.updated);
    assert_eq!((reported.epoch, reported.expires), (held.epoch, renewed.expires));

    assert!(
        it.update(Update::new(&held, None).with_transition(InputRequired, Some("why?".into())))
            .await
    );
    let asking = it.get(&held).await;
    assert_eq!((asking.status, asking.epoch, asking.attempts), (InputRequired, held.epoch + 1, 0));
    assert_eq!(
        (asking.progress.as_deref(), asking.detail.as_deref()),
        (Some("half"), Some("why?"))
    );
    assert_eq!(asking.due, None);

    assert!(
        it.update(Update::new(&asking, Some(Duration::ZERO)).with_transition(Working, None)).await
    );
    assert_eq!(it.claim(it.any_task()).await.remove(0).detail, None);
}

async fn of_two_transitions_from_one_epoch_one_wins(it: Fixture<'_>) {
    let task = it.create(it.task()).await;
    let racer = |name: usize| {
        let update = Update::new(&task, None).with_transition(Completed, Some(name.to_string()));
        it.update(Update { rows: vec![row(&name.to_string(), "")], ..update })
    };
    let won = join_all((0..8).map(racer)).await;
    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    let winner = won.iter().position(|won| *won).unwrap_or_default().to_string();
    assert_eq!(it.journal(&task).await, [row(&winner, ""), row("call", "arguments")]);
    assert_eq!(it.get(&task).await.detail, Some(winner));
}

async fn an_expired_task_is_gone_and_is_swept(it: Fixture<'_>) {
    let brief = NewTask { ttl: MOMENT, ..it.task() };
    let expired = it.create(brief.clone()).await;
    it.create(NewTask { ttl: MOMENT, ..it.task() }).await;
    tokio::time::sleep(2 * MOMENT).await;
    let alive = it.create(NewTask { deployment_quota: 1, ..it.task() }).await;

    assert_eq!(it.store.get_task(&expired.id).await.unwrap(), None);
    assert_eq!(it.journal(&expired).await, []);
    assert!(!it.update(Update::new(&expired, Some(HOUR))).await);
    assert_eq!(ids(&it.claim(it.any_task()).await), ids([&alive]));
    let ours = Filter { deployment: Some(it.deployment.clone()), ..Filter::default() };
    assert_eq!(ids(&it.store.list_tasks(&ours).await.unwrap()), ids([&alive]));

    let mut batches = batches_of_one_row(&it).await;
    // A store that also sweeps by itself may have come first.
    for _ in 0..2 {
        if batches < 2 {
            join_all([(); 2].map(|()| it.create(NewTask { ttl: MOMENT, ..it.task() }))).await;
            tokio::time::sleep(2 * MOMENT).await;
            batches = batches_of_one_row(&it).await;
        }
    }
    assert!(batches >= 2, "two tasks went in a batch of one row");
    assert_eq!(it.journal(&alive).await.len(), 1);
    // Its rows went with it, or they would show under its id now.
    let reborn = it.create(NewTask { ttl: HOUR, rows: Vec::new(), ..brief }).await;
    assert_eq!(it.journal(&reborn).await, []);
}

/// Sweeps until nothing is left.
async fn batches_of_one_row(it: &Fixture<'_>) -> usize {
    let mut batches = 0;
    while it.store.sweep(1).await.unwrap() > 0 {
        batches += 1;
        assert!(batches < 1000, "the sweep never ends");
    }
    batches
}

async fn a_list_is_filtered_and_newest_first(it: Fixture<'_>) {
    let old = it.create(it.task()).await;
    tokio::time::sleep(MOMENT).await;
    let new = it.create(it.task()).await;
    assert!(
        it.update(Update::new(&old, None).with_transition(Completed, Some("large".into()))).await
    );
    let list = async |status, limit| {
        let filter = Filter { deployment: Some(it.deployment.clone()), status, limit };
        it.store.list_tasks(&filter).await.unwrap()
    };
    assert_eq!(ids(&list(None, 10).await), ids([&new, &old]));
    assert_eq!(ids(&list(None, 1).await), ids([&new]));
    assert_eq!(
        list(Some(Completed), 10).await,
        [TaskRecord { detail: None, ..it.get(&old).await }]
    );
    assert_eq!(it.store.list_tasks(&Filter::default()).await.unwrap()[0], new);
}

async fn a_deployment_is_named_while_it_has_unfinished_tasks(it: Fixture<'_>) {
    let mentions = async || {
        let names = it.store.unfinished_deployments().await.unwrap();
        names.iter().filter(|name| **name == it.deployment).count()
    };
    let tasks = [it.create(it.task()).await, it.create(it.task()).await];
    assert_eq!(mentions().await, 1);
    for (task, status) in tasks.iter().zip([Completed, InputRequired]) {
        assert!(
            it.store
                .update_task(&Update::new(task, None).with_transition(status, None))
                .await
                .unwrap()
        );
    }
    assert_eq!(mentions().await, 1);
    let asking = it.store.get_task(&tasks[1].id).await.unwrap().unwrap();
    assert!(
        it.store
            .update_task(&Update::new(&asking, None).with_transition(Completed, None))
            .await
            .unwrap()
    );
    assert_eq!(mentions().await, 0);
}
