//! Patterns that cannot run in linear time.

use mcpbelt_core::internal::Validator;
use serde_json::json;

const LOOK_AHEAD: &str = "^(?!x)";

#[test]
fn only_the_pattern_that_cannot_run_goes_unchecked() {
    let patterns = [
        r"^(?!\.)(?!.*\.\.)[\w.]+@[a-z]+$",
        "(?<=a)b",
        r"^(a)\1$",
        r"^(?<quote>.)\k<quote>$",
        "^[^]*$",
        r"^[\w-.]+\ud83d$",
        "^a{,2}\\e]$",
    ];
    for pattern in patterns {
        for dialect in [
            "https://json-schema.org/draft/2020-12/schema",
            "http://json-schema.org/draft-07/schema#",
        ] {
            let validator = Validator::new(&json!({"$schema": dialect, "properties": {
                "hard": {"type": "string", "pattern": pattern},
                "pattern": {"pattern": "^a$", "default": {"pattern": pattern}},
            }}))
            .unwrap();
            let values = [json!({"hard": "?"}), json!({"hard": 1}), json!({"pattern": "b"})];
            assert_eq!(values.map(|it| validator.is_valid(&it)), [true, false, false], "{pattern}");
            let [unchecked] = validator.unchecked_patterns() else { panic!("{pattern}") };
            assert_eq!((&*unchecked.pointer, &*unchecked.pattern), ("/properties/hard", pattern));
            assert_eq!(validator.check_patterns(), Ok(()));
        }
    }
}

#[test]
fn a_rule_that_turns_on_an_unchecked_pattern_refuses_nothing_that_it_took() {
    let (hard, integer) = (json!({"pattern": LOOK_AHEAD}), json!({"type": "integer"}));
    let by_pattern = json!({LOOK_AHEAD: integer});
    for (schema, valid) in [
        (json!({"not": hard}), json!("x")),
        (json!({"not": {"$ref": "#/$defs/hard"}, "$defs": {"hard": hard}}), json!("x")),
        (json!({"oneOf": [hard, {"const": "x"}]}), json!("x")),
        (json!({"if": hard, "then": {"minLength": 2}}), json!("x")),
        (json!({"contains": hard, "maxContains": 1}), json!(["a", "x"])),
        (json!({"propertyNames": hard}), json!({"a": 1})),
        (json!({"patternProperties": by_pattern}), json!({"x": "text"})),
        (json!({"patternProperties": by_pattern, "additionalProperties": false}), json!({"a": 1})),
        (
            json!({"allOf": [{"patternProperties": by_pattern}], "unevaluatedProperties": false}),
            json!({"a": 1}),
        ),
    ] {
        let validator = Validator::new(&schema).unwrap();
        assert_eq!(
            (validator.check(&valid), validator.unchecked_patterns().len()),
            (Ok(()), 1),
            "{schema}"
        );
    }
}

#[test]
fn the_fields_of_an_unchecked_pattern_keep_their_schema_in_a_closed_object() {
    let by_pattern = json!({LOOK_AHEAD: {"type": "integer"}, "^x": {"type": "boolean"}});
    let schema = json!({"patternProperties": by_pattern, "additionalProperties": false});
    let validator = Validator::new(&schema).unwrap();
    let values = [json!({"a": 1, "x": true}), json!({"a": true}), json!({"x": 1})];
    assert_eq!(values.map(|it| validator.is_valid(&it)), [true, false, false]);
}

#[test]
fn a_pattern_that_nothing_can_read_is_told_apart() {
    for pattern in ["(a", "[a", "*a", "a\\"] {
        let validator = Validator::new(&json!({"items": {"pattern": pattern}})).unwrap();
        let error = validator.check_patterns().unwrap_err().to_string();
        assert!(error.starts_with("at /items: ") && error.ends_with("not a regular expression"));
    }
}

#[test]
fn a_pattern_that_is_checked_never_backtracks() {
    // An engine that backtracks gives up on these, and says so in place of "does not match".
    let text = json!(format!("{}!", "a".repeat(10_000)));
    for pattern in
        [r"^(a+)+$", r"^(a|aa)*\b$", r"^(?<word>\w*)*\B$", r"^(a*?){2,9}b", r"(?i)^(A|a)+$"]
    {
        let validator = Validator::new(&json!({"pattern": pattern})).unwrap();
        assert_eq!(validator.unchecked_patterns(), [], "{pattern}");
        let problem = validator.check(&text).unwrap_err().to_string();
        assert!(problem.contains("does not match"), "{pattern}: {problem}");
    }
    let possessive = Validator::new(&json!({"pattern": "^(a|a)*b++$"})).unwrap();
    assert_eq!(possessive.unchecked_patterns().len(), 1);
}
