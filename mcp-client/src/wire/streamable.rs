//! Streamable HTTP: each request is a POST, whose reply is one message or a stream of them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use http::{HeaderMap, Method};
use mcpbelt_core::{Request, headers};

use super::{Carrier, Endpoint, Incoming, Listener, Wire, encode, events};
use crate::Error;
use crate::unparsed::Place;

/// Room for all that a request has by the time it is sent, so that its map never grows.
const USUAL_HEADERS: usize = 12;

impl Wire for Endpoint {
    fn send(&self, request: &Request, more: &HeaderMap) -> Incoming {
        let (mut all, id) = (HeaderMap::with_capacity(USUAL_HEADERS), request.id.clone());
        headers::write(request, &mut all);
        all.extend(more.clone());
        let reply = self.request(Method::POST, None, all, encode(request));
        let place = Place::of(&request.method);
        let messages = reply.and_then(async move |reply| {
            if !reply.is_stream() {
                return Ok(stream::iter([reply.into_message(Some(&id), place).await]).boxed());
            }
            let intake = reply.intake.clone();
            let each = move |event| {
                let (id, intake) = (id.clone(), intake.clone());
                async move { Ok(stream::iter(events::messages(event, &id, &intake, place).await)) }
            };
            Ok(reply.events().and_then(each).try_flatten().boxed())
        });
        messages.try_flatten_stream().boxed()
    }

    fn carrier(&self, _: Arc<dyn Listener>) -> Result<Carrier<'_>, Error> {
        Ok(Carrier::Http(self))
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(self)
    }

    fn user_wait_time(&self) -> Duration {
        self.login.as_ref().map_or(Duration::ZERO, |login| login.user_wait_time())
    }

    fn token(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(async { self.login.as_ref()?.token_digest().await })
    }
}
