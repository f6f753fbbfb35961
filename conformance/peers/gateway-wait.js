// node gateway-wait.js SECONDS (URL | COMMAND...): does as a model would with calls that take so long,
// through a gateway over server-everything, with the TypeScript SDK 1.x. It prints a report.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [seconds, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "peer", version: "1.0.0" }, { capabilities: { elicitation: {} } });
let questions = 0;
client.setRequestHandler(ElicitRequestSchema, async () => {
  questions += 1;
  return { action: "accept", content: { name: "Ada" } };
});
const env = /** @type {Record<string, string>} */ (process.env);
await client.connect(
  command.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args, env }),
);
await client.listTools();

/** @param {string} name @param {Record<string, unknown>} args @returns {Promise<any>} */
const use = (name, args) => client.callTool({ name, arguments: args });
/** @param {any} result */
const unfinished = (result) => result._meta?.["mcpbelt/unfinished"];

/** @param {string} name @param {Record<string, unknown>} args */
async function finish(name, args) {
  let [result, waits] = [await use(name, args), 0];
  for (; unfinished(result); waits += 1) {
    result = await use("wait_for_task", unfinished(result));
  }
  return { text: result.content[0].text, waits };
}

// With one step it reports no progress until its end.
const slow = { name: "everything/trigger-long-running-operation", arguments: { duration: Number(seconds), steps: 1 } };
const research = { name: "everything/simulate-research-query", arguments: { topic: "tea" } };
const code = `
  const done = await tools.call("${slow.name}", ${JSON.stringify(slow.arguments)});
  await tools.call("everything/trigger-elicitation-request");
  return done;
`;
const task = await finish("call_destructive_tool", research);
const [plain] = await Promise.all([finish("call_read_only_tool", slow), finish("call_read_only_tool", slow)]);
const script = await finish("run_code", { code });

const begun = unfinished(await use("call_read_only_tool", slow));
await use("cancel_task", begun);
const cancelled = (await use("wait_for_task", begun)).content[0].text;

console.log(JSON.stringify({ plain, task, script, cancelled, questions }));
await client.close();
