//! An MCP Bundle: a zip file of `manifest.json`, at version 0.3, and the program.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs::File;
use std::io::{self, Cursor, Write};
use std::path::Path;

use mcpbelt_client::protocol::{Implementation, JsonObject};
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Facts;
use crate::failure::Failure;

/// The program has just run here, so it is for this system. The manifest has Node's names for them.
fn platform() -> &'static str {
    match OS {
        "macos" => "darwin",
        "windows" => "win32",
        _ => "linux",
    }
}

/// The server's name, as far as a file's name and a URL can have it.
pub fn short_name(info: &Implementation) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    let words = info.name.rsplit('/').next().unwrap_or_default().split(|it| !is_plain(it));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").trim_matches('.').to_owned()
}

pub fn file_name(info: &Implementation) -> Result<String, Failure> {
    let (name, version) = (short_name(info), &info.version);
    if name.is_empty() {
        return Err(Failure::usage(format!(
            "the server's name, `{}`, needs ASCII letters",
            info.name
        )));
    }
    semver::Version::parse(version).map_err(|_| {
        Failure::usage(format!("the server's version, `{version}`, has to be one such as 1.0.0"))
    })?;
    Ok(format!("{name}-{version}-{}-{ARCH}.mcpb", platform()))
}

/// The same program gives the same bytes, since no file has a time.
pub fn make(facts: &Facts, program: &Path) -> Result<Vec<u8>, Failure> {
    let entry_point = format!("server/{}{EXE_SUFFIX}", short_name(&facts.info));
    let pack = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("manifest.json", SimpleFileOptions::DEFAULT.unix_permissions(0o644))?;
        writeln!(zip, "{:#}", manifest(facts, &entry_point))?;
        zip.start_file(&entry_point, SimpleFileOptions::DEFAULT.unix_permissions(0o755))?;
        io::copy(&mut File::open(program)?, &mut zip)?;
        io::Result::Ok(zip.finish()?.into_inner())
    };
    pack().map_err(|error| Failure::usage(format!("cannot pack {}: {error}", program.display())))
}

fn manifest(facts: &Facts, entry_point: &str) -> Value {
    let Facts { info, capabilities, variables, .. } = facts;
    let (mut environment, mut asked) = (JsonObject::new(), JsonObject::new());
    for &(name, is_secret) in variables {
        environment.insert(name.into(), format!("${{user_config.{name}}}").into());
        let description = format!("The value of the environment variable {name}");
        let setting = json!({
            "type": "string", "title": name, "description": description,
            "required": true, "sensitive": is_secret,
        });
        asked.insert(name.into(), setting);
    }
    let tools = facts.tools.iter().filter(|tool| tool.is_visible_to_model());
    let tools = tools
        .map(|tool| without_nulls(json!({"name": tool.name, "description": tool.description})));
    without_nulls(json!({
        "manifest_version": "0.3",
        "name": short_name(info),
        "display_name": info.title,
        "version": info.version,
        "description": facts.description,
        "author": {"name": facts.author},
        "license": facts.license,
        "repository": facts.repository.map(|it| json!({"type": "git", "url": it.url})),
        "server": {
            "type": "binary",
            "entry_point": entry_point,
            "mcp_config": {
                "command": format!("${{__dirname}}/{entry_point}"),
                "args": facts.arguments,
                "env": environment,
            },
        },
        "tools": Value::from_iter(tools),
        "tools_generated": capabilities.tools.as_ref().and_then(|tools| tools.list_changed),
        // A manifest lists a prompt with its text, which a function has not.
        "prompts_generated": capabilities.prompts.is_some(),
        "compatibility": {"platforms": [platform()]},
        "user_config": asked,
    }))
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
