//! What is allowed, denied and asked about, for whom, and how often.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::json;

use super::counts::{Counts, RateLimit};
use super::uri::{is_ambiguous, normalized_forms};
use super::{Pattern, Principal, Rate};
use crate::{Tool, ToolAnnotations};

/// Rules, of which the first that fits decides, and limits, of which all that fit count.
///
/// Where no rule fits and there is no `default`, a server asks about a tool that is marked
/// destructive, and a toolbox about any that [may be](Tool::is_destructive). All else is allowed.
/// Clones share their counts of calls.
///
/// ```
/// # #[cfg(feature = "policy")] {
/// let policy = mcpbelt_core::Policy::parse("[[rule]]\ntool = 'delete_*'\naction = 'deny'");
/// assert!(policy.is_ok());
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub(super) default: Option<Action>,
    pub(super) rules: Vec<Rule>,
    pub(super) limits: Vec<Limit>,
    counts: Arc<Mutex<Counts>>,
}

/// What is done about a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// It runs.
    Allow,
    /// It runs if the user says so. Only tools are asked about.
    Ask,
    /// It does not run, and what it is about is not shown.
    Deny,
}

/// What a request is about.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Item<'i> {
    /// A tool, with its annotations.
    Tool(&'i Tool),
    /// A tool that has been renamed, with its server's own name for it. A rule for either fits.
    RenamedTool(&'i Tool, &'i str),
    /// A prompt, by its name.
    Prompt(&'i str),
    /// A resource by its URI, or a template by its own text.
    Resource(&'i str),
    /// An event type, by its name.
    Event(&'i str),
    /// A skill's file, which is reached both by a tool and by its URI. A rule for either fits.
    Skill(&'i Tool, &'i str),
}

/// What a policy says of one request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict<'p> {
    /// What is done.
    pub action: Action,
    /// Whether a rule or the policy's `default` says so.
    pub is_explicit: bool,
    /// What the rule has to tell the model.
    pub reason: Option<&'p str>,
    /// The scopes that it then needs. A caller who lacks one is shown the item, and can step up.
    pub scopes: Cow<'p, [String]>,
    /// The line of the rule that decides, if one does.
    pub line: Option<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Rule {
    pub(super) when: Conditions,
    pub(super) action: Action,
    pub(super) reason: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) line: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Limit {
    pub(super) when: Conditions,
    pub(super) rate: Rate,
    /// All that it says, however that was ordered in its file.
    pub(super) name: String,
}

/// `None` is no condition, and of several patterns one has to fit.
pub(super) type AnyOf = Option<Vec<Pattern>>;

#[derive(Debug, Clone)]
pub(super) struct Conditions {
    /// Subject, client, group, role and scope.
    pub(super) caller: [AnyOf; 5],
    pub(super) issuer: AnyOf,
    pub(super) actor: AnyOf,
    pub(super) email: AnyOf,
    pub(super) server: AnyOf,
    pub(super) tool: AnyOf,
    pub(super) prompt: AnyOf,
    pub(super) resource: AnyOf,
    pub(super) event: AnyOf,
    /// Read-only, destructive, idempotent and open-world.
    pub(super) hints: [Option<bool>; 4],
}

impl Policy {
    /// What is done about this caller's request for an item of the server with this name.
    #[doc(hidden)]
    pub fn decide(&self, caller: Option<&Principal>, server: &str, item: Item) -> Verdict<'_> {
        let first = |item: Item| self.rules.iter().find(|it| it.when.matches(caller, server, item));
        let mut verdict = self.verdict(first(item), item);
        let Some(uri) = item.uri().filter(|_| verdict.action != Action::Deny) else {
            return verdict;
        };
        if is_ambiguous(uri) {
            let mut rules = self
                .rules
                .iter()
                .filter(|rule| rule.when.matches_caller_and_server(caller, server));
            let deciding =
                rules.find(|it| it.when.resource.is_some() || it.when.is_on_every_item());
            if deciding.is_some_and(|rule| rule.when.resource.is_some()) {
                let reason = Some("Write the URI without `..` and control characters.");
                return Verdict { action: Action::Deny, reason, ..verdict };
            }
        }
        for reading in normalized_forms(uri) {
            match first(item.at(&reading)).filter(|rule| rule.when.resource.is_some()) {
                Some(rule) if rule.action == Action::Deny => return self.verdict(Some(rule), item),
                Some(rule) if verdict.scopes != rule.scopes => {
                    verdict.scopes.to_mut().extend_from_slice(&rule.scopes);
                }
                _ => {}
            }
        }
        verdict
    }

    fn verdict<'p>(&self, rule: Option<&'p Rule>, item: Item) -> Verdict<'p> {
        let written = rule.map(|rule| rule.action).or(self.default);
        let action = match (written, item) {
            (Some(Action::Deny), _) => Action::Deny,
            (Some(action), Item::Tool(_) | Item::RenamedTool(..)) => action,
            (None, Item::Tool(tool) | Item::RenamedTool(tool, _))
                if hint(tool, |it| it.destructive_hint) == Some(true) =>
            {
                Action::Ask
            }
            _ => Action::Allow,
        };
        let reason = rule.and_then(|rule| rule.reason.as_deref());
        let scopes = Cow::Borrowed(rule.map_or(&[][..], |rule| &rule.scopes));
        Verdict {
            action,
            is_explicit: written.is_some(),
            reason,
            scopes,
            line: rule.map(|rule| rule.line),
        }
    }

    /// What is done about a toolbox's `run_code`, if a rule names it in full. No other rule does, as
    /// each call of a script is decided by itself.
    #[doc(hidden)]
    pub fn decide_scripts(&self, caller: Option<&Principal>) -> Option<Verdict<'_>> {
        let names_them = |when: &Conditions| {
            when.server.is_none()
                && when.hints == [None; 4]
                && when.tool.iter().flatten().any(is_run_code)
        };
        let rule =
            self.rules.iter().find(|it| names_them(&it.when) && it.when.matches_caller(caller))?;
        let (reason, scopes) = (rule.reason.as_deref(), Cow::Borrowed(&rule.scopes[..]));
        Some(Verdict {
            action: rule.action,
            is_explicit: true,
            reason,
            scopes,
            line: Some(rule.line),
        })
    }

    /// Whether it may let some destructive tool run for this caller without asking.
    #[doc(hidden)]
    pub fn may_allow_destructive(&self, caller: Option<&Principal>) -> bool {
        let may_fit = |when: &Conditions| {
            let [read_only, destructive, ..] = when.hints;
            let is_for_tools = when.names_tools() || when.is_on_every_item();
            is_for_tools
                && read_only != Some(true)
                && destructive != Some(false)
                && when.matches_caller(caller)
        };
        self.default == Some(Action::Allow)
            || self.rules.iter().any(|rule| rule.action == Action::Allow && may_fit(&rule.when))
    }

    /// Whether every prompt, resource and event type of a server is denied to this caller.
    pub fn denies_server(&self, caller: Option<&Principal>, server: &str) -> bool {
        let applies = |rule: &&Rule| {
            let opens = rule.action != Action::Deny && rule.when.names_other_items();
            rule.when.matches_caller_and_server(caller, server)
                && (opens || rule.when.is_on_every_item())
        };
        let rule = self.rules.iter().find(applies);
        rule.map(|rule| rule.action).or(self.default) == Some(Action::Deny)
    }

    /// Counts a request against each limit that fits it, and returns those. If one is reached it
    /// counts against none, and the error is how long to wait. `now` is the time since any fixed moment.
    #[doc(hidden)]
    pub fn count(
        &self,
        caller: Option<&Principal>,
        server: &str,
        item: Item,
        now: Duration,
    ) -> Result<Vec<RateLimit>, Duration> {
        let fits = |when: &Conditions| {
            let holds = |uri: String| when.matches(caller, server, item.at(&uri));
            when.matches(caller, server, item)
                || item.uri().into_iter().flat_map(normalized_forms).any(holds)
        };
        let fitting = Vec::from_iter(self.limits.iter().filter(|limit| fits(&limit.when)));
        if fitting.is_empty() {
            return Ok(Vec::new());
        }
        let owner = json!(caller.map(Principal::owner));
        let rates = fitting.iter().map(|limit| (format!("{} {owner}", limit.name), limit.rate));
        self.counts.lock().unwrap_or_else(PoisonError::into_inner).add(rates, now)
    }

    /// Takes back a [count](Self::count), for a request that other processes have left no room for.
    #[doc(hidden)]
    pub fn refund(&self, counted: &[RateLimit]) {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner).refund(counted);
    }

    /// The patterns for servers and tools that fit none of these, and so may be mistyped.
    pub fn unused<'p>(&'p self, servers: &[&str], tools: &[(&str, &Tool)]) -> Vec<&'p str> {
        let of_rules = self.rules.iter().map(|rule| (&rule.when, rule.when.server.is_none()));
        let all = of_rules.chain(self.limits.iter().map(|limit| (&limit.when, false)));
        let is_server = |it: &Pattern| servers.iter().any(|name| it.fits(name));
        let is_tool =
            |it: &Pattern| tools.iter().any(|(server, tool)| it.fits_item(server, &tool.name));
        let unused = all.flat_map(|(when, may_name_scripts)| {
            let is_used = move |it: &Pattern| is_tool(it) || may_name_scripts && is_run_code(it);
            let of_servers = when.server.iter().flatten().filter(|it| !is_server(it));
            of_servers.chain(when.tool.iter().flatten().filter(move |it| !is_used(it)))
        });
        unused.map(Pattern::as_str).collect()
    }
}

