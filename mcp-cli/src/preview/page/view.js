// The host's half of the Apps protocol, for one view of one call.

import { ask } from "./dialogs.js";
import { counted, element, failure, folded, messageOf, time } from "./dom.js";
import { stringify } from "./json.js";
import { detailsOf } from "./messages.js";
import { order, Refusal } from "./orders.js";
import { start, store, when } from "./store.js";

/**
 * @typedef {{csp?: object, permissions?: object, prefersBorder?: boolean}} Settings
 * @typedef {{html: string, ui: Settings, proxy: string, policy: string, ignored: string[]}} Resource
 * @typedef {{uri: string, tool: object, input: object}} Call
 */

const TALLEST = 2000;
const LOGGED_MESSAGES = 200;
const TEARDOWN_MILLIS = 1000;

/** A view that asks without end must not take every place in the history. */
const ORDERS_AT_ONCE = 3;

/** The Permissions Policy's name for each permission. */
const FEATURES = { camera: "camera", microphone: "microphone", geolocation: "geolocation", clipboardWrite: "clipboard-write" };

const dark = matchMedia("(prefers-color-scheme: dark)");
const theme = () => (dark.matches ? "dark" : "light");

export class View {
  #frame = element("iframe", { title: "The tool's view" });
  #log = element("ol", { className: "log" });
  #closed = new AbortController();
  #call;
  /** @type {Resource | undefined} */
  #resource;
  /** What the view has been told, kept until it is ready and for when it reloads. @type {object[]} */
  #story = [];
  #isReady = false;
  #isAsking = false;
  #orders = 0;
  /** @type {((value?: unknown) => void)[]} */
  #queue = [];
  #onTornDown = () => {};

  element = element("div", { className: "view stack" });

  /** @param {Call} call */
  constructor(call) {
    this.#call = call;
    this.tell("tool-input", { arguments: call.input });
    this.#open().catch((error) => this.element.append(failure(error)));
  }

