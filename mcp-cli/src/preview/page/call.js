// One call, as it goes on and once it has ended.

import { putQuestion } from "./dialogs.js";
import { actions, badge, button, copyButton, counted, duration, element, failure, faint, fill, folded, longText, time } from "./dom.js";
import { order } from "./orders.js";
import { outcomeOf } from "./result.js";
import { store, subscribe } from "./store.js";
import { rowsOf } from "./timeline.js";
import { View } from "./view.js";

/** @typedef {import("./store.js").Call} Call */

/** @type {Record<string, string>} */
export const STAGES = { running: "Running", done: "Done", failed: "Failed", cancelled: "Cancelled", unfinished: "Not followed" };

/** A server's last words may be read a little after its reply. */
const STDERR_LAG_MILLIS = 500;

/** What sets its host apart from the newest. @param {import("./store.js").Host} host */
const traitsOf = ({ revision, tasks, elicitation, views }) =>
  [revision, !tasks && "no Tasks", !elicitation && "no elicitation", !views && "no views"].filter((it) => typeof it === "string");

export class CallPanel {
  #id;
  #entry;
  #closed = new AbortController();
  /** @type {Promise<View | undefined>} */
  #view;
  /** What the outcome on show is of. @type {number | null} */
  #ended = null;
  #stage = element("strong", { role: "status" });
  #took = faint();
  #cancel = button("Cancel", () => this.#order({ cancel: this.#id }));
  #follow = button("Follow", () => this.#order({ resume: this.#id }));
  #answer = button("Answer", () => putQuestion(this.#id));
  #command = element("span");
  #progress = actions();
  #task = element("div", { className: "stack" });
  #timeline = element("ol", { className: "timeline", tabIndex: 0, ariaLabel: "Timeline" });
  #frame = element("div");
  #outcome = element("div");
  #stderr = element("div", { className: "stack" });
  #stderrText = "";

  /** @param {Call} call @param {import("./store.js").Entry} [entry] What was called, if that is still listed. */
  constructor(call, entry) {
    this.#id = call.id;
    this.#entry = entry;
    const traits = [...traitsOf(call.host), ...(call.byView ? ["by a view"] : [])].map(badge);
    const status = actions(this.#stage, time(call.began), this.#took, ...traits, this.#answer, this.#follow, this.#cancel, this.#command);
    const parts = [status, this.#progress, this.#task, this.#timeline, this.#frame, this.#outcome, this.#stderr];
    this.element = element("article", { className: "call stack" }, ...parts);
    this.#view = this.#describe(call).catch((error) => void this.element.append(failure(error)));
    this.#show(call);
    subscribe(({ calls, messages }) => {
      const now = store.calls.get(this.#id);
      if (now && calls.some(({ id }) => id === now.id)) this.#show(now);
      else if (now && messages.length) this.#showStderr(now);
    }, this.#closed.signal);
  }

  /** The call goes on. Its view gets a moment to save its state. */
  async close() {
    this.#closed.abort();
    this.element.hidden = true;
    await (await this.#view)?.close();
    this.element.remove();
  }

  /** @param {object} what */
  #order(what) {
    order(what).catch((error) => this.element.append(failure(error)));
  }

  /** @param {Call} call */
  async #describe({ id, host, byView }) {
    const { request, command } = await order({ request: id });
    fill(this.#command, command && copyButton("Copy as a command", command));
    const uri = this.#entry?.view;
    if (!this.#entry || !uri || !host.views || byView) return undefined;
    const view = new View({ uri, tool: this.#entry.definition, input: request.arguments });
    fill(this.#frame, view.element);
    return view;
  }

  /** @param {Call} call */
  #show(call) {
    const { stage, began, ended, progress, task, question } = call;
    this.element.dataset.stage = stage;
    const words = question ? "Waiting for an answer" : STAGES[stage];
    if (this.#stage.textContent !== words) this.#stage.textContent = words;
    this.#took.textContent = ended ? duration(ended - began) : "";
    this.#answer.hidden = !question;
    this.#follow.hidden = stage !== "unfinished";
    this.#cancel.hidden = !["running", "unfinished"].includes(stage);
    fill(this.#progress, ...progressOf(progress, stage));
    const hasNoSteps = task && task.serverEntries === 0 && !store.status.isStarted && call.host.tasks && !call.host.revision;
    fill(
      this.#task,
      task && element("p", {}, "Task ", element("code", {}, task.id), stage === "running" && task.message && `: ${task.message}`),
      hasNoSteps && faint("A server on mcpbelt shows its steps and retries here if it has MCPBELT_TIMELINE=true."),
    );
    const isAtEnd = this.#timeline.scrollTop + this.#timeline.clientHeight >= this.#timeline.scrollHeight - 4;
    this.#timeline.replaceChildren(...rowsOf(call.timeline));
    if (isAtEnd) this.#timeline.scrollTop = this.#timeline.scrollHeight;
    this.#showStderr(call);
    if (ended === this.#ended) return;
    this.#ended = ended;
    fill(this.#outcome);
    if (ended) this.#showOutcome(ended).catch((error) => fill(this.#outcome, failure(error)));
  }

  /** @param {number} ended */
  async #showOutcome(ended) {
    const [outcome, view] = await Promise.all([order({ outcome: this.#id }), this.#view]);
    if (ended !== this.#ended) return;
    if (outcome.result) view?.tell("tool-result", outcome.result);
    else view?.tell("tool-cancelled", { reason: outcome.error.message });
    const isInView = view && outcome.result && !outcome.result.isError;
    fill(this.#outcome, isInView ? folded("What a host without views gets", () => outcomeOf(outcome)) : outcomeOf(outcome));
  }

  /** @param {Call} call */
  #showStderr({ stage, began, ended }) {
    const lines = stage === "failed" ? store.stderr.filter(({ at }) => at >= began && at <= Number(ended) + STDERR_LAG_MILLIS) : [];
    const text = lines.map((line) => line.start).join("\n");
    if (text === this.#stderrText) return;
    this.#stderrText = text;
    fill(this.#stderr, text && faint("The server's stderr meanwhile"), text && longText(text));
  }
}

/** The last report stays, unless the call has its result. @param {Call["progress"]} report @param {string} stage */
function progressOf(report, stage) {
  if (!report || stage === "done") return [stage === "running" && element("progress", { ariaLabel: "Progress" })];
  const { progress, total, message } = report;
  const bar = total ? element("progress", { value: Number(progress) / Number(total), ariaLabel: "Progress" }) : undefined;
  return [bar, faint(`${counted(progress)}${total ? ` of ${counted(total)}` : " done"}${message ? `: ${message}` : ""}`)];
}
