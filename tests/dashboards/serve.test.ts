// The HTTP side of `tern serve`.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request, type RequestOptions } from "node:http";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";

import type { Feed, FleetHealth, Grant, Serving } from "tern/v1/dashboard";

import {
  at,
  built,
  dial,
  fails,
  Program,
  temporaryDirectory,
  numbersFrom,
  OVER_TCP,
  serve,
  Service,
  start,
  tern,
  TOKEN,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

const PAGE_TOKEN = "the+page's/token=&";

async function get(t: TestContext, url: URL, options: RequestOptions = {}): Promise<IncomingMessage> {
  const sent = request(url, { agent: false, ...options }).end();
  t.after(() => sent.destroy());
  const [reply] = (await once(sent, "response")) as [IncomingMessage];
  return reply;
}

function eventsUrl(page: URL, query: Record<string, string> = {}): URL {
  return new URL(`api/events${page.search}&${new URLSearchParams(query).toString()}`, page);
}

async function subscribe(t: TestContext, page: URL, query: Record<string, string> = {}) {
  const reply = await get(t, eventsUrl(page, query));
  const feeds: Feed[] = [];
  createInterface(reply)
    .on("line", (line) => line && feeds.push(JSON.parse(line.replace("data: ", "")) as Feed))
    .on("error", () => undefined);
  return { reply, feeds, cycles: () => feeds.flatMap((feed) => feed.cycles.map((cycle) => cycle.number)) };
}

test("the page and the data need the token, in the URL or in a header", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const { url } = await serve(t, [service.address], { ...WITH_TOKEN, TERN_DASHBOARD_TOKEN: PAGE_TOKEN });
  assert.equal(url.searchParams.get("token"), PAGE_TOKEN);
  for (const path of ["/", "/api/events"]) {
    const status = async (query: string, headers = {}) =>
      (await get(t, new URL(path + query, url), { headers })).statusCode;
    assert.equal(await status(url.search), 200);
    assert.equal(await status("", { Authorization: `Bearer ${PAGE_TOKEN}` }), 200);
    assert.equal(await status("", { Authorization: "Bearer wrong" }), 401);
    for (const query of ["", "?token=", "?token=a", `?token=${encodeURIComponent(PAGE_TOKEN)}x`, "?token"])
      assert.equal(await status(query), 401);
  }
  const { headers } = await get(t, url);
  assert.match(String(headers["content-security-policy"]), /^default-src 'none'; script-src 'self';/);
  assert.equal(headers["referrer-policy"], "no-referrer");
});

test("without TERN_DASHBOARD_TOKEN each server makes its own", async (t) => {
  const { pid } = await Service.start(t);
  const [one, two] = await Promise.all([serve(t, [pid]), serve(t, [pid])]);
  assert.match(one.url.search, /^\?token=[0-9a-f]{32}&target=\d+$/);
  assert.equal((await get(t, new URL(two.url.search, one.url))).statusCode, 401);
});

