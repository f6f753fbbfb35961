// JSON as a tree, and rows as a table. Only what is open and on show is made, so size costs nothing.

import { button, counted, element, faint, folded, longText } from "./dom.js";
import { stringify } from "./json.js";

const AT_ONCE = 100;
const MOST_COLUMNS = 12;
const INLINE_CHARS = 300;

/** About how many values are open at first. */
const OPEN_VALUES = 400;

/** @param {unknown} value @returns {value is Record<string, unknown>} */
const isNested = (value) => typeof value === "object" && value !== null && Object.keys(value).length > 0;

/** @param {unknown} value */
export const treeOf = (value) => element("div", { className: "tree", tabIndex: 0 }, valueOf(value, OPEN_VALUES));

/** @param {unknown} value @param {number} room How many values may be open within it. @returns {Node} */
function valueOf(value, room) {
  if (!isNested(value)) return leafOf(value);
  const columns = Array.isArray(value) && columnsOf(value);
  if (columns) return tableOf(/** @type {any} */ (value), columns);
  const keys = Object.keys(value);
  const list = element("div");
  return paged(list, list, keys.length, (at) => memberOf(keys[at], value[keys[at]], room / (keys.length + 1)));
}

/** @param {string} key @param {unknown} value @param {number} room */
function memberOf(key, value, room) {
  const name = element("span", { className: "key" }, `${key}: `);
  if (!isNested(value)) return element("div", {}, name, leafOf(value));
  const size = Array.isArray(value) ? `[${counted(value.length)}]` : `{${counted(Object.keys(value).length)}}`;
  return folded(element("span", {}, name, faint(size)), () => valueOf(value, room), room >= 8);
}

/** @param {unknown} value */
function leafOf(value) {
  if (typeof value !== "string") return element("span", { className: "literal" }, stringify(value));
  if (value.length <= INLINE_CHARS) return element("span", {}, `"${value}"`);
  return folded(`"${value.slice(0, 80)}…" (${counted(value.length)} characters)`, () => longText(value));
}

/** Those of a list that is rows: several objects with few keys among them. @param {unknown[]} rows */
function columnsOf(rows) {
  const columns = new Set();
  for (const row of rows) {
    if (!isNested(row) || Array.isArray(row)) return undefined;
    for (const key of Object.keys(row)) columns.add(key);
    if (columns.size > MOST_COLUMNS) return undefined;
  }
  return rows.length > 1 ? [...columns] : undefined;
}

/** @param {Record<string, unknown>[]} rows @param {string[]} columns */
function tableOf(rows, columns) {
  const body = element("tbody");
  const head = element("thead", {}, element("tr", {}, ...columns.map((name) => element("th", {}, name))));
  /** @param {unknown} value */
  const cellOf = (value) => {
    if (isNested(value)) return folded(faint(Array.isArray(value) ? "[…]" : "{…}"), () => valueOf(value, 0));
    return typeof value === "string" && value.length <= INLINE_CHARS ? value : value !== undefined && leafOf(value);
  };
  /** @param {number} at */
  const rowOf = (at) => element("tr", {}, ...columns.map((name) => element("td", {}, Object.hasOwn(rows[at], name) && cellOf(rows[at][name]))));
  return paged(element("table", {}, head, body), body, rows.length, rowOf);
}

/** @param {HTMLElement} whole @param {HTMLElement} holder @param {number} count @param {(at: number) => Node} make */
function paged(whole, holder, count, make) {
  let shown = 0;
  const extend = () => {
    for (const end = Math.min(count, shown + AT_ONCE); shown < end; shown++) holder.append(make(shown));
    more.textContent = `Show more (${counted(count - shown)} left)`;
    more.hidden = shown === count;
  };
  const more = button("", extend);
  extend();
  return element("div", {}, whole, more);
}
