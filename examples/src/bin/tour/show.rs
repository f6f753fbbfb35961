//! Printing the tour: prose, and messages with their long parts cut short.

use anyhow::Result;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use mcpbelt_client::protocol::{TASK_PROGRESS_KEY, UNFINISHED_KEY, excerpt};
use serde_json::{Value, json};

const WIDTH: usize = 96;

pub fn chapter(title: &str, text: &str) {
    println!("\n{title}\n{}", "=".repeat(title.len()));
    say(text);
}

pub fn say(text: &str) {
    let mut line = String::new();
    for word in text.split(' ') {
        if line.len() + word.len() > WIDTH {
            println!("{}", std::mem::take(&mut line).trim_end());
        }
        line += word;
        line += " ";
    }
    println!("{}\n", line.trim_end());
}

/// `whole` also shows the parts that are the same in every message.
pub fn request(instance: &str, headers: &HeaderMap, body: &[u8], whole: bool) -> Result<()> {
    println!("  client -> {instance}: POST /mcp");
    for (name, value) in headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-")) {
        println!("    {name}: {}", excerpt(value.to_str()?, 56));
    }
    message(body, whole)?;
    println!();
    Ok(())
}

pub fn response(
    instance: &str,
    head: &http::response::Parts,
    body: &[u8],
    whole: bool,
) -> Result<()> {
    let media_type = head.headers[CONTENT_TYPE].to_str()?;
    println!("  {instance} -> client: {}, {media_type}", head.status);
    // A stream's other lines keep it open, or say where to resume it.
    let lines = str::from_utf8(body)?.lines().map(|line| line.trim_start_matches("data: "));
    for line in lines.filter(|line| line.starts_with('{')) {
        message(line.as_bytes(), whole)?;
    }
    println!();
    Ok(())
}

fn message(json: &[u8], whole: bool) -> Result<()> {
    let mut message: Value = serde_json::from_slice(json)?;
    shorten(&mut message, whole);
    println!("    {}", layout(&message, 4, 4).replace("\"…\"", "…"));
    Ok(())
}

fn shorten(value: &mut Value, whole: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, whole)),
        Value::Object(fields) => {
            // One schema is enough to see what they are like.
            let keeps_schema = fields.get("name").is_some_and(|name| name == "archive_logs");
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("outputSchema" | "files", field) => *field = "…".into(),
                    ("inputSchema", field) if !keeps_schema => *field = "…".into(),
                    ("_meta", field) if !whole => {
                        let mut telling =
                            ["progressToken", TASK_PROGRESS_KEY, UNFINISHED_KEY].into_iter();
                        let telling = telling.find_map(|key| Some((key, field.get(key)?)));
                        *field = telling.map_or("…".into(), |(key, it)| json!({key: it, "…": "…"}));
                    }
                    // What a model is told to do is worth reading whole.
                    ("text", Value::String(text)) if text.contains("wait_for_task") => {}
                    ("requestState" | "text", Value::String(text)) => {
                        *text = excerpt(text, 56).into_owned()
                    }
                    (_, field) => shorten(field, whole),
                }
            }
        }
        _ => {}
    }
}

/// JSON on one line where that fits after `column`, and on several where it does not.
fn layout(value: &Value, indent: usize, column: usize) -> String {
    let flat = value.to_string();
    let inner = " ".repeat(indent + 2);
    let part = |label: String, value| {
        format!("{inner}{label}{}", layout(value, indent + 2, indent + 2 + label.len()))
    };
    let (open, parts, close): (_, Vec<_>, _) = match value {
        _ if column + flat.chars().count() <= WIDTH => return flat,
        Value::Array(items) => {
            ('[', items.iter().map(|item| part(String::new(), item)).collect(), ']')
        }
        Value::Object(fields) => {
            ('{', fields.iter().map(|(k, v)| part(format!("{k:?}: "), v)).collect(), '}')
        }
        _ => return flat,
    };
    format!("{open}\n{}\n{}{close}", parts.join(",\n"), " ".repeat(indent))
}
