//! Reading a tool's view, and the policy to show it under.

use mcpbelt_client::Client;
use mcpbelt_client::protocol::{
    APP_MIME_TYPE, JsonObject, ResourceContents, ViewMeta, excerpt, from_value,
};
use serde_json::{Value, json};

use super::calls::CallError;
use super::{Preview, policy, sandbox};
use crate::failure::Failure;

impl Preview {
    pub(super) async fn view(&self, uri: &str) -> Result<Value, CallError> {
        let unfit = |why: &str| {
            CallError::from(Failure::usage(format!("The view `{}` {why}.", excerpt(uri, 200))))
        };
        if !uri.starts_with("ui://") {
            return Err(unfit("needs a URI that begins with ui://"));
        }
        let client = self.connection().await?.client;
        let (html, format, meta) =
            match client.read_resource(uri).await?.contents.into_iter().next() {
                Some(ResourceContents::Text(it)) => (Some(it.text), it.mime_type, it.meta),
                Some(ResourceContents::Blob(it)) => {
                    let html = it.blob.decode().and_then(|bytes| String::from_utf8(bytes).ok());
                    (html, it.mime_type, it.meta)
                }
                None => return Err(unfit("has no contents")),
            };
        if format.as_deref() != Some(APP_MIME_TYPE) {
            return Err(unfit(&format!("needs the type {APP_MIME_TYPE}")));
        }
        let html = html.ok_or_else(|| unfit("is not Base64 of UTF-8"))?;
        let ui = match ui_of(meta) {
            Some(ui) => Some(ui),
            None => listed_ui(&client, uri).await,
        };
        let ui: Option<ViewMeta> = ui
            .map(from_value)
            .transpose()
            .map_err(|error| unfit(&format!("has an invalid `_meta.ui`: {error}")))?;
        let ui = ui.unwrap_or_default();
        let csp = ui.csp.clone().unwrap_or_default();
        Ok(json!({
            "html": html,
            "ui": ui,
            "proxy": sandbox::url(self.addresses, &csp),
            "policy": policy::of_view(&csp),
            "ignored": policy::ignored(&csp),
        }))
    }
}

/// A view need not be listed, so a list that fails only leaves it with the strictest policy.
async fn listed_ui(client: &Client, uri: &str) -> Option<Value> {
    let resources = client.resources().all().await.ok()?.items;
    ui_of(resources.into_iter().find(|it| it.uri == uri)?.meta)
}

fn ui_of(meta: Option<JsonObject>) -> Option<Value> {
    meta?.remove("ui").filter(|ui| !ui.is_null())
}
