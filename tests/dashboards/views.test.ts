// The page's views beyond the overview, in Chromium.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";

import { card, inkIn, leaky, open, statusIs, view } from "./browser";
import { OVER_TCP, Service, temporaryDirectory, tern, until, WITH_TOKEN } from "../helpers/harness";

test("clicks lead from the verdict to the root of the planted leak, and snapshots can be compared", async (t) => {
  const page = await view(t, [(await leaky(t, ["growth"], { GOGC: "10" })).pid], "overview");
  await page.getByRole("button", { name: "Examine the heap" }).click();
  await card(page, "Verdict").getByText(/Event/).first().waitFor();
  await card(page, "Verdict").getByRole("link", { name: "Show what holds it" }).click();
  await card(page, "Paths from the roots")
    .locator(".root")
    .getByText(/audit_log/)
    .waitFor();

  const shared = await open(t, new URL(page.url()));
  await card(shared, "Paths from the roots")
    .locator(".root")
    .getByText(/audit_log/)
    .waitFor();
  await page.getByLabel("Compare with").selectOption({ index: 1 });
  await card(page, "Types")
    .getByRole("row", { name: /Event .*audit_log.* \+[\d.]+ MiB/ })
    .waitFor();
  await card(page, "Ledger").getByText("unexplained").waitFor();
  await until(async () => (await inkIn(page, "Where the memory is")) > 300);
  await page.getByRole("button", { name: "Estimate" }).click();
  await card(page, "Size classes")
    .getByRole("row", { name: /^1 KiB [\d.]+ MiB/ })
    .waitFor();
  await page.goBack();
  await page.goBack();
  await card(page, "Verdict").waitFor();
});

test("goroutines are grouped with their stacks, leaks and latency", async (t) => {
  const page = await view(t, [(await leaky(t, ["goroutines"])).pid], "goroutines");
  await page.getByRole("button", { name: "Examine the heap" }).click();
  await page.getByRole("button", { name: "Examine again" }).waitFor();
  const group = page.getByRole("row").filter({ hasText: /query_with_timeout.* leaked.*chan send\d+\+\d+/ });
  await group.locator("summary").press("Enter");
  await group
    .locator(".stack")
    .getByText(/^leaks.cc:\d+$/)
    .first()
    .waitFor();
  await page.getByRole("button", { name: "Measure" }).click();
  await page.getByText(/^Of [\d,]+ waits for a processor/).waitFor();
});

test("hostile names are text in every view", async (t) => {
  const hostile = "<img src=x onerror=alert(1)>";
  const service = await Service.start(t, {}, hostile);
  await service.ask("park 3");
  const page = await view(t, [service.pid], "fleet");
  await page.getByRole("link", { name: hostile }).click();
  await page.getByRole("link", { name: "Goroutines" }).click();
  await page.getByRole("button", { name: "Examine the heap" }).click();
  await page.locator(".tag", { hasText: "<b>" }).first().waitFor();
  await page.goto(`${page.url().replace("goroutines", "memory")}&type=${encodeURIComponent(hostile)}`);
  await card(page, "Paths from the roots").getByText(hostile).waitFor();
  assert.equal(await page.locator("main img, .tag *").count(), 0);
});

test("each cycle can be chosen and is explained", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 3");
  const page = await view(t, [service.pid], "cycles");
  await page.getByRole("button", { name: "2", exact: true }).press("Enter");
  await card(page, "Cycle 2").getByText("The program or an operator asked for it.").waitFor();
  await service.ask("churn");
  await until(async () => (await inkIn(page, "Pauses")) > 300);
  await page.getByRole("button", { name: "Follow the latest" }).click();
  await page.getByRole("heading", { name: /^Cycle \d\d+$/ }).waitFor();
});

