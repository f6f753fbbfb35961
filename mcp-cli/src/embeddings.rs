//! `--embeddings`, which only a build with the feature of that name can honour.

use clap::Args;
use mcpbelt_client::catalog::Builder;

use crate::failure::Failure;

#[derive(Args)]
pub struct Embeddings {
    /// Also search by meaning, with a sentence model from Hugging Face or a folder, such as
    /// sentence-transformers/all-MiniLM-L6-v2. It needs a build with the feature `embeddings`
    #[arg(long = "embeddings", value_name = "MODEL")]
    model: Option<String>,
}

impl Embeddings {
    /// What adds the model to a catalog, if one is named.
    pub fn configure(&self) -> Result<impl Fn(Builder) -> Builder, Failure> {
        if self.model.is_some() && !cfg!(feature = "embeddings") {
            return Err(Failure::usage(
                "--embeddings needs a build with a tensor library. Install the command again with \
                 `--features embeddings`.",
            ));
        }
        Ok(|catalog| match &self.model {
            #[cfg(feature = "embeddings")]
            Some(name) => with_model(catalog, name),
            _ => catalog,
        })
    }
}

#[cfg(feature = "embeddings")]
fn with_model(catalog: Builder, name: &str) -> Builder {
    use mcpbelt_client::config::Variables;
    use mcpbelt_client::protocol::Progress;
    use mcpbelt_client::search::{Model, Stage};

    let bar = crate::progress::Bar::default();
    let mut model = Model::new(name).on_progress(move |stage, done, total| {
        let message = match stage {
            Stage::Downloading => {
                format!("Downloading the model ({})", indicatif::HumanBytes(total))
            }
            _ => format!("Embedding {total} tools"),
        };
        bar.show(&Progress::new(0, done as f64).total(total as f64).message(message));
        if done >= total {
            bar.clear();
        }
    });
    if let Some(cache) = Variables::from_env().own_cache() {
        model = model.cache_in(cache.join("vectors"));
    }
    catalog.embeddings(model)
}
