//! The progress bar, which is drawn only if stderr is a terminal.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use mcpbelt_client::protocol::Progress;
use mcpbelt_client::{Call, Error};
use serde::de::DeserializeOwned;

use crate::output::one_line;

const SPINNER: &str = "{spinner} {elapsed} {wide_msg}";
const STEPS: u64 = 1000;

const TICK: Duration = Duration::from_millis(200);

/// Appears once a call reports progress or has taken a second, so that a quick one shows nothing.
#[derive(Clone, Default)]
pub struct Bar(Arc<Mutex<Screen>>);

#[derive(Default)]
struct Screen {
    bar: Option<ProgressBar>,
    hidden: bool,
}

impl Bar {
    /// Makes a call, and shows its progress while it lasts.
    pub async fn follow<R: DeserializeOwned + Send + 'static>(
        &self,
        call: Call<R>,
    ) -> Result<R, Error> {
        self.during(self.watch(call).into_future()).await
    }

    pub fn warn(&self, message: impl Display) {
        self.clear();
        crate::output::warn(message);
    }

    /// Has a call report to the bar. A task whose server gives no figures shows its message.
    pub fn watch<R: DeserializeOwned>(&self, call: Call<R>) -> Call<R> {
        let (bar, same_bar) = (self.clone(), self.clone());
        call.on_progress(move |progress| bar.show(progress)).on_task(move |task| {
            if let (Some(message), None) = (&task.status_message, task.progress()) {
                same_bar.draw(|bar| bar.set_message(one_line(message)));
            }
        })
    }

    /// Keeps the bar moving until `call` is done, and then takes it away.
    pub async fn during<T>(&self, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        let mut wait = Duration::from_secs(1);
        let outcome = loop {
            match tokio::time::timeout(wait, &mut call).await {
                Ok(outcome) => break outcome,
                Err(_) => self.draw(ProgressBar::tick),
            }
            wait = TICK;
        };
        self.clear();
        outcome
    }

    /// Keeps the bar off the screen for as long as `question` is on it.
    pub async fn hide_during<T>(&self, question: impl Future<Output = T>) -> T {
        self.clear();
        self.lock().hidden = true;
        let answer = question.await;
        self.lock().hidden = false;
        answer
    }

    fn lock(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn draw(&self, change: impl FnOnce(&ProgressBar)) {
        let mut screen = self.lock();
        if !screen.hidden {
            change(
                screen
                    .bar
                    .get_or_insert_with(|| ProgressBar::new(STEPS).with_style(style(SPINNER))),
            );
        }
    }

    pub fn show(&self, progress: &Progress) {
        let message = one_line(progress.message.as_deref().unwrap_or_default());
        self.draw(|bar| match progress.total.filter(|total| *total > 0.0) {
            Some(total) => {
                bar.set_style(style("{bar:30} {percent:>3}% {elapsed} {wide_msg}"));
                bar.set_position((progress.progress / total * STEPS as f64) as u64);
                bar.set_message(message);
            }
            None => bar.set_message(format!("{} {message}", progress.progress)),
        });
    }

    pub fn clear(&self) {
        if let Some(bar) = self.lock().bar.take() {
            bar.finish_and_clear();
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is a constant")
}
