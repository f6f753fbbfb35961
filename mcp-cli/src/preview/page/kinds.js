// How the six lists differ: what names an item, what its form asks for, and what sending that means.

import { expand, variablesOf } from "./uri-template.js";

/**
 * @typedef {import("./store.js").Entry} Entry
 * @typedef {import("./form.js").Schema} Schema
 * @typedef {object} Kind
 * @property {string} title
 * @property {string} noun
 * @property {string} verb
 * @property {string} key The field of a definition that a request names.
 * @property {(entry: Entry) => {schema: Schema, order?: string[]}} form
 * @property {(name: string) => object} [reference] What completions are asked about.
 * @property {(name: string, values: any) => string} [uri]
 */

/** @param {{name: string, title?: string, description?: string, required?: boolean}[]} fields */
function ofStrings(fields) {
  const properties = fields.map(({ name, title, description }) => [name, { type: "string", title, description }]);
  const required = fields.filter((field) => field.required).map((field) => field.name);
  return { schema: { properties: Object.fromEntries(properties), required }, order: fields.map((field) => field.name) };
}

/** @param {Entry} entry */
const ofSchema = ({ definition, order }) => ({ schema: definition.inputSchema ?? {}, order });

/** @type {Map<string, Kind>} */
export const KINDS = new Map(
  Object.entries(
    /** @type {Record<string, Kind>} */ ({
      tools: { title: "Tools", noun: "tool", verb: "Call", key: "name", form: ofSchema },
      resources: { title: "Resources", noun: "resource", verb: "Read", key: "uri", form: () => ({ schema: {} }) },
      templates: {
        title: "Templates",
        noun: "template",
        verb: "Read",
        key: "uriTemplate",
        form: ({ definition }) => ofStrings(variablesOf(definition.uriTemplate)),
        reference: (uri) => ({ type: "ref/resource", uri }),
        uri: expand,
      },
      prompts: {
        title: "Prompts",
        noun: "prompt",
        verb: "Get",
        key: "name",
        form: ({ definition }) => ofStrings(definition.arguments ?? []),
        reference: (name) => ({ type: "ref/prompt", name }),
      },
      skills: {
        title: "Skills",
        noun: "skill",
        verb: "Read",
        key: "uri",
        form: ({ files = [] }) => {
          // A dynamic skill lists no files.
          const path = { type: "string", default: "SKILL.md", ...(files.length ? { enum: files } : {}) };
          return { schema: { properties: { path }, required: ["path"] } };
        },
      },
      events: { title: "Events", noun: "event type", verb: "Watch", key: "name", form: ofSchema },
    }),
  ),
);

/** @param {Entry} entry @returns {string} */
export const descriptionOf = ({ definition }) => String(definition.description ?? definition.frontmatter?.description ?? "");

/** @param {string} tab @param {string | number} [item] */
export const addressOf = (tab, item = "") => `#${tab}/${encodeURIComponent(item)}`;
