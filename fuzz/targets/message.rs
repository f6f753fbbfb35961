//! The envelope, batches and wire types: what was read is written so that it reads the same.

#![no_main]

use std::fmt::Debug;

use mcpbelt_core::internal::split_batch;
use mcpbelt_core::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

#[path = "../../mcp-client/src/wire/origin.rs"]
mod origin;

/// A message's two ends give it no id that it lacks, however far apart they are.
fn ends_tell_the_truth(bytes: &[u8]) {
    let Some(members) = bytes.strip_prefix(b"{") else { return };
    let padding = format!(r#"{{"padding":"{}","#, "x".repeat(2 * origin::END_BYTES));
    for bytes in [bytes, &[padding.as_bytes(), members].concat()] {
        match (origin::Origin::of(bytes), Message::parse(bytes)) {
            (origin::Origin::Request(id), Ok(Message::Request(it))) => assert_eq!(id, it.id),
            (origin::Origin::Response(id), Ok(Message::Response(it))) if bytes.len() < 1024 => {
                assert_eq!(Some(id), it.id)
            }
            (origin::Origin::Request(_) | origin::Origin::Response(_), Ok(message)) => {
                assert!(!matches!(message, Message::Notification(_)))
            }
            _ => {}
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ends_tell_the_truth(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        let members = serde_json::from_str::<Vec<&RawValue>>(text).ok();
        let members = members.map(|all| Vec::from_iter(all.iter().map(|it| it.get().as_bytes())));
        assert_eq!(split_batch(bytes).map(Vec::from_iter), members);
        assert_eq!(headers::decode(&headers::encode(text)).as_deref(), Some(text));
    }
    let estimate = parsed_size(bytes);
    if let Some(value) = str::from_utf8(bytes).ok().and_then(internal::from_text) {
        assert!(value_size(&value) <= estimate);
    }
    let Ok(message) = Message::parse(bytes) else { return };
    assert_eq!(Message::parse(&serde_json::to_vec(&message).unwrap()).as_ref(), Ok(&message));
    match message {
        Message::Request(request) => {
            assert!(TraceContext::of(&request.meta).is_none_or(|it| it.trace_id().len() == 32));
            survives::<CallToolParams>(&request.params);
            survives::<CompleteParams>(&request.params);
            survives::<ListenParams>(&request.params);
        }
        Message::Response(Response { result: Ok(result), .. }) => {
            survives::<Outcome<CallToolResult>>(&result);
            survives::<DiscoverResult>(&result);
            survives::<GetPromptResult>(&result);
            survives::<ListResourcesResult>(&result);
            survives::<ListSkillsResult>(&result);
            survives::<ListToolsResult>(&result);
            survives::<ReadResourceResult>(&result);
            survives::<Task>(&result);
        }
        _ => {}
    }
});

fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(object: &JsonObject) {
    let Ok(read) = from_object::<T>(object.clone()) else { return };
    assert_eq!(from_object(to_object(&read).unwrap()), Ok(read));
}
