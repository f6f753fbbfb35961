//! Finds the tools that fit a request, among thousands.
//!
//! ```
//! use mcpbelt_client::protocol::{JsonObject, Tool};
//! use mcpbelt_client::search::Index;
//!
//! let tool = |name| Tool::new(name, JsonObject::new());
//! let (read, open) = (tool("read_file"), tool("createIssue").description("Report a bug"));
//! let index = Index::new(&[("disk", &read), ("github", &open)]);
//! assert_eq!(index.search("reporting bugs on GitHub", 5, |_| true), [1]);
//! ```
//!
//! With the feature `embeddings`, `Index::with_model` also searches by meaning.

mod document;
mod lexical;
#[cfg(feature = "embeddings")]
mod model;
mod names;
mod ranking;
mod segment;
#[cfg(feature = "embeddings")]
mod semantic;
mod vocabulary;
mod words;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mcpbelt_core::Tool;

pub(crate) use self::lexical::Lexical;
#[cfg(feature = "embeddings")]
pub use self::model::{Model, ModelError, Stage};
pub(crate) use self::ranking::{Ranking, clip_query};
pub(crate) use self::segment::Segment;
#[cfg(feature = "embeddings")]
pub(crate) use self::semantic::{Semantic, Vectors, text};

/// Tools, ready to be searched. When they change, build another, or use a
/// [`Catalog`](crate::catalog::Catalog), which indexes only the server that has changed.
pub struct Index {
    lexical: Lexical,
    #[cfg(feature = "embeddings")]
    semantic: Option<Semantic>,
    /// Where each tool was given. The index has them by server.
    positions: Vec<usize>,
}

impl Index {
    /// Indexes the words of each tool, which comes with the name of its server.
    pub fn new(tools: &[(&str, &Tool)]) -> Self {
        let (servers, mut lexical) = (by_server(tools), Lexical::default());
        let segment = |own: &Vec<usize>| {
            Arc::new(Segment::new(&Vec::from_iter(own.iter().map(|&at| tools[at]))))
        };
        lexical.set(&Vec::from_iter(servers.iter().map(segment)));
        Self {
            lexical,
            #[cfg(feature = "embeddings")]
            semantic: None,
            positions: servers.concat(),
        }
    }

    /// Indexes the tools' words and their meaning, downloading and loading the model if need be.
    ///
    /// The work runs on Tokio's blocking threads. It stops soon after the future is dropped, and the
    /// vectors that it has by then are kept for the next call.
    #[cfg(feature = "embeddings")]
    pub async fn with_model(tools: &[(&str, &Tool)], model: &Model) -> Result<Self, ModelError> {
        let texts = |own: &Vec<usize>| Vec::from_iter(own.iter().map(|&at| text(&tools[at])));
        let texts = Vec::from_iter(by_server(tools).iter().map(texts));
        let unknown = texts.iter().map(|_| Vectors::default()).collect();
        let semantic = Some(Semantic::new(model, unknown, move |at| texts[at].clone()).await?);
        let owned = Vec::from_iter(tools.iter().map(|&(it, tool)| (it.to_owned(), tool.clone())));
        model::spawn_blocking(move |_| {
            let tools = Vec::from_iter(owned.iter().map(|(server, tool)| (server.as_str(), tool)));
            Ok(Self { semantic, ..Self::new(&tools) })
        })
        .await
    }

    /// The positions in `tools` of those that fit, best first, with ties in the order of position.
    ///
    /// Only tools that `filter` lets through count, and it is asked about no more than are needed.
    /// With a model this runs the model on the query, which blocks for some milliseconds.
    pub fn search(&self, query: &str, limit: usize, filter: impl Fn(usize) -> bool) -> Vec<usize> {
        #[cfg(feature = "embeddings")]
        let blend = |query: &str, scores: &mut [f32]| {
            if let Some(semantic) = &self.semantic {
                semantic.blend(query, scores);
            }
        };
        #[cfg(not(feature = "embeddings"))]
        let blend = |_: &str, _: &mut [f32]| {};
        let ranking = Ranking::new(&self.lexical, query, blend, |tool| self.positions[tool]);
        ranking.filter(|&tool| filter(tool)).take(limit).collect()
    }
}

/// The positions of each server's tools.
fn by_server(tools: &[(&str, &Tool)]) -> Vec<Vec<usize>> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for (at, (server, _)) in tools.iter().enumerate() {
        servers.entry(server).or_default().push(at);
    }
    servers.into_values().collect()
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").finish_non_exhaustive()
    }
}
