// Every message in both directions, exactly as it was sent, with the server's stderr among them.

import { actions, badge, copyButton, counted, duration, element, faint, folded, longText, part, time } from "./dom.js";
import { parse, stringify } from "./json.js";
import { order } from "./orders.js";
import { subscribe } from "./store.js";
import { treeOf } from "./tree.js";

/** @typedef {import("./store.js").Message} Message */

/** Of messages, and of stderr's lines. A flood of the one leaves the other. */
const ROWS_OF_EACH = 500;
const REMEMBERED_REQUESTS = 1000;

/** The requests that have had no response, by who sent them under which id. @type {Map<string, Message>} */
const requests = new Map();

export function showMessages() {
  const log = part("messages");
  for (const kind of ["protocol", "stderr"]) {
    const box = /** @type {HTMLInputElement} */ (part(`show-${kind}`));
    box.onchange = () => log.classList.toggle(`without-${kind}`, !box.checked);
  }
  part("clear").onclick = () => log.replaceChildren();
  subscribe(({ messages }) => {
    if (messages.length === 0) return;
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
    const kinds = Map.groupBy(messages, ({ direction }) => direction === "stderr");
    const latest = new Set([...kinds.values()].flatMap((all) => all.slice(-ROWS_OF_EACH)));
    log.append(...messages.filter((it) => latest.has(it)).map((it) => (it.direction === "stderr" ? lineOf(it) : rowOf(it))));
    for (const kind of ["protocol", "stderr"]) {
      for (const old of [...log.getElementsByClassName(kind)].slice(0, -ROWS_OF_EACH)) old.remove();
    }
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  });
}

/** @param {Message} line */
function lineOf({ id, at, start, bytes }) {
  const isCut = start.endsWith("…") && bytes > start.length;
  const whole = async () => longText((await order({ message: id })).text);
  return element("li", { className: "stderr" }, time(at), " ", start, isCut && folded("The whole line", whole));
}

/** @param {Message} message */
function rowOf(message) {
  const { id, at, peer, direction, bytes, start, http, rpc } = message;
  const facts = [`${counted(bytes)} bytes`, ...http].join("\n");
  const heading = [time(at), direction === "sent" ? " → " : " ← ", element("strong", {}, titleOf(message)), " ", peer === "hosts" && badge("host")];
  const details = async () => {
    const { text, command } = await order({ message: id });
    return detailsOf(text, facts, command);
  };
  const summary = element("span", {}, ...heading, element("span", { className: "start faint" }, start));
  return element("li", { className: `protocol ${direction} ${rpc?.error ? "failure" : ""}` }, folded(summary, details));
}

/** A response is named after its request. @param {Message} message */
function titleOf(message) {
  const { rpc, peer, direction, at, bytes, http } = message;
  if (!rpc?.method && rpc?.id == null && !rpc?.error) return bytes ? "Not one message" : (http[0] ?? "An empty line");
  if (rpc.method) {
    if (rpc.id !== null) requests.set(stringify([peer, direction, rpc.id]), message);
    if (requests.size > REMEMBERED_REQUESTS) requests.delete(String(requests.keys().next().value));
    return rpc.method;
  }
  const key = stringify([peer, direction === "sent" ? "received" : "sent", rpc.id]);
  const request = requests.get(key);
  requests.delete(key);
  const outcome = rpc.error ? `error ${rpc.error.code}` : "result";
  return request ? `${outcome} of ${request.rpc?.method}, ${duration(at - request.at)}` : outcome;
}

/** @param {string} text @param {string} facts @param {string | null} [command] */
export function detailsOf(text, facts, command) {
  const copies = actions(copyButton("Copy", text), command && copyButton("Copy as a command", command));
  return element("div", { className: "stack" }, faint(facts), longText(text), folded("As a tree", () => treeOf(parse(text))), copies);
}
