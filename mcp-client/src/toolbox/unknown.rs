//! Advice on a name that is no tool's.

use std::sync::Arc;

use mcpbelt_core::excerpt;
use tokio::sync::Semaphore;

use super::Toolbox;
use super::rules::{Rules, is_for_model, is_shown};
use crate::catalog::{Caller, Entry, Snapshot, Status};
use crate::{blocking, suggest};

const MAX_SUGGESTED: usize = 3;
/// How much of a wrong name is read.
const NAME_CHARS: usize = 200;

impl Toolbox {
    pub(super) async fn explain_unknown(&self, typed: &str, caller: &Caller) -> String {
        self.explain_unknown_in(&self.catalog.snapshot().await, typed, &self.rules(caller)).await
    }

    pub(super) async fn explain_unknown_in(
        &self,
        snapshot: &Arc<Snapshot>,
        typed: &str,
        rules: &Rules,
    ) -> String {
        let typed = excerpt(typed, NAME_CHARS);
        let start = format!("There is no tool `{typed}`.");
        let in_full = typed.replacen("__", "/", usize::from(!typed.contains('/')));
        if let Some((server, _)) = self.catalog.owner(&in_full)
            && is_shown(&server, rules)
            && let Status { problem: Some(problem), tools: 0, server, .. } = server.status()
        {
            return format!("{start} The server `{server}` is unavailable: {problem}");
        }
        let is_allowed = |tool: &Entry| is_for_model(tool, rules);
        // A model that has the server wrong, or has left it out, often has the tool right.
        let own_part = typed.rsplit('/').next().and_then(|it| it.rsplit("__").next());
        let same = snapshot.by_own_name(own_part.unwrap_or_default()).filter(|it| is_allowed(it));
        let mut nearest = Vec::from_iter(same.take(MAX_SUGGESTED).cloned());
        if nearest.is_empty() {
            nearest =
                spelled_alike(&self.suggesting, snapshot.clone(), in_full, rules.clone()).await;
        }
        if nearest.is_empty() {
            nearest =
                self.catalog.search_in(snapshot, &typed, MAX_SUGGESTED, is_allowed).await.tools;
        }
        let as_listed =
            |it: &Arc<Entry>| if self.passes_through { it.flat_name() } else { it.name().into() };
        if !nearest.is_empty() {
            format!(
                "{start} Did you mean {}?",
                Vec::from_iter(nearest.iter().map(as_listed)).join(" or ")
            )
        } else if self.passes_through {
            start
        } else {
            format!("{start} Use search_tools to find one.")
        }
    }
}

async fn spelled_alike(
    turns: &Arc<Semaphore>,
    snapshot: Arc<Snapshot>,
    typed: String,
    rules: Rules,
) -> Vec<Arc<Entry>> {
    let permit = turns.clone().acquire_owned().await;
    blocking::run(move || {
        let _permit = permit;
        let allowed = Vec::from_iter(snapshot.tools().filter(|it| is_for_model(it, &rules)));
        let nearest = suggest::nearest(&typed, &Vec::from_iter(allowed.iter().map(|it| it.name())));
        let entry = |name| allowed.iter().find(|it| it.name() == name).copied().cloned();
        nearest.into_iter().filter_map(entry).collect()
    })
    .await
}
