// The page as an operator uses it while things go wrong. Each test is one story, told with one set of services.
import assert from "node:assert/strict";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { describe, test, type TestContext } from "node:test";

import type { Locator, Page } from "playwright-core";
import type { Health, Series, Serving } from "tern/v1/dashboard";

import {
  alertSays,
  button,
  card,
  choosing,
  FIXED_TOKEN,
  goTo,
  leaky,
  open,
  pickTarget,
  PHONE,
  shows,
  statusIs,
  tableShows,
  view,
  website,
} from "./browser";
import { startContained } from "../helpers/cgroup";
import {
  at,
  authority,
  built,
  OVER_TCP,
  Program,
  serve,
  Service,
  start,
  temporaryDirectory,
  tern,
  TOKEN,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

const HOUR_MS = 3_600_000;

/** A server takes any process with a dead one's name for its next run, so no two tests may share a name. */
function startNamed(t: TestContext, name: string, environment = {}): Promise<Service> {
  return Service.start(t, environment, `${name}-${process.pid}`);
}

function tile(page: Page, title: string): Locator {
  return page.locator(".tiles .card", { hasText: title });
}

function chosen(page: Page, name: string): string | null {
  return new URL(page.url()).searchParams.get(name);
}

async function takeSnapshot(url: URL): Promise<number> {
  const health = (await (await fetch(at(url, "api/snapshot"), { method: "POST" })).json()) as Health;
  return health.snapshots.at(-1) ?? assert.fail();
}

/** Waits until the page has been rendered with a later sample, which its masthead tells even during a pause. */
async function nextSample(page: Page): Promise<void> {
  const uptime = () => page.locator(".identity .note").textContent();
  const before = await uptime();
  await until(async () => (await uptime()) !== before);
}

function isInView(locator: Locator): Promise<boolean> {
  return locator.evaluate((element) => {
    const { top, bottom, left, width, height } = element.getBoundingClientRect();
    return (
      top >= 0 &&
      bottom <= innerHeight &&
      element.contains(document.elementFromPoint(left + width / 2, top + height / 2))
    );
  });
}

// They mostly wait for samples, which come once a second.
void describe("in an incident", { concurrency: 3 }, () => {
  test("a profile survives a second click, and says when it is of an earlier run; errors and trials end with their cause", async (t) => {
    const first = await startNamed(t, "stamped", { GOGC: "120" });
    const { url } = await serve(t, [`shop=${first.pid}`]);
    const page = await open(t, choosing(url, { view: "profiles", kind: "cpu" }));
    let recordings = 0;
    page.on("request", (sent) => (recordings += Number(sent.url().includes("api/flame"))));
    await first.ask("churn");
    await button(page, "Record 5 s").dblclick();

    // Meanwhile, in another view: every request to change a setting times out, until the route is removed.
    const evicted = [await takeSnapshot(url), await takeSnapshot(url)][1] ?? 0;
    await page.route("**/api/set?*", (route) => route.fulfill({ status: 504, body: "it timed out" }));
    await goTo(page, "Tuning");
    const inForce = page.locator(".settings .values");
    await shows(inForce, /^GOGC120environment/);
    for (const key of ["ArrowRight", "ArrowRight"]) await page.getByLabel("GOGC").press(key);
    await button(page, "Apply for 10 minutes").click();
    await shows(page.locator(".problem"), /^Failed at [\d:]+\. It timed out\.$/);
    await page.unrouteAll();
    await button(page, "Apply for 10 minutes").click();
    await page.getByText(/^Applied: gogc=200\. It goes back to 120 in/).waitFor();
    await shows(page.locator(".problem"), /^$/);
    await button(page, "Reset sliders").click();
    await button(page, "Undo").click();
    await shows(inForce, /^GOGC120environment/);
    assert.equal(await page.getByText(/^Applied/).count(), 0);
    assert.equal(await first.ask("gogc 120"), "120");
    await page.getByLabel("GOGC").press("End");
    await page.getByLabel("GOGC").press("ArrowLeft");
    await button(page, "Apply for 10 minutes").click();
    await page.getByText(/^Applied: gogc=1600/).waitFor();

    await goTo(page, "Profiles");
    await shows(page.locator(".stamp"), new RegExp(`^The 5 s up to [\\d:]+.* · pid ${first.pid}$`));
    assert.equal(recordings, 1);
    await shows(page.locator(".flame button"), /shop::tree watched_service\.cc:\d+/);
    await page.getByRole("button", { name: "shop::tree" }).first().focus();
    await shows(page.locator(".reading p"), /shop::tree.*\|watched_service\.cc:\d+$/);

    const other = await open(t, choosing(url, { view: "memory", snapshot: evicted }));
    await shows(card(other, "Types").locator(".stamp"), /^Snapshot of [\d:]+, \d+ s ago · pid/);
    for (let i = 0; i < 7; i++) await takeSnapshot(url);
    await other.getByText("no longer has the chosen snapshot").waitFor();
    await other.getByRole("link", { name: "Go to the latest" }).click();
    await card(other, "Types").getByRole("link", { name: "shop::Node" }).waitFor();
    await other.close();

    await first.kill("SIGKILL");
    await shows(page.locator(".stamp"), /this run has ended$/);
    await button(page, "Record 5 s").click();
    await shows(page.locator(".problem"), /^Failed at/);
    await startNamed(t, "stamped");
    await shows(page.locator(".stamp"), new RegExp(`pid ${first.pid}an earlier run$`));
    await shows(page.locator(".problem"), /^$/);
    await goTo(page, "Tuning");
    await shows(inForce, /^GOGC100default/);
    assert.equal(await page.getByText(/^Applied/).count(), 0);
  });

  test("each finding leads to a member or a line, and saved files give comparisons and growth", async (t) => {
    const [recordings, files] = [temporaryDirectory(t), temporaryDirectory(t)];
    const service = await leaky(t, [], { TERN_RECORD: recordings, GOGC: "25" });
    await tern(t, ["snapshot", service.pid, "-o", `${files}/before.snapshot`]).output();
    const page = await view(t, [service.pid], "memory");
    await button(page, "Examine the heap").click();
    await button(page, "Examine again").waitFor();
    await shows(card(page, "Findings"), /audit_log/);
    await button(page, "Pause").click();
    const links = await page.getByRole("link", { name: "Show what holds it" }).all();
    assert.ok(links.length >= 5, await card(page, "Findings").innerText());
    for (const link of links) {
      await link.click();
      await shows(page.locator(".culprit div"), /Held by(\w+\.\w+|buffers|sessions)|leaks\.cc:\d+/);
      await until(() => isInView(page.locator(".culprit")));
    }

    const phone = await open(t, new URL(page.url()), PHONE);
    await card(phone, "Ledger").getByText("unexplained").waitFor();
    await phone.locator(".path").first().waitFor();
    await until(() => isInView(phone.locator(".culprit")));
    await phone.close();

    // The heap grows past the last cycle's peak, and the chart has to show that too.
    await page.goto(choosing(page.url(), { view: "tuning", gogc: 100 }).href);
    const peaks = page.locator('tr:has-text("Peak heap") .strong, .legend li:first-child b');
    const [inTable, inChart] = (await shows(peaks, /MiB\|.*MiB/)).split("|");
    assert.equal(inChart, inTable);
    await page.goto(choosing(page.url(), { memlimit: 512 }).href);
    await shows(
      page.locator('.slider:has-text("Memory limit") b, tr:has-text("Memory limit") .strong'),
      /^512 B\|512 B$/,
    );

    await tern(t, ["snapshot", service.pid, "-o", `${files}/after.snapshot`]).output();
    await service.kill("SIGKILL");
    const { url } = await serve(t, [`${files}/before.snapshot`, `${files}/after.snapshot`, `crash=${recordings}`]);
    await page.goto(url.href);
    await page.getByLabel("Compare with").selectOption({ index: 1 });
    await shows(card(page, "Types").getByRole("row"), /Event.*audit_log[^|]*\+[\d.]+ [KM]iB/);
    await button(page, "By root").click();
    await shows(card(page, "Types").getByRole("row"), /^Root.*sessions[^|]*\+[\d.]+ [KM]iB/);

    await pickTarget(page, "crash");
    await card(page, "Verdict").getByRole("img", { name: "Down" }).waitFor();
    await page.getByRole("link", { name: "Show what grew" }).click();
    const lists = card(page, "What grew").getByRole("table");
    await shows(lists.filter({ hasText: /^Site/ }).getByRole("row"), /leaks\.cc:\d+[^|]*\+[\d.]+ [KM]iB/);
    await shows(lists.filter({ hasText: /^Type/ }).getByRole("row"), /(Event|Session)[^|]*\+[\d.]+ [KM]iB/);
  });

  test("a link shows the same service, run and cycle after both have been restarted", async (t) => {
    const history = ["--history", `${temporaryDirectory(t)}/history.db`];
    const [one, two] = await Promise.all([startNamed(t, "linked-1"), startNamed(t, "linked-2")]);
    await Promise.all([one.ask("collect 3"), two.ask("collect 1")]);
    await two.ask("park 7");
    const { server, url } = await serve(t, [`one=${one.pid}`, `two=${two.pid}`, ...history], FIXED_TOKEN);
    assert.equal(url.searchParams.get("target"), "one");
    const page = await open(t, at(url, "t/one/?view=cycles"));
    await button(page, "2").press("Enter");
    await card(page, "Cycle 2").waitFor();
    assert.equal(chosen(page, "target"), "one");
    const link = page.url();

    await pickTarget(page, "two");
    await shows(page.locator("h1"), /^two$/);
    await tableShows(page, /^1$/);
    await page.goto(choosing(url, { target: "two", view: "profiles" }).href);
    await page.getByRole("link", { name: "/debug/pprof/" }).click();
    await page.getByRole("link", { name: "goroutine?debug=2" }).click();
    await page.getByText("shop::wait_for_good").waitFor();

    await page.goto(link);
    await Promise.all([one.kill("SIGKILL"), two.kill("SIGKILL")]);
    const again = await startNamed(t, "linked-1");
    await again.ask("collect 2");
    await tableShows(page, /^2\|1\|Restarted .*\|3\|2\|1$/);
    await server.kill("SIGTERM");
    // The first target is dead, too.
    await serve(t, [`two=${two.pid}`, `one=${again.pid}`, ...history], FIXED_TOKEN, url.host);
    await page.reload();
    await tableShows(page, /^2\|1\|Restarted .*\|3\|2\|1$/);
    await shows(card(page, "Cycle 2").locator(".stamp"), /an earlier run$/);
    await button(page, "Next cycle").press("Enter");
    await card(page, "Cycle 3").waitFor();
  });

  test("Tuning starts from a container's default limit, and an OOM kill is named", async (t) => {
    const service = await startContained(t, 100 << 20, { TERN_RECORD: temporaryDirectory(t) });
    if (!service) return;
    await service.ask("churn");
    const page = await view(t, [service.pid], "tuning");
    const limit = page.locator('.slider:has-text("Memory limit") b, tr:has-text("Memory limit") .strong');
    await shows(limit, /^90\.0 MiB\|90\.0 MiB$/);
    await page.getByText("The container's limit is 100 MiB.").waitFor();
    await page.getByLabel("Memory limit").press("ArrowLeft");
    await shows(limit, /^80\.0 MiB\|80\.0 MiB$/);
    await button(page, "Apply for 10 minutes").click();
    await shows(page.locator(".settings .values"), /GOMEMLIMIT80\.0 MiB(9|10) min left/);
    await button(page, "Undo").click();
    await shows(page.locator(".settings .values"), /GOMEMLIMIT90\.0 MiBdefault/);

    await goTo(page, "Overview");
    service.type("park 60000\n");
    assert.equal(await service.ended, null);
    await alertSays(page, /OOM killer (probably )?ended/);
    await shows(card(page, "Verdict").locator("strong"), /OOM killer (probably )?ended/);
    await card(page, "Verdict").getByRole("img", { name: "Down" }).waitFor();
    await goTo(page, "Fleet");
    await shows(page.locator("tbody tr"), /^Down.*OOM killer (probably )?ended/);
  });

  test("Fleet moves on under the keyboard and stands still under the pointer, with the dead first", async (t) => {
    const [a, b, c] = await Promise.all([startNamed(t, "fleet-a"), startNamed(t, "fleet-b"), startNamed(t, "fleet-c")]);
    const page = await view(t, [`a=${a.pid}`, `b=${b.pid}`, `c=${c.pid}`], "fleet");
    const [names, rows] = [page.locator("tbody a"), page.locator("tbody tr")];
    await shows(rows, /(pid.*){3}/);
    const services = new Map(Object.entries({ a, b, c }));

    const killed = (await names.last().textContent()) ?? "";
    await page.locator("tbody").getByRole("link", { name: killed, exact: true }).focus();
    await services.get(killed)?.kill("SIGKILL");
    await shows(rows, new RegExp(`^Down${killed}as of [^|]*(killed|crash)`, "i"));
    assert.equal(await page.locator(":focus").textContent(), killed);
    await startNamed(t, `fleet-${killed}`);
    await shows(rows, /^(?!.*Down)/);

    await page.getByRole("columnheader", { name: "State" }).hover();
    const order = await names.allTextContents();
    const victim = order.filter((name) => name !== killed).at(-1) ?? "";
    await services.get(victim)?.kill("SIGKILL");
    await shows(rows, /\|Down/);
    assert.deepEqual(await names.allTextContents(), order);
    await page.mouse.move(0, 0);
    await shows(rows, new RegExp(`^Down${victim}`));
  });

  test("a pause holds every figure, and the table of cycles holds while it is in use", async (t) => {
    const service = await Service.start(t);
    await service.ask("collect 60");
    await service.ask("churn");
    const page = await view(t, [service.pid], "cycles");
    const scroller = card(page, "Cycles").locator(".scroller");
    await shows(card(page, "Cycles").locator(".remark"), /^50 of \d+ kept cycles/);
    await scroller.hover();
    await page.mouse.wheel(0, 200);
    await page.getByText("held while you use it").waitFor();
    await until(async () => (await scroller.evaluate((element) => element.scrollTop)) === 200);
    const held = await scroller.textContent();
    await page.mouse.down();
    await nextSample(page);
    await page.mouse.up();
    const row = scroller.locator("tr:hover button");
    await card(page, `Cycle ${await row.innerText()}`).waitFor();
    assert.equal(await scroller.textContent(), held);
    assert.equal(await scroller.evaluate((element) => element.scrollTop), 200);
    await button(page, "Show more").click();
    await button(page, "1").waitFor();

    await goTo(page, "Overview");
    await button(page, "Pause").click();
    // How long ago it was is all that may change.
    const figures = async (parts: string) =>
      (await page.locator(parts).allTextContents()).join().replace(/, \d+ s ago/g, "");
    const overview = await figures(".verdict, .tiles .card:not(:has-text('mean of'), :has-text('stall'))");
    await goTo(page, "Memory");
    await card(page, "Ledger").getByText("unexplained").waitFor();
    const ledger = await figures('[aria-label="Ledger"]');
    await service.ask("gogc 300");
    await nextSample(page);
    await nextSample(page);
    await goTo(page, "Overview");
    assert.equal(await figures(".verdict, .tiles .card:not(:has-text('mean of'), :has-text('stall'))"), overview);
    await goTo(page, "Memory");
    await page.reload();
    await statusIs(page, "Paused");
    await card(page, "Ledger").getByText("unexplained").waitFor();
    assert.equal(await figures('[aria-label="Ledger"]'), ledger);
  });

  test("a zoom counts nothing outside it, has dates, and works by keyboard and by touch, on a phone too", async (t) => {
    const file = `${temporaryDirectory(t)}/history.db`;
    await new Program(t, built("TEST_SEED_HISTORY"), [file, "shop"], {}).output();
    const service = await startNamed(t, "zoomed");
    await service.ask("collect 30");
    const { url } = await serve(t, [`shop=${service.pid}`, "--history", file]);
    const page = await open(t, choosing(url, { view: "cycles", from: Date.now() - 48 * HOUR_MS, to: Date.now() }));
    await shows(card(page, "Pauses").locator(".legend"), /^Longest250 ms$/);
    await page.evaluate(() => {
      CanvasRenderingContext2D.prototype.fillText = (text) =>
        (document.body.dataset.drawn = `${document.body.dataset.drawn ?? ""}|${text}`);
    });
    await until(async () =>
      /\|[A-Z][a-z]{2} \d+, \d\d:\d\d\|/.test((await page.locator("body").getAttribute("data-drawn")) ?? ""),
    );

    // The point with the long pause ends here, so it is drawn at the edge of a zoom that begins just after it.
    const history = await fetch(
      at(
        url,
        `api/history?from=${BigInt(Date.now() - 21 * HOUR_MS) * 1_000_000n}&to=${BigInt(Date.now() - 19 * HOUR_MS) * 1_000_000n}`,
      ),
    );
    const spike = ((await history.json()) as Series).points.find((point) => point.pause_ns === 250e6) ?? assert.fail();
    const from = Math.ceil(spike.unix_ns / 1e6) + 1;
    await page.goto(choosing(url, { from, to: from + HOUR_MS }).href);
    await shows(tile(page, "Worst stall"), /26\.1 µslongest pause in 60 min/);
    // The seeded past has this much; the running service has a few KiB.
    await shows(tile(page, "Live data"), /^Live data at .*\d MiB/);
    await shows(card(page, "Verdict"), /Not of the time on show/);
    await card(page, "Heap").getByRole("img").press("ArrowLeft");
    await shows(tile(page, "Worst stall"), /250 ms/);
    await page.keyboard.press("+");
    await shows(tile(page, "Worst stall"), /in 30 min/);
    await page.keyboard.press("Escape");
    await shows(tile(page, "Memory"), /^Memory now/);

    const phone = await open(t, choosing(url, { view: "cycles", range: "24h" }), PHONE);
    await shows(card(phone, "Pauses").locator(".legend"), /250 ms/);
    const box = (await card(phone, "Pauses").locator(".u-over").boundingBox()) ?? assert.fail();
    const screen = await phone.context().newCDPSession(phone);
    // The finger rests before it lifts. Chromium would take the tap after a flick for stopping it.
    const drag = [
      ["touchStart", 0.4],
      ["touchMove", 0.6],
      ["touchMove", 0.9],
      ["touchEnd", 0.9],
    ] as const;
    for (const [i, [type, share]] of drag.entries()) {
      const touchPoints = type === "touchEnd" ? [] : [{ x: box.x + share * box.width, y: box.y + 40 }];
      await screen.send("Input.dispatchTouchEvent", {
        type,
        touchPoints,
        timestamp: Date.now() / 1000 - (drag.length - i) / 4,
      });
    }
    await shows(card(phone, "Pauses").locator(".legend"), /26\.1 µs/);
    const hours = () => Math.round((Number(chosen(phone, "to")) - Number(chosen(phone, "from"))) / HOUR_MS);
    await until(() => hours() === 12);
    await button(phone, "Zoom in").tap();
    await until(() => hours() === 6);
    await button(phone, "Reset zoom").tap();

    await button(phone, "7").tap();
    await until(() => isInView(card(phone, "Cycle 7").getByText("The program or an operator asked for it.")));
    await service.kill("SIGKILL");
    await until(() => isInView(phone.getByRole("alert", { includeHidden: true })));
    assert.ok(await phone.evaluate(() => scrollY > 0 && document.documentElement.scrollWidth === 390));
  });

  test("a reader behind a proxy's prefix sees a TLS agent, changes nothing, and loads nothing from elsewhere", async (t) => {
    const ours = authority(temporaryDirectory(t), "ours");
    const service = await Service.start(t, { ...OVER_TCP, TERN_CONTROL: "1", ...ours.issue("agent") });
    await service.ask("collect 1");
    const server = tern(t, ["serve", service.address, "--listen", "127.0.0.1:0", "--json"], {
      ...WITH_TOKEN,
      ...ours.trusted,
    });
    const serving = JSON.parse(await server.line(0)) as Serving;
    const proxy = await website(t, ({ url: path = "", headers, method }, reply) => {
      if (!path.startsWith("/ops/tern/")) return void reply.writeHead(404).end();
      request(new URL(path.replace("/ops/tern", ""), serving.url), { headers, method }, (upstream) => {
        upstream.on("error", () => reply.destroy()).pipe(reply.writeHead(upstream.statusCode ?? 502, upstream.headers));
      })
        .on("error", () => reply.destroy()) // The page polls on for a moment after the server has been ended.
        .end();
    });
    const behind = (url: string) => new URL(`/ops/tern/${new URL(url).search}`, proxy);
    const page = await open(t, behind(serving.read_url));
    const requested: string[] = [];
    page.on("request", (sent) => requested.push(sent.url()));
    await page.reload();
    await tableShows(page, /^1$/);
    await page.getByText("Read-only").waitFor();
    assert.ok(await button(page, "Examine the heap").isDisabled());
    await goTo(page, "Profiles");
    await button(page, "Take profile").click();
    await page.getByText(/^Taken at/).waitFor();
    await goTo(page, "Tuning");
    await page.getByLabel("GOGC").press("ArrowRight");
    await page.getByText("may only read").waitFor();
    assert.ok(await button(page, "Apply for 10 minutes").isDisabled());

    await page.goto(choosing(behind(serving.url), { view: "tuning", gogc: 150 }).href);
    await button(page, "Apply for 10 minutes").click();
    await page.getByText(/^Applied: gogc=150/).waitFor();
    assert.equal(await service.ask("gogc 100"), "150");
    for (const url of requested)
      assert.ok(url.startsWith(`${proxy.href}ops/tern/`) && !decodeURIComponent(url).includes(TOKEN), url);
  });

  test("a program that only preloads Tern has a verdict and a ledger, and no empty charts of a collector", async (t) => {
    const agent = `unix:${temporaryDirectory(t)}/agent.sock`;
    start(t, "cat", [], { LD_PRELOAD: built("TEST_PRELOAD"), TERN_AGENT: agent });
    const page = await view(t, [agent], "overview");
    await shows(card(page, "Where the memory is").locator(".legend"), /Resident[\d.]+ MiB/);
    await shows(card(page, "Verdict").locator(".stamp"), /^As of/);
    assert.equal(await card(page, "GC CPU").count(), 0);
  });

  test("the verdict is the server's, green only if it is well and current; a cut list says so", async (t) => {
    const service = await Service.start(t);
    await service.ask("park 1");
    await service.ask("churn");
    const { url } = await serve(t, [service.pid]);
    await takeSnapshot(url);
    const page = await open(t, choosing(url, { view: "memory", rows: 1 }));
    await shows(card(page, "Types").locator(".remark"), /^1 of \d+ types/);
    await card(page, "Types").getByRole("button", { name: "Show more" }).click();
    await card(page, "Types").getByRole("row").nth(2).waitFor();

    // The judge needs most of a minute for an all-clear. So this proxy has a diagnosis of the test's choosing.
    let state = "";
    const proxy = await website(t, ({ url: path = "" }, reply) => {
      request(new URL(path, url), (upstream) => {
        reply.writeHead(upstream.statusCode ?? 502, upstream.headers);
        upstream.on("error", () => reply.destroy());
        if (!path.includes("api/events")) return void upstream.pipe(reply);
        createInterface(upstream)
          .on("error", () => undefined)
          .on("line", (line) => {
            if (state === "") return void reply.destroy();
            reply.write(
              `${line.replace(/"verdict":"[^"]*"/, `"verdict":"It is ${state}."`).replace(/"state":"\w+"/, `"state":"${state}"`)}\n`,
            );
          });
      })
        .on("error", () => reply.destroy())
        .end();
    });
    for (const [name, tone] of Object.entries({
      UNDECIDED: "unknown",
      WARMING_UP: "warming",
      WARNING: "warning",
      WELL: "well",
    })) {
      state = name;
      await page.goto(new URL(url.search, proxy).href);
      await shows(page.locator(`.verdict.${tone} strong`), new RegExp(`^It is ${name}\\.$`));
    }
    state = "";
    await alertSays(page, "cannot reach tern serve");
    await shows(page.locator(".verdict.unknown strong"), /no current verdict/);
    await goTo(page, "Fleet");
    await page.getByText("No state is known").waitFor();
  });
});
