// Chromium, for the tests of the page.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { after, type TestContext } from "node:test";

import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

import { built, PATIENCE_MS, Program, serve, tool, until } from "../helpers/harness";

/** For a page that is to outlive its server. */
export const FIXED_TOKEN = { TERN_DASHBOARD_TOKEN: "the+page's/token" };
export const PHONE = { viewport: { width: 390, height: 700 }, hasTouch: true, isMobile: true };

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

/** `url`, with these parameters set. */
export function choosing(url: URL | string, choices: Record<string, string | number>): URL {
  const chosen = new URL(url);
  for (const [name, value] of Object.entries(choices)) chosen.searchParams.set(name, String(value));
  return chosen;
}

/** Serves the targets, and opens a view. */
export async function view(t: TestContext, targets: string[], name: string, environment = {}): Promise<Page> {
  return open(t, new URL(`${(await serve(t, targets, environment)).url.href}&view=${name}`));
}

/** examples/leaks, once it is leaking. */
export async function leaky(t: TestContext, faults: string[], environment = {}): Promise<Program> {
  const service = new Program(t, built("TEST_LEAKY"), faults, environment);
  await service.line(0);
  return service;
}

export async function website(t: TestContext, listener: RequestListener): Promise<URL> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
}

export function card(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

export function button(page: Page, name: string): Locator {
  return page.getByRole("button", { name, exact: true });
}

export function goTo(page: Page, name: string): Promise<void> {
  return page.getByRole("navigation").getByRole("link", { name }).click();
}

export async function pickTarget(page: Page, option: string | { index: number }): Promise<void> {
  await Promise.all([page.waitForEvent("load"), page.getByLabel("Target").selectOption(option)]);
}

/** Waits until the text of the elements, joined by bars, matches. */
export async function shows(locator: Locator, expected: RegExp): Promise<string> {
  let text = "";
  await until(
    async () => expected.test((text = (await locator.allTextContents()).join("|"))),
    () => `${String(expected)} in ${text}`,
  );
  return text;
}

/** Waits until the table's first column, from the top, matches. */
export async function tableShows(page: Page, expected: RegExp): Promise<void> {
  await shows(page.locator("tbody td:first-child"), expected);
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
