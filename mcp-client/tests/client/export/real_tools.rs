//! Real servers' tools, against each API's documented rules.

use std::collections::BTreeMap;
use std::slice;

use mcpbelt_conformance::model_apis::check_tools;

use super::*;

/// Each server's tools.
fn servers() -> Vec<Vec<Tool>> {
    let folder = std::env::var("MCPBELT_TEST_DATA").expect("MCPBELT_TEST_DATA names the data");
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for set in ["azure", "livemcp"] {
        let lines = std::fs::read_to_string(format!("{folder}/tool-search/{set}.tools.jsonl"));
        for line in lines.unwrap().lines() {
            let server = serde_json::from_str::<Value>(line).unwrap()["server"].to_string();
            servers.entry((set, server)).or_default().push(serde_json::from_str(line).unwrap());
        }
    }
    assert_eq!(servers.values().map(Vec::len).sum::<usize>(), 3448);
    servers.into_values().collect()
}

/// A value for a strict schema: with `null` wherever it may be, or wherever nothing else may.
fn written(schema: &Value, prefers_null: bool) -> Value {
    let pick =
        |choices: &Vec<Value>| choices[if prefers_null { choices.len() - 1 } else { 0 }].clone();
    if let Some(branches) = schema["anyOf"].as_array() {
        return written(&pick(branches), prefers_null);
    }
    let kind = schema["type"].as_array().map_or_else(|| schema["type"].clone(), pick);
    match kind.as_str().unwrap() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        "object" => {
            let properties = schema["properties"].as_object().unwrap().iter();
            properties.map(|(name, it)| (name, written(it, prefers_null))).collect()
        }
        "array" => json!([written(&schema["items"], prefers_null)]),
        "string" => json!("text"),
        "boolean" => json!(true),
        "null" => Value::Null,
        _ => json!(1),
    }
}

#[test]
#[ignore = "reads real servers' tools from MCPBELT_TEST_DATA"]
fn every_real_tool_meets_each_apis_rules_and_keeps_its_arguments() {
    let count = |it: &Value| it["properties"].as_object().map_or(0, JsonObject::len);
    let mut counts = Vec::new();
    for (dialect, schema_at) in [
        (OpenAi, "/function/parameters"),
        (OpenAiResponses, "/parameters"),
        (Anthropic, "/input_schema"),
        (Gemini, "/functionDeclarations/0/parametersJsonSchema"),
    ] {
        let (mut strict, mut reasons) = (0, BTreeMap::<_, usize>::new());
        for tools in servers() {
            check_tools(dialect, Export::strict(dialect, &tools).tools()).unwrap();
            for tool in &tools {
                let exports =
                    [Export::new, Export::strict].map(|it| it(dialect, slice::from_ref(tool)));
                for export in &exports {
                    check_tools(dialect, export.tools()).unwrap();
                    let kept = count(export.tools()[0].pointer(schema_at).unwrap());
                    assert!(kept >= count(&json!(tool.input_schema)), "{}", tool.name);
                }
                match exports[1].not_strict() {
                    [] => strict += 1,
                    [tool, ..] => *reasons.entry(tool.reason.clone()).or_default() += 1,
                }
            }
        }
        println!("{dialect:?}: {strict} can be strict. The others: {reasons:#?}");
        counts.push(strict);
    }
    assert_eq!(counts, [3212, 3212, 3215, 0], "mcp-client/reference/agents.md has these figures");
}

#[test]
#[ignore = "reads real servers' tools from MCPBELT_TEST_DATA"]
fn a_call_to_a_real_tools_strict_schema_fits_its_own() {
    // The values here are not made to meet these.
    let bounds = ["minimum", "maximum", "exclusiveMaximum", "minItems", "minLength", "pattern"];
    let mut judged = 0;
    for tool in servers().concat() {
        let export = Export::strict(OpenAi, slice::from_ref(&tool));
        let function = &export.tools()[0]["function"];
        if function["strict"] != true {
            continue;
        }
        // One that is no valid schema cannot judge a call.
        let Ok(own) = Validator::new(&json!(tool.input_schema)) else { continue };
        judged += 1;
        for prefers_null in [true, false] {
            let arguments = written(&function["parameters"], prefers_null);
            let call = openai_call(&export, function["name"].as_str().unwrap(), arguments);
            if let Err(wrong) = own.check(&json!(call.arguments.unwrap())) {
                assert!(
                    wrong.0.iter().all(|it| bounds.contains(&&*it.rule)),
                    "{}: {wrong}",
                    tool.name
                );
            }
        }
    }
    assert!(judged > 3200, "{judged}");
}