test("the token for reading changes nothing, and the agents' is in no URL", async (t) => {
  const service = await Service.start(t, { ...OVER_TCP, TERN_CONTROL: "1" });
  const file = `${temporaryDirectory(t)}/token`;
  writeFileSync(file, "reader\n");
  const serving = async (environment: Record<string, string>) => {
    const args = ["serve", service.address, "--json", "--listen", "127.0.0.1:0"];
    return JSON.parse(await tern(t, args, { ...WITH_TOKEN, ...environment }).line(0)) as Serving;
  };
  const [own, plain] = await Promise.all([serving({ TERN_READ_TOKEN_FILE: file }), serving({})]);
  assert.equal(own.read_token, "reader");
  assert.equal(new Set([TOKEN, own.token, plain.token, plain.read_token]).size, 4);
  const ask = ({ url }: Serving, token: string, path: string, method = "GET") =>
    fetch(new URL(path, url), { method, headers: { Authorization: `Bearer ${token}` } });

  // Until reading has a token of its own, a scraper may send the agents'.
  for (const [server, token] of [
    [own, "reader"],
    [plain, plain.read_token],
    [plain, TOKEN],
  ] as const) {
    for (const path of ["/", "/metrics", "/api/targets", "/api/fleet", "/debug/pprof/heap"]) {
      assert.equal((await ask(server, token, path)).status, 200, path);
    }
    for (const path of ["/api/set?gogc=7", "/api/undo", "/api/snapshot"]) {
      assert.equal((await ask(server, token, path, "POST")).status, 403, path);
    }
    assert.match(await (await ask(server, token, "/debug/pprof/heap?gc=1")).text(), /may only read/);
    assert.equal(((await (await ask(server, token, "/api/access")).json()) as Grant).control, false);
  }
  assert.doesNotMatch(service.errors, /changed|collection/);
  assert.equal((await fetch(own.read_url)).status, 200);
  assert.equal((await ask(own, TOKEN, "/metrics")).status, 401);
  assert.equal((await fetch(new URL(`/?token=${encodeURIComponent(TOKEN)}`, plain.url))).status, 401);
  for (const token of [own.token, own.read_token]) {
    await fails(t, ["set", service.address, "gogc=7"], { TERN_TOKEN: token }, /refused the token/);
  }
  assert.equal(((await (await ask(own, own.token, "/api/access")).json()) as Grant).control, true);
  assert.equal((await ask(own, own.token, "/debug/pprof/heap?gc=1")).status, 200);
});

test("connections without a token take few descriptors, and keep nobody out", async (t) => {
  const service = await Service.start(t);
  const { server, url } = await serve(t, [service.pid]);
  await start(t, "prlimit", ["--pid", server.pid, "--nofile=256:"]).output();
  const bystander = await subscribe(t, url);
  await until(() => bystander.feeds.at(-1)?.health?.status?.link === "LINK_UP");
  const descriptors = () => readdirSync(`/proc/${server.pid}/fd`).length;
  const before = descriptors();
  // Silent, half way through a request, and refused.
  const texts = ["", "GET / HTTP/1.1\r\nHo", `GET / HTTP/1.1\r\nHost: ${url.host}\r\n\r\n`];
  const crowd = numbersFrom(0, 48).map((i) => {
    const socket = dial(url.host).resume();
    socket.write(texts[i % 3] ?? "");
    return socket;
  });
  let most = 0;
  await until(() => {
    most = Math.max(most, descriptors());
    return crowd.filter((socket) => socket.closed).length >= 16;
  });
  assert.ok(most <= before + 16 + 8, `from ${before} to ${most}`);
  assert.equal((await get(t, at(url, "/metrics"))).statusCode, 200);
  await service.ask("collect 1");
  await until(() => bystander.cycles().length === 1);
  for (const socket of crowd) socket.destroy();
});

test("a rebound name or another origin is refused even with the token", async (t) => {
  const { pid } = await Service.start(t);
  const { url } = await serve(t, ["--allow-host", "Tern.Example", pid]);
  const cases: [Record<string, string>, number][] = [
    [{ Host: `rebound.example:${url.port}` }, 403],
    [{ Host: "127.0.0.1.rebound.example" }, 403],
    [{ Host: "rebound.example", Origin: "http://rebound.example" }, 403],
    [{ Origin: "http://other.example" }, 403],
    [{ Origin: "http://127.0.0.1:1" }, 403],
    [{ Origin: "null" }, 403],
    [{ "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script" }, 403],
    [{ "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document" }, 200],
    [{ Origin: url.origin }, 200],
    [{ Host: "localhost:9000", Origin: "http://localhost:9000" }, 200],
    [{ Host: "[::1]" }, 200],
    [{ Host: "tern.example", Origin: "https://tern.example" }, 200],
  ];
  for (const [headers, status] of cases) {
    for (const each of [url, eventsUrl(url)]) {
      assert.equal((await get(t, each, { headers })).statusCode, status, JSON.stringify(headers));
    }
  }
});

