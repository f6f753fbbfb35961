// A form's fields from a JSON Schema, and the switch to typing the same as raw JSON.

import { choicesOf, jsonControl, numberControl, selectControl, textControl } from "./controls.js";
import { element, fill, prose } from "./dom.js";
import { stringify } from "./json.js";

/**
 * @typedef {Record<string, any>} Schema
 * @typedef {Record<string, unknown>} Values
 * @typedef {{element: HTMLElement, read: () => Values, draft: () => Values}} Fields `draft` leaves out what is invalid.
 * @typedef {object} Options
 * @property {string[]} [order] The fields as the server wrote them.
 * @property {Values} [values] These take the place of the schema's defaults.
 * @property {(name: string, typed: string, others: Values, signal: AbortSignal) => Promise<string[]>} [complete]
 */

/** How many references and wrappers are followed, since they may form a ring. */
const DEEPEST = 8;

/** The fields, with a box that has them as raw JSON instead. @param {Schema} schema @param {Options} options @returns {Fields} */
export function editorOf(schema, options) {
  const [holder, isRaw] = [element("div"), element("input", { type: "checkbox" })];
  /** @param {Values | undefined} values */
  const show = (values) => {
    const made = fieldsOf(schema, { ...options, values });
    // Sending again must not drop or change what the fields cannot hold.
    const fits = !values || stringify(sorted(made.draft())) === stringify(sorted(values));
    return { fits, made };
  };
  const first = show(options.values);
  isRaw.checked = !first.fits;
  let fields = first.fits ? first.made : rawFields(options.values);
  isRaw.onchange = () => {
    fields = isRaw.checked ? rawFields(fields.draft()) : show(fields.draft()).made;
    fill(holder, fields.element);
  };
  const whole = element("div", { className: "stack" }, fill(holder, fields.element), element("label", { className: "switch" }, isRaw, "Raw JSON"));
  return { element: whole, read: () => fields.read(), draft: () => fields.draft() };
}

/** @param {Values} values */
const sorted = (values) => Object.entries(values).sort(([one], [other]) => (one < other ? -1 : 1));

/** @param {Values | undefined} values @returns {Fields} */
function rawFields(values) {
  const { input, read } = jsonControl({ type: "object", default: values ?? {} }, false, 2);
  const object = () => /** @type {Values} */ (read() ?? {});
  return { element: labelled("Arguments", {}, input, false), read: object, draft: () => orElse(object, {}) };
}

/** @param {Schema} schema @param {Options} options @returns {Fields} */
export function fieldsOf(schema, { order = [], values, complete } = {}) {
  const root = plain(schema, schema);
  if (root.anyOf || root.oneOf || root.allOf || (!root.properties && root.additionalProperties)) return rawFields(values);
  const fields = element("div", { className: "fields" });
  const required = Array.isArray(root.required) ? root.required : [];
  const readers = inOrder(Object.keys(root.properties ?? {}), order, required).map((name) => {
    const property = Object(root.properties[name]);
    const field = plain(property, schema);
    if (values) field.default = Object.hasOwn(values, name) ? values[name] : undefined;
    // Where it cannot be left out and may be null, an empty field is null.
    const empty = required.includes(name) && allowsNull(property, field) ? null : undefined;
    /** @type {import("./controls.js").Suggest | undefined} */
    const suggest = complete && ((typed, signal) => complete(name, typed, draft(), signal));
    const { input, read, beside } = control(field, required.includes(name) && empty === undefined, schema, suggest);
    fields.append(labelled(name, field, input, required.includes(name), beside));
    return /** @type {const} */ ([name, () => read() ?? empty]);
  });
  /** @param {(read: () => unknown) => unknown} take @returns {Values} */
  const all = (take) => Object.fromEntries(readers.map(([name, read]) => [name, take(read)]).filter(([, value]) => value !== undefined));
  const draft = () => all((read) => orElse(read, undefined));
  return { element: fields, read: () => all((read) => read()), draft };
}

/**
 * The required ones first. A schema that was written sorted has its author's order only in `required`.
 * @param {string[]} names @param {string[]} written @param {string[]} required
 */
function inOrder(names, written, required) {
  const all = [...new Set([...written, ...names])].filter((name) => names.includes(name));
  const isSorted = all.every((name, at) => at === 0 || all[at - 1] < name);
  const first = isSorted ? required.filter((name) => all.includes(name)) : all.filter((name) => required.includes(name));
  return [...new Set([...first, ...all])];
}

/** @template T @param {() => T} read @param {T} otherwise */
function orElse(read, otherwise) {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

/** @param {string} name @param {Schema} field @param {HTMLElement} input @param {boolean} required @param {HTMLElement} [beside] */
function labelled(name, { title, description }, input, required, beside) {
  const caption = element("span", { className: required ? "required" : "" }, name);
  const titled = typeof title === "string" && title !== name && element("span", { className: "faint" }, ` ${title}`);
  const help = description && element("small", { className: "faint" }, ...prose(description));
  input.setAttribute("name", name);
  return element("label", { className: "field" }, element("span", {}, caption, titled), input, beside, help);
}

/** Follows a local `$ref`, and unwraps "this or null". @param {any} schema @param {Schema} root @returns {Schema} */
function plain(schema, root, depth = 0) {
  if (typeof schema !== "object" || !schema || depth > DEEPEST) return {};
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  if (typeof $ref === "string" && $ref.startsWith("#")) {
    const keys = $ref.split("/").slice(1);
    const target = keys.reduce((at, key) => at?.[key.replaceAll("~1", "/").replaceAll("~0", "~")], root);
    return { ...plain(target, root, depth + 1), ...own };
  }
  const members = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((it) => it?.type !== "null");
  if (members.length === 1) return { ...plain(members[0], root, depth + 1), ...own };
  const types = [own.type].flat().filter((type) => type !== "null");
  return { ...schema, type: types.length === 1 ? types[0] : undefined };
}

/** @param {Schema} property @param {Schema} field The same, as `plain` gives it. */
function allowsNull(property, field) {
  const members = [property, property.anyOf ?? property.oneOf ?? []].flat();
  return field.nullable === true || members.some((it) => [it?.type].flat().includes("null"));
}

/**
 * @param {Schema} schema @param {boolean} required @param {Schema} root @param {import("./controls.js").Suggest} [suggest]
 * @returns {import("./controls.js").Control}
 */
function control(schema, required, root, suggest) {
  const choices = choicesOf(schema.type === "array" ? plain(schema.items, root) : schema);
  if (choices) return selectControl(choices, schema, required);
  if (schema.type === "string") return textControl(schema, required, suggest);
  if (schema.type === "integer" || schema.type === "number") return numberControl(schema, required);
  return jsonControl(schema, required);
}
