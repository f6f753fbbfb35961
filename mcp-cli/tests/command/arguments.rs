//! `KEY=VALUE` and `--args`.

use serde_json::json;

use crate::fixture::*;

fn echo(pairs: &[&str]) -> Ran {
    run(&[&["call", "echo"], pairs].concat())
}

#[test]
fn a_value_takes_its_type_from_the_schema() {
    for (pairs, expected) in [
        (
            &["text=10001", "id=9007199254740993"][..],
            json!({"text": "10001", "id": 9_007_199_254_740_993_u64}),
        ),
        (
            &["text=[a=b]", "ratio=0.5", "flag=Yes"],
            json!({"text": "[a=b]", "ratio": 0.5, "flag": true}),
        ),
        (&["text=", "ratio=null", "size=2"], json!({"text": "", "ratio": null, "size": 2})),
        (&["codes=007"], json!({"codes": ["007"]})),
        (&["codes=1", "codes=a,b"], json!({"codes": ["1", "a,b"]})),
        (&[r#"codes=["a"]"#, "place.floor=-1"], json!({"codes": ["a"], "place": {"floor": -1}})),
        (&["place={floor: 2}", "anything=3"], json!({"place": {"floor": 2}, "anything": 3})),
        (&["anything=007"], json!({"anything": "007"})),
        (&["id=2", "--args", r#"{"id": 1, "text": "t"}"#], json!({"id": 2, "text": "t"})),
    ] {
        assert_eq!(echo(pairs).json(), expected, "{pairs:?}");
    }
}

#[test]
fn a_mistake_is_named_before_anything_is_called() {
    for (pairs, advice) in [
        (&["id=1.5"][..], "`id` must be an integer"),
        (&["id=99999999999999999999"], "at most 64 bits"),
        (&["ratio=1,5"], "such as 1.5"),
        (&["flag=maybe"], "true or false"),
        (&["id=1", "id=2"], "given twice"),
        (&["codes=[a"], "a JSON array"),
        (&["txet=a"], "Did you mean text?"),
        (&["text"], "not KEY=VALUE"),
        (&["--args", "[1]"], "must hold an object"),
        (&["--args", r#"{"codes": [1 000]}"#], "line 1"),
        (&["--args", "@no-such-file"], "cannot read no-such-file"),
    ] {
        echo(pairs).failed(2, advice);
    }
}

#[test]
fn arguments_as_people_save_them_read_like_clean_ones() {
    let typed =
        "\u{feff}{\r\n  // Who.\r\n  \"text\": \"Zoë\",\r\n  \"id\": 9007199254740993,\r\n}\r\n";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = tempfile::tempdir().unwrap();
    for bytes in [typed.as_bytes(), &utf16] {
        let file = folder.path().join("arguments.json");
        std::fs::write(&file, bytes).unwrap();
        let expected = json!({"text": "Zoë", "id": 9_007_199_254_740_993_u64});
        assert_eq!(echo(&["--args", &format!("@{}", file.display())]).json(), expected);
        assert_eq!(
            mcpbelt(&["call", "echo", "--args", "-", "--url", &URL], bytes).json(),
            expected
        );
    }
    mcpbelt(&["call", "echo", "--args", "-", "--url", &URL], b"{\"text\": \"Zo\xeb\"}")
        .failed(2, "UTF-8");
}

#[test]
fn a_mistyped_name_gets_the_nearest_ones() {
    run(&["call", "lanuch"]).failed(2, "Did you mean launch?");
    run(&["call", "zzz"]).failed(2, "Choose from book, cancel_task, echo");
    run(&["prompt", "Plan"]).failed(2, "Did you mean plan?");
    run(&["prompt", "plan", "cty=Oslo"]).failed(2, "Did you mean city?");
}

#[test]
fn null_is_a_value_where_the_schema_is_nullable() {
    assert_eq!(echo(&["limit=null"]).json(), json!({"limit": null}));
    assert_eq!(echo(&["--args", r#"{"limit": null}"#]).json(), json!({"limit": null}));
    echo(&["id=null"]).failed(2, "must be an integer");
}

#[test]
fn a_number_is_sent_with_every_digit_or_refused() {
    let (largest, long) = (u64::MAX.to_string(), "123456789012345678901234567890123456789012");
    for (pair, expected) in [
        (format!("id={largest}"), json!({"id": u64::MAX})),
        (format!("anything=[{largest}]"), json!({"anything": [u64::MAX]})),
        (format!("anything=no. {long}"), json!({"anything": format!("no. {long}")})),
        (format!("text={long}"), json!({"text": long})),
        ("ratio=0.10000000000000001".into(), json!({"ratio": 0.1})),
        ("ratio=6.02e23".into(), json!({"ratio": 6.02e23})),
    ] {
        assert_eq!(echo(&[&pair]).json(), expected);
    }
    for number in [long, "18446744073709551617", "9007199254740993.0", "1234567890.123456789012"] {
        for pair in
            ["id=N", "ratio=N", "anything=N", "place={floor: N}", "--args={id: N}", "--answer=a=N"]
        {
            echo(&[&pair.replace('N', number)]).failed(2, "would be rounded");
        }
    }
}
