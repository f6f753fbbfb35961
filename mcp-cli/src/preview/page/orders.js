// Sending an order to the command. `orders.rs` is the other end.

import { exactNumber, parse, stringify } from "./json.js";

/** @typedef {{code?: number, message: string, data?: unknown}} RpcError */

export const ENDED = "The preview cannot be reached. Has the command ended?";

/** A JSON-RPC error, as a view is to get it. */
export class Refusal extends Error {
  /** @param {RpcError} error */
  constructor(error) {
    super(error.message);
    this.error = { code: -32603, ...error };
  }
}

/** @param {object} what @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function order(what, signal) {
  const body = stringify(what);
  // A view can hand over a BigInt of any size, and one that would be rounded throws here.
  parse(body, exactNumber);
  const response = await fetch("orders", { method: "POST", body, signal }).catch((cause) => {
    throw signal?.aborted ? cause : new Error(ENDED);
  });
  if (!response.ok) throw new Error(await response.text());
  const { value, error } = parse(await response.text());
  if (error) throw new Refusal(error);
  return value;
}
