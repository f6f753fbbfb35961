// Making elements. Strings become text nodes, so nothing that a server says is ever markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** So much of a text is laid out at once. Megabytes would take seconds. */
const TEXT_CHARS = 20_000;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  fill(made, ...children);
  return made;
}

/** Replaces what it holds. @template {Element} Parent @param {Parent} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** What it holds is made when it is first opened. @param {Child} summary @param {() => Child | Promise<Child>} make */
export function folded(summary, make, open = false) {
  const details = element("details", { open }, element("summary", {}, summary));
  const unfold = async () => details.append((await Promise.resolve().then(make).catch(failure)) || "");
  if (open) unfold();
  else details.addEventListener("toggle", unfold, { once: true });
  return details;
}

/** @param {string} text @param {() => unknown} act */
export const button = (text, act) => element("button", { type: "button", onclick: act }, text);

/** @param {string} label @param {string} text */
export function copyButton(label, text) {
  const made = button(label, async () => {
    made.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not copied");
    setTimeout(() => (made.textContent = label), 1500);
  });
  return made;
}

/** Its start, and the rest piece by piece. @param {string} text */
export function longText(text) {
  if (text.length <= TEXT_CHARS) return element("pre", { tabIndex: 0 }, text);
  const [shown, note] = [element("pre", { tabIndex: 0 }), faint("")];
  let end = 0;
  const extend = () => {
    shown.append(text.slice(end, (end += TEXT_CHARS)));
    note.textContent = `${counted(Math.min(end, text.length))} of ${counted(text.length)} characters`;
    more.hidden = end >= text.length;
  };
  const more = button("Show more", extend);
  extend();
  return element("div", { className: "stack" }, shown, actions(note, more, copyButton("Copy all", text)));
}

/** A description, with what stands between backticks as code. @param {unknown} text @returns {Child[]} */
export function prose(text) {
  const pieces = String(text ?? "").split(/`([^`\n]+)`/);
  return pieces.map((piece, at) => (at % 2 ? element("code", {}, piece) : piece));
}

/** @param {Child[]} children */
export const actions = (...children) => element("div", { className: "actions" }, ...children);

/** @param {Child[]} children */
export const faint = (...children) => element("span", { className: "faint" }, ...children);

/** @param {string} text */
export const badge = (text) => element("span", { className: "badge" }, text);

/** @param {number} count */
export const counted = (count) => count.toLocaleString("en");

const CLOCK = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 });

/** @param {number} millis */
export const time = (millis) => element("time", { className: "faint" }, CLOCK.format(Number(millis) % 8.64e15));

/** @param {number} millis */
export const duration = (millis) => (millis < 1000 ? `${millis} ms` : `${(millis / 1000).toFixed(1)} s`);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const failure = (error) => element("p", { className: "failure", role: "alert" }, ...prose(messageOf(error)));
