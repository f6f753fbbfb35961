//! The one thread that parses large messages. An allocator keeps freed memory for the thread that
//! took it, so trees that were built now on one thread and now on another would add up.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use bytes::Bytes;
use mcpbelt_core::{Message, Rejection};

type Job = (Bytes, Sender<Result<Message, Rejection>>);

static JOBS: LazyLock<Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = channel::<Job>();
    let work = move || jobs.iter().for_each(|(text, done)| _ = done.send(Message::parse(&text)));
    // Where there are no threads, every job is dropped unanswered.
    let _ = std::thread::Builder::new().name("mcpbelt-parser".into()).spawn(work);
    sender
});

/// Blocks until the message has had its turn.
pub(super) fn parse_large(text: &Bytes) -> Result<Message, Rejection> {
    let (done, parsed) = channel();
    let _ = JOBS.send((text.clone(), done));
    parsed.recv().unwrap_or_else(|_| Message::parse(text))
}
