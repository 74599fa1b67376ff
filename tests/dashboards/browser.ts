// Chromium, for the tests of the page.
import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";

import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

import { PATIENCE_MS, tool, until } from "../helpers/harness";

const launched = chromium.launch({
  executablePath: tool("chromium") ?? assert.fail("chromium is not installed"),
  args: ["--disable-gpu", "--disable-quic"],
});
after(async () => (await launched).close());

/** Opens a page, and fails the test if a script throws or the content security policy is broken. */
export async function open(t: TestContext, url: URL, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await (await launched).newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const problems: string[] = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url.href);
  return page;
}

/** Waits until the table's first column, from the top, matches. */
export async function tableShows(page: Page, expected: RegExp): Promise<void> {
  let column = "";
  const read = async () => (column = (await page.locator("tbody td:first-child").allTextContents()).join("|"));
  await until(
    async () => expected.test(await read()),
    () => `${String(expected)} in ${column}`,
  );
}

export function statusIs(page: Page, label: string): Promise<void> {
  return page.getByRole("status").getByText(label).waitFor();
}

export function alertSays(page: Page, text: string | RegExp): Promise<void> {
  return page.getByRole("alert").getByText(text).waitFor();
}

/** How many pixels of a chart have a strong colour, which axes and grid lines do not. */
export function inkIn(page: Page, chart: string): Promise<number> {
  return page.locator(`[aria-label="${chart}"] canvas`).evaluate((canvas: HTMLCanvasElement) => {
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? new Uint8Array();
    return data.filter((red, i) => i % 4 === 0 && Math.abs(red - (data[i + 2] ?? 0)) > 80).length;
  });
}
