// Showing how a call ended. Nothing in it is fetched or followed.

import { badge, button, counted, element, failure, faint, folded, longText } from "./dom.js";
import { parse, stringify } from "./json.js";
import { treeOf } from "./tree.js";

/** @typedef {{result?: Record<string, any>, error?: import("./orders.js").RpcError}} Outcome */

const BLOCKS_AT_ONCE = 50;

/** @param {Outcome} outcome */
export function outcomeOf({ result, error }) {
  if (!error) return resultOf(result ?? {});
  const { code, message, data } = error;
  const details = [code !== undefined && faint(`Error ${code}`), data !== undefined && treeOf(data)];
  return element("div", { className: "result stack" }, failure(message), ...details);
}

/** A tool's, a resource's, a prompt's, or any other. @param {Record<string, any>} result */
function resultOf(result) {
  const { content, structuredContent, contents, messages, isError } = result;
  /** @type {(() => Node)[]} */
  const blocks = [
    ...listed(content).map((block) => () => blockOf(block)),
    ...listed(contents).map((it) => () => element("div", { className: "stack" }, faint(String(it.uri)), contentsOf(it))),
    ...listed(messages).map((it) => () => element("div", { className: "stack" }, badge(String(it.role)), blockOf(Object(it.content)))),
  ];
  const structured = () => treeOf(structuredContent);
  const isKnown = [content, contents, messages, structuredContent].some((it) => it !== undefined);
  const isEmpty = isKnown && blocks.length === 0 && structuredContent === undefined;
  return element(
    "div",
    { className: isError ? "result stack failure" : "result stack" },
    isError && element("p", { role: "alert" }, isEmpty ? "The tool reported an error, with no content." : "The tool reported an error."),
    isEmpty && !isError && faint("The result has no content."),
    ...someOf(blocks),
    structuredContent !== undefined && folded("structuredContent", structured, !listed(content).some((it) => isJson(it.text))),
    isKnown ? folded("The whole result", () => longText(stringify(result, 2))) : treeOf(result),
  );
}

/** @param {unknown} items @returns {Record<string, any>[]} */
const listed = (items) => (Array.isArray(items) ? items.map(Object) : []);

/** @param {(() => Node)[]} blocks @returns {Node[]} */
function someOf(blocks) {
  const [first, rest] = [blocks.slice(0, BLOCKS_AT_ONCE).map((make) => make()), blocks.slice(BLOCKS_AT_ONCE)];
  const more = button(`Show more (${counted(rest.length)} left)`, () => more.replaceWith(...someOf(rest)));
  return rest.length ? [...first, more] : first;
}

/** @param {Record<string, any>} block @returns {Node} */
function blockOf(block) {
  switch (block.type) {
    case "text":
      return textOf(String(block.text));
    case "image":
    case "audio":
      return mediaOf(String(block.mimeType), block.data) ?? treeOf(block);
    case "resource":
      return folded(String(block.resource?.uri), () => contentsOf(Object(block.resource)));
    case "resource_link":
      return element("p", {}, `${block.title ?? block.name}: `, element("code", {}, String(block.uri)));
    default:
      return treeOf(block);
  }
}

/** @param {Record<string, any>} contents */
function contentsOf({ text, blob = "", mimeType = "no type" }) {
  if (typeof text === "string") return textOf(text);
  return mediaOf(mimeType, blob) ?? folded(`Bytes (${mimeType}), as Base64`, () => longText(blob));
}

/** @param {string} type @param {string} base64 */
function mediaOf(type, base64) {
  const src = `data:${type};base64,${base64}`;
  if (/^image\//i.test(type)) return element("img", { src, alt: "An image from the server" });
  return /^audio\//i.test(type) ? element("audio", { src, controls: true }) : undefined;
}

/** @param {unknown} text */
const isJson = (text) => typeof text === "string" && /^\s*[[{]/.test(text);

/** @param {string} text */
export function textOf(text) {
  try {
    if (isJson(text)) return element("div", { className: "stack" }, treeOf(parse(text)), folded("As text", () => longText(text)));
  } catch {
    // It only began like JSON.
  }
  return longText(text);
}