  /** Sends a notification about the call, as soon as the view may be sent anything. @param {string} name @param {object} params */
  tell(name, params) {
    const message = { method: `ui/notifications/${name}`, params };
    this.#story.push(message);
    if (this.#isReady) this.#post(message);
  }

  /** Gives the view a moment to save its state. After that its element can be removed. */
  async close() {
    if (this.#isReady) {
      this.#post({ id: "teardown", method: "ui/resource-teardown", params: {} });
      await new Promise((resolve) => {
        this.#onTornDown = () => resolve(undefined);
        setTimeout(resolve, TEARDOWN_MILLIS);
      });
    }
    this.#closed.abort();
  }

  async #open() {
    const { signal } = this.#closed;
    /** @type {Resource} */
    const resource = (this.#resource = await order({ view: this.#call.uri }, signal));
    const { ui, proxy, policy, ignored } = resource;
    const granted = Object.entries(FEATURES).filter(([name]) => Object.hasOwn(ui.permissions ?? {}, name));
    this.#frame.allow = granted.map(([, feature]) => `${feature} *`).join("; ");
    this.#frame.sandbox.add("allow-scripts", "allow-same-origin", "allow-forms");
    this.#frame.classList.toggle("bordered", ui.prefersBorder ?? true);
    this.#frame.src = proxy;
    const declared = Object.values(ui.csp ?? {}).flat();
    const origins = [...new Set(declared)].filter((source) => !ignored.includes(source));

    addEventListener("message", (event) => this.#receive(event), { signal });
    dark.addEventListener("change", () => this.tell("host-context-changed", { theme: theme() }), { signal });
    this.element.append(
      ...ignored.map((source) => failure(`The view's policy leaves out ${JSON.stringify(source)}, which is not an origin.`)),
      ...(origins.length ? [element("p", {}, `This view may reach ${origins.join(", ")}.`)] : []),
      this.#frame,
      folded("The view's policy and messages", () => element("div", { className: "stack" }, element("pre", {}, policy.replaceAll("; ", ";\n")), this.#log)),
    );
  }

  get #origin() {
    return new URL(this.#frame.src).origin;
  }

  /** @param {object} message */
  #post(message) {
    const whole = { jsonrpc: "2.0", ...message };
    this.#note("→", whole);
    this.#frame.contentWindow?.postMessage(whole, this.#origin);
  }

  /** @param {string} arrow @param {Record<string, unknown>} message */
  #note(arrow, message) {
    const summary = element("span", {}, time(Date.now()), ` ${arrow} ${message.method ?? ("error" in message ? "error" : "result")}`);
    const details = () => {
      const text = stringify(message);
      return detailsOf(text, `${counted(text.length)} characters`);
    };
    this.#log.append(element("li", {}, folded(summary, details)));
    if (this.#log.childElementCount > LOGGED_MESSAGES) this.#log.firstElementChild?.remove();
  }

  /** @param {MessageEvent} event */
  async #receive({ source, origin, data }) {
    if (source !== this.#frame.contentWindow || origin !== this.#origin || data?.jsonrpc !== "2.0") return;
    this.#note("←", data);
    const { id, method, params } = data;
    if (method === undefined) return this.#onTornDown();
    if (id === undefined) return this.#hear(method, params ?? {});
    try {
      this.#post({ id, result: await this.#serve(method, params ?? {}) });
    } catch (error) {
      this.#post({ id, error: error instanceof Refusal ? error.error : { code: -32603, message: messageOf(error) } });
    }
  }

  /** @param {string} method @param {Record<string, any>} params */
  #hear(method, params) {
    if (method === "ui/notifications/sandbox-proxy-ready" && this.#resource) {
      const { html, ui } = this.#resource;
      const params = { html, csp: ui.csp, permissions: ui.permissions, allow: this.#frame.allow };
      this.#post({ method: "ui/notifications/sandbox-resource-ready", params });
    } else if (method === "ui/notifications/initialized" && !this.#isReady) {
      this.#isReady = true;
      for (const message of this.#story) this.#post(message);
    } else if (method === "ui/notifications/size-changed" && Number.isFinite(params.height)) {
      this.#frame.style.height = `${Math.min(params.height, TALLEST)}px`;
    }
  }

  /** @param {string} method @param {Record<string, any>} params */
  async #serve(method, params) {
    switch (method) {
      case "ui/initialize":
        this.#isReady = false;
        return this.#introduction();
      case "tools/call":
        return this.#request({ kind: "tools", name: params.name, arguments: params.arguments ?? {} });
      case "resources/read":
        return this.#request({ kind: "resources", name: params.uri });
      case "ui/open-link":
        return { isError: !(await this.#offer(String(params.url))) };
      case "ui/request-display-mode":
        return { mode: "inline" };
      // There is no model here, so these only show among the view's messages.
      case "ui/message":
      case "ui/update-model-context":
      case "ping":
        return {};
      default:
        throw new Refusal({ code: -32601, message: `The preview has no method ${method}.` });
    }
  }

  #introduction() {
    const text = { text: {} };
    return {
      protocolVersion: "2026-01-26",
      hostInfo: { name: "mcpbelt-preview", version: store.hostVersion },
      hostCapabilities: { serverTools: {}, serverResources: {}, openLinks: {}, logging: {}, message: text, updateModelContext: text },
      hostContext: {
        toolInfo: { tool: this.#call.tool },
        theme: theme(),
        displayMode: "inline",
        availableDisplayModes: ["inline"],
        containerDimensions: { width: this.#frame.clientWidth, maxHeight: TALLEST },
        locale: navigator.language,
        timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
        platform: "web",
      },
    };
  }

  /** It is a call like any other, but ends with the view. @param {object} request */
  async #request(request) {
    if (++this.#orders > ORDERS_AT_ONCE) await new Promise((resolve) => this.#queue.push(resolve));
    const { signal } = this.#closed;
    try {
      signal.throwIfAborted();
      const { id } = await start({ ...request, byView: true });
      const cancel = () => order({ cancel: id }).catch(reportError);
      signal.addEventListener("abort", cancel);
      await when(id, ({ stage }) => stage !== "running");
      signal.removeEventListener("abort", cancel);
      const { result, error } = await order({ outcome: id });
      if (error) throw new Refusal(error);
      return result;
    } finally {
      this.#orders--;
      this.#queue.shift()?.();
    }
  }

  /** Resolves to whether the user opened the link. One is offered at a time. @param {string} url */
  async #offer(url) {
    if (this.#isAsking) return false;
    this.#isAsking = true;
    const answer = await ask({ mode: "url", message: "Its view wants to open a link.", url }, this.#closed.signal);
    this.#isAsking = false;
    return answer?.action === "accept";
  }
}
