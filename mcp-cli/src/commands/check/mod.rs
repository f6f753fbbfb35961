//! `check`: what about a server will trouble hosts and models. It calls no tool.

mod flaws;
mod headers;
mod schemas;

use mcpbelt_client::protocol::{ErrorCode, Tool};
use mcpbelt_client::{Cache, Client, Era, Error, Page, Pages};
use serde::Serialize;
use serde_json::json;

use self::flaws::Flaws;
use crate::failure::{Failure, Status};
use crate::output::{Output, concealed, one_line, warn};
use crate::signals::interruptible;
use crate::target::Target;

/// The most tools that OpenAI's API takes in one request.
const MANY_TOOLS: usize = 128;

/// About 10,000 tokens, which a host that sends all tools spends on every turn.
const LARGE_LIST_BYTES: usize = 40_000;

#[derive(Serialize, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum Severity {
    /// It breaks the specification, or makes a host or a model's API refuse.
    Error,
    Warning,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    /// Names the kind of finding, for scripts.
    rule: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    problem: String,
    fix: &'static str,
}

#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    /// The tool that is being looked at.
    tool: Option<String>,
}

impl Findings {
    fn error(&mut self, rule: &'static str, problem: impl ToString, fix: &'static str) {
        self.add(Severity::Error, rule, problem, fix);
    }

    fn warn(&mut self, rule: &'static str, problem: impl ToString, fix: &'static str) {
        self.add(Severity::Warning, rule, problem, fix);
    }

