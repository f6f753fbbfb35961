// What a person does on the page of `mcpbelt preview`.

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page @param {string} name */
export const button = (page, name) => page.getByRole("button", { name, exact: true }).filter({ visible: true }).first();

/** @param {Page} page @param {string} name */
export const field = (page, name) => page.locator(`[name="${name}"]`).filter({ visible: true }).last();

/** The call on show. @param {Page} page */
export const shownCall = (page) => page.locator(".call").filter({ visible: true });

/** @param {Page} page @param {string} title */
export const tab = (page, title) => page.locator("#tabs").getByRole("link", { name: title }).click();

/** @param {Page} page @param {Record<string, string>} values */
export async function fill(page, values) {
  for (const [name, value] of Object.entries(values)) {
    const input = field(page, name);
    const isSelect = await input.evaluate((it) => it.localName === "select");
    await (isSelect ? input.selectOption({ label: value }) : input.fill(value));
  }
}

/** @param {Page} page @param {string} item @param {Record<string, string>} values */
export async function choose(page, item, values = {}) {
  await page.locator("#list").getByText(item, { exact: true }).first().click();
  await page.getByRole("heading", { name: item, exact: true }).waitFor();
  await fill(page, values);
}

/** Sends the form on show, and waits for its call. @param {Page} page */
export async function send(page) {
  const before = await shownCall(page).elementHandles();
  await page.locator("#sheet .primary").filter({ visible: true }).click();
  for (const call of before) await call.waitForElementState("hidden");
  await shownCall(page).waitFor();
}

/** @param {Page} page @param {string} item @param {Record<string, string>} values */
export async function call(page, item, values = {}) {
  await choose(page, item, values);
  await send(page);
}

/** The result or the error on show, once there is one. @param {Page} page */
export const result = (page) => shownCall(page).locator(".result");

/** The first text of that, as it came. @param {Page} page */
export async function resultText(page) {
  await result(page).waitFor();
  for (const fold of await result(page).getByText("As text").all()) await fold.click();
  return result(page).locator("pre").first().innerText();
}

/** @param {Page} page @param {string} stage */
export const reaches = (page, stage) => page.locator(`.call[data-stage="${stage}"]`).filter({ visible: true }).waitFor();

/** @param {Page} page @param {import("playwright-core").Locator} copy */
export async function copied(page, copy) {
  await copy.click();
  await page.getByRole("button", { name: "Copied" }).first().waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}
