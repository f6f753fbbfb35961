//! Where results go: the terminal, and the files that are named.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use mcpbelt_client::protocol::escape_control_chars;
use registry_probe::{Error, Snapshot};
use serde::Serialize;

/// The files that a command reads or has written, none of which it may overwrite.
pub struct Outputs(Vec<PathBuf>);

impl Outputs {
    pub fn beside<'p>(snapshots: impl IntoIterator<Item = &'p PathBuf>) -> Self {
        let names = || Snapshot::FILES.iter().chain(&[Snapshot::DOWNLOADS, Snapshot::ENDPOINTS]);
        Self(
            snapshots
                .into_iter()
                .flat_map(|folder| names().map(|name| folder.join(name)))
                .collect(),
        )
    }

    pub fn sparing(mut self, file: PathBuf) -> Self {
        self.0.push(file);
        self
    }

    pub fn create(&mut self, path: &Path) -> Result<File, Error> {
        let is_this = |other: &PathBuf| other.canonicalize().ok() == path.canonicalize().ok();
        if path.is_file() && self.0.iter().any(is_this) {
            return Err(Error::Invalid(format!(
                "{} is part of the snapshot, or is named twice",
                path.display()
            )));
        }
        self.0.push(path.into());
        File::create(path).map_err(|cause| Error::File { path: path.into(), cause })
    }

    pub fn save(
        &mut self,
        path: Option<PathBuf>,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), Error> {
        let Some(path) = path else { return Ok(()) };
        write(&mut self.create(&path)?).map_err(|cause| Error::File { path, cause })
    }
}

pub fn print(json: bool, data: &impl Serialize, text: &impl Display) -> Result<(), Error> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let written = if json {
        serde_json::to_writer_pretty(&mut stdout, data)
            .map_err(Into::into)
            .and_then(|()| writeln!(stdout))
    } else {
        write!(stdout, "{text}")
    };
    match written.and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::File { path: "the output".into(), cause })
        }
        _ => Ok(()),
    }
}

pub fn warn(message: &impl Display) {
    let _ =
        writeln!(io::stderr(), "registry-probe: {}", escape_control_chars(&message.to_string()));
}
