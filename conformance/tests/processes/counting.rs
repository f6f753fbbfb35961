//! `conformance-server` as a replica, and the trace that its counting tasks leave.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use mcpbelt_client::{Client, Detached, Http, TaskHandle};
use mcpbelt_conformance::Replica;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::PATIENCE;

pub const SERVER: &str = env!("CARGO_BIN_EXE_conformance-server");

pub fn replica(settings: &[(&str, &str)]) -> Replica {
    Replica::start(Command::new(SERVER), settings).unwrap()
}

pub async fn client(replica: &Replica) -> Client {
    Client::connect(Http::new(replica.url())).await.unwrap()
}

pub fn sqlite_in(folder: &TempDir) -> String {
    format!("sqlite:{}", folder.path().join("tasks.sqlite").display())
}

pub struct Count {
    steps: u32,
    folder: TempDir,
}

impl Count {
    pub fn to(steps: u32) -> Self {
        Self { steps, folder: tempfile::tempdir().unwrap() }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("lines")
    }

    pub fn arguments(&self) -> Value {
        json!({"steps": self.steps, "millis": 100, "file": self.file()})
    }

    pub async fn begin(&self, client: &Client) -> TaskHandle {
        match client.call_tool("count_steps", self.arguments()).detach().await.unwrap() {
            Detached::Task(task) => task,
            Detached::Finished(result) => panic!("no task was made: {result:?}"),
        }
    }

    pub fn lines(&self) -> Vec<u32> {
        let text = std::fs::read_to_string(self.file()).unwrap_or_default();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    pub async fn reaches(&self, step: u32) {
        let start = Instant::now();
        while !self.lines().contains(&step) {
            assert!(start.elapsed() < PATIENCE, "it stopped at {:?}", self.lines());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Asserts that every step ran in its turn, and that at most `repeats` ran once more.
    #[track_caller]
    pub fn is_complete(&self, repeats: usize) {
        let (lines, mut seen) = (self.lines(), std::collections::BTreeSet::new());
        let firsts: Vec<_> = lines.iter().copied().filter(|&line| seen.insert(line)).collect();
        assert_eq!(firsts, Vec::from_iter(0..self.steps));
        assert!(lines.len() <= firsts.len() + repeats, "{lines:?}");
    }

    /// Follows the task to its result, and checks that and the trace.
    pub async fn finishes(&self, task: &TaskHandle, repeats: usize) {
        let result = task.wait().timeout(PATIENCE).await.unwrap();
        assert_eq!(result.text(), format!("Counted {} steps.", self.steps));
        self.is_complete(repeats);
    }
}
