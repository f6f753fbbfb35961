// Chromium, and the scripts in pages/ made ready for it.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";

/** One script of pages/, with the packages that it imports. @param {string} name */
export function bundle(name) {
  const entryPoints = [fileURLToPath(new URL(`pages/${name}`, import.meta.url))];
  return buildSync({ entryPoints, bundle: true, format: "esm", write: false }).outputFiles[0].text;
}

/**
 * Prints what `use` finds in a new page as JSON, with the errors that no script caught.
 * @param {(page: import("playwright-core").Page) => Promise<object>} use
 */
export async function report(use) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
    // oidc-provider's pages ask for a font.
    await context.route(/^https:/, (route) => route.abort());
    const page = await context.newPage();
    /** @type {string[]} */
    const uncaught = [];
    page.on("pageerror", (error) => uncaught.push(error.message));
    console.log(JSON.stringify({ ...(await use(page)), uncaught }));
  } finally {
    await browser.close();
  }
}
