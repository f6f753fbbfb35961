// The page's copy of the command's state, which the feed keeps current. `state.rs` is the other end.

import { parse } from "./json.js";
import { order } from "./orders.js";

/**
 * @typedef {{revision: string | null, tasks: boolean, elicitation: boolean, views: boolean}} Host
 * @typedef {{state: string, message?: string, needsLogin?: boolean, protocolVersion?: string,
 *   info?: {name: string, title?: string, version: string} | null, discovered?: Record<string, any>}} Connection
 * @typedef {{label: string, isStarted: boolean, takesLogin: boolean, host: Host, connection: Connection,
 *   lists: Record<string, {version: number, count: number}>, build: {state: string, output?: string} | null,
 *   endpoint: string | null}} Status
 * @typedef {{id: number, at: number, peer: string, direction: string, bytes: number, start: string, http: string[],
 *   rpc: {id: unknown, method: string | null, error: {code: number} | null} | null}} Message
 * @typedef {{at: number, kind: string, text: string}} Moment
 * @typedef {{id: number, kind: string, name: string, byView: boolean, summary: string, host: Host, began: number,
 *   ended: number | null, stage: string, progress: {progress: number, total?: number, message?: string} | null,
 *   task: {id: string, status: string, message: string | null, serverEntries: number} | null,
 *   question: {id: number, params: import("./dialogs.js").Question, order: string[]} | null, timeline: Moment[]}} Call
 * @typedef {{hostVersion: string, status: Status | null, messages: Message[], calls: Call[], forgotten: number[]}} Update
 * @typedef {{definition: Record<string, any>, order?: string[], view?: string | null, forModel?: boolean,
 *   forApp?: boolean, files?: string[]}} Entry
 * @typedef {{entries: Entry[], problems: string[]}} List
 */

const KEPT_MOMENTS = 1000;
const KEPT_STDERR = 2000;

export const store = {
  hostVersion: "",
  status: /** @type {Status} */ (/** @type {unknown} */ (null)),
  /** The oldest first. @type {Map<number, Call>} */
  calls: new Map(),
  /** @type {Message[]} */
  stderr: [],
};

/** @type {Set<(update: Update) => void>} */
const listeners = new Set();

/** Calls `listen` after each update. @param {(update: Update) => void} listen @param {AbortSignal} [signal] */
export function subscribe(listen, signal) {
  if (signal?.aborted) return;
  listeners.add(listen);
  signal?.addEventListener("abort", () => listeners.delete(listen));
}

/** Resolves when the command has ended. */
export async function followFeed() {
  const { body } = await fetch("feed");
  if (!body) return;
  for await (const line of lines(body)) apply(parse(line));
}

/** @param {Update} update */
function apply(update) {
  store.hostVersion = update.hostVersion;
  store.status = update.status ?? store.status;
  update.messages.sort((one, other) => one.id - other.id);
  store.stderr = [...store.stderr, ...update.messages.filter((it) => it.direction === "stderr")].slice(-KEPT_STDERR);
  for (const id of update.forgotten) store.calls.delete(id);
  for (const call of update.calls) {
    const timeline = [...(store.calls.get(call.id)?.timeline ?? []), ...call.timeline].slice(-KEPT_MOMENTS);
    store.calls.set(call.id, { ...call, timeline });
  }
  for (const listen of [...listeners]) {
    try {
      listen(update);
    } catch (error) {
      reportError(error);
    }
  }
}

/** Resolves once the call is there and `holds` of it. @param {number} id @param {(call: Call) => boolean} holds @returns {Promise<Call>} */
export function when(id, holds) {
  const waiting = new AbortController();
  return new Promise((resolve) => {
    const look = () => {
      const call = store.calls.get(id);
      if (!call || !holds(call)) return;
      waiting.abort();
      resolve(call);
    };
    subscribe(look, waiting.signal);
    look();
  });
}

/** Resolves to the new call. @param {object} request */
export const start = async (request) => when(await order({ start: request }), () => true);

/** @type {Map<string, {version: number, list: Promise<List>}>} */
const lists = new Map();

/** The same promise until the list changes, and none before it is first read. @param {string} kind */
export function listOf(kind) {
  const version = store.status.lists[kind]?.version;
  if (version !== undefined && lists.get(kind)?.version !== version) lists.set(kind, { version, list: order({ list: kind }) });
  return lists.get(kind)?.list;
}

/** @param {NonNullable<Response["body"]>} body */
async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const pieces = read.value.split("\n");
    pieces[0] = begun + pieces[0];
    begun = pieces.pop() ?? "";
    yield* pieces;
  }
}
