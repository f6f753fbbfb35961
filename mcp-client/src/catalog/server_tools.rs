//! One server's tools and skills, with what is worked out from them alone. That lasts until the
//! server changes, whatever the others do.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::entry::{Entry, pairs};
use crate::search::Segment;

pub(super) struct ServerTools {
    /// The skills come last.
    pub(super) entries: Vec<Arc<Entry>>,
    tools: usize,
    /// Those with a slash in their own names, which may be another server's names too.
    pub(super) with_slashes: Vec<Arc<Entry>>,
    by_flat_name: HashMap<String, usize>,
    segment: OnceLock<Arc<Segment>>,
    #[cfg(feature = "embeddings")]
    pub(super) vectors: crate::search::Vectors,
}

impl ServerTools {
    pub(super) fn new(entries: Vec<Arc<Entry>>) -> Self {
        Self {
            tools: entries.partition_point(|entry| entry.skill().is_none()),
            with_slashes: entries
                .iter()
                .filter(|it| it.tool().name.contains('/'))
                .cloned()
                .collect(),
            by_flat_name: entries.iter().map(|entry| entry.flat_name()).zip(0..).collect(),
            entries,
            segment: OnceLock::new(),
            #[cfg(feature = "embeddings")]
            vectors: Default::default(),
        }
    }

    pub(super) fn skills(&self) -> &[Arc<Entry>] {
        &self.entries[self.tools..]
    }

    pub(super) fn by_flat_name(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_flat_name.get(name).map(|&at| &self.entries[at])
    }

    /// The first call blocks while it indexes their words.
    pub(super) fn segment(&self) -> Arc<Segment> {
        self.segment.get_or_init(|| Arc::new(Segment::new(&pairs(&self.entries)))).clone()
    }
}

impl fmt::Debug for ServerTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTools").finish_non_exhaustive()
    }
}
