//! The progress bar, which is drawn only if stderr is a terminal.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use mcpbelt_client::protocol::Progress;
use mcpbelt_client::{Call, Error};
use serde::de::DeserializeOwned;

use crate::output::inert;

const STEPS: f64 = 1000.0;

/// Appears with the first report, so that a quick call shows nothing.
#[derive(Clone, Default)]
pub struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    /// Makes a call, and shows its progress while it lasts.
    pub async fn follow<R: DeserializeOwned + Send + 'static>(
        &self,
        call: Call<R>,
    ) -> Result<R, Error> {
        let bar = self.clone();
        let outcome = call.on_progress(move |progress| bar.show(progress)).await;
        self.clear();
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self, progress: &Progress) {
        let mut bar = self.lock();
        let bar = bar.get_or_insert_with(|| ProgressBar::new(STEPS as u64));
        let message = inert(progress.message.as_deref().unwrap_or_default()).replace('\n', " ");
        let share =
            progress.total.filter(|total| *total > 0.0).map(|total| progress.progress / total);
        let (template, message) = match share {
            Some(_) => ("{bar:30} {percent:>3}% {elapsed} {wide_msg}", message),
            None => ("{spinner} {elapsed} {wide_msg}", format!("{} {message}", progress.progress)),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is a constant"));
        bar.set_position((share.unwrap_or(0.0) * STEPS) as u64);
        bar.set_message(message);
    }

    pub fn clear(&self) {
        self.lock().take().iter().for_each(ProgressBar::finish_and_clear);
    }
}