test("malformed and oversized requests fail alone", async (t) => {
  const service = await Service.start(t);
  const { url } = await serve(t, [service.pid]);
  const bystander = await subscribe(t, url);
  const rest = `HTTP/1.1\r\nHost: ${url.host}\r\nConnection: close\r\n`;
  const cases: [string, RegExp][] = [
    ["\xff\xfe nonsense\r\n\r\n", /^HTTP\/1.\d 400/],
    [`GET /${url.search} HTTP/1.0\r\n\r\n`, /^HTTP\/1.\d 403/],
    [`GET /../../etc/passwd${url.search} ${rest}\r\n`, /^HTTP\/1.1 404/],
    [`GET /api/events${at(url, "/").search}&target=unknown ${rest}\r\n`, /^HTTP\/1.1 404/],
    [`DELETE /${url.search} ${rest}\r\n`, /^HTTP\/1.1 405/],
    [`GET /${url.search} ${rest}Padding: ${"x".repeat(17_000)}\r\n\r\n`, /^HTTP\/1.1 4(00|13|31)/],
    [`POST /${url.search} ${rest}Content-Length: 999999999\r\n\r\n`, /^HTTP\/1.1 413/],
  ];
  for (const [text, expected] of cases) {
    const socket = dial(url.host);
    socket.write(text, "latin1");
    assert.match(String(await once(socket, "data")), expected);
    socket.destroy();
  }
  await service.ask("collect 1");
  await until(() => bystander.cycles().length === 1);
});

test("thirty tabs each get every cycle once, and a tab resumes from its cursor", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 10");
  const { server, url } = await serve(t, [service.pid]);
  const tabs = await Promise.all(numbersFrom(0, 30).map(() => subscribe(t, url)));
  await service.ask("collect 90");
  await until(() => tabs.every((tab) => tab.cycles().length >= 100));
  for (const tab of tabs) assert.deepEqual(tab.cycles(), numbersFrom(1, 100));

  await service.ask("collect 2");
  const cursor = tabs[0]?.feeds.find((feed) => feed.cycles.at(-1)?.number === 100)?.cursor ?? "";
  const resumed = await subscribe(t, url, { after: cursor });
  const foreign = await subscribe(t, url, { after: `x${cursor}` });
  await until(() => resumed.cycles().includes(102) && foreign.cycles().includes(102));
  assert.deepEqual(resumed.cycles(), [101, 102]);
  assert.deepEqual(foreign.cycles(), numbersFrom(1, 102));
  assert.equal(await server.kill("SIGTERM"), 0);
});

test("tabs past the limit are refused until others close", async (t) => {
  const { url } = await serve(t, [(await Service.start(t)).pid]);
  const tabs = await Promise.all(numbersFrom(0, 128).map(() => get(t, eventsUrl(url))));
  const status = async () => (await get(t, eventsUrl(url), { method: "HEAD" })).statusCode;
  assert.ok(tabs.every((tab) => tab.statusCode === 200));
  assert.equal(await status(), 503);
  for (const tab of tabs) tab.destroy();
  await until(async () => (await status()) === 200);
});

test("a target that refuses the token is reported on the terminal and in the feed", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const { server, url } = await serve(t, [service.address], { TERN_TOKEN: "wrong" });
  const { feeds } = await subscribe(t, url);
  await until(() => feeds.length > 2 && feeds.at(-1)?.health?.status?.link === "LINK_DOWN");
  assert.match(feeds.at(-1)?.health?.status?.problem ?? "", /refused the token/);
  assert.match(server.errors, /^tern: .* refused the token.*\n$/);
});

