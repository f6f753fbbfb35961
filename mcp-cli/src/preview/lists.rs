//! The server's six lists, read when it connects and whenever it says that they have changed.

use std::convert::Infallible;

use futures_util::StreamExt;
use mcpbelt_client::protocol::{ErrorCode, SubscriptionFilter, Tool};
use mcpbelt_client::{Client, Pages};
use serde::Serialize;
use serde_json::{Value, json};

use super::Preview;
use super::connection::Connection;
use super::history::Kind;
use super::state::ListStatus;
use crate::output::concealed;

impl Preview {
    pub(super) async fn keep_listed(&self, connection: &Connection) -> Infallible {
        let list = async {
            loop {
                tokio::select! {
                    () = self.lists_are_stale.notified() => continue,
                    () = self.list_all(connection) => self.lists_are_stale.notified().await,
                }
            }
        };
        tokio::select! {
            never = list => never,
            never = self.listen_for_changes(&connection.client) => never,
        }
    }

    async fn listen_for_changes(&self, client: &Client) -> Infallible {
        if let Ok(mut changes) = client.listen(every_list()).await {
            while let Some(Ok(_)) = changes.next().await {
                self.lists_are_stale.notify_one();
            }
        }
        std::future::pending().await
    }

    /// Side by side, so that one which hangs hides no other.
    async fn list_all(&self, Connection { client, target }: &Connection) {
        let offered = &client.server().capabilities;
        let (has_resources, has_prompts) = (offered.resources.is_some(), offered.prompts.is_some());
        let tool = |tool: Tool| {
            let (for_model, for_app) = (tool.is_visible_to_model(), tool.is_visible_to_app());
            let mut entry = self.with_order(&tool.name, &tool);
            (entry["forModel"], entry["forApp"]) = (for_model.into(), for_app.into());
            entry["view"] = tool.view_uri().into();
            target.allows_tool(&tool.name).then_some(entry)
        };
        tokio::join!(
            self.list(Kind::Tools, Some(client.tools()), tool),
            self.list(Kind::Resources, has_resources.then(|| client.resources()), plain),
            self.list(Kind::Templates, has_resources.then(|| client.resource_templates()), plain),
            self.list(Kind::Prompts, has_prompts.then(|| client.prompts()), plain),
            self.list(Kind::Skills, Some(client.skills()), |skill| {
                let files = Vec::from_iter(skill.files().unwrap_or_default().into_keys());
                Some(json!({"definition": skill, "files": files}))
            }),
            self.list(Kind::Events, offered.has_events().then(|| client.event_types()), |event| {
                Some(self.with_order(&event.name, &event))
            }),
        );
    }

    fn with_order(&self, name: &str, definition: &impl Serialize) -> Value {
        json!({"definition": definition, "order": self.state.read().field_orders.of(name)})
    }

    async fn list<T>(
        &self,
        kind: Kind,
        pages: Option<Pages<T>>,
        entry: impl Fn(T) -> Option<Value>,
    ) {
        let (mut entries, mut problems) = (Vec::new(), Vec::new());
        let mut pages = futures_util::stream::iter(pages).flatten();
        while let Some(page) = pages.next().await {
            match page {
                Ok(page) => {
                    entries.extend(page.items.into_iter().filter_map(&entry));
                    let skipped = page.skipped.iter();
                    problems.extend(
                        skipped.map(|it| format!("`{}` is left out: {}", it.name, it.reason)),
                    );
                }
                Err(error) if error.code() == Some(ErrorCode::METHOD_NOT_FOUND) => {}
                Err(error) => problems.push(concealed(&format!("The list failed: {error}"))),
            }
        }
        let count = entries.len();
        let list =
            Value::from_iter([("entries", Value::Array(entries)), ("problems", problems.into())]);
        let list = list.to_string().into();
        self.state.change(|state| {
            state.lists.insert(kind, list);
            let version = state.version;
            state.status_mut().lists.insert(kind, ListStatus { version, count });
        });
    }
}

fn plain(definition: impl Serialize) -> Option<Value> {
    Some(json!({"definition": definition}))
}

fn every_list() -> SubscriptionFilter {
    let filter = SubscriptionFilter::new().tools_list_changed(true).prompts_list_changed(true);
    filter.resources_list_changed(true).events_list_changed(true)
}
