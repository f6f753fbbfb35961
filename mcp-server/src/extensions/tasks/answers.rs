//! Taking the answers to a task's questions.

use std::time::Duration;

use mcpbelt_core::internal::Validator;
use mcpbelt_core::{
    ElicitAction, ElicitParams, ElicitResult, InputRequest, JsonObject, RpcError, TaskStatus,
    excerpt, from_value,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::format::{Detail, Reader, Writer};
use crate::base::Services;
use crate::replay::Kind;
use crate::store::{Row, TaskRecord, Update};

/// The update that records the answers to open questions, if there are any. The rest are ignored.
/// With the last answer, the task falls due.
pub(super) fn accept(
    services: &Services,
    task: &TaskRecord,
    responses: &JsonObject,
) -> Result<Option<Update>, RpcError> {
    let Some(Detail::Questions(mut open)) = Reader::new(services, &task.id).detail(task)? else {
        return Ok(None);
    };
    let (writer, mut rows) = (Writer::new(services, &task.id), Vec::new());
    for (key, answer) in responses {
        let Some(question) = open.remove(key) else { continue };
        // An answer that is stored is final, so one that the handler could not use is refused now.
        check(&question, answer).map_err(|problem| {
            RpcError::invalid_params(format!(
                "The answer to `{key}` is invalid: {problem}. No answer was taken; correct it, \
                 and send them again."
            ))
        })?;
        rows.push(writer.entry((Kind::Answer, key.clone(), answer.clone())));
    }
    let update = if open.is_empty() {
        Update::new(task, Some(Duration::ZERO)).with_transition(TaskStatus::Working, None)
    } else {
        let open = writer.detail(&Detail::Questions(open));
        Update::new(task, None).with_transition(TaskStatus::InputRequired, Some(open))
    };
    Ok((!rows.is_empty()).then_some(Update { rows, ..update }))
}

/// Refuses answers that differ from those which the task has taken under the same keys.
pub(super) fn check_repeated(
    services: &Services,
    id: &str,
    rows: &[Row],
    responses: &JsonObject,
) -> Result<(), RpcError> {
    let reader = Reader::new(services, id);
    for (key, answer) in responses {
        if reader.entry(rows, Kind::Answer, key)?.is_some_and(|first| first != *answer) {
            let key = excerpt(key, 100);
            return Err(RpcError::invalid_params(format!(
                "The question `{key}` has already been given a different answer, which stands."
            )));
        }
    }
    Ok(())
}

#[expect(deprecated, reason = "a task may still sample, or ask for roots")]
fn check(question: &InputRequest, answer: &Value) -> Result<(), String> {
    match question {
        InputRequest::Elicit(question) => {
            let ElicitResult { action, content, .. } = read(answer)?;
            let (ElicitAction::Accept, ElicitParams::Form(form)) = (action, &question.params)
            else {
                return Ok(());
            };
            // A schema that cannot be compiled is the handler's fault, and it will be told so.
            let Ok(rules) = Validator::with_formats(&json!(form.requested_schema)) else {
                return Ok(());
            };
            rules.check(&content.unwrap_or_default().into()).map_err(|broken| broken.to_string())
        }
        InputRequest::Sample(_) => read::<mcpbelt_core::CreateMessageResult>(answer).map(drop),
        InputRequest::Roots(_) => read::<mcpbelt_core::ListRootsResult>(answer).map(drop),
        _ => Ok(()),
    }
}

fn read<T: DeserializeOwned>(answer: &Value) -> Result<T, String> {
    from_value(answer.clone()).map_err(|error| error.to_string())
}
