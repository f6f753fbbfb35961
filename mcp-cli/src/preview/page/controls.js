// The control for one field of a form. What has no simple one is typed as JSON.

import { element, messageOf } from "./dom.js";
import { exactNumber, parse, stringify } from "./json.js";

/**
 * @typedef {import("./form.js").Schema} Schema
 * @typedef {{input: HTMLElement, read: () => unknown, beside?: HTMLElement}} Control `read` gives `undefined` if it is left empty.
 * @typedef {{value: unknown, label: string}} Choice
 * @typedef {(typed: string, signal: AbortSignal) => Promise<string[]>} Suggest
 */

/** For each of the formats that a question may have, a check and an example. @type {Map<string, [(text: string) => boolean, string]>} */
const FORMATS = new Map([
  ["email", [(text) => element("input", { type: "email", value: text, required: true }).checkValidity(), "ada@example.com"]],
  ["uri", [(text) => URL.canParse(text), "https://example.com/"]],
  ["date", [isDate, "2026-07-28"]],
  ["date-time", [(text) => isDate(text.slice(0, 10)) && /^.{10}T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]\d\d:\d\d)$/i.test(text), "2026-07-28T09:00:00Z"]],
]);

/** @param {string} text */
function isDate(text) {
  return /^\d{4}-\d\d-\d\d$/.test(text) && element("input", { type: "date", value: text }).value === text;
}

/** @param {Schema} schema @returns {Choice[] | undefined} */
export function choicesOf(schema) {
  /** @param {unknown} value @param {string} [label] */
  const choice = (value, label) => ({ value, label: String(label ?? (typeof value === "string" ? value : stringify(value))) });
  if (schema.type === "boolean") return [choice(true), choice(false)];
  if ("const" in schema) return [choice(schema.const, schema.title)];
  if (Array.isArray(schema.enum)) return schema.enum.map((value, at) => choice(value, schema.enumNames?.[at]));
  const members = schema.oneOf ?? schema.anyOf;
  if (!Array.isArray(members)) return undefined;
  const each = members.filter((it) => it?.type !== "null").map((it) => choicesOf(Object(it)));
  return each.every((it) => it !== undefined) ? each.flat() : undefined;
}

/** @param {Choice[]} choices @param {Schema} schema @param {boolean} required @returns {Control} */
export function selectControl(choices, { type, default: chosen, minItems = 0, maxItems = Infinity }, required) {
  const multiple = type === "array";
  const before = (multiple ? [chosen].flat() : [chosen]).map((value) => stringify(value));
  const options = choices.map(({ value, label }, at) =>
    element("option", { value: String(at), defaultSelected: value !== null && before.includes(stringify(value)) }, label),
  );
  const input = element("select", { multiple, required: required && !multiple }, !multiple && element("option", { value: "" }), ...options);
  return checked(input, () => {
    const values = choices.filter((_, at) => options[at].selected).map(({ value }) => value);
    if (!multiple || (!required && values.length === 0)) return values[0];
    if (values.length < minItems) throw new Error(`Choose at least ${minItems}.`);
    if (values.length > maxItems) throw new Error(`Choose at most ${maxItems}.`);
    return values;
  });
}

/** Left empty, one that is required is the empty string. @param {Schema} schema @param {boolean} required @param {Suggest} [suggest] */
export function textControl({ default: given, format, minLength = 0, maxLength = Infinity }, required, suggest) {
  const value = typeof given === "string" ? given : "";
  const [fits, example] = FORMATS.get(format) ?? [() => true, ""];
  const input = suggest ? element("input", { value, autocomplete: "off" }) : lineOrLines(value);
  input.placeholder = example;
  const control = checked(input, () => {
    const { value: text } = input;
    if (!text && !required) return undefined;
    if ([...text].length < minLength) throw new Error(`Type at least ${minLength} characters.`);
    if ([...text].length > maxLength) throw new Error(`Type at most ${maxLength} characters.`);
    if (!fits(text)) throw new Error(`Type it as ${example}.`);
    return text;
  });
  return { ...control, beside: suggest && suggestions(input, suggest) };
}

/** As in a one-line field, Enter sends the form. Shift and Enter makes a new line. @param {string} value */
function lineOrLines(value) {
  const input = element("textarea", { value, rows: 1, spellcheck: false });
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    input.form?.requestSubmit();
  };
  return input;
}

let lastList = 0;

/** @param {HTMLInputElement | HTMLTextAreaElement} input @param {Suggest} suggest */
function suggestions(input, suggest) {
  const list = element("datalist", { id: `suggestions-${++lastList}` });
  input.setAttribute("list", list.id);
  let asking = new AbortController();
  const ask = async () => {
    asking.abort();
    const { signal } = (asking = new AbortController());
    // Why there are none is among the messages.
    const values = await suggest(input.value, signal).catch(() => []);
    if (!signal.aborted) list.replaceChildren(...values.map((value) => element("option", { value })));
  };
  input.addEventListener("focus", ask);
  input.addEventListener("input", ask);
  return list;
}

/** A field of the type `number` would step and compare in floats. @param {Schema} schema @param {boolean} required @returns {Control} */
export function numberControl({ type, default: value, minimum, maximum }, required) {
  const input = element("input", { required, value: String(value ?? ""), placeholder: type, autocomplete: "off" });
  return checked(input, () => {
    const text = input.value.trim();
    if (!text) return undefined;
    if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) throw new Error("Type a number, such as 1500 or 1.5.");
    const number = exactNumber(text);
    if (type === "integer" && !Number.isInteger(Number(number))) throw new Error("Type a whole number.");
    if (number < (minimum ?? number)) throw new Error(`The least is ${minimum}.`);
    if (number > (maximum ?? number)) throw new Error(`The most is ${maximum}.`);
    return number;
  });
}

/** @param {Schema} schema @param {boolean} required @returns {Control} */
export function jsonControl({ type, default: given }, required, indent = 0) {
  const value = given == null ? "" : stringify(given, indent);
  const input = element("textarea", { value, required, placeholder: `JSON ${type ?? "value"}`, rows: 1, spellcheck: false, className: "json" });
  return checked(input, () => (input.value.trim() ? parse(input.value, exactNumber) : undefined));
}

/**
 * A control that keeps its form from being sent while `read` throws.
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} input @param {() => unknown} read @returns {Control}
 */
function checked(input, read) {
  const check = () => {
    try {
      read();
      input.setCustomValidity("");
    } catch (error) {
      input.setCustomValidity(messageOf(error));
    }
  };
  input.oninput = check;
  check();
  return { input, read };
}
