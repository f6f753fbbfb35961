// The view of `chart_errors`. It speaks JSON-RPC with its host over `postMessage`, with no library.
// Whatever comes from a log goes into the page as `textContent`, never as markup.

/**
 * @typedef {{glob?: string, from?: string, to?: string}} Selection
 * @typedef {{file: string, reason: string}} Problem
 * @typedef {{errors: number, undated: number, strays?: number, bar_seconds: number,
 *   bars: {from: string, errors: number}[], problems?: Problem[]}} Chart
 * @typedef {{matches: {file: string, line: number, text: string}[], truncated: boolean, problems?: Problem[]}} Lines
 * @typedef {{isError?: boolean, content?: {text?: string}[], structuredContent?: any}} Result
 */

/** @type {Map<number, (reply: {result?: any, error?: {message: string}}) => void>} */
const waiting = new Map();
let lastId = 0;

/** @param {object} message */
const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/** @param {string} method @param {object} params @returns {Promise<any>} */
function request(method, params) {
  return new Promise((resolve, reject) => {
    waiting.set(++lastId, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
    post({ id: lastId, method, params });
  });
}

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {string} text */
const element = (tag, text, className = "") => Object.assign(document.createElement(tag), { textContent: text, className });

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} millis */
const iso = (millis) => new Date(millis).toISOString();

/** @param {number} millis */
const moment = (millis) => iso(millis).replace("T", " ").replace(/(:00)?\.000Z$/, "");

/** @param {number} seconds */
function duration(seconds) {
  const units = Object.entries({ day: 86400, hour: 3600, minute: 60 });
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? ["second", 1];
  return counted(seconds / length, unit);
}

/** What the model asked for. Zooming keeps within it. @type {Selection} */
let asked = {};
/** The chart on show, after those that it was zoomed in from. @type {Chart[]} */
let charts = [];
/** A gateway may have renamed it, in which case the host says so. */
let chartTool = "chart_errors";
/** Raised by each click, so that a slow reply cannot replace a later one. */
let clicks = 0;

/** @param {Result} result @param {(value: any) => void} show */
function present({ isError, content, structuredContent }, show) {
  if (structuredContent && !isError) show(structuredContent);
  else part("failure").textContent = content?.[0]?.text ?? "The call failed.";
}

/** @param {string} name @param {Selection} selection @param {(value: any) => void} show */
async function call(name, selection, show) {
  const click = ++clicks;
  setBusy(true);
  const result = await request("tools/call", { name, arguments: selection }).catch((error) => ({
    isError: true,
    content: [{ text: error.message }],
  }));
  if (click !== clicks) return;
  setBusy(false);
  present(result, show);
}

/** Whatever begins or ends takes the last failure away. @param {boolean} isBusy */
function setBusy(isBusy) {
  part("busy").hidden = !isBusy;
  part("failure").textContent = "";
}

/** @param {Problem} problem */
const describe = ({ file, reason }) => `${file}: ${reason}`;

/** @param {Chart[]} stack */
function draw(stack) {
  charts = stack;
  clicks++;
  setBusy(false);
  const { errors, undated, strays, bar_seconds, bars, problems = [] } = stack[stack.length - 1];
  const counts = new Map(bars.map((bar) => [Date.parse(bar.from), bar.errors]));
  const [first, last, width] = [Math.min(...counts.keys()), Math.max(...counts.keys()), bar_seconds * 1000];
  const peak = Math.max(1, ...counts.values());

  part("total").textContent = counted(errors, "error");
  part("scale").textContent = errors ? `${duration(bar_seconds)} a bar. Choose one to see its lines.` : "";
  part("notes").textContent = [
    ...(undated ? [`Not shown: ${counted(undated, "error")} without a time.`] : []),
    ...(strays ? [`Not shown: ${counted(strays, "error")} dated years from the others.`] : []),
    ...problems.map(describe),
  ].join("\n");
  part("out").hidden = stack.length === 1;
  part("in").hidden = bar_seconds === 1;
  part("behind").hidden = true;
  part("chart").hidden = errors === 0;
  if (errors === 0) return;

  part("peak").textContent = counted(peak, "error");
  part("first").textContent = moment(first);
  part("last").textContent = `${moment(last + width)} UTC`;
  part("bars").replaceChildren();
  for (let from = first; from <= last; from += width) {
    const [bar, count] = [document.createElement("button"), counts.get(from) ?? 0];
    bar.title = bar.ariaLabel = `${moment(from)}: ${counted(count, "error")}`;
    bar.disabled = count === 0;
    bar.style.setProperty("--share", String(count / peak));
    bar.onclick = () => choose(bar, from, from + width, count);
    part("bars").append(bar);
  }
}

