//! A call's progress and logs, which go to whichever request waits for it now.

use std::sync::Mutex;

use mcpbelt_client::protocol::{Notification, Progress};
use mcpbelt_server::Notifier;

use crate::lock;

pub(crate) struct Relay(Mutex<Current>);

struct Current {
    notifier: Option<Notifier>,
    progress: Option<Progress>,
}

impl Relay {
    pub(crate) fn new(notifier: Option<Notifier>) -> Self {
        Self(Mutex::new(Current { notifier, progress: None }))
    }

    pub(crate) fn notify(&self, notification: Notification) {
        let mut current = lock(&self.0);
        if let Notification::Progress(progress) = &notification {
            current.progress = Some(progress.clone());
        }
        if let Some(notifier) = &current.notifier {
            notifier.notify(notification);
        }
    }

    /// Another request takes over, and is told how far the call is.
    pub(crate) fn redirect(&self, notifier: Option<Notifier>) {
        let mut current = lock(&self.0);
        if let (Some(notifier), Some(progress)) = (&notifier, &current.progress) {
            notifier.notify(Notification::Progress(progress.clone()));
        }
        current.notifier = notifier;
    }

    pub(crate) fn latest(&self) -> Option<Progress> {
        lock(&self.0).progress.clone()
    }
}
