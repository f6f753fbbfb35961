use http::{HeaderMap, HeaderValue};
use mcpbelt_core::headers::{ParamHeaders, decode, encode};
use mcpbelt_core::*;
use proptest::prelude::*;
use serde_json::{Value, json};

fn mirrors(properties: Value) -> Result<ParamHeaders, String> {
    let schema = to_object(json!({"type": "object", "properties": properties})).unwrap();
    ParamHeaders::from_schema(&schema).map_err(|error| error.to_string())
}

fn map(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

#[test]
fn values_are_encoded_as_the_specification_shows() {
    assert_eq!(encode("us-west1"), "us-west1");
    assert_eq!(encode("Hello, 世界"), "=?base64?SGVsbG8sIOS4lueVjA==?=");
    assert_eq!(encode(" padded "), "=?base64?IHBhZGRlZCA=?=");
    assert_eq!(encode("line1\nline2"), "=?base64?bGluZTEKbGluZTI=?=");
    assert_eq!(encode("=?base64?literal?="), "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=");
}

#[test]
fn inexact_base64_and_raw_bytes_are_not_decoded() {
    for bad in
        [&b"=?base64?SGVsbG8?="[..], b"=?base64?SG!sbG8=?=", b"=?base64?/w==?=", b"caf\xc3\xa9"]
    {
        assert_eq!(decode(&HeaderValue::from_bytes(bad).unwrap()), None);
    }
}

#[test]
fn each_forbidden_annotation_is_named() {
    let on = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    for (properties, reason) in [
        (json!({"a": on("string", "")}), "non-empty"),
        (json!({"a": on("string", "A B")}), "valid header name"),
        (json!({"a": on("string", "A\r\nB")}), "valid header name"),
        ((0..300).map(|n| (n.to_string(), on("string", &format!("H{n}")))).collect(), "limit"),
        (json!({"a": on("number", "A")}), "an integer"),
        (json!({"a": on("string", "Zone"), "b": on("string", "ZONE")}), "twice"),
        (json!({"a": {"type": "array", "items": on("string", "A")}}), "`properties` alone"),
        (json!({"a": {"anyOf": [{"properties": {"b": on("string", "B")}}]}}), "`properties` alone"),
    ] {
        let error = mirrors(properties).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn the_annotations_name_means_nothing_as_a_property_or_in_data() {
    let properties = json!({"x-mcp-header": {"type": "object", "default": {"x-mcp-header": 1}}});
    assert!(mirrors(properties).is_ok());
}

#[test]
fn headers_must_say_what_the_arguments_say() {
    let mirrors = mirrors(json!({
        "count": {"type": "integer", "x-mcp-header": "Count"},
        "place": {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}},
    }))
    .unwrap();
    let check = |arguments, headers: &[_]| mirrors.check(&arguments, &map(headers));
    assert_eq!(check(json!({"count": 42}), &[("mcp-param-count", "42.0")]), Ok(()));
    assert_eq!(check(json!({"count": null}), &[]), Ok(()));
    assert_eq!(check(json!({"place": {"zone": "a"}}), &[("mcp-param-zone", "a")]), Ok(()));
    for (arguments, headers, reason) in [
        (json!({"count": 42}), &[][..], "is missing"),
        (json!({"count": 42}), &[("mcp-param-count", "43")], "is `43`"),
        (json!({"count": 42}), &[("mcp-param-count", "42"), ("mcp-param-count", "1")], "twice"),
        (json!({}), &[("mcp-param-count", "42")], "no such argument"),
        (json!({"count": 9007199254740993u64}), &[("mcp-param-count", "9007199254740992")], "2^53"),
        (json!({"place": r#"{"zone": "a"}"#}), &[], "inside a string"),
    ] {
        let error = check(arguments, headers).unwrap_err();
        assert_eq!(error.code, ErrorCode::HEADER_MISMATCH);
        assert!(error.message.contains(reason), "{error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_survives_a_header(text in r"(?s)(=\?base64\?)?.{0,20}(\?=)?|[ -~]{0,20}") {
        let value = encode(&text);
        prop_assert!(value.as_bytes().iter().all(|byte| (b' '..=b'~').contains(byte)));
        prop_assert_eq!(decode(&value), Some(text.into()));
    }

    #[test]
    fn written_headers_pass_for_their_request_and_no_other(name in "(?s).{0,20}", other in "(?s).{0,20}") {
        let request = |name: &str| Request {
            id: 1.into(),
            method: "resources/read".into(),
            meta: RequestMeta::current(ClientCapabilities::new()).into(),
            params: to_object(ReadResourceParams::new(name)).unwrap(),
        };
        let mut written = HeaderMap::new();
        headers::write(&request(&name), &mut written);
        prop_assert_eq!(headers::check_version(&request(&name), &written), Ok(()));
        prop_assert_eq!(headers::check(&request(&name), &written), Ok(()));
        prop_assert_eq!(headers::check(&request(&other), &written).is_ok(), name == other);
    }
}
