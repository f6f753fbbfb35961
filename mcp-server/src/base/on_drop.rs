//! A future that is handed on, rather than cancelled, when it is dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

/// Polls a future in place. If it is dropped before that is done, `hand_on` gets what is left of it.
pub(crate) struct OnDrop<T, F: FnOnce(BoxFuture<'static, T>)>(Option<(BoxFuture<'static, T>, F)>);

impl<T, F: FnOnce(BoxFuture<'static, T>)> OnDrop<T, F> {
    pub(crate) fn new(future: BoxFuture<'static, T>, hand_on: F) -> Self {
        Self(Some((future, hand_on)))
    }
}

impl<T, F: FnOnce(BoxFuture<'static, T>) + Unpin> Future for OnDrop<T, F> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Taken out while it is polled, so that one that panics is not handed on.
        let (mut future, hand_on) = self.0.take().expect("a finished future is not polled again");
        let polled = future.as_mut().poll(cx);
        self.0 = polled.is_pending().then_some((future, hand_on));
        polled
    }
}

impl<T, F: FnOnce(BoxFuture<'static, T>)> Drop for OnDrop<T, F> {
    fn drop(&mut self) {
        if let Some((future, hand_on)) = self.0.take() {
            hand_on(future);
        }
    }
}
