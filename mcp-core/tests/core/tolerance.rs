//! Strict in what we write, tolerant in what we read.

use mcpbelt_core::*;
use serde_json::{Value, json};

fn read<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, serde_json::Error> {
    serde_json::from_str(&value.to_string())
}

#[test]
fn null_reads_as_absent_and_absent_is_not_written() {
    let page: ListToolsResult =
        read(&json!({"tools": [], "nextCursor": null, "_meta": null})).unwrap();
    assert_eq!(json!(page), json!({"tools": []}));
    let contents: ResourceContents =
        read(&json!({"uri": "a:b", "text": "t", "blob": null})).unwrap();
    assert_eq!(json!(contents), json!({"uri": "a:b", "text": "t"}));
}

/// `.ci/run` also runs this with serde_json's optional features, such as `arbitrary_precision`, on.
#[test]
fn unknown_fields_unknown_kinds_and_floats_survive() {
    let result = json!({
        "resultType": "complete",
        "content": [
            {"type": "text", "text": "a", "annotations": {"priority": 0.25}, "weight": 1.5},
            {"type": "hologram", "depth": 0.5},
        ],
        "structuredContent": null,
        "_meta": {"com.example/cost": 0.75},
        "novel": [true],
    });
    assert_eq!(json!(read::<Outcome<CallToolResult>>(&result).unwrap()), result);
}

#[test]
fn a_bad_field_is_an_error_and_never_another_kind() {
    let error = read::<Content>(&json!({"type": "image", "text": "a"})).unwrap_err();
    assert!(error.to_string().contains("missing field `data`"), "{error}");
}

#[test]
fn no_result_type_means_complete_and_an_unknown_one_is_invalid() {
    assert!(matches!(read(&json!({"content": []})), Ok(Outcome::<CallToolResult>::Complete(_))));
    let error = read::<Outcome<JsonObject>>(&json!({"resultType": "later"})).unwrap_err();
    assert!(error.to_string().contains("unknown resultType \"later\""), "{error}");
}

#[test]
fn odd_cache_hints_read_as_the_cautious_ones() {
    let page: ListToolsResult =
        read(&json!({"tools": [], "ttlMs": -5, "cacheScope": "galaxy"})).unwrap();
    assert_eq!((page.ttl_ms, page.cache_scope), (Some(Ttl(0)), Some(CacheScope::Private)));
}

#[test]
fn an_empty_elicitation_capability_means_forms_only() {
    let form = FormElicitation::new("Sure?", FormSchema::default()).into();
    let url = UrlElicitation::new("Sign in", "https://example.com").into();
    let client: ClientCapabilities = read(&json!({"elicitation": {}})).unwrap();
    assert_eq!(client.missing_for(&form), None);
    assert_eq!(json!(client.missing_for(&url)), json!({"elicitation": {"url": {}}}));
    let client: ClientCapabilities = read(&json!({"elicitation": {"url": {}}})).unwrap();
    assert_eq!(json!(client.missing_for(&form)), json!({"elicitation": {"form": {}}}));
}