test("a change needs POST, the token and this origin, and always reverts", async (t) => {
  const service = await Service.start(t);
  const { url } = await serve(t, [service.pid]);
  const set = at(url, "/api/set?gogc=7");
  const status = async (to: URL, options: RequestOptions) => (await get(t, to, options)).statusCode;
  assert.equal(await status(set, {}), 405);
  assert.equal(await status(at(url, "/api/snapshot"), {}), 405);
  assert.equal(await status(new URL("/api/set?gogc=7", url), { method: "POST" }), 401);
  assert.equal(await status(set, { method: "POST", headers: { Origin: "http://other.example" } }), 403);
  assert.equal(await status(at(url, "/api/set?gogc=lots"), { method: "POST" }), 400);
  for (const path of [
    "history?from=x",
    "history?to=-1",
    "heap",
    "why?snapshot=x",
    "flame?kind=trace",
    "whatif?gogc=x",
  ]) {
    assert.equal(await status(at(url, `/api/${path}`), {}), 400, path);
  }
  assert.equal(await status(at(url, "/api/history?from=9223372036854775807"), {}), 200);
  assert.equal(await service.ask("gogc 100"), "100");
  assert.equal(await status(set, { method: "POST" }), 200);
  await until(() => /gogc changed from 100 to 7 .*, for 10m/.test(service.errors));
});

test("discovery follows the local services whose name matches, as they come", async (t) => {
  const name = `fleet${process.pid}`;
  const path = `${temporaryDirectory(t)}/${name}`;
  symlinkSync(built("TEST_SERVICE"), path);
  const [early] = [new Program(t, path, [], {}), await Service.start(t)];
  const { url } = await serve(t, ["--discover", `${name}*`]);
  const late = new Program(t, path, [], {});
  let names: string[] = [];
  await until(async () => {
    const { targets } = (await (await fetch(at(url, "/api/fleet"))).json()) as FleetHealth;
    names = targets.flatMap(({ status }) => (status?.link === "LINK_UP" ? status.path_name : []));
    return names.length >= 2;
  });
  assert.deepEqual(names.sort(), [early.pid, late.pid].sort());
  assert.equal((await fetch(at(url, `/t/${late.pid}/metrics`))).status, 200);
});

test("mistakes get one line that says what to do", async (t) => {
  const [service, gone] = await Promise.all([Service.start(t, OVER_TCP), Service.start(t)]);
  const { url } = await serve(t, [service.address], WITH_TOKEN);
  await gone.stop();
  const anyPort = ["--listen", "127.0.0.1:0"];
  await Promise.all([
    fails(t, ["serve", service.pid, "--listen", url.host], {}, /already in use; choose another address with --listen/),
    fails(t, ["serve", service.pid, "--listen", "nonsense"], {}, /is not an address/),
    fails(t, ["serve", service.address, ...anyPort], {}, /needs a token/),
    fails(t, ["serve", ...anyPort], {}, /give a target, or --discover/),
    fails(t, ["serve", service.pid, ...anyPort, "--history", "/no/such/file"], {}, /cannot open the history file/),
    fails(t, ["serve", service.pid, ...anyPort, "--history-size", "1KiB"], {}, /from 1MiB up/),
    fails(t, ["serve", built("TEST_SERVICE"), ...anyPort], {}, /recording/),
    fails(t, ["serve", service.pid, ...anyPort, "--public-url", "example.com/tern"], {}, /takes a URL such as/),
    fails(t, ["serve", service.pid, ...anyPort], { ...WITH_TOKEN, TERN_DASHBOARD_TOKEN: TOKEN }, /are the same/),
    fails(t, ["serve", service.pid, ...anyPort], { ...WITH_TOKEN, TERN_READ_TOKEN: TOKEN }, /are the same/),
    fails(t, ["serve", service.pid, ...anyPort], { TERN_DASHBOARD_TOKEN: "a", TERN_READ_TOKEN: "a" }, /are the same/),
    fails(t, ["serve", gone.pid, ...anyPort], {}, /is not running/),
    fails(t, ["serve", service.pid, ...anyPort, "--allow-host", "https://a"], {}, /takes a name/),
  ]);
});
