// JSON that keeps every digit. An integer that a float cannot hold is a BigInt here.

const { rawJSON } = /** @type {any} */ (JSON);

/** A float is written in at most so many digits, though not always in the fewest. */
const FLOAT_DIGITS = 17;

/** @param {string} source */
function numberOf(source) {
  const float = Number(source);
  return /^[+-]?\d+$/.test(source) && !Number.isSafeInteger(float) ? BigInt(source) : float;
}

/** The significant ones. @param {string} source */
const digitsOf = (source) => source.replace(/e.*|[+.-]/gi, "").replace(/^0+|0+$/g, "");

/**
 * Reads a number that is to be sent, and throws if the command would round it, as `numbers.rs` does.
 * @param {string} source
 */
export function exactNumber(source) {
  const [number, float, digits] = [numberOf(source), Number(source), digitsOf(source)];
  if (typeof number === "bigint" && number >= -(2n ** 63n) && number < 2n ** 64n) return number;
  const isLong = digits.length > FLOAT_DIGITS || Math.abs(float) > Number.MAX_SAFE_INTEGER;
  if (isLong && digits !== digitsOf(String(float))) {
    throw new RangeError(`${source} would be rounded: an integer may have at most 64 bits, and any other number about ${FLOAT_DIGITS} digits.`);
  }
  return number;
}

/** @param {string} text @param {(source: string) => number | bigint} readNumber */
export function parse(text, readNumber = numberOf) {
  if (!rawJSON) throw new Error("This browser would round large numbers. The preview needs one that has JSON.rawJSON.");
  // Reviving takes ten times as long, and only a long number needs it.
  if (readNumber === numberOf && !/\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} _ @param {unknown} value @param {{source: string}} [context] */
  const revive = (_, value, context) => (typeof value === "number" && context ? readNumber(context.source) : value);
  return JSON.parse(text, revive);
}

/** @param {unknown} value @param {number} [indent] */
export const stringify = (value, indent) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? rawJSON(String(part)) : part), indent);
