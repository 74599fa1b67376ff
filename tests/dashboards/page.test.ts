// The page in Chromium, over a real server and real services.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { after, test, type TestContext } from "node:test";

import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

import { OVER_TCP, OVERFLOW, PATIENCE_MS, Relay, serve, Service, until, WITH_TOKEN } from "./harness";

const launched = chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(async () => (await launched).close());

/** Opens a page, and fails the test if a script throws or the content security policy is broken. */
async function open(t: TestContext, url: URL, options: BrowserContextOptions = {}): Promise<Page> {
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

async function website(t: TestContext, listener: RequestListener): Promise<URL> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close().closeAllConnections();
  });
  return new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
}

/** Waits until the table's first column, from the top, matches. */
async function tableShows(page: Page, expected: RegExp): Promise<void> {
  let column = "";
  const read = async () => (column = (await page.locator("tbody td:first-child").allTextContents()).join("|"));
  await until(
    async () => expected.test(await read()),
    () => `${String(expected)} in ${column}`,
  );
}

function statusIs(page: Page, label: string): Promise<void> {
  return page.getByRole("status").getByText(label).waitFor();
}

function alertSays(page: Page, text: string | RegExp): Promise<void> {
  return page.getByRole("alert").getByText(text).waitFor();
}

/** How many pixels of a chart have a strong colour, which axes and grid lines do not. */
function inkIn(page: Page, chart: string): Promise<number> {
  return page.locator(`[aria-label="${chart}"] canvas`).evaluate((canvas: HTMLCanvasElement) => {
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? new Uint8Array();
    return data.filter((red, i) => i % 4 === 0 && Math.abs(red - (data[i + 2] ?? 0)) > 80).length;
  });
}

test("it opens with the history, and then shows cycles live", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  await service.ask("collect 2");
  const page = await open(t, (await serve(t, [service.address], WITH_TOKEN)).url);
  await tableShows(page, /^2\|1$/);
  await statusIs(page, "Live");
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), "watched_service");
  assert.equal(await page.getByRole("cell", { name: "forced" }).count(), 2);

  await page.getByRole("button", { name: "Pause" }).press("Enter");
  await service.ask("churn");
  await until(async () => Number(await service.ask("collect 0")) > 6);
  await statusIs(page, "Paused");
  await tableShows(page, /^2\|1$/);
  await page.getByRole("button", { name: "Resume" }).click();
  await tableShows(page, /\|7\|6\|5\|4\|3\|2\|1$/);
  await page.getByRole("cell", { name: /^heap/ }).first().waitFor();
  await page
    .locator(".tiles .card", { hasText: "Live heap" })
    .getByText(/^[\d.]+ MiB$/)
    .waitFor();
  for (const chart of ["Heap", "GC CPU", "Allocation"]) await until(async () => (await inkIn(page, chart)) > 300);

  await page.getByRole("button", { name: "15m" }).click();
  await page.reload();
  await page.getByRole("button", { name: "15m", pressed: true }).waitFor();

  await page.getByRole("link", { name: "Profiles" }).click();
  await page.getByRole("link", { name: "goroutine?debug=2" }).click();
  await page.getByText("shop::churn").waitFor();
});

test("it is loud about a frozen or dead service, and marks the restart", async (t) => {
  const first = await Service.start(t, OVER_TCP);
  const page = await open(t, (await serve(t, [first.address], WITH_TOKEN)).url);
  await tableShows(page, /^No cycle yet/);
  await first.ask("collect 2");
  await tableShows(page, /^2\|1$/);

  first.signal("SIGSTOP");
  await alertSays(page, "connected but silent");
  assert.match(await page.title(), /^\[Stale\]/);
  await first.kill("SIGKILL");
  await alertSays(page, "Connection refused");

  const hostile = "<img src=x onerror=alert(1)><b>bold";
  const second = await Service.start(t, { ...OVER_TCP, TERN_AGENT: first.address }, hostile);
  await second.ask("collect 1");
  await tableShows(page, new RegExp(`^1\\|Restarted at .* as pid ${second.pid}\\|2\\|1$`));
  await statusIs(page, "Live");
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), hostile);
  assert.equal(await page.locator("h1 *").count(), 0);
});

test("it outlives its server, repeats no cycle, and says when its token is no good", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 2");
  const { server, url } = await serve(t, [service.pid], WITH_TOKEN);
  const page = await open(t, url);
  await tableShows(page, /^2\|1$/);
  await server.kill("SIGKILL");
  await alertSays(page, "cannot reach tern serve");

  await service.ask("collect 1");
  const second = await serve(t, [service.pid], WITH_TOKEN, url.host);
  await tableShows(page, /^3\|2\|1$/);
  await second.server.kill("SIGTERM");
  await serve(t, [service.pid], {}, url.host);
  await alertSays(page, "no longer accepts this page's token");
});

test("thousands of cycles at once leave it short and current", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const relay = await Relay.start(t, service.address);
  const page = await open(t, (await serve(t, [relay.address], WITH_TOKEN)).url);
  await statusIs(page, "Live");
  relay.cut();
  await service.ask(`collect ${OVERFLOW}`);
  relay.mend();
  await tableShows(page, /^4,106(\|[\d,]+){49}$/);
  await page.getByText("sampled each second").waitFor();
  await page.getByText("10 cycles were overwritten").waitFor();
});

test("it switches between targets, and fits a phone", async (t) => {
  const [one, two] = await Promise.all([Service.start(t, {}, "one"), Service.start(t, {}, "x".repeat(200))]);
  await Promise.all([one.ask("collect 1"), two.ask("collect 2")]);
  const { url } = await serve(t, [one.pid, two.address]);
  const page = await open(t, url, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  await tableShows(page, /^1$/);
  await Promise.all([page.waitForURL(/target=/), page.getByLabel("Target").selectOption(two.address)]);
  await tableShows(page, /^2\|1$/);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

test("it works behind a path prefix, and loads nothing from elsewhere", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 1");
  const { url } = await serve(t, [service.pid]);
  const proxy = await website(t, ({ url: path = "", headers }, reply) => {
    if (!path.startsWith("/ops/tern/")) return void reply.writeHead(404).end();
    request(new URL(path.replace("/ops/tern", ""), url), { headers }, (upstream) => {
      upstream.on("error", () => reply.destroy()).pipe(reply.writeHead(upstream.statusCode ?? 502, upstream.headers));
    }).end();
  });
  const page = await open(t, new URL(`/ops/tern/${url.search}`, proxy));
  await tableShows(page, /^1$/);
  const loaded = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert.deepEqual(new Set(loaded.map((name) => new URL(".", name).href)), new Set([`${proxy.href}ops/tern/`]));
});

test("a page of another origin gets nothing, even with the token", async (t) => {
  const { url } = await serve(t, [(await Service.start(t)).pid]);
  const page = await open(t, await website(t, (_, reply) => reply.end("another site")));
  // The browser would hide the reply from the page anyway, so look at what the server sent.
  const session = await page.context().newCDPSession(page);
  const statuses: number[] = [];
  session.on("Network.responseReceivedExtraInfo", ({ statusCode }) => statuses.push(statusCode));
  await session.send("Network.enable");
  for (const mode of ["cors", "no-cors"] as const) {
    statuses.length = 0;
    const events = new URL(`api/events${url.search}`, url).href;
    await assert.rejects(page.evaluate((to) => fetch(to.events, { mode: to.mode }), { events, mode }));
    await until(() => statuses.includes(403));
  }
});
