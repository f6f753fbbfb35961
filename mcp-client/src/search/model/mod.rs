//! Sentence models: finding one, loading it once, and running it only on texts that are new.

mod bert;
mod cache;
mod encoder;
mod error;
mod hub;
mod settings;
mod source;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell, oneshot};

use self::cache::{Cache, Key};
pub(super) use self::encoder::Encoder;
pub use self::error::ModelError;
use self::hub::Hub;
use self::settings::Settings;
use self::source::Source;

/// A text's meaning, of length 1.
pub(crate) type Vector = Arc<[f32]>;

type Report = dyn Fn(Stage, u64, u64) + Send + Sync;

/// How many texts run together. Between batches, progress is reported and the work can stop.
const BATCH: usize = 16;

/// A sentence model, for [`Index::with_model`](super::Index::with_model).
///
/// Nothing is read or fetched until then. The model is loaded once for all clones of this handle,
/// and a load that failed is tried again the next time.
#[derive(Clone)]
pub struct Model {
    name: String,
    mirror: Option<Hub>,
    cache_in: Option<PathBuf>,
    report: Arc<Report>,
    loaded: Arc<OnceCell<Loaded>>,
}

/// What a [`Model`] is busy with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Fetching the weights, counted in bytes.
    Downloading,
    /// Computing vectors, counted in tools that had none.
    Embedding,
}

struct Loaded {
    encoder: Arc<Encoder>,
    /// Held while embedding, so that two callers never compute the same vectors.
    cache: Arc<Mutex<Cache>>,
}

impl Model {
    /// The model in this folder or, if there is no such folder, of this name on Hugging Face.
    pub fn new(name_or_folder: impl Into<String>) -> Self {
        Self {
            name: name_or_folder.into(),
            mirror: None,
            cache_in: None,
            report: Arc::new(|_, _, _| {}),
            loaded: Arc::default(),
        }
    }

    /// Keeps the tools' vectors in this folder as well as in memory. Processes may share it.
    #[must_use]
    pub fn cache_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_in: Some(folder.into()), ..self }
    }

    /// Downloads from this mirror of Hugging Face into this folder, and ignores the `HF_*` variables.
    #[must_use]
    pub fn mirror(self, url: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        Self { mirror: Some(Hub::new(url.into(), folder.into())), loaded: Arc::default(), ..self }
    }

    /// Reports how much of a stage is done, and its total. A stage with nothing to do is not reported.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Stage, u64, u64) + Send + Sync + 'static) -> Self {
        Self { report: Arc::new(report), ..self }
    }

    /// A vector for each text, and the encoder that queries need to be compared with them.
    pub(super) async fn embed(
        &self,
        texts: Vec<String>,
    ) -> Result<(Arc<Encoder>, Vec<Vector>), ModelError> {
        let Loaded { encoder, cache } = self.loaded.get_or_try_init(|| self.load()).await?;
        let (model, encoder, mut cache) =
            (self.clone(), encoder.clone(), cache.clone().lock_owned().await);
        spawn_blocking(move |is_abandoned| {
            let folder = model.cache_in.as_deref();
            let keys: Vec<_> = texts.iter().map(|text| cache::key(text)).collect();
            let mut vectors = cache.get(&keys, folder);
            let cached = vectors.len();

            let mut seen: HashSet<_> = vectors.keys().copied().collect();
            let all = keys.iter().copied().zip(texts.iter().map(String::as_str));
            let missing: Vec<_> = all.filter(|(key, _)| seen.insert(*key)).collect();
            let outcome = model.compute(&encoder, &missing, &mut vectors, is_abandoned);
            if vectors.len() > cached {
                cache.put(&vectors, vectors.len() - cached, folder);
            }
            outcome.map(|()| (encoder, keys.iter().map(|key| vectors[key].clone()).collect()))
        })
        .await
    }

    async fn load(&self) -> Result<Loaded, ModelError> {
        let source = Source::find(&self.name, self.mirror.clone()).await?;
        // These come first, so that no weights are fetched for a model that cannot be run.
        let settings = Settings::read(&source).await?;
        let tokenizer = source.require("tokenizer.json", &|_, _| {}).await?;
        let report = |done, total| (self.report)(Stage::Downloading, done, total);
        let weights = source.require("model.safetensors", &report).await?;
        spawn_blocking(move |_| {
            let encoder = Encoder::load(settings, &tokenizer, &weights)?;
            let cache = Cache::new(encoder.digest(), encoder.dimensions());
            Ok(Loaded { encoder: Arc::new(encoder), cache: Arc::new(Mutex::new(cache)) })
        })
        .await
    }

    /// Adds to `vectors` as it goes, so that a failure loses nothing that was done.
    fn compute(
        &self,
        encoder: &Encoder,
        texts: &[(Key, &str)],
        vectors: &mut HashMap<Key, Vector>,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), ModelError> {
        let report = |done: usize| (self.report)(Stage::Embedding, done as u64, texts.len() as u64);
        for (number, batch) in texts.chunks(BATCH).enumerate() {
            if is_abandoned() {
                return Err(ModelError::run("nobody waits for it"));
            }
            report(number * BATCH);
            let computed = encoder.documents(batch.iter().map(|&(_, text)| text))?;
            vectors.extend(batch.iter().map(|&(key, _)| key).zip(computed));
        }
        if !texts.is_empty() {
            report(texts.len());
        }
        Ok(())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Runs `work` on a blocking thread. Its argument tells whether this future has been dropped.
pub(super) async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T, ModelError> + Send + 'static,
) -> Result<T, ModelError> {
    let (abandoned, _waiting) = oneshot::channel::<()>();
    let thread = tokio::task::spawn_blocking(move || work(&|| abandoned.is_closed()));
    thread.await.map_err(ModelError::run)?
}
