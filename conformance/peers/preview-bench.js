// node preview-bench.js MCPBELT TARGET_DIR: times the preview's page, and prints the medians in milliseconds.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { report } from "./browser.js";
import { choose, result, send } from "./preview-page.js";

const RUNS = 5;
const [mcpbelt, target] = process.argv.slice(2);
const home = mkdtempSync(join(tmpdir(), "preview-"));
const env = {
  PATH: process.env.PATH,
  CARGO_HOME: process.env.CARGO_HOME ?? join(homedir(), ".cargo"),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
  CARGO_TARGET_DIR: target,
  HOME: home,
};

/** @param {(run: number) => Promise<unknown>} work @param {(run: number) => Promise<unknown>} [prepare] */
async function median(work, prepare) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await prepare?.(run);
    const start = performance.now();
    await work(run);
    times.push(Math.round(performance.now() - start));
  }
  return times.sort((a, b) => a - b)[Math.floor(RUNS / 2)];
}

/** Runs the command for as long as `use` has its page's address.
 * @template T @param {string[]} words @param {string} cwd @param {(url: string) => Promise<T>} use */
async function running(words, cwd, use) {
  const child = spawn(mcpbelt, words, { cwd, env, stdio: ["ignore", "pipe", "ignore"] });
  try {
    const [line] = await once(createInterface(child.stdout), "line");
    return await use(line.match(/http:\S+/)[0]);
  } finally {
    child.kill();
    await once(child, "exit");
  }
}

await report(async (page) => {
  const unruly = `node ${fileURLToPath(new URL("unruly.js", import.meta.url))} 3000`;
  /** @param {string} name */
  const listed = (name) => page.locator("#list").getByText(name, { exact: true }).waitFor({ state: "attached", timeout: 600_000 });
  /** @param {string} tool */
  const shown = (tool) => median(() => send(page).then(() => result(page).waitFor()), () => choose(page, tool));

  const sizes = await running(["preview", "--stdio", unruly], home, async (url) => ({
    "opening the page, with 3,000 tools": await median(() => page.goto(url).then(() => listed("more_2999")), () => page.goto("about:blank")),
    "choosing one of them": await median((run) => choose(page, `more_${2990 + run}`)),
    "a result of 4 MB of text": await shown("large"),
    "a result of 4 MB of JSON": await shown("large_json"),
  }));

  execFileSync(mcpbelt, ["new", "timed"], { cwd: home, env, stdio: "ignore" });
  const [project, file] = [join(home, "timed"), join(home, "timed/src/tools.rs")];
  const source = readFileSync(file, "utf8");
  /** @param {string} name */
  const save = async (name) => writeFileSync(file, source.replace('Tool::new("ping"', `Tool::new("${name}"`));
  const saving = await running(["dev", "--listen", "127.0.0.1:0"], project, async (url) => {
    await page.goto(url).then(() => listed("ping"));
    return median((run) => save(`ping_${run}`).then(() => listed(`ping_${run}`)), () => page.waitForTimeout(1000));
  });
  const build = async () => execFileSync("cargo", ["build", "--quiet"], { cwd: project, env });
  return { ...sizes, "from a save to the new tool": saving, "cargo build alone": await median(build, (run) => save(`pong_${run}`)) };
});
rmSync(home, { recursive: true });
