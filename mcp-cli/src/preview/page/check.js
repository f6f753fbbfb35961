// The findings of `mcpbelt check`.

import { actions, badge, button, counted, element, failure, faint, fill, prose } from "./dom.js";
import { addressOf } from "./kinds.js";
import { order } from "./orders.js";
import { store, subscribe } from "./store.js";

/**
 * @typedef {{severity: string, rule: string, tool?: string, problem: string, fix: string}} Finding
 * @typedef {{protocolVersions: string[], tools: number, toolListBytes: number, findings: Finding[]}} Report
 */

/** Of one rule. A list of thousands of tools may break it in each. */
const SHOWN = 50;

/** It runs when it is opened, and again when the tools have been read anew. @param {AbortSignal} signal @returns {import("./main.js").Pane} */
export function check(signal) {
  const report = element("div", { className: "stack" });
  let [running, listed] = [new AbortController(), store.status.lists.tools?.version];
  const run = async () => {
    running.abort();
    const own = AbortSignal.any([signal, (running = new AbortController()).signal]);
    fill(report, element("progress", { ariaLabel: "Checking" }));
    const shown = await order({ check: {} }, own).then(reportOf, (error) => [failure(error)]);
    if (!own.aborted) fill(report, ...shown);
  };
  subscribe(() => listed !== (listed = store.status.lists.tools?.version) && run(), signal);
  run();
  return { element: element("div", { className: "stack" }, actions(element("h2", {}, "Check"), button("Run again", run)), report) };
}

/** @param {Report} report */
function reportOf({ protocolVersions, tools, toolListBytes, findings }) {
  const summary = `It speaks ${protocolVersions.join(" and ")}. Its list of tools has ${counted(tools)}, in ${counted(toolListBytes)} bytes.`;
  const groups = [...Map.groupBy(findings, ({ severity, rule }) => severity + rule).values()].map((alike) => {
    const { severity, rule, fix } = alike[0];
    const rows = alike.slice(0, SHOWN).map(({ tool, problem }) =>
      element("li", {}, tool && element("a", { href: addressOf("tools", tool) }, tool), tool && ": ", ...prose(problem)),
    );
    return element(
      "article",
      { className: "finding stack" },
      actions(element("h3", { className: severity === "error" ? "failure" : "" }, rule), badge(severity)),
      element("ul", {}, ...rows),
      alike.length > SHOWN && faint(`And ${counted(alike.length - SHOWN)} more, which the command prints.`),
      element("p", {}, "Fix: ", ...prose(fix)),
    );
  });
  return [element("p", {}, summary, groups.length === 0 && " Nothing was found."), ...groups];
}
