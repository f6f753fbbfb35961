//! Scores tools by how near their vectors are to a query's, and blends that with their words' score.

use std::iter::zip;
use std::sync::{Arc, OnceLock};

use mcpbelt_core::Tool;

use super::document::Document;
use super::model::{Encoder, Model, ModelError, Vector, spawn_blocking};

/// The words' share of the final score. The rest is the meaning's.
const WORDS: f32 = 0.3;
/// The share of a tool's vector that comes from all the tools of its server, which say what a terse
/// description leaves out.
const SERVER: f32 = 0.2;
/// The centre is taken as if there were this many more tools, at the origin. A few tools say little
/// about what is usual, and a lone one would be its own centre.
const PRIOR_TOOLS: f32 = 16.0;

/// The vectors of one server's tools, once they are known.
pub(crate) type Vectors = Arc<OnceLock<Vec<Vector>>>;

pub(crate) struct Semantic {
    encoder: Arc<Encoder>,
    /// What all the tools have in common. It is taken from every vector, and leaves what differs.
    centre: Vec<f32>,
    /// By server and tool: the vector, which is shared and stays as it is, and its distance from the centre.
    servers: Vec<Vec<(Vector, f32)>>,
}

/// What the model reads of a tool. Its parameters only blur the vector.
pub(crate) fn text(tool: &(&str, &Tool)) -> String {
    let Document { server, name, title, description, .. } = Document::without_schema(tool);
    format!("{server} {name}: {}", if description.is_empty() { title } else { description })
}

impl Semantic {
    /// Runs the model on the servers that have no vectors yet. `texts` gives the [`text`] of each
    /// tool of the server at a position.
    pub async fn new(
        model: &Model,
        servers: Vec<Vectors>,
        texts: impl Fn(usize) -> Vec<String> + Send + 'static,
    ) -> Result<Self, ModelError> {
        let new = Vec::from_iter((0..servers.len()).filter(|&at| servers[at].get().is_none()));
        let read = move |at| (at, texts(at));
        let new = spawn_blocking(move |_| Ok(Vec::from_iter(new.into_iter().map(read)))).await?;
        let sizes = Vec::from_iter(new.iter().map(|(at, texts)| (*at, texts.len())));
        let (encoder, vectors) = model.embed(new.into_iter().flat_map(|it| it.1).collect()).await?;
        spawn_blocking(move |_| {
            let mut vectors = vectors.into_iter();
            for (at, size) in sizes {
                // Another index may have been quicker, with the same vectors.
                let _ = servers[at].set(vectors.by_ref().take(size).collect());
            }
            Ok(Self::of(encoder, &Vec::from_iter(servers.iter().filter_map(|it| it.get()))))
        })
        .await
    }

    fn of(encoder: Arc<Encoder>, servers: &[&Vec<Vector>]) -> Self {
        let mut centre = vec![0.0; encoder.dimensions()];
        let tools: usize = servers.iter().map(|vectors| vectors.len()).sum();
        for vector in servers.iter().copied().flatten() {
            add(&mut centre, vector, (tools as f32 + PRIOR_TOOLS).recip());
        }
        let placed = |vector: &Vector| (vector.clone(), distance(&centre, vector));
        let servers = servers.iter().map(|vectors| vectors.iter().map(placed).collect()).collect();
        Self { encoder, centre, servers }
    }

    pub fn blend(&self, query: &str, scores: &mut [f32]) {
        let query = match self.encoder.query(query) {
            Ok(query) => query,
            Err(error) => return tracing::warn!("this search goes by words alone: {error}"),
        };
        let length = distance(&self.centre, &query);
        let query = Vec::from_iter(zip(&*query, &self.centre).map(|(x, c)| (x - c) / length));
        let (of_centre, mut scores) = (dot(&query, &self.centre), scores.iter_mut());
        for tools in &self.servers {
            let cosine = |(vector, far): &(Vector, f32)| (dot(&query, vector) - of_centre) / far;
            let cosines = Vec::from_iter(tools.iter().map(cosine));
            let of_server = cosines.iter().sum::<f32>() / cosines.len() as f32;
            for (own, score) in zip(cosines, &mut scores) {
                let meaning = (1.0 - SERVER) * own + SERVER * of_server;
                *score = WORDS * *score + (1.0 - WORDS) * meaning;
            }
        }
    }
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    zip(a, b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt().max(f32::EPSILON)
}

fn add(sum: &mut [f32], vector: &[f32], factor: f32) {
    zip(sum, vector).for_each(|(sum, x)| *sum += factor * x);
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    zip(a, b).map(|(a, b)| a * b).sum()
}
