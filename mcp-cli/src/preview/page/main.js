// The page: which pane the address asks for, and the parts that are always there.

import { browse } from "./browser.js";
import { check } from "./check.js";
import { ignoreRepeats } from "./clicks.js";
import { putQuestions } from "./dialogs.js";
import { failure, fill, part } from "./dom.js";
import { markTab, showHeader } from "./header.js";
import { history } from "./history.js";
import { addressOf, KINDS } from "./kinds.js";
import { showMessages } from "./messages.js";
import { ENDED } from "./orders.js";
import { overview } from "./overview.js";
import { followFeed, subscribe } from "./store.js";

/** @typedef {{element: HTMLElement, close?: () => Promise<unknown>}} Pane */

/** @type {{tab: string, pane: Pane, left: AbortController} | undefined} */
let shown;

/** `#TAB/ITEM`. A bare name is a tool's. */
function addressed() {
  const [, tab, item] = location.hash.match(/^#([^/]*)\/?(.*)$/) ?? ["", "", ""];
  const isKnown = KINDS.has(tab) || ["history", "check"].includes(tab);
  if (location.hash.length <= 1 || (isKnown && location.hash.includes("/"))) return [tab, decoded(item)];
  return ["tools", decoded(location.hash.slice(1))];
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  const [[tab, item], left, last] = [addressed(), new AbortController(), shown];
  if (tab) window.history.replaceState(null, "", addressOf(tab, item));
  if (last) {
    last.left.abort();
    // A frame that is taken out of the page ends at once, and its view has to be told first.
    last.pane.element.hidden = true;
    Promise.resolve(last.pane.close?.()).finally(() => last.pane.element.remove());
  }
  if (tab !== last?.tab) /** @type {HTMLInputElement} */ (part("filter")).value = "";
  part("side").hidden = tab === "check";
  markTab(tab);
  shown = { tab, left, pane: paneOf(tab, item, left.signal) };
  part("sheet").append(shown.pane.element);
}

/** @param {string} tab @param {string} item @param {AbortSignal} signal @returns {Pane} */
function paneOf(tab, item, signal) {
  if (KINDS.has(tab)) return browse(tab, item, signal);
  if (tab === "history") return history(item, signal);
  return tab === "check" ? check(signal) : overview(signal);
}

ignoreRepeats();
showHeader();
showMessages();
putQuestions();
subscribe(() => shown ?? navigate());
addEventListener("hashchange", () => shown && navigate());
const why = await followFeed().then(() => ENDED, (error) => (error instanceof TypeError ? ENDED : error));
fill(part("notices"), failure(why));
