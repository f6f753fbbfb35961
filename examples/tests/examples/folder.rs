//! A folder of logs, with the log server on it.

use std::io::Write;
use std::path::PathBuf;

use flate2::write::GzEncoder;
use mcpbelt_client::{Builder, Client, InMemory};
use serde_json::Value;

pub struct Logs(tempfile::TempDir);

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

impl Logs {
    pub fn new(files: &[(&str, &[u8])]) -> Self {
        let logs = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(logs.path("")).unwrap();
        for (name, bytes) in files {
            std::fs::create_dir_all(logs.path(name).parent().unwrap()).unwrap();
            std::fs::write(logs.path(name), bytes).unwrap();
        }
        logs
    }

    /// The served folder has a parent of its own, so `../name` is outside it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("logs").join(name)
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.path("").read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub async fn client(&self, builder: Builder) -> Client {
        let server = mcpbelt_examples::logs::server(self.path("")).unwrap();
        let server = server.store_at("sqlite::memory:").unwrap();
        server.check().unwrap();
        builder.connect(InMemory::new(server.into_service())).await.unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        let client = self.client(Client::builder()).await;
        client.call_tool(tool, arguments).structured().await.map_err(|error| error.to_string())
    }
}
