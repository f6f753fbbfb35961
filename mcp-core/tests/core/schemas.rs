//! Checking values against schemas.

use mcpbelt_core::internal::Validator;
use serde_json::{Value, json};

#[test]
fn a_schema_is_read_in_the_dialect_that_it_declares() {
    // An array under `items` is a tuple in draft 7, and not a schema at all in 2020-12.
    let mut schema = json!({"items": [{"type": "string"}], "additionalItems": false});
    assert!(Validator::new(&schema).is_err());
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    let tuple = Validator::new(&schema).unwrap();
    assert_eq!(tuple.check(&json!(["a"])), Ok(()));
    assert!(tuple.check(&json!(["a", "b"])).is_err());
}

#[test]
fn an_unknown_dialect_and_a_remote_reference_are_refused_by_name() {
    for key in ["$schema", "$ref"] {
        let error = Validator::new(&json!({key: "http://127.0.0.1:1/other"})).unwrap_err();
        assert!(error.to_string().contains("127.0.0.1:1/other"), "{error}");
    }
}

fn problems(schema: Value, value: Value) -> Vec<String> {
    let violations = Validator::new(&schema).unwrap().check(&value).unwrap_err();
    violations.0.iter().map(ToString::to_string).collect()
}

#[test]
fn a_bad_leaf_under_a_recursive_union_is_explained_at_any_depth() {
    let op = |name| json!({"type": "object", "properties": {"arg": {"$ref": "#/$defs/e"}, "op": {"const": name}}});
    let schema = json!({
        "properties": {"e": {"$ref": "#/$defs/e"}},
        "$defs": {"e": {"oneOf": [op("neg"), op("abs"), {"type": "integer"}]}},
    });
    let nested = |depth| json!({"e": (0..depth).fold(json!("x"), |arg, _| json!({"op": "abs", "arg": arg}))});
    assert!(problems(schema.clone(), nested(1))[0].contains(r#""x" is not of type "integer""#));
    // Listing every branch's errors would take 2^60 of them.
    assert_eq!(
        problems(schema, nested(60)),
        ["`e`: it fits none of the alternatives (rule `oneOf`)"]
    );
}

#[test]
fn of_a_value_whose_errors_would_be_huge_only_the_first_is_made() {
    let lists = json!({"additionalProperties": {"items": {"type": "integer"}}});
    assert_eq!(problems(lists.clone(), json!({"k": vec![true; 1000]})).len(), 1000);
    assert_eq!(problems(lists, json!({"k".repeat(100_000): vec![true; 1000]})).len(), 1);
    let optional =
        json!({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]});
    assert_eq!(
        problems(optional, json!(vec![0; 100_000])),
        [r#"`0`: 0 is not of type "string" (rule `type`)"#]
    );
    let either =
        json!({"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]});
    assert_eq!(
        problems(either, json!(vec![0; 100_000])),
        ["it fits none of the alternatives (rule `anyOf`)"]
    );
}

#[test]
fn a_value_outside_an_enum_is_told_all_the_values() {
    let told = problems(json!({"enum": ["a", "b", "c", "d", null]}), json!("e"));
    assert_eq!(told, [r#""e" is not one of "a", "b", "c", "d" (rule `enum`)"#]);

    let described = ["a", "b"].map(|it| json!({"type": "string", "const": it, "description": it}));
    let told = problems(json!({"anyOf": [{"oneOf": described}, {"type": "null"}]}), json!("e"));
    assert_eq!(told, [r#""e" is not one of "a", "b" (rule `anyOf`)"#]);
}

#[test]
fn nullable_admits_null_and_nothing_else_in_every_dialect() {
    let day = json!({"$ref": "#/definitions/day"});
    let cases = [
        json!({"type": "string", "nullable": true}),
        json!({"type": ["string", "null"], "nullable": true}),
        json!({"type": "string", "enum": ["a"], "nullable": true}),
        json!({"type": "string", "const": "a", "nullable": true}),
        json!({"$ref": "#/definitions/day", "nullable": true}),
        json!({"$ref": "#/components/schemas/due"}),
        json!({"allOf": [day], "nullable": true}),
        json!({"anyOf": [day, {"type": "array"}], "nullable": true}),
        json!({"oneOf": [day, {"type": "null"}], "nullable": true}),
        json!({"oneOf": [{"type": "string", "nullable": true}, {"type": "array", "nullable": true}]}),
    ];
    let dialects = [
        "https://json-schema.org/draft/2020-12/schema",
        "http://json-schema.org/draft-07/schema#",
        "http://json-schema.org/draft-04/schema#",
    ];
    for dialect in dialects {
        for due in &cases {
            let validator = Validator::new(&json!({
                "$schema": dialect,
                "properties": {"list": {"items": {"properties": {"due": due, "day": day}}}},
                "definitions": {"day": {"type": "string"}},
                "components": {"schemas": {"due": {"type": "string", "nullable": true}}},
            }))
            .unwrap();
            let items = [
                json!({"due": null}),
                json!({"due": "a"}),
                json!({"due": 1}),
                json!({"day": null}),
            ];
            let admitted = items.map(|item| validator.check(&json!({"list": [item]})).is_ok());
            assert_eq!(admitted, [true, true, false, false], "{due} in {dialect}");
        }
    }
}

#[test]
fn nullable_is_a_keyword_only_in_a_schema_and_only_when_true() {
    let column = json!({"type": "text", "nullable": true});
    let schema = json!({"properties": {
        "nullable": true,
        "const": {"type": "string", "nullable": false},
        "column": {"const": column},
    }});
    assert_eq!(
        problems(schema, json!({"const": null, "column": column})),
        [r#"`const`: null is not of type "string" (rule `type`)"#]
    );
}

#[test]
fn what_is_within_a_nullable_schema_is_still_referred_to_and_named() {
    let schema = json!({"properties": {
        "a": {"nullable": true, "allOf": [{"type": "object", "properties": {"n": {"type": "integer"}}}]},
        "b": {"$ref": "#/properties/a/allOf/0"},
    }});
    assert_eq!(
        problems(schema, json!({"a": {"n": "x"}, "b": null})),
        [
            r#"`a/n`: "x" is not of type "integer" (rule `type`)"#,
            r#"`b`: null is not of type "object" (rule `type`)"#,
        ]
    );
}

/// `.ci/run` also tries this with `jsonschema/resolve-file`, which any crate in a build may turn on.
#[test]
fn a_file_that_a_schema_names_is_not_read() {
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/referred-to.json");
    std::fs::write(file, r#"{"$schema": "https://json-schema.org/draft/2020-12/schema"}"#).unwrap();
    let url = format!("file://{file}");
    for schema in [
        json!({"$ref": url}),
        json!({"$schema": url}),
        json!({"$id": format!("{url}.other"), "items": {"$ref": "referred-to.json"}}),
        json!({"$defs": {"unused": {"$ref": url}}}),
        json!({"$ref": "#/x-inner", "x-inner": {"$ref": url}}),
    ] {
        assert!(Validator::new(&schema).is_err(), "{schema}");
    }
}

#[test]
fn a_format_is_a_rule_in_a_form_and_in_no_dialect() {
    let (address, wrong) =
        (json!({"format": "email", "pattern": "."}), json!({"format": "nobody"}));
    let mut schema = json!({"properties": {"format": address}});
    assert!(!Validator::with_formats(&schema).unwrap().is_valid(&wrong));
    for dialect in ["draft-04/schema#", "draft-07/schema#"] {
        schema["$schema"] = format!("http://json-schema.org/{dialect}").into();
        let validator = Validator::new(&schema).unwrap();
        assert!(validator.is_valid(&wrong) && !validator.is_valid(&json!({"format": ""})));
    }
}
