//! The general validator is the oracle.

use std::convert::Infallible;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::schema::{Formats, Validator, general};

fn number() -> impl Strategy<Value = Value> + Clone {
    let large =
        [json!(i64::MAX), json!(1_u64 << 63), json!(i64::MIN), json!(9.223_372_036_854_776e18)];
    select([[json!(-1), json!(1), json!(1.0), json!(1.5)], large].concat())
}

fn scalar() -> impl Strategy<Value = Value> + Clone {
    let others = json!([null, true, "", "éé", "1", "true", "null", "[1]", r#"{"a": "1"}"#]);
    prop_oneof![number(), select(others.as_array().unwrap().clone())]
}

fn value() -> impl Strategy<Value = Value> {
    scalar().prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[ab/]", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn schema(has_unions: bool) -> impl Strategy<Value = Value> {
    Just(json!({})).prop_recursive(3, 12, 3, move |inner| {
        let (of_numbers, of_counts) = Bound::ALL.split_at(4);
        let keyword = |bounds: &[Bound]| select(bounds.to_vec()).prop_map(Bound::keyword);
        let named =
            || select(vec![json!({"const": "1"}), json!({"type": "string", "enum": ["", 1]})]);
        let rule = prop_oneof![
            subsequence(Type::ALL.map(Type::name).to_vec(), 1..4)
                .prop_map(|it| ("type", json!(it))),
            (keyword(of_numbers), number()),
            (keyword(of_counts), (0..3).prop_map(Value::from)),
            scalar().prop_map(|it| ("enum", json!(["other", it]))),
            select(vec![("required", json!(["a"])), ("additionalProperties", json!(false))]),
            (select(vec!["items", "additionalProperties"]), inner.clone()),
            inner.clone().prop_map(|it| ("properties", json!({"a": it}))),
        ];
        let plain = prop::collection::vec(rule, 0..3).prop_map(Value::from_iter);
        prop_oneof![
            6 => plain,
            u32::from(has_unions) => inner.prop_map(|it| json!({"anyOf": [it, {"type": "null"}]})),
            u32::from(has_unions) => (select(vec!["anyOf", "oneOf"]), [named(), named()])
                .prop_map(|(union, branches)| json!({union: branches})),
        ]
    })
}

fn both(schema: &Value) -> Option<[Validator; 2]> {
    let rules = Box::new(Schema::compile(schema, Formats::Annotations).ok()?);
    let general = general::compile(schema, Formats::Annotations).unwrap();
    Some([Validator { rules, unchecked: Vec::new() }, general])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_admit_the_same(schema in schema(true), values in prop::collection::vec(value(), 40)) {
        let Some([plain, general]) = both(&schema) else { return Err(TestCaseError::reject("not plain")) };
        for value in &values {
            prop_assert_eq!(plain.is_valid(value), general.is_valid(value), "{}", value);
        }
    }

    #[test]
    fn both_explain_and_mend_alike(
        schema in schema(false),
        values in prop::collection::vec(value(), 40),
        nulls in select(vec![DropNulls::Never, DropNulls::Declared, DropNulls::Always]),
    ) {
        let validators = both(&schema).unwrap();
        for value in &values {
            let [plain, general] = validators.each_ref().map(|validator| {
                let told = BTreeSet::from_iter(validator.rules.violations(value).iter().map(ToString::to_string));
                let mut mended = value.clone();
                validator.mend(&mut mended, nulls, |_| Ok::<_, Infallible>(())).unwrap();
                (told, mended)
            });
            prop_assert_eq!(plain, general, "{}", value);
        }
    }
}

#[test]
fn what_is_malformed_or_needs_more_names_its_keyword() {
    for (keyword, rule) in [
        ("pattern", json!("x")),
        ("$ref", json!("#")),
        ("$schema", json!("http://json-schema.org/draft-04/schema#")),
        ("anyOf", json!([{"type": "string"}, {"type": "number"}])),
        ("oneOf", json!([{"const": "a"}, {"const": "a"}])),
        ("enum", json!([[]])),
        ("type", json!("text")),
        ("minLength", json!(-1)),
        ("minimum", json!("1")),
        ("required", json!(["a", "a"])),
        ("description", json!(1)),
    ] {
        let schema = json!({"properties": {"a": {keyword: rule}}});
        assert_eq!(Schema::compile(&schema, Formats::Annotations).err(), Some(keyword));
    }
    let address = json!({"type": "string", "format": "email"});
    assert!(Schema::compile(&address, Formats::Annotations).is_ok());
    assert_eq!(Schema::compile(&address, Formats::Rules).err(), Some("format"));
}
