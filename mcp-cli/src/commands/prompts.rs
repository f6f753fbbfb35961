//! `prompts` and `prompt`.

use mcpbelt_client::protocol::{Outcome, Prompt, Role};
use serde_json::json;

use super::{List, errors, usage};
use crate::failure::Failure;
use crate::{Session, arguments, suggest};

pub async fn list(Session { client, label, output, .. }: &Session) -> Result<(), Failure> {
    let prompts = List::fetch(client.prompts()).await?;
    let errors = errors(label, &prompts.problems);
    if output.json {
        return output.document(&json!({"prompts": prompts.labelled(label), "errors": errors}));
    }
    let row = |Prompt { name, arguments, description, .. }| {
        let arguments = arguments.iter().flatten().map(|it| (&it.name, it.required == Some(true)));
        [name, usage(arguments), description.unwrap_or_default()]
    };
    output
        .table(["Prompt", "Arguments", "Description"], prompts.items.into_iter().map(row).collect())
}

pub async fn get(
    Session { client, output, bar, .. }: &Session,
    name: &str,
    pairs: &[String],
) -> Result<(), Failure> {
    let unknown = |what, name, names: Vec<&str>| {
        Failure::usage(format!("there is no {what} `{name}`. {}", suggest::advice(name, &names)))
    };
    let prompts = List::fetch(client.prompts()).await?.items;
    let Some(prompt) = prompts.iter().find(|prompt| prompt.name == name) else {
        return Err(unknown("prompt", name, prompts.iter().map(|it| it.name.as_str()).collect()));
    };
    let declared: Vec<_> = prompt.arguments.iter().flatten().map(|it| it.name.as_str()).collect();
    let given = pairs
        .iter()
        .map(|pair| arguments::split(pair, "KEY=VALUE"))
        .collect::<Result<Vec<_>, _>>()?;
    if let Some((key, _)) = given.iter().find(|(key, _)| !declared.contains(key)) {
        return Err(unknown("argument", key, declared));
    }

    let result = bar.follow(client.get_prompt(name, given)).await?;
    if output.json {
        return output.document(&Outcome::Complete(result));
    }
    for message in &result.messages {
        // A prompt that is one message from the user can be piped straight to a model.
        match (message.role, result.messages.len()) {
            (Role::User, 1) => {}
            (Role::User, _) => output.line("[user]")?,
            (Role::Assistant, _) => output.line("[assistant]")?,
        }
        output.content(&message.content)?;
    }
    Ok(())
}
