//! Showing the user what passes between a client and its server.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

/// What has just passed between a client and its server, byte for byte.
/// [`Builder::on_traffic`](crate::Builder::on_traffic) is given it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Traffic<'t> {
    /// A message to the server.
    #[non_exhaustive]
    Sent {
        /// Its text.
        message: &'t [u8],
        /// Over HTTP, its headers, without cookies or a login's token. Your own are marked sensitive.
        headers: Option<&'t HeaderMap>,
    },
    /// What came where a message should be. It has not been parsed or mended, and may be anything.
    #[non_exhaustive]
    Received {
        /// A line, a body, or an event's data.
        message: &'t [u8],
        /// Over HTTP, the status of its response.
        status: Option<StatusCode>,
    },
    /// A line that a child process has written to stderr.
    Stderr(&'t [u8]),
}

type Observer = dyn Fn(Traffic) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Tap(pub(crate) Option<Arc<Observer>>);

impl Tap {
    pub(crate) fn show(&self, traffic: Traffic) {
        if let Some(observe) = &self.0 {
            observe(traffic);
        }
    }
}
