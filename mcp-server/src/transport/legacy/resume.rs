//! A GET with `Last-Event-ID`: the rest of a call's stream, wherever that began.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcpbelt_core::RpcError;
use mcpbelt_core::internal::legacy::{FOLLOW_TASK, TASK_RESULT};

use super::cursor::Cursor;
use super::stream::{Events, HangUp, Missed, SIGN_OF_LIFE, missed, resumed};
use super::{Session, running, tasks};
use crate::handler::{Departure, Outbox, Output, Request, write_error};

/// How often the notes are read although nobody has said that they changed.
const POLL: Duration = Duration::from_secs(1);

enum Rest {
    Reply(Option<Output>),
    Task(String),
}

impl Session {
    /// `request` has the GET's headers and its caller.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        mut request: Request,
        cursor: Cursor,
        wire: Option<&Outbox>,
        mut hang_up: HangUp,
    ) -> Option<Output> {
        let services = self.services();
        let mut events = Events { session: self, wire, cursor, is_resumable: true };
        // Some clients forget the last id when they reconnect.
        events.send(None).await;
        let _ = self.end(&resumed(&events.cursor.stream), "the client").await;
        let task = match events.cursor.task.clone() {
            Some(task) => task,
            None => {
                let lifetime = self.time_for(services.limits.listen_lifetime);
                let rest = tokio::select! {
                    _ = &mut hang_up => return None,
                    () = services.shutdown.begun() => return None,
                    () = services.runtime.sleep(lifetime) => return None,
                    rest = self.pass_on_missed(&mut events) => rest,
                };
                match rest {
                    Rest::Reply(reply) => return events.end(reply),
                    Rest::Task(task) => task,
                }
            }
        };
        request.id = events.cursor.request.clone();
        // The client may have given the call up while no replica was listening.
        for why in [Departure::Cancelled, Departure::GaveUp] {
            if self.read(&running(&request.id, why)).await.is_ok_and(|notes| !notes.is_empty()) {
                if why == Departure::Cancelled && !events.cursor.blocks {
                    self.modernize(&mut request);
                    let _ = self.cancel_task(&request, &task).await;
                }
                return events.end(None);
            }
        }
        request.method = if events.cursor.blocks { TASK_RESULT } else { FOLLOW_TASK }.into();
        (request.params, request.meta.progress_token) =
            (tasks::about(&task), events.cursor.token.clone());
        // From here on the call runs for this connection.
        (events.cursor.stream, events.cursor.task) = (services.runtime.random_id(), Some(task));
        events.send(None).await;
        self.stream_call(request, events, hang_up).await
    }

    /// Sends what the replica that runs the call leaves for its client.
    async fn pass_on_missed(&self, events: &mut Events<'_>) -> Rest {
        let (runtime, subject) = (&self.services().runtime, missed(&events.cursor.stream));
        let (registration, mut last_sign) = (self.watch(&subject), runtime.now());
        let written = |json: String| Output::Written(json.into());
        loop {
            // While the store is down, the call cannot show that it lives.
            let notes = self.read(&subject).await.inspect_err(|_| last_sign = runtime.now());
            let (mut rest, mut question) = (None, None);
            for note in notes.iter().flatten().filter_map(|note| serde_json::from_str(note).ok()) {
                match note {
                    Missed::Alive(progress) => {
                        last_sign = runtime.now();
                        if let Some((_, json)) = progress.filter(|(done, _)| events.advance(*done))
                        {
                            events.send(Some(written(json))).await;
                        }
                    }
                    Missed::Question(number, json) => question = Some((number, json)),
                    Missed::Reply(reply) => rest = Some(Rest::Reply(reply.map(written))),
                    Missed::Task(task) => rest = Some(Rest::Task(task)),
                }
            }
            if let Some(rest) = rest {
                return rest;
            }
            if let Some((number, json)) = question.filter(|(it, _)| *it > events.cursor.questions) {
                events.cursor.questions = number;
                events.send(Some(written(json))).await;
            }
            if runtime.now().duration_since(last_sign).is_ok_and(|since| since > SIGN_OF_LIFE) {
                let lost = RpcError::internal(
                    "The connection broke, and the call was lost with it or with its replica. It may \
                     have done part or all of its work.",
                );
                let mut response = Vec::new();
                write_error(&mut response, Some(events.cursor.request.clone()), lost);
                return Rest::Reply(Some(Output::Written(response)));
            }
            runtime.within(POLL, pin!(registration.changes())).await;
        }
    }
}
