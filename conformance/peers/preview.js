// node preview.js SCENE [URL ARGUMENT...]: uses the page of `mcpbelt preview`, and prints a report.
// `node preview.js html SCRIPT` only prints a view for the server behind that page to serve.

import { bundle, report } from "./browser.js";
import { button, call, choose, field, reaches, result, resultText, shownCall } from "./preview-page.js";

/** @typedef {import("playwright-core").Page} Page */

const [scene, url, ...given] = process.argv.slice(2);

/** The second half of a double click, on whatever the first has brought up. @param {Page} page @param {string} name */
async function secondClick(page, name) {
  await button(page, name).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

/** @type {Record<string, (page: Page) => Promise<object>>} */
const scenes = {
  async view(page) {
    await call(page, "show", { declared: given[0], undeclared: given[1] });
    const found = JSON.parse(await page.frameLocator("iframe").frameLocator("iframe").locator("output").innerText());
    const proxy = new URL(String(await page.locator("iframe").getAttribute("src"))).origin;
    await page.getByRole("link", { name: "for_models" }).click();
    await page.locator("iframe").waitFor({ state: "detached" });
    return { ...found, proxy };
  },

  async forms(page) {
    await call(page, "echo", { text: "<img src=x>", id: "7", ratio: "0.5", flag: "false", size: "2", codes: '["a"]' });
    const [echoed, images] = [JSON.parse(await resultText(page)), await page.locator("img").count()];

    await call(page, "survey");
    await field(page, "city").fill("Oslo");
    await page.getByRole("button", { name: "Accept" }).click();
    await page.getByRole("dialog").getByText("Leave?").waitFor();
    await button(page, "Accept").click();
    const surveyed = await resultText(page);

    await call(page, "launch");
    await page.getByRole("button", { name: "Decline" }).click();
    const declined = await page.locator(".failure > pre").innerText();

    await call(page, "endless");
    await shownCall(page).getByText("1 of 4").waitFor();
    const task = await shownCall(page).locator("code").innerText();
    await button(page, "Cancel").click();
    await reaches(page, "cancelled");
    const progress = await page.locator("progress").getAttribute("value");
    return { echoed, images, surveyed, declined, progress, task };
  },

  async repeats(page) {
    await page.evaluate(() => {
      const send = fetch;
      const orders = (/** @type {any} */ (globalThis).orders = /** @type {string[]} */ ([]));
      globalThis.fetch = (url, init) => {
        const { start, answer, cancel } = JSON.parse(String(init?.body));
        if (start || answer || cancel) orders.push(start?.name ?? answer?.answer.action ?? "cancel");
        return send(url, init);
      };
    });
    /** @type {Record<string, string[]>} */
    const sent = {};
    /** @param {string} gesture */
    const note = async (gesture) => (sent[gesture] = await page.evaluate(() => /** @type {any} */ (globalThis).orders.splice(0)));

    await choose(page, "echo");
    await button(page, "Call").dblclick();
    await result(page).waitFor();
    await secondClick(page, "Call");
    await note("double click");
    await field(page, "text").focus();
    await page.keyboard.down("Enter");
    await result(page).waitFor();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await note("held Enter");

    await call(page, "survey");
    await secondClick(page, "Decline");
    await field(page, "city").fill("Oslo");
    await button(page, "Accept").click();
    await page.getByRole("dialog").getByText("Leave?").waitFor();
    await secondClick(page, "Accept");
    await button(page, "Decline").click();
    await page.locator(".failure > pre").waitFor();
    await note("dialogs");

    await call(page, "endless");
    await shownCall(page).getByText("1 of 4").waitFor();
    await button(page, "Call").click();
    await secondClick(page, "Cancel");
    await note("under way");
    await button(page, "Cancel").dblclick();
    await reaches(page, "cancelled");
    await note("cancel");
    return { sent };
  },

  async digits(page) {
    const [id] = given;
    await call(page, "echo", { id, list: `[-${id}, 0.1]`, pick: id });
    const echoed = await resultText(page);
    const opened = async (/** @type {string} */ summary) => {
      await page.getByText(summary).click();
      return page.locator(`details:has(> summary:text-is("${summary}")) > pre`).innerText();
    };
    const [whole, definition] = [await opened("The whole result"), await opened("Definition")];

    const refusals = [];
    for (const [name, value] of [["id", "18446744073709551617"], ["id", "1234567890123456790"], ["id", "1,5"], ["list", `[${id}.5]`]]) {
      await field(page, name).fill(value);
      refusals.push(await field(page, name).evaluate((it) => /** @type {HTMLInputElement} */ (it).validationMessage));
    }

    await call(page, "ask");
    await page.getByRole("dialog").getByLabel("id").fill(id);
    await button(page, "Accept").click();
    const answered = await resultText(page);

    await call(page, "count", { id });
    const inView = await page.frameLocator("iframe").frameLocator("iframe").locator("output").innerText();
    await page.getByText("The view's policy and messages").click();
    await shownCall(page).getByText("← tools/call").first().click();
    return { echoed, whole, definition, refusals, answered, inView, log: await shownCall(page).locator(".log pre").innerText() };
  },
};

if (scene === "html") {
  console.log(`<!doctype html><title>Peer</title><body><script type="module">${bundle(url)}</script>`);
} else {
  await report((page) => page.goto(url).then(() => scenes[scene](page)));
}
