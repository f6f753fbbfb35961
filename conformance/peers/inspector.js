// node inspector.js SCENE URL [ARGUMENT...]: goes through one part of the preview's page, and fails where that is wrong.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { report } from "./browser.js";
import { button, call, choose, copied, field, fill, reaches, result, resultText, send, shownCall, tab } from "./preview-page.js";

/** @typedef {import("playwright-core").Page} Page */

const [scene, url, ...given] = process.argv.slice(2);

/** @param {Page} page @param {string} text */
const message = (page, text) => page.locator("#messages > li", { hasText: text }).last();

/** @param {Page} page */
const timeline = (page) => shownCall(page).locator(".timeline");

/** @param {Page} page @param {string} name */
const suggested = async (page, name) => {
  await field(page, name).focus();
  return page.locator("#sheet datalist option").first().getAttribute("value");
};

/** @param {Page} page @param {string} label @param {string} words */
async function switchOff(page, label, words) {
  const listed = await page.locator("#messages > li", { hasText: "result of tools/list" }).count();
  await (words ? field(page, "revision").selectOption(words) : page.getByLabel(label, { exact: true }).uncheck());
  await page.locator("#messages > li", { hasText: "result of tools/list" }).nth(listed).waitFor();
}

/** @type {Record<string, (page: Page) => Promise<object | void>>} */
const scenes = {
  /** In either era. */
  async lists(page) {
    await tab(page, "Resources");
    await call(page, "harbour://tides");
    assert.equal(await resultText(page), "High at noon.");

    await tab(page, "Templates");
    await choose(page, "harbour://berths/{name}");
    assert.equal(await suggested(page, "name"), "north quay");
    await fill(page, { name: "north quay" });
    await send(page);
    assert.equal(await resultText(page), "north quay is free.");
    await result(page).getByText("harbour://berths/north%20quay").waitFor();

    await tab(page, "Prompts");
    await choose(page, "moor");
    assert.equal(await suggested(page, "name"), "north quay");
    await fill(page, { name: "@south" });
    await send(page);
    assert.equal(await resultText(page), "Moor at @south.");
    const command = await copied(page, shownCall(page).getByRole("button", { name: "Copy as a command" }));

    await tab(page, "Check");
    await page.locator(".finding", { hasText: "no-argument-description" }).getByRole("link", { name: "hail" }).click();
    await page.getByRole("heading", { name: "hail" }).waitFor();
    return { command };
  },

  async extensions(page) {
    await tab(page, "Skills");
    await call(page, "skill://knots/SKILL.md", { path: "bowline.md" });
    assert.equal(await resultText(page), "Over and under.");

    await tab(page, "Events");
    await call(page, "ship.hailed");
    await timeline(page).getByText("Watching").waitFor();
    await tab(page, "Tools");
    await call(page, "hail", { name: "Fram" });
    await result(page).waitFor();
    await tab(page, "Events");
    await choose(page, "ship.hailed");
    await timeline(page).getByText('"name":"Fram"').waitFor();
    await button(page, "Cancel").click();
    await reaches(page, "cancelled");
  },

  /** In either era. */
  async history(page) {
    await call(page, "hail", { name: "it's <Fram>" });
    assert.equal(await resultText(page), "Hailed it's <Fram>.");
    await message(page, "→ tools/call").locator("summary").first().click();
    const sent = await copied(page, message(page, "→ tools/call").getByRole("button", { name: "Copy", exact: true }));
    assert.deepEqual(JSON.parse(sent).params.arguments, { name: "it's <Fram>" });
    const command = await copied(page, message(page, "→ tools/call").getByRole("button", { name: "Copy as a command" }));
    assert.match(await message(page, "result of tools/call").locator("time").innerText(), /^\d\d:\d\d:\d\d\.\d{3}$/);

    await call(page, "sign");
    await fill(page, { email: "nobody", initials: "A" });
    for (const [name, why] of [["email", /ada@example.com/], ["initials", /at least 2/]]) {
      assert.match(await field(page, String(name)).evaluate((it) => /** @type {HTMLInputElement} */ (it).validationMessage), new RegExp(why));
    }
    await button(page, "Accept").click();
    await button(page, "Later").click();
    await choose(page, "hail");
    assert.equal(await field(page, "name").inputValue(), "it's <Fram>");
    assert.equal(await resultText(page), "Hailed it's <Fram>.");
    await choose(page, "sign");
    await button(page, "Answer").click();
    await page.getByRole("dialog").getByRole("button", { name: "Cancel" }).click();
    assert.match(await resultText(page), /cancel|dismiss/i);

    await page.reload();
    await tab(page, "History");
    await page.locator("#list a", { hasText: "hail" }).click();
    assert.equal(await field(page, "name").inputValue(), "it's <Fram>");
    await fill(page, { name: "" });
    await send(page);
    assert.equal(await resultText(page), "Hailed .");
    assert.equal(await page.locator("#list a").count(), 3);
    return { command };
  },

  async timeline(page) {
    await call(page, "load");
    await page.getByRole("dialog").getByText("Sail?").waitFor();
    await page.reload();
    await button(page, "Accept").click();
    assert.equal(await resultText(page), "Sailed.");
    await page.reload();
    await reaches(page, "done");
    const rows = await timeline(page).locator("li").allInnerTexts();
    const at = [/Step\s+weigh/, /Retry\s+hoist, after attempt 1: The crane is busy/, /Step\s+hoist/, /Question\s+Sail\?/, /Answer\s+.*accept/, /Step\s+cast off/];
    const places = at.map((row) => rows.findIndex((it) => row.test(it)));
    assert.ok(places.every((place, index) => place > (places[index - 1] ?? -1)), rows.join("\n"));
  },

  /** Under `--timeout`. */
  async unfinished(page) {
    await call(page, "endless");
    await reaches(page, "unfinished");
    const task = await shownCall(page).locator("p > code").first().innerText();
    await page.reload();
    await button(page, "Follow").click();
    await reaches(page, "running");
    await reaches(page, "unfinished");
    await button(page, "Cancel").click();
    await reaches(page, "cancelled");
    await shownCall(page).getByText("1 of 4").waitFor();

    await tab(page, "History");
    await page.getByLabel("A task's id").fill(task);
    await button(page, "Follow").click();
    await result(page).getByText("was cancelled").waitFor();
    return { task };
  },

  async hosts(page) {
    await choose(page, "dawdle");
    await switchOff(page, "Tasks", "");
    await send(page);
    assert.equal(await resultText(page), "Done.");
    await timeline(page).getByText("the model has to call wait_for_task").waitFor();

    await switchOff(page, "Elicitation", "");
    await call(page, "sign");
    await result(page).getByText("Error -32021").waitFor();

    await switchOff(page, "Host", "2025-03-26");
    await page.getByText("MCP 2025-03-26").waitFor();
    await message(page, "→ initialize").waitFor();
    await send(page);
    await result(page).getByText("The tool reported an error").waitFor();
    assert.deepEqual(await shownCall(page).locator(".badge").allInnerTexts(), ["2025-03-26", "no Tasks", "no elicitation"]);
  },

  /** On `unruly.js`. */
  async results(page) {
    await choose(page, "ordered");
    assert.deepEqual(await page.locator("#sheet .field [name]").evaluateAll((all) => all.map((it) => it.getAttribute("name"))), ["mango", "zebra", "apple", "yak"]);
    assert.match(await page.locator(".field", { hasText: "zebra" }).innerText(), /^zebra Stripes\s+Such as many\./);
    await send(page);
    assert.equal(await resultText(page), '{"mango":""}');
    await page.getByLabel("Raw JSON").check();
    await fill(page, { Arguments: '{"apple": "five", "other": null}' });
    await send(page);
    assert.equal(await resultText(page), '{"apple":"five","other":null}');
    await message(page, "result of tools/call").locator("summary").first().click();
    assert.match(await message(page, "result of tools/call").locator("pre").innerText(), /^\{ "jsonrpc": "2.0", {2}"id"/);
    await tab(page, "History");
    await page.locator("#list a").first().click();
    assert.deepEqual(JSON.parse(await field(page, "Arguments").inputValue()), { apple: "five", other: null });

    await tab(page, "Tools");
    await call(page, "rows");
    await result(page).locator("table").waitFor();
    assert.deepEqual(await result(page).locator("th, td").allInnerTexts(), ["file", "errors", "a.log", "2", "b.log", "0"]);
    for (const [tool, ...texts] of [["only_structured", "cents: 250"], ["empty_error", "an error, with no content"], ["refuse", "Error -32001", '"cyan"']]) {
      await call(page, tool);
      for (const text of texts) await result(page).getByText(text).waitFor();
    }

    await call(page, "markup");
    assert.match(await resultText(page), /^<img src=x/);
    assert.match(await page.locator("#messages .stderr").last().innerText(), /\d <img src=x.*<\/b>$/);
    for (const place of ["#", "#check/", "#history/", "#tools/markup"]) {
      await page.goto(url + place);
      await page.locator("#sheet :is(h2, form)").filter({ visible: true }).first().waitFor();
      assert.equal(await page.locator("img, b").count(), 0);
    }
    assert.notEqual(await page.title(), "hit");

    await page.goto(`${url}#nothing`);
    await page.getByText("This server has no tool named nothing.").waitFor();
    await page.goto(url.slice(0, -1));
    await page.locator("#list").getByText("ordered").waitFor();
  },

  /** On `unruly.js`. */
  async trouble(page) {
    await call(page, "hang");
    await call(page, "slow");
    await reaches(page, "running");
    assert.equal(await resultText(page), "At last.");
    await choose(page, "hang");
    await reaches(page, "running");
    await button(page, "Cancel").click();
    await reaches(page, "cancelled");
    await message(page, "notifications/cancelled").waitFor();

    await call(page, "crash");
    await result(page).getByText("exit status: 7").waitFor();
    await shownCall(page).locator("pre", { hasText: "panicked at the disco" }).waitFor();
    await call(page, "flood");
    assert.equal(await resultText(page), "Flooded.");
    await message(page, "line 19999").waitFor();
    assert.equal(await page.locator("#messages .stderr").count(), 500);
    await message(page, "result of initialize").waitFor({ state: "attached" });
  },

  /** On `unruly.js` with 3,000 more tools. */
  async sizes(page) {
    await page.locator("#list").getByText("more_2999").waitFor({ state: "attached" });
    for (const tool of ["large", "large_json"]) {
      await call(page, tool);
      await result(page).getByRole("button", { name: "Show more" }).click();
      assert.ok((await result(page).innerText()).length < 50_000);
    }
    assert.equal(await result(page).locator("tbody tr").count(), 200);
  },

  /** On `unruly.js`. */
  async keyboard(page) {
    await page.setViewportSize({ width: 390, height: 800 });
    await page.locator("#list a").first().waitFor();
    /** @param {string} selector */
    const tabTo = async (selector) => {
      for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
        assert.ok(presses < 20, `Tab does not reach ${selector}`);
        await page.keyboard.press("Tab");
      }
    };
    await tabTo("#filter");
    await page.keyboard.type("ordered");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await field(page, "mango").waitFor();
    await tabTo("[name=mango]");
    await page.keyboard.type("ripe\n");
    assert.equal(await resultText(page), '{"mango":"ripe"}');
    assert.equal(await page.locator("html").evaluate((it) => it.scrollWidth), 390);
  },

  /** The file is one without which the server does not start. */
  async start(page) {
    await page.locator("#notices").getByText("no such setting").waitFor();
    await message(page, "no such setting").waitFor();
    writeFileSync(given[0], "");
    await button(page, "Try again").click();
    await page.locator("#list").getByText("echo").waitFor();
  },

  async login(page) {
    await page.locator("#notices").getByRole("button", { name: "Log in" }).click();
    const [issuer] = await Promise.all([page.context().waitForEvent("page"), button(page, "Open").click()]);
    await issuer.locator("[name=login]").fill("Ada");
    await issuer.locator("[name=password]").fill("any");
    await issuer.getByRole("button", { name: "Sign-in" }).click();
    await issuer.getByRole("button", { name: "Continue" }).click();
    await reaches(page, "done");
    await tab(page, "Tools");
    await call(page, "whoami");
    assert.equal(await resultText(page), "Ada");
    await page.locator("#server").click();
    await button(page, "Log out").click();
    await page.locator("#notices").getByRole("button", { name: "Log in" }).waitFor();
  },

  /** Under `dev`: a source file, and a text for it that does not compile and one that has the tool `hail`. */
  async rebuild(page) {
    const [file, broken, mended] = given;
    await choose(page, "echo", { text: "kept" });
    writeFileSync(file, broken);
    await page.locator("#notices pre", { hasText: "mismatched types" }).waitFor();
    await send(page);
    assert.equal(await resultText(page), '{"text":"kept"}');
    writeFileSync(file, mended);
    await page.locator("#notices pre").waitFor({ state: "detached" });
    await call(page, "hail", { name: "Fram" });
    assert.equal(await resultText(page), "Hailed Fram.");
  },
};

await report(async (page) => {
  await page.goto(url);
  return (await scenes[scene](page)) ?? {};
});
