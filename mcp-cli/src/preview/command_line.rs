//! A call from the page, as the command that makes the same one.

use mcpbelt_client::protocol::{Message, SKILL_FILE};
use serde_json::{Value, json};

use super::history::{Kind, Request};
use crate::output::concealed;
use crate::target::Target;

/// `None` if a word has a control character, which a terminal may obey even between quotes.
pub fn of_request(request: &Request, target: &Target) -> Option<String> {
    let Request { kind, name, arguments, uri, .. } = request;
    let mut as_json = Vec::new();
    if !arguments.is_empty() {
        as_json.extend(["--args".to_owned(), json!(arguments).to_string()]);
    }
    let mut operands = vec![uri.as_ref().unwrap_or(name).clone()];
    let (command, options) = match kind {
        Kind::Tools => ("call", as_json),
        Kind::Events => ("events watch", as_json),
        Kind::Resources | Kind::Templates => ("read", Vec::new()),
        Kind::Task => ("tasks wait", Vec::new()),
        Kind::Prompts => {
            operands.extend(arguments.iter().map(|(key, value)| pair(key, value)));
            ("prompt", Vec::new())
        }
        Kind::Skills => {
            operands
                .push(arguments.get("path").and_then(Value::as_str).unwrap_or(SKILL_FILE).into());
            ("skills show", Vec::new())
        }
        Kind::Login | Kind::Logout => return None,
    };
    let is_like_option = operands.iter().any(|word| word.starts_with('-'));
    let (operands, options, server) =
        (quoted(&operands)?, quoted(&options)?, concealed(&target.words));
    let words = if is_like_option {
        ["mcpbelt", command, &options, &server, "--", &operands]
    } else {
        ["mcpbelt", command, &operands, &options, &server, ""]
    };
    Some(Vec::from_iter(words.into_iter().filter(|part| !part.is_empty())).join(" "))
}

/// The same for a message that was sent, if it is a request that a command makes.
pub fn of_message(text: &str, target: &Target) -> Option<String> {
    let Message::Request(sent) = Message::parse(text.as_bytes()).ok()? else { return None };
    let (kind, key) = match sent.method.as_str() {
        "tools/call" => (Kind::Tools, "name"),
        "prompts/get" => (Kind::Prompts, "name"),
        "resources/read" => (Kind::Resources, "uri"),
        "events/poll" | "events/stream" => (Kind::Events, "name"),
        "tasks/get" => (Kind::Task, "taskId"),
        _ => return None,
    };
    let name = sent.params.get(key)?.as_str()?.to_owned();
    let arguments = sent.params.get("arguments").and_then(Value::as_object).cloned();
    let request = Request {
        kind,
        name,
        arguments: arguments.unwrap_or_default(),
        uri: None,
        is_by_view: false,
    };
    of_request(&request, target)
}

fn pair(key: &str, value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{key}={text}")
}

fn quoted(words: &[String]) -> Option<String> {
    if words.iter().any(|word| word.contains(|it: char| it.is_control() && it != '\n')) {
        return None;
    }
    shlex::try_join(words.iter().map(String::as_str)).ok()
}
