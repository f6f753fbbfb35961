//! What the server needs from its host: a clock, timers, a spawner and randomness.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// The host of a [`Server`](crate::Server). Implement it to run where Tokio does not, or to move
/// the clock in a test.
pub trait Runtime: Send + Sync + 'static {
    /// The time of day. Replicas should agree on it to within seconds.
    fn now(&self) -> SystemTime;

    /// A future that completes after `duration`.
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>>;

    /// Runs a future in the background: a task, or a step that outlives its caller.
    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>);

    /// Runs work that takes long and never waits, such as checking a large value, where it holds up no
    /// other request. By default it is run at once, in place.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    /// Fills `bytes` from a source that is fit for keys.
    fn fill_random(&self, bytes: &mut [u8]);
}

impl dyn Runtime + '_ {
    /// Gives `future` at most `limit`. One that is ready at once never costs a timer.
    pub(crate) fn within<F: Future + Unpin>(
        &self,
        limit: Duration,
        mut future: F,
    ) -> impl Future<Output = Option<F::Output>> {
        let mut timer = None;
        poll_fn(move |cx| match Pin::new(&mut future).poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => {
                timer.get_or_insert_with(|| self.sleep(limit)).as_mut().poll(cx).map(|()| None)
            }
        })
    }

    pub(crate) fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill_random(&mut bytes);
        bytes
    }

    /// `duration`, less up to a quarter at random.
    pub(crate) fn jitter(&self, duration: Duration) -> Duration {
        duration - duration / 1024 * u32::from(self.random::<1>()[0])
    }

    /// An identifier that cannot be guessed.
    pub(crate) fn random_id(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.random::<18>())
    }

    pub(crate) fn random_key(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.random::<32>())
    }

    /// Zero if `time` has passed.
    pub(crate) fn until(&self, time: SystemTime) -> Duration {
        time.duration_since(self.now()).unwrap_or_default()
    }

    pub(crate) fn since_epoch(&self) -> Duration {
        self.now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

/// The usual [`Runtime`]: Tokio, and the operating system's clock and randomness.
///
/// In a test that pauses Tokio's clock, the time of day follows that clock.
#[cfg(feature = "run")]
#[derive(Debug, Clone, Copy, Default)]
pub struct Tokio;

#[cfg(feature = "run")]
impl Runtime for Tokio {
    fn now(&self) -> SystemTime {
        paused_time_of_day().unwrap_or_else(SystemTime::now)
    }

    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        // This is called from a destructor, which may run after the runtime is gone.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(future);
        }
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(work)),
            Err(_) => work(),
        }
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the operating system provides randomness");
    }
}

/// The time of day on Tokio's clock, if a test has paused or moved that.
#[cfg(feature = "run")]
fn paused_time_of_day() -> Option<SystemTime> {
    use std::sync::LazyLock;
    use std::time::Instant;

    static ORIGIN: LazyLock<(Instant, SystemTime)> =
        LazyLock::new(|| (Instant::now(), SystemTime::now()));

    // Tokio does not say whether it is paused. Left alone, its clock is the system's monotonic one,
    // so a reading of that lies between two of Tokio's.
    let tokio_now = || tokio::time::Instant::now().into_std();
    let (before, system, after) = (tokio_now(), Instant::now(), tokio_now());
    if (before..=after).contains(&system) {
        return None;
    }
    let (instant, time) = *ORIGIN;
    let time =
        time + after.saturating_duration_since(instant) - instant.saturating_duration_since(after);
    // Whole milliseconds, as Tokio's timers have, so that a time rounds alike in every run.
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(time - Duration::from_nanos((since_epoch.subsec_nanos() % 1_000_000).into()))
}
