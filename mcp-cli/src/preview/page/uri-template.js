// URI templates (RFC 6570), for values that are strings.

const EXPRESSION = /\{([+#./;?&]?)([^{}]*)\}/g;

/** What each operator puts before its first value, and between two. @type {Record<string, string>} */
const MARKS = { "": " ,", "+": " ,", "#": "#,", ".": "..", "/": "//", ";": ";;", "?": "?&", "&": "&&" };

/** @param {string} specifications */
const variablesIn = (specifications) =>
  specifications.split(",").map((it) => {
    const [name, length] = it.replace(/\*$/, "").split(":");
    return { name, length: Number(length ?? Infinity) };
  });

/** Those of a query may be left out. @param {string} template */
export const variablesOf = (template) =>
  [...template.matchAll(EXPRESSION)].flatMap(([, operator, all]) =>
    variablesIn(all).map(({ name }) => ({ name, required: ["", "+"].includes(operator) })),
  );

/** @param {string} template @param {Record<string, unknown>} values */
export const expand = (template, values) =>
  template.replace(EXPRESSION, (_, /** @type {string} */ operator, /** @type {string} */ all) => {
    const given = variablesIn(all).filter(({ name }) => Object.hasOwn(values, name));
    const parts = given.map(({ name, length }) => {
      const text = encode([...String(values[name])].slice(0, length).join(""), ["+", "#"].includes(operator));
      if (![";", "?", "&"].includes(operator)) return text;
      return text || operator !== ";" ? `${name}=${text}` : name;
    });
    const [first, between] = MARKS[operator];
    return parts.length ? first.trim() + parts.join(between) : "";
  });

/** @param {string} text @param {boolean} keepsReserved */
function encode(text, keepsReserved) {
  if (keepsReserved) return encodeURI(text).replace(/%5B|%5D|%25(?=[\dA-F]{2})/gi, decodeURIComponent);
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
