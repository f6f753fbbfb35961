//! What has expired goes in batches, and a store that can keep nothing says so.

use std::time::Duration;

use mcpbelt_conformance::Postgres;
use mcpbelt_server::store::{self, Created, NewTask, Put, Row, Store};
use serde_json::json;

use crate::counting::{Count, SERVER, client, replica, sqlite_in};
use crate::process::*;

fn task(id: impl ToString, ttl: Duration, rows: usize) -> NewTask {
    let row = |step| Row { key: format!("{step:043}"), value: "x".repeat(100) };
    NewTask {
        id: id.to_string(),
        deployment: "old".into(),
        tool: "t".into(),
        owner: None,
        ttl,
        rows: (0..rows).map(row).collect(),
        deployment_quota: 1000,
        owner_quota: 1000,
    }
}

/// Tasks that expire as soon as all have been made.
async fn seed(store: &dyn Store, tasks: usize, rows: usize) {
    for id in 0..tasks {
        store.create_task(&task(id, Duration::from_millis(1), rows)).await.unwrap();
    }
    tokio::time::sleep(Duration::from_millis(5)).await;
}

fn drain(address: &str) {
    let mut drain =
        Process::start(SERVER, &[], &[("MCPBELT_STORE", address), ("MCPBELT_ROLE", "drain")]);
    let log = read_all(drain.child.stderr.take().unwrap());
    assert!(drain.exit_status().success(), "{log}");
}

#[tokio::test]
async fn a_long_journal_goes_in_batches_and_the_sqlite_file_shrinks() {
    let folder = tempfile::tempdir().unwrap();
    let store = store::open(&sqlite_in(&folder)).await.unwrap();
    store.create_task(&task("alive", Duration::from_hours(1), 3)).await.unwrap();
    for page in 0..100 {
        let (namespace, ttl) = (page.to_string(), Duration::from_secs(2));
        store
            .put(&Put { namespace, key: String::new(), value: "x".repeat(60_000), ttl })
            .await
            .unwrap();
    }
    seed(&*store, 2, 10_000).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let size = || folder.path().join("tasks.sqlite").metadata().unwrap().len();
    assert!(size() > 8 << 20);

    let mut batches = 0;
    while store.sweep(1000).await.unwrap() > 0 {
        batches += 1;
    }
    assert!(batches >= 20, "{batches}");
    assert!(size() < 2 << 20, "{} bytes", size());
    assert_eq!(store.read_journal("alive").await.unwrap().len(), 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn postgres_sweeps_fifty_tasks_of_forty_thousand_steps_and_the_small_ones_behind_them() {
    let postgres = Postgres::new().unwrap();
    let address = postgres.database().unwrap();
    seed(&*store::open(&address).await.unwrap(), 250, 2).await;
    let steps = "SET session_replication_role = replica; INSERT INTO mcpbelt_journal \
                 SELECT task::text, md5(step::text), 'x' FROM generate_series(0, 49) task, generate_series(1, 40000) step";
    postgres.execute(&address, steps).unwrap();
    drain(&address);
    let left =
        "SELECT (SELECT count(*) FROM mcpbelt_tasks) + (SELECT count(*) FROM mcpbelt_journal)";
    assert_eq!(postgres.execute(&address, left).unwrap(), "0\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "mounts a small disk, which needs `unshare` and user namespaces"]
async fn a_sweep_frees_a_disk_that_is_nearly_full() {
    let (seeded, disk) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    seed(&*store::open(&sqlite_in(&seeded)).await.unwrap(), 20, 4_000).await;
    let file = seeded.path().join("tasks.sqlite");
    // The write-ahead log is moved into the file when its last connection has closed.
    eventually(|| (seeded.path().read_dir().unwrap().count() == 1).then_some(()));
    let size = file.metadata().unwrap().len();
    assert!(size > 15 << 20, "{size}");

    for room in [13 << 20, 512 << 10] {
        let script = r#"mount -t tmpfs -o size="$3" none "$1" && cp "$2" "$1" && "$0" && stat -c %s "$1"/*.sqlite"#;
        let mut drain = std::process::Command::new("unshare");
        drain.args(["--map-root-user", "--mount", "/bin/sh", "-c", script, SERVER]);
        drain.arg(disk.path()).arg(&file).arg((size + room).to_string());
        drain
            .env("HOME", seeded.path())
            .env("MCPBELT_STORE", sqlite_in(&disk))
            .env("MCPBELT_ROLE", "drain");
        let output = drain.output().unwrap();
        let left = String::from_utf8_lossy(&output.stdout).trim().parse::<u64>();
        assert!(left.is_ok_and(|left| left < 2 << 20), "{output:?}");
    }
}

async fn quotas_hold_although_they_are_not_always_counted(address: &str) {
    let store = store::open(address).await.unwrap();
    let create = async |id: usize, owner: usize| {
        let owned = task(id, Duration::from_hours(1), 0);
        let new = NewTask {
            owner: Some(owner.to_string()),
            deployment_quota: 300,
            owner_quota: 120,
            ..owned
        };
        store.create_task(&new).await.unwrap()
    };
    for id in 0..300 {
        assert!(matches!(create(id, id / 120).await, Created::Task(_)));
        if id == 119 {
            assert_eq!(create(1000, 0).await, Created::OwnerFull);
        }
    }
    assert_eq!(create(1001, 2).await, Created::DeploymentFull);
}

#[tokio::test]
async fn sqlites_quotas_are_exact_in_one_process() {
    quotas_hold_although_they_are_not_always_counted(&sqlite_in(&tempfile::tempdir().unwrap()))
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs"]
async fn postgres_quotas_are_exact_in_one_process() {
    quotas_hold_although_they_are_not_always_counted(&Postgres::new().unwrap().database().unwrap())
        .await;
}

#[tokio::test]
async fn no_task_is_acknowledged_once_a_file_of_the_store_is_deleted() {
    for name in ["tasks.sqlite", "tasks.sqlite-wal"] {
        let folder = tempfile::tempdir().unwrap();
        let server = replica(&[("MCPBELT_STORE", &sqlite_in(&folder)), ("RUST_LOG", "off")]);
        let (client, count) = (client(&server).await, Count::to(1));
        count.finishes(&count.begin(&client).await, 0).await;
        std::fs::remove_file(folder.path().join(name)).unwrap();
        let error = client.call_tool("count_steps", count.arguments()).detach().await.unwrap_err();
        assert!(error.to_string().contains("store cannot be used"), "{name}: {error}");
        assert_eq!(
            client.call_tool("greet", json!({"name": "Ada"})).await.unwrap().text(),
            "Hello, Ada!"
        );
    }
}
