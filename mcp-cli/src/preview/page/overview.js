// The first pane: what the server says of itself, and the ways to reach it.

import { followList } from "./browser.js";
import { actions, button, copyButton, element, failure, fill, folded, prose } from "./dom.js";
import { startAndShow } from "./history.js";
import { order } from "./orders.js";
import { store, subscribe } from "./store.js";
import { treeOf } from "./tree.js";

/** @param {AbortSignal} signal @returns {import("./main.js").Pane} */
export function overview(signal) {
  const [pane, about] = [element("div", { className: "stack" }), element("div", { className: "stack" })];
  /** @param {string} text @param {() => Promise<unknown>} act */
  const offer = (text, act) => button(text, () => act().catch((error) => pane.append(failure(error))));
  const logins = [offer("Log in", () => startAndShow("login")), offer("Log out", () => startAndShow("logout"))];
  const reconnect = offer("Reconnect", () => order({ reconnect: {} }));
  const show = () => {
    const { connection, endpoint, takesLogin } = store.status;
    for (const login of logins) login.hidden = !takesLogin;
    fill(
      about,
      element("p", {}, ...prose(connection.discovered?.instructions)),
      endpoint && actions(element("p", {}, "Hosts connect to ", element("code", {}, endpoint)), copyButton("Copy", endpoint)),
      connection.discovered && folded("What it offers", () => treeOf(connection.discovered?.capabilities), true),
    );
  };
  subscribe(({ status }) => status && show(), signal);
  show();
  followList("tools", signal);
  const buttons = actions(reconnect, offer("Read the lists again", () => order({ relist: {} })), ...logins);
  return { element: fill(pane, element("h2", {}, "The server"), about, buttons) };
}
