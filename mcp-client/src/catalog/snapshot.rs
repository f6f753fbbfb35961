//! All the tools at one moment. It shares each server's with the snapshots before it, so a new one
//! costs little.

use std::collections::HashSet;
use std::sync::Arc;

use super::server_tools::ServerTools;
use super::{Entry, Listing, Upstream};

pub(crate) struct Snapshot {
    /// In the order of their names.
    pub(super) servers: Vec<Listed>,
    #[cfg(feature = "embeddings")]
    pub(super) semantic: super::meaning::SemanticIndex,
}

/// One server in a snapshot.
pub(super) struct Listed {
    name: String,
    listing: Arc<Listing>,
    /// The names in its listing that belong to other servers.
    lost: HashSet<String>,
    /// The rest.
    pub(super) tools: Arc<ServerTools>,
    /// The position of its first tool among all.
    start: usize,
}

impl Snapshot {
    /// What `servers` have listed so far. `owner` finds the one that a `SERVER/TOOL` belongs to.
    pub(super) fn new(
        servers: &[Arc<Upstream>],
        owner: impl Fn(&str) -> Option<Arc<Upstream>>,
        before: Option<&Self>,
    ) -> Self {
        let (mut all, mut start) = (Vec::new(), 0);
        // `a/b/c` may be `b/c` of `a`, or `c` of `a/b`. The list of servers alone decides.
        let may_clash =
            servers.iter().any(|it| it.name().contains('/') || it.source.is_unprefixed());
        for server in servers {
            let Some(listing) = server.listing() else { continue };
            let in_doubt = if may_clash { &listing.all.with_slashes[..] } else { &[] };
            let is_lost = |name: &&str| owner(name).is_some_and(|it| it.name() != server.name());
            let lost =
                in_doubt.iter().map(|it| it.name()).filter(is_lost).map(String::from).collect();
            let same = before.and_then(|it| it.server(server.name()));
            let tools =
                match same.filter(|it| Arc::ptr_eq(&it.listing, &listing) && it.lost == lost) {
                    Some(same) => same.tools.clone(),
                    None if lost.is_empty() => listing.all.clone(),
                    None => Arc::new(without(&listing.all, &lost, server, &owner)),
                };
            let count = tools.entries.len();
            all.push(Listed { name: server.name().into(), listing, lost, tools, start });
            start += count;
        }
        Self {
            servers: all,
            #[cfg(feature = "embeddings")]
            semantic: Default::default(),
        }
    }

    pub(super) fn has_the_tools_of(&self, other: &Self) -> bool {
        let address = |server: &Listed| Arc::as_ptr(&server.tools);
        self.servers.iter().map(address).eq(other.servers.iter().map(address))
    }

    fn server(&self, name: &str) -> Option<&Listed> {
        let at = self.servers.binary_search_by(|server| server.name.as_str().cmp(name));
        at.ok().map(|at| &self.servers[at])
    }

    /// Skills too.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.servers.iter().flat_map(|server| &server.tools.entries)
    }

    pub(crate) fn skills(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.servers.iter().flat_map(|server| server.tools.skills())
    }

    /// One server's tools and skills.
    pub(crate) fn tools_of(&self, server: &str) -> &[Arc<Entry>] {
        self.server(server).map_or(&[], |server| &server.tools.entries)
    }

    /// The tools that their own servers call by this name.
    pub(crate) fn by_own_name(&self, name: &str) -> impl Iterator<Item = &Arc<Entry>> {
        self.servers.iter().filter_map(move |Listed { listing, lost, .. }| {
            listing.tool(name).filter(|entry| !lost.contains(entry.name()))
        })
    }

    pub(crate) fn by_flat_name(&self, name: &str) -> Option<&Arc<Entry>> {
        // Unless it had to be changed, it begins with its server's name.
        let likely = name.split_once("__").and_then(|(server, _)| self.server(server));
        likely.into_iter().chain(&self.servers).find_map(|server| server.tools.by_flat_name(name))
    }

    /// The one at this position in [`tools`](Self::tools).
    pub(super) fn tool_at(&self, position: usize) -> &Arc<Entry> {
        let server = &self.servers[self.servers.partition_point(|it| it.start <= position) - 1];
        &server.tools.entries[position - server.start]
    }
}

fn without(
    all: &ServerTools,
    lost: &HashSet<String>,
    server: &Upstream,
    owner: impl Fn(&str) -> Option<Arc<Upstream>>,
) -> ServerTools {
    for (name, owner) in lost.iter().filter_map(|name| Some((name, owner(name)?))) {
        server.log.warn(format_args!(
            "`{name}` of the server `{}` is left out: such a name belongs to the server `{}`",
            server.name(),
            owner.name()
        ));
    }
    ServerTools::new(all.entries.iter().filter(|it| !lost.contains(it.name())).cloned().collect())
}
