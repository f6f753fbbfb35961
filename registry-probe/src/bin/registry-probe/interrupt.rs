//! Ctrl-C, which ends the command within seconds whatever it is doing.
//!
//! A crawl that is told to stop goes on to sort what it has and to report on that, which takes time
//! with every entry. All of it is already in the journal, so nothing is lost if that is cut short.

use std::time::Duration;

use tokio::signal::ctrl_c;
use tokio::sync::oneshot;

/// How long the lower bounds are waited for. A second Ctrl-C ends the wait.
const GRACE: Duration = Duration::from_secs(3);

/// Completes at Ctrl-C. If the process still runs after the grace, `exit` is called.
pub fn watch(exit: impl FnOnce() + Send + 'static) -> impl Future<Output = ()> {
    let (stop, stopped) = oneshot::channel();
    // It needs a thread, since reading and sorting files blocks the main one. If any of this fails,
    // the signal is not caught, and ends the process.
    let _ = std::thread::Builder::new().spawn(move || {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
            return;
        };
        runtime.block_on(async {
            if ctrl_c().await.is_ok() {
                let _ = stop.send(());
                let _ = tokio::time::timeout(GRACE, ctrl_c()).await;
                exit();
            }
        });
    });
    async {
        if stopped.await.is_err() {
            std::future::pending().await
        }
    }
}
