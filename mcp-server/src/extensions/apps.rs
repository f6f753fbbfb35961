//! Views: the pages that hosts with the Apps extension show beside a tool's result.
//!
//! A view is kept by the tools that have it, so it comes and goes with them.

use std::sync::Arc;

use mcpbelt_core::{
    APP_MIME_TYPE, APPS_EXTENSION, JsonObject, Principal, ReadResourceResult, ServerCapabilities,
    TextContents, ViewCsp, ViewMeta,
};
use serde_json::json;

use super::registry::Registry;
use super::resources::{Resource, ResourceProvider};
use super::tools::Tool;
use crate::dispatch::{Access, Authorizer, Extension, Registrar};

/// A page of HTML for [`Tool::view`](crate::Tool::view). Several tools may have clones of one.
///
/// It is read at its URI, but is not among the listed resources. It can reach no origin that is
/// not named here.
///
/// ```
/// use mcpbelt_server::{Tool, View};
///
/// let view = View::new("ui://harbour/tides", "<!doctype html><title>Tides</title>");
/// let tool = Tool::new("tides", "Tell today's tides", async || "High at noon.").view(view);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct View {
    uri: String,
    html: Arc<str>,
    meta: ViewMeta,
}

/// Something that a view would like the browser to allow. A host may refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// Taking pictures.
    Camera,
    /// Recording sound.
    Microphone,
    /// Knowing where the user is.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

impl View {
    /// A view from a whole HTML document.
    ///
    /// # Panics
    ///
    /// If the URI does not begin with `ui://`.
    #[track_caller]
    pub fn new(uri: impl Into<String>, html: impl Into<Arc<str>>) -> Self {
        let uri = uri.into();
        assert!(uri.starts_with("ui://"), "the view's URI `{uri}` should begin with `ui://`");
        Self { uri, html: html.into(), meta: ViewMeta::new() }
    }

    /// Lets it use `fetch` with an origin, such as `https://api.example.com`. For WebSockets, name
    /// the `wss://` origin too.
    pub fn connects_to(self, origin: impl Into<String>) -> Self {
        self.allow(|csp| &mut csp.connect_domains, origin.into())
    }

    /// Lets it load scripts, styles, images, fonts and media from an origin.
    pub fn loads_from(self, origin: impl Into<String>) -> Self {
        self.allow(|csp| &mut csp.resource_domains, origin.into())
    }

    /// Lets it show an origin's pages in frames.
    pub fn embeds(self, origin: impl Into<String>) -> Self {
        self.allow(|csp| &mut csp.frame_domains, origin.into())
    }

    /// Lets its `<base>` name an origin.
    pub fn based_at(self, origin: impl Into<String>) -> Self {
        self.allow(|csp| &mut csp.base_uri_domains, origin.into())
    }

    fn allow(mut self, list: fn(&mut ViewCsp) -> &mut Option<Vec<String>>, origin: String) -> Self {
        list(self.meta.csp.get_or_insert_default()).get_or_insert_default().push(origin);
        self
    }

    /// Asks for a permission.
    pub fn permission(mut self, permission: Permission) -> Self {
        let name = match permission {
            Permission::Camera => "camera",
            Permission::Microphone => "microphone",
            Permission::Geolocation => "geolocation",
            Permission::ClipboardWrite => "clipboardWrite",
        };
        self.meta.permissions.get_or_insert_default().insert(name.into(), json!({}));
        self
    }

    /// Asks for an origin of its own, in the form that the host defines.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.meta.domain = Some(domain.into());
        self
    }

    /// Whether the host should draw a border and a background. By default the host decides.
    pub fn border(mut self, wanted: bool) -> Self {
        self.meta.prefers_border = Some(wanted);
        self
    }

    fn read(&self) -> ReadResourceResult {
        let meta = JsonObject::from_iter([("ui".into(), json!(self.meta))]);
        let page = TextContents::new(&self.uri, &*self.html).mime_type(APP_MIME_TYPE).meta(meta);
        ReadResourceResult::new([page.into()])
    }
}

impl Tool {
    /// Gives it a page, which a host with the Apps extension shows beside its result. The page gets
    /// the arguments and the whole result; other hosts use the result as they would any other.
    #[must_use]
    pub fn view(mut self, view: View) -> Self {
        self.definition.set_view_uri(&view.uri);
        self.attachments.insert(view);
        self
    }

    /// Has hosts keep it from the model: it is for this server's views to call.
    ///
    /// This is no access control. Any client can call it, and a host without the Apps extension
    /// shows it to its model.
    #[must_use]
    pub fn app_only(mut self) -> Self {
        self.definition.set_visibility(&["app"]);
        self
    }

    /// Has hosts refuse it to views.
    #[must_use]
    pub fn model_only(mut self) -> Self {
        self.definition.set_visibility(&["model"]);
        self
    }

    fn own_view(&self) -> Option<&View> {
        self.attachments.get()
    }
}

/// # Panics
///
/// If another of the tools has a different view at the same URI.
#[track_caller]
pub(crate) fn assert_view_is_unique(tool: &Tool, others: &Registry<Tool>) {
    let Some(view) = tool.own_view() else { return };
    let differs = |other: &&View| other.uri == view.uri && *other != view;
    let clash = others.find_map(|other| other.own_view().filter(differs).map(drop));
    assert!(clash.is_none(), "`{}` is the URI of two different views", view.uri);
}

pub(crate) struct Apps {
    pub(crate) tools: Arc<Registry<Tool>>,
    pub(crate) authorizer: Arc<Authorizer>,
}

impl Extension for Apps {
    /// Views are read as resources.
    fn register(self: Arc<Self>, _: &mut Registrar) {}

    fn declare(&self, capabilities: &mut ServerCapabilities) {
        if self.has_resources() {
            capabilities
                .extensions
                .get_or_insert_default()
                .insert(APPS_EXTENSION.into(), json!({}));
        }
    }
}

impl ResourceProvider for Apps {
    fn has_resources(&self) -> bool {
        self.tools.find_map(|tool| tool.own_view().map(drop)).is_some()
    }

    /// It needs what its tool needs: the first by name that the caller may use, or else the first.
    fn resource_at(&self, uri: &str, caller: Option<&Principal>) -> Option<Resource> {
        if !uri.starts_with("ui://") {
            return None;
        }
        let first = |takes_any: bool| {
            self.tools.find_map(|tool| {
                let view = tool.own_view().filter(|view| view.uri == uri)?;
                let access = Access::resource(uri).requires(&tool.requirements);
                let fits = takes_any || self.authorizer.allows(caller, access);
                fits.then(|| (view.clone(), tool.requirements.clone()))
            })
        };
        let (view, requirements) = first(false).or_else(|| first(true))?;
        let mut resource = Resource::new(uri, "", move || std::future::ready(view.read()));
        resource.requirements = requirements;
        Some(resource)
    }
}
