// The top of the page: the server's name and state, the kind of host, the build, and the tabs.

import { actions, button, counted, element, failure, faint, fill, longText, part } from "./dom.js";
import { startAndShow } from "./history.js";
import { stringify } from "./json.js";
import { addressOf, KINDS } from "./kinds.js";
import { order } from "./orders.js";
import { store, subscribe } from "./store.js";

const host = /** @type {HTMLFormElement & Record<"revision" | "tasks" | "elicitation" | "views", HTMLInputElement>} */ (part("host"));
const SWITCHES = /** @type {const} */ (["tasks", "elicitation", "views"]);

const tabs = [...[...KINDS].map(([tab, { title }]) => [tab, title]), ["history", "History"], ["check", "Check"]].map(([tab, title]) => {
  const count = faint();
  return { tab, count, link: element("a", { href: addressOf(tab) }, title, " ", count) };
});

/** @param {unknown} error */
const report = (error) => part("notices").append(failure(error));

/** What the notices are about, so that they are not made anew under the reader. */
let noticed = "";

export function showHeader() {
  fill(part("tabs"), ...tabs.map(({ link }) => link));
  host.onchange = () => {
    const switches = Object.fromEntries(SWITCHES.map((name) => [name, host[name].checked]));
    order({ host: { revision: host.revision.value || null, ...switches } }).catch(report);
  };
  subscribe(({ status }) => {
    for (const { tab, count } of tabs) {
      const size = tab === "history" ? store.calls.size : store.status.lists[tab]?.count;
      count.textContent = size ? counted(size) : "";
    }
    if (status) showStatus(status);
  });
}

/** @param {string} current */
export function markTab(current) {
  for (const { tab, link } of tabs) link.ariaCurrent = tab === current ? "page" : null;
}

/** @param {import("./store.js").Status} status */
function showStatus({ label, connection, build, host: profile, takesLogin }) {
  const { state, info, protocolVersion, message = "", needsLogin } = connection;
  const name = info?.title ?? info?.name ?? (label || "mcpbelt");
  document.title = `${name} · mcpbelt preview`;
  part("server").textContent = name;
  const words = { ready: `MCP ${protocolVersion}`, failed: "Not connected", connecting: label ? "Connecting…" : "" }[state];
  part("about").textContent = [info?.version, words, build?.state === "running" && "Building…"].filter(Boolean).join(" · ");
  host.revision.value = profile.revision ?? "";
  for (const name of SWITCHES) host[name].checked = profile[name];

  if (noticed === (noticed = stringify([build?.output, message, takesLogin]))) return;
  const retry = button("Try again", () => order({ reconnect: {} }).catch(report));
  const login = needsLogin && takesLogin && button("Log in", () => startAndShow("login").catch(report));
  fill(
    part("notices"),
    build?.state === "failed" && failure(label ? "The build failed. The one before it is still running." : "The build failed."),
    build?.state === "failed" && longText(build.output ?? ""),
    state === "failed" && failure(message),
    state === "failed" && actions(login, retry),
  );
}