    fn add(
        &mut self,
        severity: Severity,
        rule: &'static str,
        problem: impl ToString,
        fix: &'static str,
    ) {
        let (tool, problem) = (self.tool.clone(), concealed(&problem.to_string()));
        self.all.push(Finding { severity, rule, tool, problem, fix });
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    server: String,
    protocol_versions: Vec<String>,
    tools: usize,
    tool_list_bytes: usize,
    findings: Vec<Finding>,
}

pub async fn run(target: Target, is_strict: bool, output: &Output) -> Result<(), Failure> {
    let target = target.without_workers();
    let report = interruptible(examine(&target, is_strict)).await.map_err(|failure| {
        // These may be why it fails.
        target.unsupported_keys().iter().for_each(warn);
        target.label_failure(failure)
    })?;
    if output.json {
        output.document(&report)?;
    } else {
        output.line(&describe(&report))?;
    }
    let has_errors = report.findings.iter().any(|finding| finding.severity == Severity::Error);
    if has_errors { Status::ToolFailed } else { Status::Done }.into_result()
}

pub async fn examine(target: &Target, is_strict: bool) -> Result<Report, Failure> {
    let (flaws, mut findings) = (Flaws::default(), Findings::default());
    let builder = || flaws.watch(target.builder().cache(Cache::new(0)));
    let client = target.connect(builder()).await?;
    let mut protocol_versions = vec![client.protocol_version().to_owned()];
    let listed = list(&client).await;
    let (era, again) = (client.era(), list(&client).await);
    let offered = &client.server().capabilities;
    if offered.prompts.is_some() {
        check_items(client.prompts(), &mut findings).await;
    }
    if offered.resources.is_some() {
        check_items(client.resources(), &mut findings).await;
        check_items(client.resource_templates(), &mut findings).await;
    }
    if !target.is_started() {
        headers::check(&client, &mut findings).await;
    }
    client.close().await;
    let (page, mut orders) = (listed?, Vec::from_iter(again));

    // Another connection is another process, or perhaps another replica, with an order of its own.
    match target.connect(builder().era(Era::Legacy)).await {
        Ok(legacy) => {
            protocol_versions.push(legacy.protocol_version().into());
            orders.extend(list(&legacy).await);
            legacy.close().await;
        }
        Err(failure) => findings.warn(
            "no-legacy-era",
            format_args!("A client that opens with `initialize`, as most do, gets: {failure}"),
            "Serve 2025-11-25 too, or have such hosts start `mcpbelt bridge`.",
        ),
    }
    protocol_versions.dedup();
    if era == Era::Legacy {
        let fix = "Move to a release of your SDK that has 2026-07-28, and keep the legacy era on.";
        findings.warn(
            "no-modern-era",
            "Only clients that can fall back to `initialize` can connect.",
            fix,
        );
    }

    flaws.check(&mut findings);
    check_entry(target, &page.items, is_strict, &mut findings);
    let tool_list_bytes = json!(page.items).to_string().len();
    check_list(&page, &orders, tool_list_bytes, &mut findings);
    page.items.iter().for_each(|tool| schemas::check(tool, &mut findings));
    let mut findings = findings.all;
    findings.sort_by_key(|finding| (finding.severity, finding.rule));
    let (server, tools) = (target.label.clone(), page.items.len());
    Ok(Report { server, protocol_versions, tools, tool_list_bytes, findings })
}

async fn list(client: &Client) -> Result<Page<Tool>, Failure> {
    let has_none = |error: &Error| {
        error.code() == Some(ErrorCode::METHOD_NOT_FOUND)
            && client.server().capabilities.tools.is_none()
    };
    match client.tools().all().await {
        Err(error) if has_none(&error) => Ok(Page::default()),
        listed => listed.map_err(Failure::of_server),
    }
}

/// Many servers that offer resources have no list of templates, so a list that fails is no finding.
async fn check_items<T>(list: Pages<T>, findings: &mut Findings) {
    for skipped in list.all().await.unwrap_or_default().skipped {
        findings.error(
            "invalid-item",
            format_args!("`{}` is invalid: {}", skipped.name, skipped.reason),
            "Give each prompt a name of its own, and each resource a URI and a name.",
        );
    }
}

fn check_entry(target: &Target, tools: &[Tool], is_strict: bool, findings: &mut Findings) {
    for key in target.unsupported_keys() {
        findings.warn(
            "unsupported-key",
            key,
            "Put the credentials in `headers`, `env` or `oauth`.",
        );
    }
    let severity = if is_strict { Severity::Error } else { Severity::Warning };
    for name in target.unmatched_names(tools) {
        let fix = "Correct the name in the config file, or take it out.";
        findings.add(severity, "unmatched-name", name, fix);
    }
}

fn check_list(page: &Page<Tool>, others: &[Page<Tool>], bytes: usize, findings: &mut Findings) {
    // Only the tools that both have, since a list may also grow.
    let order = |of: &Page<Tool>, within: &Page<Tool>| {
        let shared: std::collections::HashSet<_> = within.items.iter().map(|it| &it.name).collect();
        of.items
            .iter()
            .map(|it| it.name.clone())
            .filter(|it| shared.contains(it))
            .collect::<Vec<_>>()
    };
    if others.iter().any(|other| order(page, other) != order(other, page)) {
        let problem =
            "The order of the tools changes between listings, which spoils prompt caches.";
        findings.warn("unstable-order", problem, "Sort them by name.");
    }
    let count = page.items.len();
    if count > MANY_TOOLS || bytes > LARGE_LIST_BYTES {
        findings.warn(
            "large-list",
            format_args!(
                "{count} tools take {bytes} bytes, about {} tokens, of a model's every turn.",
                bytes / 4
            ),
            "Keep to 128 tools and 40 kB: shorten descriptions, merge tools, or split the server.",
        );
    }
    for skipped in &page.skipped {
        findings.tool = Some(skipped.name.clone());
        findings.error(
            "invalid-tool",
            format_args!(
                "It is invalid, and some hosts drop the whole list for that: {}",
                skipped.reason
            ),
            r#"Give each tool a name of its own and an `inputSchema` with "type": "object"."#,
        );
    }
}

fn describe(
    Report { server, protocol_versions, tools, tool_list_bytes, findings }: &Report,
) -> String {
    let versions = protocol_versions.join(" and ");
    let noun = if *tools == 1 { "tool" } else { "tools" };
    let mut text = format!(
        "{server} speaks {versions}, and lists {tools} {noun} in {tool_list_bytes} bytes.\n"
    );
    for alike in findings.chunk_by(|a, b| (a.severity, a.rule) == (b.severity, b.rule)) {
        let severity = if alike[0].severity == Severity::Error { "error" } else { "warning" };
        text += &format!("\n{severity}: {}\n", alike[0].rule);
        for Finding { tool, problem, .. } in alike {
            let tool = tool.as_ref().map(|tool| format!("{tool}: ")).unwrap_or_default();
            text += &format!("  {}\n", one_line(&(tool + problem)));
        }
        text += &format!("  Fix: {}\n", alike[0].fix);
    }
    if findings.is_empty() { text + "Nothing was found." } else { text }
}