impl Conditions {
    fn names_tools(&self) -> bool {
        self.tool.is_some() || self.hints != [None; 4]
    }

    pub(super) fn names_other_items(&self) -> bool {
        self.prompt.is_some() || self.resource.is_some() || self.event.is_some()
    }

    fn is_on_every_item(&self) -> bool {
        !self.names_tools() && !self.names_other_items()
    }

    fn matches_caller_and_server(&self, caller: Option<&Principal>, server: &str) -> bool {
        any(&self.server, |it| it.fits(server)) && self.matches_caller(caller)
    }

    fn matches_caller(&self, caller: Option<&Principal>) -> bool {
        let [subject, client, group, role, scope] = &self.caller;
        let has = |wanted: &AnyOf, all: fn(&Principal) -> &[String]| {
            let own = caller.map(all).unwrap_or_default();
            any(wanted, |it| own.iter().any(|name| it.matches_exactly(name)))
        };
        let is = |wanted: &AnyOf, own: Option<&str>| {
            any(wanted, |it| own.is_some_and(|name| it.matches_exactly(name)))
        };
        is(subject, caller.map(Principal::subject))
            && is(client, caller.and_then(Principal::client))
            && is(&self.issuer, caller.and_then(Principal::issuer))
            && is(&self.actor, caller.and_then(Principal::actor))
            && any(&self.email, |it| {
                caller.and_then(Principal::verified_email).is_some_and(|own| it.fits(own))
            })
            && has(group, Principal::groups)
            && has(role, Principal::roles)
            && (has(scope, Principal::scopes)
                || any(scope, |it| caller.is_some_and(|caller| caller.has_scope(it.as_str()))))
    }

