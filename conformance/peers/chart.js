// node chart.js COMMAND...: uses log-server's view under the official AppBridge, and prints a report.

import { readFileSync, writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { getToolUiResourceUri, isToolVisibilityAppOnly } from "@modelcontextprotocol/ext-apps/app-bridge";
import { bundle, report } from "./browser.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "peer", version: "1.0.0" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
await client.connect(new StdioClientTransport({ command, args }));

const { tools } = await client.listTools();
const [uri] = tools.flatMap((tool) => getToolUiResourceUri(tool) ?? []);
const [contents] = (await client.readResource({ uri })).contents;

await report(async (page) => {
  await page.exposeFunction("readView", () => "text" in contents && contents.text);
  /** Calls wait for this. */
  let gate = Promise.resolve();
  await page.exposeFunction("callTool", (/** @type {{name: string}} */ params) => gate.then(() => client.callTool(params)));
  await page.addScriptTag({ type: "module", content: bundle("bridge.js") });
  const view = page.frameLocator("iframe");

  await view.getByRole("button", { name: "09:00: 2 errors" }).click();
  await view.locator("#lines li").first().waitFor();
  const found = {
    appOnly: tools.filter(isToolVisibilityAppOnly).map((tool) => tool.name),
    total: await view.locator("#total").innerText(),
    lines: await view.locator("#lines samp").allInnerTexts(),
    images: await view.locator("img").count(),
    scheme: await view.locator("html").evaluate((html) => html.style.colorScheme),
  };

  let open = () => {};
  gate = new Promise((resolve) => (open = resolve));
  await view.getByRole("button", { name: "Zoom in" }).click();
  await view.locator("progress").waitFor();
  open();
  await view.getByRole("button", { name: "09:00:30: 1 error" }).waitFor();
  const zoomedIn = await view.locator("#total").innerText();
  await view.getByRole("button", { name: "Zoom out" }).click();
  const zoomedOut = await view.locator("#total").innerText();

  const file = `${args[0]}/a.log`;
  const log = readFileSync(file);
  writeFileSync(file, "");
  await view.getByRole("button", { name: "09:00: 2 errors" }).click();
  const gone = await view.locator("#failure:not(:empty)").innerText();
  writeFileSync(file, log);
  await view.getByRole("button", { name: "08:00: 1 error" }).click();
  await view.locator("#lines li").waitFor();
  const afterwards = await view.locator("#failure, #busy").filter({ visible: true }).count();
  return { ...found, zoomedIn, zoomedOut, gone: gone.split(".")[0], afterwards, height: Number(await page.locator("iframe").getAttribute("height")) };
}).finally(() => client.close());