test("a flame graph can be searched, widened and downloaded", async (t) => {
  const service = await Service.start(t);
  await service.ask("plant");
  const page = await view(t, [service.pid], "profiles");
  await page.getByRole("button", { name: "Allocations" }).click();
  await page.getByRole("button", { name: "Take profile" }).click();
  await page.getByLabel("Search functions").fill("PLANT_ORD");
  await page.getByText(/^Matched [\d.]+ GiB, (4[5-9]|5[0-4])\.\d%$/).waitFor();
  await page.getByRole("button", { name: "shop::plant_orders" }).click();
  await page.getByRole("button", { name: "shop::plant_blocks" }).waitFor({ state: "hidden" });
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download pprof").click()]);
  assert.equal(download.suggestedFilename(), "allocs.pb.gz");
  assert.ok(gunzipSync(readFileSync(await download.path())).includes("plant_orders"));
});

test("sliders predict from the service's history, and apply for ten minutes where control is allowed", async (t) => {
  const [service, closed] = await Promise.all([Service.start(t), Service.start(t, OVER_TCP)]);
  await service.ask("churn");
  const page = await view(t, [service.pid], "tuning");
  const peak = async () => {
    const cells = await page
      .getByRole("row", { name: /^Peak heap/ })
      .getByRole("cell")
      .allTextContents();
    return parseFloat(cells[3] ?? "") / parseFloat(cells[2] ?? "");
  };
  await until(async () => (await peak()) === 1);
  for (let step = 0; step < 4; step++) await page.getByLabel("GOGC").press("ArrowRight");
  await until(async () => (await peak()) > 1.5 && page.url().includes("gogc=400"));
  await until(async () => (await inkIn(page, "Predicted heap")) > 300);
  await page.getByRole("button", { name: "Apply for 10 minutes" }).click();
  await page.getByText(/^(9|10) min left$/).waitFor();
  assert.equal(await service.ask("gogc 100"), "400");

  const refused = await view(t, [closed.address], "tuning&gogc=50", WITH_TOKEN);
  await refused.getByText("TERN_CONTROL=1").waitFor();
  assert.ok(await refused.getByRole("button", { name: "Apply" }).isDisabled());
});

test("the fleet has the worst first", async (t) => {
  const [well, thrashing] = await Promise.all([Service.start(t), leaky(t, ["thrash"])]);
  const down = `down=unix:${temporaryDirectory(t)}/nobody.sock`;
  const page = await view(t, [`well=${well.pid}`, `thrashing=${thrashing.pid}`, down], "fleet");
  const column = () => page.locator("tbody td:first-child").allTextContents();
  await until(async () => /^Down,(Critical|Warning),(Undecided|Warming up|Well)$/.test((await column()).join()));
  await page.getByRole("link", { name: "thrashing" }).click();
  await card(page, "Verdict").getByRole("link", { name: "Try other settings" }).waitFor();
});

test("a snapshot and a recording open in the same page", async (t) => {
  const directory = temporaryDirectory(t);
  const service = await leaky(t, ["map"], { TERN_RECORD: directory });
  const file = `${temporaryDirectory(t)}/heap.snapshot`;
  await tern(t, ["snapshot", service.pid, "-o", file]).output();
  await tern(t, ["top", service.pid, "--json", "-n", "3"]).output();
  await service.kill("SIGKILL");

  const snapshot = await view(t, [file], "");
  await statusIs(snapshot, "Saved file");
  await card(snapshot, "Types")
    .getByRole("link", { name: /^[^<]*Session$/ })
    .click();
  await card(snapshot, "Paths from the roots")
    .locator(".root")
    .getByText(/sessions/)
    .first()
    .waitFor();

  const recording = await view(t, [directory], "");
  await statusIs(recording, "Saved file");
  await card(recording, "Verdict")
    .getByText(/killed|crash/i)
    .waitFor();
  await card(recording, "Verdict").getByRole("img", { name: "Down" }).waitFor();
  await until(async () => (await inkIn(recording, "Heap")) > 300);
});