    fn matches(&self, caller: Option<&Principal>, server: &str, item: Item) -> bool {
        (self.is_on_every_item() || self.matches_item(server, item))
            && self.matches_caller_and_server(caller, server)
    }

    fn matches_tool(&self, server: &str, tool: &Tool, name: &str) -> bool {
        let mut hints = self.hints.into_iter().zip(hints_of(tool));
        self.names_tools()
            && any(&self.tool, |it| it.fits_item(server, name))
            && hints.all(|(wanted, is)| wanted.is_none_or(|it| it == is))
    }

    fn matches_item(&self, server: &str, item: Item) -> bool {
        match item {
            Item::Tool(tool) => self.matches_tool(server, tool, &tool.name),
            Item::RenamedTool(tool, own) => {
                self.matches_tool(server, tool, &tool.name) || self.matches_tool(server, tool, own)
            }
            Item::Prompt(name) => self.prompt.iter().flatten().any(|it| it.fits_item(server, name)),
            Item::Resource(uri) => self.resource.iter().flatten().any(|it| it.fits(uri)),
            Item::Event(name) => self.event.iter().flatten().any(|it| it.fits_item(server, name)),
            Item::Skill(tool, uri) => {
                self.matches_item(server, Item::Tool(tool))
                    || self.matches_item(server, Item::Resource(uri))
            }
        }
    }
}

impl<'i> Item<'i> {
    fn uri(self) -> Option<&'i str> {
        match self {
            Self::Resource(uri) | Self::Skill(_, uri) => Some(uri),
            Self::Tool(_) | Self::RenamedTool(..) | Self::Prompt(_) | Self::Event(_) => None,
        }
    }

    fn at(self, uri: &'i str) -> Self {
        if let Self::Skill(tool, _) = self { Self::Skill(tool, uri) } else { Self::Resource(uri) }
    }
}

impl Verdict<'_> {
    /// Whether this caller has all the scopes that are needed.
    pub fn is_met_by(&self, caller: Option<&Principal>) -> bool {
        self.scopes.iter().all(|scope| caller.is_some_and(|caller| caller.has_scope(scope)))
    }
}

fn is_run_code(pattern: &Pattern) -> bool {
    pattern.as_str().eq_ignore_ascii_case("run_code")
}

fn any(patterns: &AnyOf, fits: impl Fn(&Pattern) -> bool) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(fits))
}

fn hint(tool: &Tool, which: fn(&ToolAnnotations) -> Option<bool>) -> Option<bool> {
    tool.annotations.as_ref().and_then(which)
}

/// An annotation that is left out means what the specification says: the worst.
fn hints_of(tool: &Tool) -> [bool; 4] {
    [
        tool.is_read_only(),
        tool.is_destructive(),
        tool.is_read_only() || hint(tool, |it| it.idempotent_hint) == Some(true),
        hint(tool, |it| it.open_world_hint).unwrap_or(true),
    ]
}
