//! The tools that are listed directly, and those that their views call.

use std::collections::HashSet;
use std::sync::Arc;

use mcpbelt_core::{Action, JsonObject, RpcError, Tool, excerpt};
use serde_json::Value;

use super::{Incomplete, Rules, Toolbox};
use crate::catalog::{Caller, Entry, Snapshot};

/// A definition for a host's list of tools.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ListedTool {
    /// As it is listed.
    pub tool: Tool,
    /// The catalog's tool that it stands for. `None` for one of the toolbox's own.
    pub entry: Option<Arc<Entry>>,
}

impl Toolbox {
    /// The definitions for the model: the toolbox's own, and then those that are listed directly.
    pub async fn tools(&self) -> Result<Vec<Tool>, Incomplete> {
        Ok(self.listed(&Caller::default()).await?.into_iter().map(|listed| listed.tool).collect())
    }

    /// The same for a host. One that shows views also gets the tools that those may call, under the
    /// names by which they know them.
    pub async fn listed(&self, caller: &Caller) -> Result<Vec<ListedTool>, Incomplete> {
        let rules = self.rules(caller);
        let own = self.builtins().filter_map(|own| rules.definition(own));
        let mut all: Vec<_> = own.map(|tool| ListedTool { tool, entry: None }).collect();
        self.check_complete(caller).await?;
        if self.lists_directly() {
            let snapshot = self.catalog.snapshot().await;
            all.extend(self.direct(&snapshot, &rules).map(|it| listed(it, it.flat_name())));
            if caller.capabilities().has_apps() {
                // To the host all are one server's, so any view could call what is not closed to it.
                let has_own_name = |ListedTool { tool, entry }: &ListedTool| {
                    entry.as_ref().is_some_and(|entry| entry.tool().name == tool.name)
                };
                for for_model in all.iter_mut().filter(|it| !has_own_name(it)) {
                    for_model.tool.set_visibility(&["model"]);
                }
                for entry in self.for_views(&snapshot, &rules) {
                    let mut hidden = listed(entry, entry.tool().name.clone());
                    hidden.tool.set_visibility(&["app"]);
                    all.push(hidden);
                }
            }
        }
        let mut names = HashSet::new();
        all.retain(|listed| names.insert(listed.tool.name.clone()));
        Ok(all)
    }

