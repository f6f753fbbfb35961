//! What the soak kills: three replicas on one store.

use std::any::Any;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use mcpbelt_conformance::{OPENED, Replica, Worker, Workerd, objects_at};
use mcpbelt_server::store::{self, Store};
use tokio::time::{Sleep, sleep_until};

use super::STEP_MILLIS;
use crate::stores::Stores;

/// A short wait, so that a call goes through many requests.
const TASK_WAIT: (&str, &str) = ("MCPBELT_TASK_WAIT", "5s");

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum StoreKind {
    Sqlite,
    Postgres,
    /// On moto
    #[cfg(feature = "dynamodb")]
    Dynamodb,
    /// On workerd
    DurableObjects,
}

impl StoreKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            #[cfg(feature = "dynamodb")]
            Self::Dynamodb => "DynamoDB",
            Self::DurableObjects => "Durable Objects",
        }
    }
}

pub enum Servers {
    Processes(Box<[Replica; 3]>),
    /// Three isolates and the objects are one process, so each kill takes all.
    Workerd(Box<Workerd>),
}

pub struct Deployment {
    pub servers: Servers,
    pub store: Arc<dyn Store>,
    _database: Box<dyn Any>,
}

impl Deployment {
    pub async fn start(kind: StoreKind, program: &Path, settings: &[(&str, &str)]) -> Result<Self> {
        let settings = [&[TASK_WAIT], settings].concat();
        let three_on = |address: &str, more: &[(&str, &str)]| {
            let settings = [&[("MCPBELT_STORE", address)], &settings[..], more].concat();
            let start = || Replica::start(Command::new(program), &settings);
            anyhow::Ok(Servers::Processes(Box::new([start()?, start()?, start()?])))
        };
        let (servers, store, database): (_, _, Box<dyn Any>) = match kind {
            StoreKind::Sqlite | StoreKind::Postgres => {
                let stores = Stores::new()?;
                let is_sqlite = matches!(kind, StoreKind::Sqlite);
                let address = if is_sqlite { stores.sqlite() } else { stores.postgres()? };
                (three_on(&address, &[])?, store::open(&address).await?, Box::new(stores))
            }
            #[cfg(feature = "dynamodb")]
            StoreKind::Dynamodb => {
                let (aws, address) = (mcpbelt_conformance::Aws::start()?, "dynamodb://soak");
                (three_on(address, &aws.variables())?, aws.open(address).await?, Box::new(aws))
            }
            StoreKind::DurableObjects => {
                let worker = Worker::new("fixtures", &settings);
                let workerd = Worker { main: OPENED, isolates: 3, ..worker }.start()?;
                let store = Arc::new(objects_at(workerd.ports()[0]));
                (Servers::Workerd(Box::new(workerd)), store, Box::new(()))
            }
        };
        Ok(Self { servers, store, _database: database })
    }

    pub fn ports(&self) -> [u16; 3] {
        match &self.servers {
            Servers::Processes(replicas) => replicas.each_ref().map(Replica::port),
            Servers::Workerd(workerd) => [0, 1, 2].map(|isolate| workerd.ports()[isolate]),
        }
    }

    /// Kills a process, and starts it again.
    pub fn kill(&mut self) -> Result<()> {
        match &mut self.servers {
            Servers::Processes(replicas) => replicas[fastrand::usize(..3)].restart(),
            Servers::Workerd(workerd) => workerd.restart(),
        }
    }

    /// Where a kill takes every lease, nothing runs until those have run out.
    fn kill_period(&self) -> Duration {
        Duration::from_secs(if matches!(self.servers, Servers::Workerd(_)) { 13 } else { 2 })
    }

    /// They do not slip by the time that reading every journal takes, or the tasks would end first.
    /// Each is up to a second early. A lease lasts a whole number of periods, so on the beat a kill
    /// would follow every takeover within one step.
    pub fn kill_times(&self) -> impl Iterator<Item = Sleep> + use<> {
        let (start, period) = (Instant::now(), self.kill_period());
        let early = || Duration::from_millis(fastrand::u64(..1000));
        (1..).map(move |count| sleep_until((start + period * count - early()).into()))
    }

    /// How many steps a task needs for the last kill still to find it running.
    pub fn steps_for(&self, kills: u32) -> u32 {
        let per_second = 1000 / STEP_MILLIS;
        match self.servers {
            Servers::Processes(_) => per_second * kills,
            Servers::Workerd(_) => per_second * (13 + 5 * kills),
        }
    }
}
