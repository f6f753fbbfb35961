// What needs the user's word: a server's questions, and links that a server or a view wants opened.

import { actions, button, element, failure, part } from "./dom.js";
import { fieldsOf } from "./form.js";
import { order } from "./orders.js";
import { store, subscribe } from "./store.js";

/**
 * @typedef {{message: string, url?: string, mode?: string, requestedSchema?: import("./form.js").Schema}} Question
 * @typedef {{action: string, content?: object}} Answer
 */

/** The questions that have been shown, by their calls. @type {Map<number, {question: number, shown: AbortController}>} */
const asked = new Map();

/** Shows each call's question when it comes, and takes it away when it has gone. */
export function putQuestions() {
  subscribe(({ calls }) => {
    for (const { id, question } of calls) {
      if (asked.get(id)?.question !== question?.id) putQuestion(id);
    }
  });
}

/** Shows the call's question, if it has one, in place of any that it had. @param {number} call */
export async function putQuestion(call) {
  asked.get(call)?.shown.abort();
  asked.delete(call);
  const question = store.calls.get(call)?.question;
  if (!question) return;
  const shown = new AbortController();
  asked.set(call, { question: question.id, shown });
  const answer = await ask(question.params, shown.signal, { order: question.order, mayWait: true });
  if (!answer) return;
  await order({ answer: { call, question: question.id, answer } }).catch((error) => part("notices").append(failure(error)));
}

/**
 * Shows a question until it is answered. Escape cancels. There is no answer if it is left for later, or `signal` withdraws it.
 * @param {Question} question @param {AbortSignal} signal @param {{order?: string[], mayWait?: boolean}} options
 * @returns {Promise<Answer | undefined>}
 */
export function ask({ message, mode, url = "", requestedSchema = {} }, signal, { order, mayWait } = {}) {
  const { promise, resolve } = /** @type {PromiseWithResolvers<Answer | undefined>} */ (Promise.withResolvers());
  const fields = mode === "url" || url ? undefined : fieldsOf(requestedSchema, { order });
  const link = fields ? undefined : webLink(url);
  const accept = element("button", { className: "primary", disabled: !fields && !link }, fields ? "Accept" : "Open");
  const decline = button("Decline", () => resolve({ action: "decline" }));
  decline.autofocus = !fields?.element.childElementCount;
  const cancel = () => resolve({ action: "cancel" });
  const form = element(
    "form",
    { className: "stack" },
    // It is headed with the user's name for the server, since its own could be anything.
    element("h2", {}, `${store.status.label} asks`),
    element("p", {}, message),
    link && element("p", {}, "It is on ", element("strong", {}, link.host)),
    link?.hostname.includes("xn--") && failure("Take care: that host's name has letters that may only look like another's."),
    fields?.element ?? element("pre", {}, link?.href ?? `This is not a web address: ${url}`),
    actions(accept, decline, button("Cancel", cancel), mayWait && button("Later", () => resolve(undefined))),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    if (link) open(link.href, "_blank", "noopener,noreferrer");
    resolve({ action: "accept", content: fields?.read() });
  };
  const dialog = document.body.appendChild(element("dialog", { onclose: cancel }, form));
  dialog.showModal();
  signal.addEventListener("abort", () => resolve(undefined), { once: true });
  return promise.finally(() => {
    // Closing gives the focus back to where it was.
    dialog.close();
    dialog.remove();
  });
}

/** The address as a browser reads it, unless it could run a script or start a program. @param {string} url */
function webLink(url) {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  return parsed && ["http:", "https:"].includes(parsed.protocol) ? parsed : undefined;
}
