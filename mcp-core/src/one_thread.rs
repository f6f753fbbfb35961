//! The one thread on which a process parses its large messages.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{LazyLock, mpsc};

/// Blocks until `work` has run, always on the same thread. The allocator keeps what a thread has freed
/// for that thread, so each that had parsed a large message would hold on to as much.
pub fn on_one_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        let thread = std::thread::Builder::new().name("mcpbelt-parse".into());
        let _ = thread.spawn(move || jobs.into_iter().for_each(|job| job()));
        sender
    });
    let (done, output) = mpsc::channel();
    let job = Box::new(move || _ = done.send(catch_unwind(AssertUnwindSafe(work))));
    // The thread could not be started.
    if let Err(mpsc::SendError(job)) = JOBS.send(job) {
        job();
    }
    output.recv().expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic))
}
