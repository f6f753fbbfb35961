//! Where in a host's file the servers are, and what the rest of it says about them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::tree::Node;
use super::{ConfigError, server};

type Members<'n> = Vec<(&'n str, &'n Node)>;

/// The lists in a file that may hold a host's other settings too, the most particular last.
pub(super) fn lists(root: &Node) -> Result<Vec<Members<'_>>, ConfigError> {
    let mut lists = Vec::new();
    for name in ["mcpServers", "servers", "mcp.servers"] {
        lists.extend(root.get(&[name])?.map(Node::members).transpose()?);
    }
    if let Some(mcp) = root.get(&["mcp"])? {
        // VS Code's settings nest their list here. For Gemini CLI it holds settings, not servers.
        let nested = mcp.get(&["servers"])?.filter(|it| !server::is_server(it));
        let mut members = nested.unwrap_or(mcp).members()?;
        members.retain(|(_, member)| nested.is_some() || member.members().is_ok());
        lists.push(members);
    }
    let list = project(root).map(|project| project.get(&["mcpServers"])).transpose()?.flatten();
    lists.extend(list.map(Node::members).transpose()?);
    let bare = root.members()?;
    if lists.is_empty() && !bare.is_empty() && bare.iter().all(|(_, it)| server::is_server(it)) {
        lists.push(bare);
    }
    Ok(lists)
}

/// VS Code's `inputs` that have a default, by id.
pub(super) fn input_defaults(root: &Node) -> Arc<HashMap<String, String>> {
    let holder = root.get(&["mcp"]).ok().flatten().unwrap_or(root);
    let inputs = holder.get(&["inputs"]).ok().flatten().map(Node::items).unwrap_or_default();
    let field = |input: &Node, name| Some(input.get(&[name]).ok()??.text().ok()?.text);
    let defaults = inputs.iter().filter_map(|it| Some((field(it, "id")?, field(it, "default")?)));
    Arc::new(defaults.collect())
}

/// Claude Code keeps the settings of each project under its folder.
fn project(root: &Node) -> Option<&Node> {
    let (projects, here) = (root.get(&["projects"]).ok()??, std::env::current_dir().ok()?);
    let mut projects = projects.members().ok()?.into_iter();
    projects.find(|(folder, _)| Path::new(folder) == here).map(|(_, project)| project)
}

/// The servers that a host has turned off outside their own entries.
pub(super) struct Switches {
    only: Option<HashSet<String>>,
    off: HashSet<String>,
}

impl Switches {
    pub(super) fn of(root: &Node) -> Self {
        let names = |holder: Option<&Node>, key| {
            let list = holder?.get(&[key]).ok()?.filter(|it| it.is_list())?;
            Some(list.items().iter().flat_map(Node::text).map(|it| it.text).collect::<HashSet<_>>())
        };
        let [gemini, opencode] = ["mcp", "tools"].map(|key| root.get(&[key]).ok().flatten());
        let mut off = names(gemini, "excluded").unwrap_or_default();
        off.extend(names(project(root), "disabledMcpServers").unwrap_or_default());
        let tools = opencode.into_iter().flat_map(Node::members).flatten();
        let patterns = tools.filter(|(_, is_on)| is_on.flag() == Ok(false));
        let servers = patterns.filter_map(|(pattern, _)| pattern.strip_suffix('*'));
        off.extend(servers.map(|name| name.trim_end_matches('_').to_owned()));
        Self { only: names(gemini, "allowed").filter(|names| !names.is_empty()), off }
    }

    pub(super) fn turn_off(&self, server: &str) -> bool {
        self.off.contains(server) || self.only.as_ref().is_some_and(|only| !only.contains(server))
    }
}
