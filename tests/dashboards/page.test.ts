// The page in Chromium, over a real server and real services.
import assert from "node:assert/strict";
import { test } from "node:test";

import { alertSays, FIXED_TOKEN, inkIn, open, pickTarget, statusIs, tableShows, website } from "./browser";
import {
  built,
  OVER_TCP,
  OVERFLOW,
  Program,
  Relay,
  serve,
  Service,
  temporaryDirectory,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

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
    .locator(".tiles .card", { hasText: "Live data" })
    .getByText(/^[\d.]+ MiB$/)
    .waitFor();
  for (const chart of ["Heap", "GC CPU", "Allocation"]) await until(async () => (await inkIn(page, chart)) > 300);

  await page.getByRole("button", { name: "5m", exact: true }).click();
  await page.reload();
  await page.getByRole("button", { name: "5m", exact: true, pressed: true }).waitFor();

  await page.getByRole("link", { name: "Profiles" }).click();
  await page.getByRole("link", { name: "/debug/pprof/" }).click();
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
  await alertSays(page, "crashed or was killed");

  const hostile = "<img src=x onerror=alert(1)><b>bold";
  const second = await Service.start(t, { ...OVER_TCP, TERN_AGENT: first.address }, hostile);
  await second.ask("collect 1");
  await tableShows(page, new RegExp(`^1\\|Restarted at .* as pid ${second.pid}\\|Ended .*\\|2\\|1$`));
  await statusIs(page, "Live");
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), hostile);
  assert.equal(await page.locator("h1 *").count(), 0);
});

test("it outlives its server, repeats no cycle, and says when its token is no good", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 2");
  const { server, url } = await serve(t, [service.pid], FIXED_TOKEN);
  const page = await open(t, url);
  await tableShows(page, /^2\|1$/);
  await server.kill("SIGKILL");
  await alertSays(page, "cannot reach tern serve");

  await service.ask("collect 1");
  const second = await serve(t, [service.pid], FIXED_TOKEN, url.host);
  await tableShows(page, /^3\|2\|1$/);
  await second.server.kill("SIGTERM");
  await serve(t, [service.pid], {}, url.host);
  await alertSays(page, "no longer accepts this page's token");
});

test("a new server has the old one's history, though the service is gone", async (t) => {
  const state = { XDG_STATE_HOME: temporaryDirectory(t) };
  const socket = { TERN_AGENT: `unix:${temporaryDirectory(t)}/agent.sock` };
  const first = await Service.start(t, socket);
  await first.ask("collect 2");
  const old = await serve(t, [first.address], state);
  const before = await open(t, old.url);
  await first.ask("gogc 70");
  await tableShows(before, /^Changed to GOGC=70 at .*\|2\|1$/);
  await first.kill("SIGKILL");
  assert.equal(await old.server.kill("SIGTERM"), 0);

  const page = await open(t, (await serve(t, [first.address], state)).url);
  await statusIs(page, "Stale");
  await tableShows(page, /^(Ended .*\|)?Changed to GOGC=70 at .*\|2\|1$/);
  await until(async () => (await inkIn(page, "Heap")) > 100);
  await (await Service.start(t, socket)).ask("collect 1");
  await tableShows(page, /^1\|Restarted at .*\|Changed .*\|2\|1$/);
});

test("a day of history keeps its worst second, and charts zoom together by a shareable URL", async (t) => {
  const file = `${temporaryDirectory(t)}/history.db`;
  await new Program(t, built("TEST_SEED_HISTORY"), [file, "shop"], {}).output();
  const { url } = await serve(t, [`shop=${(await Service.start(t)).pid}`, "--history", file]);
  const page = await open(t, new URL(`${url.href}&range=24h`));
  const stall = page.locator(".tiles .card", { hasText: "Worst stall" });
  await stall.getByText("250 ms").waitFor();
  await page.getByText(/the peak of each \d+ (s|min)/).waitFor();
  assert.ok(await page.evaluate(() => document.documentElement.scrollHeight <= innerHeight), "it needs no scrolling");

  const box = (await page.locator('[aria-label="Heap"] .u-over').boundingBox()) ?? assert.fail();
  await page.mouse.move(box.x + box.width / 2, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.7, box.y + 50, { steps: 4 });
  await page.mouse.up();
  await stall.getByText("longest pause in 4 h").waitFor();
  const shared = await open(t, new URL(page.url()));
  await shared.getByText("26.1 µs").waitFor();
  await page.getByRole("button", { name: "Reset zoom" }).press("Enter");
  await stall.getByText("250 ms").waitFor();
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
  await page.getByText("10 cycles were overwritten").waitFor();
});

test("it switches between targets, and fits a phone", async (t) => {
  const [one, two] = await Promise.all([Service.start(t, {}, "one"), Service.start(t, {}, "x".repeat(200))]);
  await Promise.all([one.ask("collect 1"), two.ask("collect 2")]);
  const { url } = await serve(t, [one.pid, two.address]);
  const page = await open(t, url, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  await tableShows(page, /^1$/);
  await pickTarget(page, { index: 1 });
  await tableShows(page, /^2\|1$/);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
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
