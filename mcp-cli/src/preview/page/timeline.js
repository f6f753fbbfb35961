// A call's timeline: its questions, its task's runs, steps and retries, and the events of a watch.

import { duration, element, faint, time } from "./dom.js";

/** @typedef {import("./store.js").Moment} Moment */

const LABELS = new Map(
  Object.entries({
    run: "A worker runs it",
    takeover: "Taken over from a lost worker",
    step_began: "Step began",
    step_finished: "Step",
    step_failed: "Step failed",
    retry: "Retry",
    sleep: "Sleep",
    question: "Question",
    answer: "Answer",
    task: "Task",
    unfinished: "Not finished",
    outage: "No reply",
    reconnect: "Reconnected",
    watching: "Watching",
    event: "Event",
    gap: "Gap",
  }),
);

const TROUBLE = ["takeover", "step_failed", "retry", "outage", "gap"];

/** A step that has ended is one row, with how long it took. @param {Moment[]} moments */
export function rowsOf(moments) {
  /** @type {(Moment & {took?: number})[]} */
  const rows = [];
  /** @type {Map<string, Moment>} */
  const inFlight = new Map();
  for (const moment of moments.toSorted((one, other) => Number(one.at) - Number(other.at))) {
    const began = ["step_finished", "step_failed"].includes(moment.kind) && inFlight.get(moment.text);
    if (began) {
      inFlight.delete(moment.text);
      rows.splice(rows.lastIndexOf(began), 1);
    }
    if (moment.kind === "step_began") inFlight.set(moment.text, moment);
    rows.push(began ? { ...moment, took: Number(moment.at) - Number(began.at) } : moment);
  }
  return rows.map(({ at, kind, text, took }) =>
    element(
      "li",
      { className: TROUBLE.includes(kind) ? "trouble" : "" },
      time(at),
      element("strong", {}, LABELS.get(kind) ?? kind),
      element("span", {}, text, took !== undefined && faint(` (${duration(took)})`)),
    ),
  );
}
