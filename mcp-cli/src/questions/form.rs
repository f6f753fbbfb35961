//! Showing a question on a terminal.

use std::io;

use dialoguer::console::{Term, style};
use dialoguer::theme::ColorfulTheme;
use dialoguer::{Confirm, Input, MultiSelect, Select};
use mcpbelt_client::protocol::schema::Validator;
use mcpbelt_client::protocol::{ElicitParams, ElicitResult, Field, FormSchema, JsonObject};
use serde_json::{Value, json};

use crate::arguments;
use crate::output::inert;

/// A prompt that was interrupted leaves the cursor hidden.
pub fn restore_terminal() {
    let terminal = Term::stderr();
    if terminal.is_term() {
        let _ = terminal.show_cursor();
    }
}

pub fn show(server: &str, question: &ElicitParams) -> io::Result<ElicitResult> {
    eprintln!(
        "{} {}",
        style(format!("{server} asks:")).for_stderr().bold(),
        inert(question.message())
    );
    match question {
        ElicitParams::Form(form) if !form.requested_schema.properties.is_empty() => {
            fill_in(&form.requested_schema)
        }
        ElicitParams::Url(page) => {
            // The host is named on its own, since a URL can be made to look like another's.
            let authority = page
                .url
                .split("://")
                .nth(1)
                .and_then(|rest| rest.split(['/', '\\', '?', '#']).next());
            let host =
                authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or("no host");
            eprintln!(
                "Open this page on {} yourself:",
                style(host.escape_default()).for_stderr().bold()
            );
            eprintln!("  {}", inert(&page.url));
            yes_or_no("Have you finished there?")
        }
        _ => yes_or_no("Go ahead?"),
    }
}

fn yes_or_no(prompt: &str) -> io::Result<ElicitResult> {
    let theme = ColorfulTheme::default();
    Ok(match Confirm::with_theme(&theme).with_prompt(prompt).default(false).interact_opt()? {
        Some(true) => ElicitResult::accept(),
        Some(false) => ElicitResult::decline(),
        None => ElicitResult::cancel(),
    })
}

fn fill_in(form: &FormSchema) -> io::Result<ElicitResult> {
    let (theme, mut values) = (ColorfulTheme::default(), JsonObject::new());
    loop {
        for (name, field) in form.fields() {
            let schema = json!(field);
            let initial = values.remove(name).or_else(|| schema.get("default").cloned());
            let label = label(name, &schema, form.requires(name));
            let value = ask(&theme, label, field, initial, form.requires(name))?;
            values.extend(value.map(|value| (name.clone(), value)));
        }
        let choices = ["Send", "Change the answers", "Decline", "Cancel"];
        match Select::with_theme(&theme)
            .with_prompt("And now?")
            .items(choices)
            .default(0)
            .interact_opt()?
        {
            Some(0) => return Ok(ElicitResult::accept().content(values)),
            Some(1) => {}
            Some(2) => return Ok(ElicitResult::decline()),
            _ => return Ok(ElicitResult::cancel()),
        }
    }
}

fn label(name: &str, schema: &Value, required: bool) -> String {
    let notes = [schema["description"].as_str(), (!required).then_some("optional")];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let title = schema["title"].as_str().unwrap_or(name);
    inert(&if notes.is_empty() { title.to_owned() } else { format!("{title} ({notes})") })
}

/// `None` for an optional field that is left empty.
fn ask(
    theme: &ColorfulTheme,
    label: String,
    field: &Field,
    initial: Option<Value>,
    required: bool,
) -> io::Result<Option<Value>> {
    let rules = Validator::with_formats(&json!(field)).ok();
    let check = |value: &Value| {
        rules.as_ref().map_or(Ok(()), |rules| rules.check(value).map_err(|e| inert(&e.to_string())))
    };
    let mut options: Vec<_> =
        field.choices().into_iter().map(|it| (inert(&it.title), json!(it.value))).collect();
    if matches!(field, Field::Boolean(_)) {
        options = vec![("No".into(), false.into()), ("Yes".into(), true.into())];
    }

    if options.is_empty() {
        let read = |text: &str| match field {
            _ if text.is_empty() => Ok(None),
            Field::Number(_) | Field::Integer(_) => {
                arguments::number(text.trim()).map(Some).ok_or("Type a number.")
            }
            _ => Ok(Some(text.into())),
        };
        let initial = initial.map(|value| value.as_str().map_or_else(|| value.to_string(), inert));
        let text: String = Input::with_theme(theme)
            .with_prompt(label)
            .with_initial_text(initial.unwrap_or_default())
            .allow_empty(!required)
            .validate_with(|text: &String| read(text)?.as_ref().map_or(Ok(()), check))
            .interact_text()?;
        return Ok(read(&text).unwrap_or_default());
    }

    if matches!(field, Field::MultiSelect(_)) {
        let is_ticked = |value| {
            initial.as_ref().and_then(Value::as_array).is_some_and(|all| all.contains(value))
        };
        loop {
            let items = options.iter().map(|(title, value)| (title, is_ticked(value)));
            let ticked = MultiSelect::with_theme(theme)
                .with_prompt(&label)
                .items_checked(items)
                .interact()?;
            let chosen: Value = ticked.iter().map(|&index| options[index].1.clone()).collect();
            match check(&chosen) {
                _ if ticked.is_empty() && !required => return Ok(None),
                Ok(()) => return Ok(Some(chosen)),
                Err(problem) => eprintln!("{problem}"),
            }
        }
    }

    options.extend((!required).then(|| ("(leave out)".into(), Value::Null)));
    let start = options.iter().position(|(_, value)| value == initial.as_ref().unwrap_or_default());
    let titles = options.iter().map(|(title, _)| title);
    let index = Select::with_theme(theme)
        .with_prompt(label)
        .items(titles)
        .default(start.unwrap_or(0))
        .interact()?;
    Ok(Some(options.swap_remove(index).1).filter(|value| !value.is_null()))
}
