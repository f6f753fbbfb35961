// A tab for one of the server's lists: its items at the side, and the chosen one's sheet.

import { badge, element, failure, faint, fill, part } from "./dom.js";
import { addressOf, descriptionOf, KINDS } from "./kinds.js";
import { Sheet } from "./sheet.js";
import { listOf, store, subscribe } from "./store.js";

/**
 * @typedef {import("./store.js").List} List
 * @typedef {{link: HTMLAnchorElement, text: string}} Item
 */

/** The sheets that have been opened, with what was typed into them. @type {Map<string, Sheet>} */
const sheets = new Map();

/** What is at the side. @type {{source?: unknown, items: Item[]}} */
const side = { items: [] };

const filter = /** @type {HTMLInputElement} */ (part("filter"));
filter.oninput = () => {
  const wanted = filter.value.toLowerCase();
  for (const { link, text } of side.items) link.hidden = !text.toLowerCase().includes(wanted);
};

/**
 * Thousands of links are made only when `source` is another. Only one is reached by the Tab key, and the rest by arrows.
 * @param {unknown} source @param {() => Item[]} make @param {string[]} problems
 */
export function showItems(source, make, problems = []) {
  const list = part("list");
  const focused = list.contains(document.activeElement) && /** @type {HTMLAnchorElement} */ (document.activeElement).hash;
  if (source !== side.source) {
    Object.assign(side, { source, items: make() });
    const all = new DocumentFragment();
    for (const { link } of side.items) all.append(Object.assign(link, { tabIndex: -1 }));
    fill(list, side.items.length ? all : faint(source ? "There are none." : "Waiting for the server…"));
    fill(part("problems"), ...problems.map(failure));
    if (filter.value) filter.dispatchEvent(new Event("input"));
    side.items.find(({ link }) => link.hash === focused)?.link.focus();
  }
  for (const link of list.querySelectorAll("a[tabindex='0']")) Object.assign(link, { tabIndex: -1, ariaCurrent: null });
  const chosen = side.items.find(({ link }) => link.getAttribute("href") === location.hash);
  if (side.items.length) Object.assign((chosen ?? side.items[0]).link, { tabIndex: 0, ariaCurrent: chosen ? "true" : null });
}

/** @param {KeyboardEvent} event */
part("side").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [filter, ...side.items.map(({ link }) => link).filter((link) => !link.hidden)];
  stops[stops.findIndex((it) => it === event.target) + step]?.focus();
};

/** @param {string} tab @param {List} list */
const itemsOf = (tab, { entries }) =>
  entries.map((entry) => {
    const name = String(entry.definition[KINDS.get(tab)?.key ?? ""]);
    const mark = entry.forModel === false ? badge("app-only") : entry.view && badge("view");
    return { link: element("a", { href: addressOf(tab, name) }, element("span", {}, name), mark), text: `${name} ${descriptionOf(entry)}` };
  });

/** Calls `show` with the list now, and whenever it has been read anew. @param {string} tab @param {AbortSignal} signal @param {(list: List) => void} show */
export function followList(tab, signal, show = () => {}) {
  /** @type {Promise<List> | undefined | null} */
  let shown = null;
  const look = async () => {
    const reading = listOf(tab);
    if (reading === shown) return;
    shown = reading;
    const list = await reading?.catch((error) => ({ entries: [], problems: [error.message] }));
    if (signal.aborted || reading !== shown) return;
    showItems(list, () => (list ? itemsOf(tab, list) : []), list?.problems);
    if (list) show(list);
  };
  subscribe(look, signal);
  look();
}

/** @param {string} tab @param {List | undefined} list @param {string} name */
export const entryIn = (tab, list, name) => list?.entries.find(({ definition }) => definition[KINDS.get(tab)?.key ?? ""] === name);

/** @param {string} tab @param {string} name @param {AbortSignal} signal @returns {import("./main.js").Pane} */
export function browse(tab, name, signal) {
  const [pane, noun] = [element("div"), KINDS.get(tab)?.noun];
  /** @type {Sheet | undefined} */
  let sheet;
  followList(tab, signal, (list) => {
    const entry = entryIn(tab, list, name);
    if (!entry) {
      sheet?.close();
      sheet = undefined;
      return fill(pane, name ? failure(`This server has no ${noun} named \`${name}\`.`) : faint(list.entries.length ? "Choose one from the list." : ""));
    }
    if (sheet) return sheet.define(entry);
    sheet = sheets.get(addressOf(tab, name)) ?? new Sheet(tab, entry);
    sheets.set(addressOf(tab, name), sheet);
    sheet.define(entry);
    fill(pane, sheet.element);
    sheet.showCall([...store.calls.values()].findLast((call) => call.kind === tab && call.name === name && !call.byView));
  });
  return { element: pane, close: async () => sheet?.close() };
}
