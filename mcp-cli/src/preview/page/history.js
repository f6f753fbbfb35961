// The history: every call from this page, each with its form filled in, to change and send again.

import { entryIn, showItems } from "./browser.js";
import { CallPanel, STAGES } from "./call.js";
import { actions, element, failure, faint, fill, time } from "./dom.js";
import { addressOf, KINDS } from "./kinds.js";
import { order } from "./orders.js";
import { Sheet } from "./sheet.js";
import { listOf, start, store, subscribe } from "./store.js";

/** @param {import("./store.js").Call} call */
function itemOf({ id, kind, name, summary, began, stage }) {
  const about = element("span", { className: "about" }, time(began), faint(` ${STAGES[stage]} ${summary === "{}" ? "" : summary}`));
  const link = element("a", { href: addressOf("history", id), className: stage }, element("span", {}, name || kind, about));
  return { link, text: `${name} ${summary} ${STAGES[stage]}` };
}

/** @param {string} chosen @param {AbortSignal} signal @returns {import("./main.js").Pane} */
export function history(chosen, signal) {
  const list = () => {
    const calls = [...store.calls.values()].reverse();
    showItems(`history ${calls.map(({ id, stage }) => id + stage)}`, () => calls.map(itemOf));
  };
  subscribe(({ calls, forgotten }) => calls.length + forgotten.length > 0 && list(), signal);
  list();

  const call = store.calls.get(Number(chosen));
  if (!call) return { element: element("div", { className: "stack" }, chosen && failure("That call is no longer kept."), taskForm()) };
  const pane = element("div", { className: "stack" });
  const opening = open(call, pane).catch((error) => void fill(pane, failure(error)));
  return { element: pane, close: async () => (await opening)?.close() };
}

/** @param {import("./store.js").Call} call @param {HTMLElement} pane */
async function open(call, pane) {
  const { kind, name } = call;
  const [{ request }, list] = await Promise.all([order({ request: call.id }), KINDS.has(kind) ? listOf(kind) : undefined]);
  const entry = entryIn(kind, list, name);
  const now = store.calls.get(call.id) ?? call;
  if (!entry) {
    const panel = new CallPanel(now);
    fill(pane, element("h2", {}, name || kind), panel.element);
    return panel;
  }
  const sheet = new Sheet(kind, entry, request.arguments);
  fill(pane, sheet.element);
  sheet.showCall(now);
  return sheet;
}

/** Starts a call that has no sheet, and goes to it. @param {string} kind */
export async function startAndShow(kind, name = "") {
  location.hash = addressOf("history", (await start({ kind, name })).id);
}

function taskForm() {
  const id = element("input", { required: true, autocomplete: "off" });
  const label = element("label", { className: "field" }, "A task's id", id);
  const form = element("form", { className: "stack" }, element("p", {}, "Choose a call, or follow a task that was made elsewhere."), label, actions(element("button", {}, "Follow")));
  form.onsubmit = (event) => {
    event.preventDefault();
    startAndShow("task", id.value.trim()).catch((error) => form.append(failure(error)));
  };
  return form;
}
