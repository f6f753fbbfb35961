// One tool, resource, template, prompt, skill or event type: its form, and a call of it below.

import { CallPanel } from "./call.js";
import { actions, badge, element, failure, fill, folded, longText, prose } from "./dom.js";
import { editorOf } from "./form.js";
import { stringify } from "./json.js";
import { descriptionOf, KINDS } from "./kinds.js";
import { order } from "./orders.js";
import { start, store } from "./store.js";

/**
 * @typedef {import("./store.js").Entry} Entry
 * @typedef {import("./store.js").Call} Call
 * @typedef {import("./form.js").Values} Values
 */

export class Sheet {
  element = element("div", { className: "stack" });
  #calls = element("div");
  #tab;
  #kind;
  #name;
  #entry;
  #signature = "";
  /** @type {import("./form.js").Fields | undefined} */
  #fields;
  #form = element("form", { className: "stack" });
  /** @type {CallPanel | undefined} */
  #panel;
  /** What was last sent, and its call once there is one. @type {{key: string, id?: number} | undefined} */
  #sent;

  /** @param {string} tab @param {Entry} entry @param {Values} [values] */
  constructor(tab, entry, values) {
    this.#tab = tab;
    this.#entry = entry;
    this.#kind = /** @type {import("./kinds.js").Kind} */ (KINDS.get(tab));
    this.#name = String(entry.definition[this.#kind.key]);
    this.element.append(this.#form, this.#calls);
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#send();
    };
    this.define(entry, values);
  }

  /** What has been typed stays when the definition changes. @param {Entry} entry @param {Values} [values] */
  define(entry, values) {
    const signature = stringify(entry);
    if (signature === this.#signature) return;
    [this.#entry, this.#signature] = [entry, signature];
    const { definition, forModel, forApp } = entry;
    const traits = {
      "read-only": definition.annotations?.readOnlyHint,
      destructive: definition.annotations?.destructiveHint,
      "hidden from the model": forModel === false,
      "closed to views": forApp === false,
    };
    const badges = Object.entries(traits).flatMap(([trait, holds]) => (holds ? [badge(trait)] : []));
    const { schema, order } = this.#kind.form(entry);
    const kept = this.#fields && Object.entries(this.#fields.draft()).filter(([name]) => Object.hasOwn(schema.properties ?? {}, name));
    this.#fields = editorOf(schema, { order, values: values ?? (kept?.length ? Object.fromEntries(kept) : undefined), complete: this.#completer() });
    fill(
      this.#form,
      actions(element("h2", {}, this.#name), definition.title && element("span", {}, String(definition.title)), ...badges),
      element("p", {}, ...prose(descriptionOf(entry))),
      this.#tab !== "resources" && this.#fields.element,
      actions(element("button", { className: "primary" }, this.#kind.verb)),
      folded("Definition", () => longText(stringify(definition, 2))),
    );
  }

  /** @param {Call | undefined} call */
  showCall(call) {
    this.#panel?.close();
    this.#panel = call && new CallPanel(call, this.#entry);
    if (this.#panel) this.#calls.append(this.#panel.element);
  }

  /** Resolves once its element can be taken out of the page. */
  async close() {
    const panel = this.#panel;
    this.#panel = undefined;
    await panel?.close();
  }

  /** @returns {import("./form.js").Options["complete"]} */
  #completer() {
    const ref = this.#kind.reference?.(this.#name);
    if (!ref || !store.status.connection.discovered?.capabilities?.completions) return undefined;
    return async (name, value, all, signal) => {
      const others = Object.fromEntries(Object.entries(all).filter(([other, it]) => other !== name && it));
      return (await order({ complete: { ref, argument: { name, value }, context: { arguments: others } } }, signal)).values;
    };
  }

  async #send() {
    const values = this.#fields?.read() ?? {};
    /** @type {{key: string, id?: number}} */
    const sending = { key: stringify([values, store.status.host]) };
    // The same again while it is under way would run it twice.
    const { key, id } = this.#sent ?? {};
    if (key === sending.key && (id === undefined || store.calls.get(id)?.stage === "running")) return;
    this.#sent = sending;
    this.#calls.querySelector(":scope > .failure")?.remove();
    try {
      if (Array.isArray(values) || typeof values !== "object") throw new Error('The arguments have to be an object, such as {"limit": 5}.');
      const call = await start({ kind: this.#tab, name: this.#name, arguments: values, uri: this.#kind.uri?.(this.#name, values) });
      sending.id = call.id;
      if (this.element.isConnected && this.#sent === sending) this.showCall(call);
    } catch (error) {
      this.#sent = undefined;
      this.#calls.prepend(failure(error));
    }
  }
}