    fn direct<'s>(
        &self,
        snapshot: &'s Snapshot,
        rules: &Rules,
    ) -> impl Iterator<Item = &'s Arc<Entry>> {
        allowed(snapshot, rules).filter(move |entry| self.is_direct(entry))
    }

    fn is_direct(&self, entry: &Entry) -> bool {
        entry.tool().is_visible_to_model()
            && (self.passes_through || self.pinned.iter().any(|it| it.fits(entry.name())))
    }

    /// Whether one of the catalog's tools has this name in the caller's list, as far as is known now.
    pub(super) fn is_taken(&self, name: &str, caller: &Caller) -> bool {
        if !self.lists_directly() {
            return false;
        }
        let (snapshot, rules) = (self.catalog.snapshot_now(), self.rules(caller));
        snapshot.by_flat_name(name).is_some_and(|entry| self.is_direct(entry))
            || caller.capabilities().has_apps()
                && !self.for_views_named(name, &snapshot, &rules).is_empty()
    }

    /// Whether a tool is listed directly under this very name.
    pub(super) async fn is_listed(&self, name: &str) -> bool {
        // This waits for the first listings where it has to.
        if !self.lists_directly() || self.catalog.locate(name).await.is_none() {
            return false;
        }
        self.catalog.snapshot_now().by_flat_name(name).is_some_and(|entry| self.is_direct(entry))
    }

    /// A host closes to its views what the list marks, so a name that is not in the list would let
    /// a view call any tool.
    pub(super) async fn check_listed(&self, name: &str) -> Result<(), RpcError> {
        if !self.lists_directly() || self.is_listed(name).await {
            return Ok(());
        }
        Err(RpcError::invalid_params(format!("The tool `{}` is not listed.", excerpt(name, 100))))
    }

    /// What the views of the tools that are listed directly may call.
    fn for_views<'s>(
        &self,
        snapshot: &'s Snapshot,
        rules: &Rules,
    ) -> impl Iterator<Item = &'s Arc<Entry>> {
        let with_views =
            self.direct(snapshot, rules).filter(|entry| entry.tool().view_uri().is_some());
        let servers: HashSet<_> = with_views.map(|entry| entry.server()).collect();
        allowed(snapshot, rules)
            .filter(move |it| it.tool().is_visible_to_app() && servers.contains(it.server()))
    }

    /// Those of them that their servers call by this name. It looks at no other server's tools.
    fn for_views_named<'s>(
        &self,
        name: &str,
        snapshot: &'s Snapshot,
        rules: &Rules,
    ) -> Vec<&'s Arc<Entry>> {
        let shows_view = |it: &Arc<Entry>| {
            it.tool().view_uri().is_some() && self.is_direct(it) && is_allowed(it, rules)
        };
        let named = snapshot.by_own_name(name);
        let open = named.filter(|it| it.tool().is_visible_to_app() && is_allowed(it, rules));
        open.filter(|it| snapshot.tools_of(it.server()).iter().any(shows_view)).collect()
    }

    /// The tool that a view means, if the call is a view's. A view knows nothing of the toolbox, so
    /// it uses its own server's name for the tool, which no model has been given.
    pub(super) async fn called_by_view(
        &self,
        name: &str,
        caller: &Caller,
    ) -> Result<Option<Arc<Entry>>, RpcError> {
        let is_models = |snapshot: &Snapshot| {
            snapshot.by_flat_name(name).is_some_and(|entry| entry.tool().is_visible_to_model())
        };
        if !self.lists_directly() || name.contains('/') || is_models(&self.catalog.snapshot_now()) {
            return Ok(None);
        }
        let snapshot = self.catalog.snapshot().await;
        let rules = self.rules(caller);
        let tools = self.for_views_named(name, &snapshot, &rules);
        match tools[..] {
            [only] => Ok(Some(only.clone()).filter(|_| !is_models(&snapshot))),
            [one, other, ..] => Err(RpcError::invalid_params(format!(
                "A view's call does not say which server it is for, and both `{}` and `{}` have a view and \
                 this tool. List only one of their views directly.",
                one.server(),
                other.server()
            ))),
            [] => Ok(None),
        }
    }
}

fn allowed<'s>(snapshot: &'s Snapshot, rules: &Rules) -> impl Iterator<Item = &'s Arc<Entry>> {
    snapshot.tools().filter(|it| is_allowed(it, rules))
}

fn is_allowed(entry: &Entry, rules: &Rules) -> bool {
    entry.skill().is_none() && rules.action(entry) != Action::Deny
}

fn listed(entry: &Arc<Entry>, name: String) -> ListedTool {
    let mut tool = entry.tool().clone();
    tool.name = name;
    tool.input_schema.entry("type").or_insert("object".into());
    forget_headers(&mut tool.input_schema);
    ListedTool { tool, entry: Some(entry.clone()) }
}

/// Which arguments go into headers is between the toolbox and the tool's own server.
fn forget_headers(schema: &mut JsonObject) {
    schema.remove("x-mcp-header");
    for (keyword, value) in schema {
        let schemas = match (keyword.as_str(), value) {
            ("const" | "default" | "enum" | "examples", _) => continue,
            (
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
                | "definitions",
                Value::Object(named),
            ) => Vec::from_iter(named.values_mut()),
            (_, Value::Array(several)) => Vec::from_iter(several),
            (_, one) => vec![one],
        };
        schemas.into_iter().filter_map(Value::as_object_mut).for_each(forget_headers);
    }
}
