// node unruly.js [TOOLS]: a legacy server on stdio that crashes, hangs, dawdles, floods, and has markup in
// every text. It lists so many more tools.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const MARKUP = "<img src=x onerror=document.title='hit'><b>bold</b>";

/** @param {string} text */
const text = (text) => ({ content: [{ type: "text", text }] });
const never = () => new Promise(() => {});

/** @type {Record<string, (input: any) => unknown>} */
const handlers = {
  ordered: (input) => text(JSON.stringify(input)),
  markup: () => {
    console.error(`\x1b[31m${MARKUP}\x1b[0m`);
    return { ...text(MARKUP), structuredContent: { [MARKUP]: [{ [MARKUP]: MARKUP }, { [MARKUP]: 1 }] } };
  },
  crash: () => {
    console.error("panicked at the disco");
    process.exit(7);
  },
  hang: never,
  slow: () => setTimeout(1500, text("At last.")),
  refuse: () => Promise.reject({ code: -32001, message: `Out of ink. ${MARKUP}`, data: { cartridge: "cyan" } }),
  rows: () => text(JSON.stringify([{ file: "a.log", errors: 2 }, { file: "b.log", errors: 0 }])),
  only_structured: () => ({ content: [], structuredContent: { cents: 250 } }),
  empty_error: () => ({ content: [], isError: true }),
  large: () => text("0123456789".repeat(400_000)),
  large_json: () => text(JSON.stringify(Array.from({ length: 100_000 }, (_, id) => ({ id, name: `the row number ${id}` })))),
  flood: () => {
    for (let line = 0; line < 20_000; line++) console.error(`line ${line}`);
    return text("Flooded.");
  },
};

const properties = {
  zebra: { type: "string", title: "Stripes", description: `Such as \`many\`. ${MARKUP}` },
  mango: { type: "string" },
  apple: { type: "integer" },
  yak: { type: "string" },
};
const tools = [
  ...Object.keys(handlers).map((name) => ({
    name,
    description: MARKUP,
    inputSchema: name === "ordered" ? { type: "object", properties, required: ["mango"] } : { type: "object" },
  })),
  ...Array.from({ length: Number(process.argv[2] ?? 0) }, (_, at) => ({
    name: `more_${at}`,
    description: "One of very many, each of which has a description of about this length, and four fields.",
    inputSchema: { type: "object", properties },
  })),
];

/** @type {Record<string, (params: any) => unknown>} */
const methods = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {}, prompts: {} },
    serverInfo: { name: MARKUP, version: MARKUP },
    instructions: MARKUP,
  }),
  "tools/list": () => ({ tools }),
  "prompts/list": never,
  "tools/call": ({ name, arguments: input }) => handlers[name](input),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  /** The spaces show that a message is not written anew. @param {object} outcome */
  const reply = (outcome) => console.log(`{ "jsonrpc": "2.0",  "id": ${JSON.stringify(id)}, ${JSON.stringify(outcome).slice(1)}`);
  const outcome = methods[method]?.(params) ?? Promise.reject({ code: -32601, message: "Unknown" });
  Promise.resolve(outcome).then((result) => reply({ result }), (error) => reply({ error }));
}