/** @param {HTMLElement} bar @param {number} from @param {number} to @param {number} count */
function choose(bar, from, to, count) {
  // The first and last bars may reach beyond the period that was counted.
  const selection = {
    glob: asked.glob,
    from: iso(Math.max(from, Date.parse(asked.from ?? "") || from)),
    to: iso(Math.min(to, Date.parse(asked.to ?? "") || to)),
  };
  for (const other of part("bars").children) other.ariaPressed = String(other === bar);
  part("period").textContent = `${counted(count, "error")} from ${moment(from)}`;
  part("shown").textContent = "";
  part("lines").replaceChildren();
  part("behind").hidden = false;
  part("in").onclick = () => call(chartTool, selection, (chart) => draw([...charts, chart]));
  call("error_lines", selection, list);
}

/** @param {Lines} lines */
function list({ matches, truncated, problems = [] }) {
  const gone = matches.length ? [] : ["These lines are no longer there. Their file has been moved, deleted or changed since the chart was made."];
  part("failure").textContent = [...gone, ...problems.map(describe)].join("\n");
  part("shown").textContent = truncated ? `The first ${matches.length} are shown.` : "";
  for (const { file, line, text } of matches) {
    const row = part("lines").appendChild(document.createElement("li"));
    row.append(element("span", `${file}:${line}`, "faint"), element("samp", text));
  }
}

/** @param {{theme?: string, styles?: {variables?: Record<string, string>}}} context */
function dress({ theme, styles }) {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) style.setProperty(name, value ?? "");
}

/** @type {Map<string, (params: any) => void>} */
const notifications = new Map(
  Object.entries({
    "ui/notifications/host-context-changed": dress,
    "ui/notifications/tool-input": (/** @type {{arguments?: Selection}} */ input) => (asked = input.arguments ?? {}),
    "ui/notifications/tool-cancelled": () => {
      setBusy(false);
      part("total").textContent = "Cancelled";
    },
    "ui/notifications/tool-result": (/** @type {Result} */ result) => {
      setBusy(false);
      part("total").textContent = "No chart";
      present(result, (chart) => draw([chart]));
    },
  }),
);

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params } = data;
  if (method === undefined) {
    waiting.get(id)?.(data);
    waiting.delete(id);
  } else if (id === undefined) {
    notifications.get(method)?.(params ?? {});
  } else if (method === "ping" || method === "ui/resource-teardown") {
    post({ id, result: {} });
  } else {
    post({ id, error: { code: -32601, message: "Method not found" } });
  }
});

part("out").onclick = () => draw(charts.slice(0, -1));

const { hostContext } = await request("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "log-server", version: "1" },
  appCapabilities: { availableDisplayModes: ["inline"] },
});
chartTool = hostContext?.toolInfo?.tool?.name ?? chartTool;
dress(hostContext ?? {});
post({ method: "ui/notifications/initialized" });
new ResizeObserver(() => {
  post({ method: "ui/notifications/size-changed", params: { height: Math.ceil(document.body.getBoundingClientRect().height) } });
}).observe(document.body);

export {};
