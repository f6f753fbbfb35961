// A stdio server on the TypeScript SDK 2.x, which speaks both eras.

import { McpServer, acceptedContent, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

/**
 * @param {string} text
 * @returns {{content: {type: "text", text: string}[]}}
 */
const say = (text) => ({ content: [{ type: "text", text }] });

serveStdio(() => {
  const server = new McpServer({ name: "typescript", version: "1.0.0" });
  const numbers = z.object({ a: z.number(), b: z.number() });
  server.registerTool("add", { inputSchema: numbers }, ({ a, b }) => say(String(a + b)));
  server.registerTool("greet", { inputSchema: z.object({}) }, (_, context) => {
    const person = z.object({ name: z.string() });
    const answer = acceptedContent(context.mcpReq.inputResponses, "who", person);
    if (answer) return say(`Hello, ${answer.name}.`);
    const who = inputRequired.elicit({ message: "Who are you?", requestedSchema: person });
    return inputRequired({ inputRequests: { who } });
  });
  return server;
});
