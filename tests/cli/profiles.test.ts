// Profiles and traces, as Go's own tools read them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test, type TestContext } from "node:test";
import { gunzipSync } from "node:zlib";

import type { StatsResponse } from "tern/v1/agent";
import type { SavedProfile } from "tern/v1/dashboard";

import {
  at,
  built,
  fails,
  goTool,
  needs,
  numbersFrom,
  Program,
  REDIS,
  redisServer,
  serve,
  Service,
  start,
  temporaryDirectory,
  tern,
  ternJson,
  until,
} from "../helpers/harness";

const GO = needs("go");

async function save(t: TestContext, target: string, ...args: string[]): Promise<string> {
  const file = `${temporaryDirectory(t)}/profile`;
  const saved = await ternJson<SavedProfile>(t, ["profile", target, ...args, "-o", file]);
  assert.equal(saved.bytes, readFileSync(file).length);
  return file;
}

/** The flat and cumulative value of each function, without units. */
async function top(t: TestContext, source: string, ...options: string[]) {
  const table = await goTool(t, "pprof", "-top", "-nodefraction=0", ...options, source);
  const rows = [...table.matchAll(/^ *(-?[\d.]+)\S* +\S+% +\S+% +(-?[\d.]+)\S* +\S+% +(.*?)( \(.*inline\))?$/gm)];
  const column = (index: number) => (name: string) => Number(rows.find((row) => row[3] === name)?.[index] ?? 0);
  return { table, flat: column(1), cum: column(2) };
}

function assertNear(actual: number, expected: number, tolerance: number, table: string): void {
  assert.ok(Math.abs(actual / expected - 1) < tolerance, `${actual} should be about ${expected} in\n${table}`);
}

test("pprof reads every kind, from a file and from the URL", GO, async (t) => {
  const service = await Service.start(t, { GOMAXPROCS: "1" });
  await service.ask("work");
  await service.ask("spin");
  await until(async () => Number(await service.ask("collect 0")) > 3);
  const { url } = await serve(t, [service.pid]);
  const kinds: [string, string, string, string[]][] = [
    ["heap", "inuse_space", "shop::tree", []],
    ["allocs", "alloc_space", "shop::tree", []],
    ["goroutine", "goroutine", "shop::hold_lock", []],
    ["cpu", "cpu", "shop::spin_long", ["--seconds", "1"]],
    ["block", "delay", "shop::take_jobs", ["--seconds", "1"]],
    ["mutex", "delay", "shop::hold_lock", ["--seconds", "1"]],
  ];
  const check = async ([kind, type, name, length]: (typeof kinds)[number]) => {
    const path = `/debug/pprof/${kind === "cpu" ? "profile" : kind}${length[1] ? `?seconds=${length[1]}` : ""}`;
    for (const source of [await save(t, service.pid, kind, ...length), at(url, path).href]) {
      const { table, cum } = await top(t, source);
      assert.match(table, new RegExp(`^File: watched_service\\n(.*\\n)*Type: ${type}$`, "m"));
      assert.ok(cum(name) > 0, table);
    }
  };
  await Promise.all(kinds.map(check));
});

test("planted sites are estimated within 10%, and labelled with their type", GO, async (t) => {
  const service = await Service.start(t);
  await service.ask("plant");
  const file = await save(t, service.pid, "allocs", "--gc");
  const text = await save(t, service.pid, "allocs", "--debug", "1");
  for (const [site, type] of [
    ["shop::plant_orders", "shop::Order"],
    ["shop::plant_blocks", "malloc"],
  ] as const) {
    const { table, flat } = await top(t, file, "-unit=B", `-tagfocus=type=^${type}$`);
    assertNear(flat(site), 2 ** 31, 0.1, table);
    assert.ok((await top(t, file, "-unit=B", "-sample_index=inuse_space")).flat(site) < 4e6, "garbage is not in use");
    assert.match(
      readFileSync(text, "utf8"),
      new RegExp(`^#\\t0x\\w+\\t${site}\\+0x\\w+\\t.*watched_service.cc:\\d+$`, "m"),
    );
  }
  const total = /of (\d+)B total/.exec(
    (await top(t, text, "-unit=B", "-sample_index=alloc_space", "-symbolize=none")).table,
  );
  assertNear(Number(total?.[1]), 2 ** 32, 0.1, "the text format, as pprof scales it");
  assert.equal((await top(t, await save(t, service.pid, "allocs", "--seconds", "0.1"))).flat("shop::plant_orders"), 0);
});

test("CPU time goes to the right goroutine, though they switch thousands of times a second", GO, async (t) => {
  const service = await Service.start(t, { GOMAXPROCS: "1" });
  await service.ask("spin");
  const files: string[] = [];
  const samples = (...options: string[]) =>
    top(t, files[0] ?? "", "-sample_index=samples", ...options, ...files.slice(1));
  await until(async () => {
    files.push(await save(t, service.pid, "cpu", "--seconds", "2"));
    const { cum } = await samples();
    return cum("shop::spin_long") + cum("shop::spin_short") > 300;
  });
  const all = await samples();
  const [long, short] = [all.cum("shop::spin_long"), all.cum("shop::spin_short")];
  assertNear(long / (long + short), 0.75, 0.2, all.table);
  const labelled = await samples("-tagfocus=goroutine=long");
  assert.ok(labelled.cum("shop::spin_long") > 0.97 * long && labelled.cum("shop::spin_short") < 0.03 * short);

  const tenant = await samples("-tagfocus=tenant=^a$");
  assert.ok(tenant.cum("shop::spin_long") > 0.97 * long && tenant.cum("shop::spin_short") < 0.03 * short);
  const route = await samples("-tagfocus=route=/cart");
  assert.ok(route.cum("shop::spin_long") + route.cum("shop::spin_short") > 0.97 * (long + short));

  const file = `${temporaryDirectory(t)}/by-the-library`;
  assert.equal(await service.ask(`profile ${file}`), "done");
  assert.ok((await top(t, file)).cum("shop::spin_long") > 0);
});

test("a goroutine profile has the labels that each goroutine inherited, as text", GO, async (t) => {
  const service = await Service.start(t);
  await service.ask("spin");
  await service.ask("park 3");
  const tags = await goTool(t, "pprof", "-tags", await save(t, service.pid, "goroutine"));
  assert.match(tags, /route: Total 2\b.*\n +2\b.*: \/cart$/m);
  assert.match(tags, /tenant: Total 2\b.*\n(.*\n)* +1\b.*: a$/m);
  const text = await tern(t, ["profile", service.pid, "goroutine", "--debug", "1"]).output();
  assert.ok(text.includes('# labels: {"goroutine":"short", "route":"/cart", "tenant":"\\"b\\"\\x0a"}\n'), text);
});

test("a dump past gRPC's 4 MiB arrives whole, with names as text", GO, async (t) => {
  const service = await Service.start(t);
  await service.ask("park 20000");
  const dump = readFileSync(await save(t, service.pid, "goroutine", "--debug", "2"), "utf8");
  assert.ok(dump.length > 4 << 20);
  assert.equal(dump.match(/^goroutine \d+ \[.*, "<b>\\x1b\[2J"\]:$/gm)?.length, 20000);
  assert.match(
    dump,
    /\[chan receive, .*\]:\n(.*\n\t.*\n)*shop::wait_for_good\(...\)\n\t.*\.cc:\d+.*\n(.*\n\t.*\n)*created by shop::answer/,
  );
  const grouped = await tern(t, ["profile", service.pid, "goroutine", "--debug", "1"]).output();
  assert.match(grouped, /^goroutine profile: total 20000\n\d+ @ 0x/);
  assert.ok(!(dump + grouped).includes("\x1b"));
  assert.ok((await top(t, await save(t, service.pid, "goroutine"))).cum("shop::wait_for_good") > 19990);
});

test("go tool trace reads a trace taken under load", GO, async (t) => {
  const service = await Service.start(t, { GOGC: "10", GOMAXPROCS: "2" });
  await service.ask("park 3");
  await service.ask("work");
  const { url } = await serve(t, [service.pid]);
  const served = `${temporaryDirectory(t)}/served`;
  writeFileSync(served, Buffer.from(await (await fetch(at(url, "/debug/pprof/trace?seconds=0.5"))).arrayBuffer()));
  assert.match(await goTool(t, "trace", "-d=parsed", served), /StateTransition/);
  // Whether a second has an assist in it is up to the pacer. Every trace must parse.
  let [file, parsed] = ["", ""];
  await until(async () => {
    file = await save(t, service.pid, "trace");
    parsed = await goTool(t, "trace", "-d=parsed", file);
    return /RangeBegin .*Name="GC mark assist"/.test(parsed);
  });
  for (const expected of [
    /NotExist->Runnable/,
    /Running->Waiting Reason="chan receive"/,
    /Running->Waiting Reason="sync.Mutex.Lock"/,
    /Running->Waiting Reason="network"/,
    /Running->Syscall/,
    /RangeBegin .*Name="GC concurrent mark phase"/,
    /Label="GC \(dedicated\)"/,
    /TaskBegin .*Type="batch"/,
    /RegionBegin .*Task=[1-9]\d* Type="square"/,
    /RegionEnd .*Type="submit"/,
    /Log .*Category="progress" Message="half"/,
    /shop::wait_for_good @/,
    /NotExist->Runnable.*\nTransitionStack=\n\tshop::take_jobs.*lambda/,
  ]) {
    assert.ok(expected.test(parsed), String(expected));
  }
  const go = await goTool(t, "-n", "trace");
  for (const [kind, name] of [
    ["sched", "shop::hold_lock"],
    ["sync", "shop::hold_lock"],
    ["net", "tern::net::Conn::read"],
    ["syscall", "shop::take_jobs"],
  ]) {
    writeFileSync(served, execFileSync(go, [`-pprof=${kind}`, file]));
    assert.ok((await top(t, served)).table.includes(name ?? "?"), kind);
  }
});

test("any sequence of events makes a trace that Go accepts", GO, async (t) => {
  const file = `${temporaryDirectory(t)}/trace`;
  for (const seed of numbersFrom(1, 4)) {
    writeFileSync(file, execFileSync(built("TEST_RANDOM_TRACE"), [String(seed)], { maxBuffer: 1e8 }));
    assert.match(await goTool(t, "trace", "-d=parsed", file), /RegionEnd/);
  }
});

test("no profile holds a secret from the environment or the heap", async (t) => {
  const secret = "hunter2-planted";
  const service = await Service.start(t, { DATABASE_PASSWORD: secret });
  await service.ask(secret.repeat(100_000)); // It stays in a string, which is large enough to be sampled.
  await service.ask("work");
  for (const kind of ["heap", "allocs", "goroutine", "cpu", "block", "mutex", "trace"]) {
    const length = ["cpu", "block", "mutex", "trace"].includes(kind) ? ["--seconds", "0.2"] : [];
    const bytes = readFileSync(await save(t, service.pid, kind, ...length));
    const plain = kind === "trace" ? bytes : gunzipSync(bytes);
    assert.ok(plain.includes("watched_service") && !plain.includes(secret), kind);
  }
});

test("/debug/pprof/ has Go's parameters and errors, and a client that leaves ends its profile", async (t) => {
  const [first, second] = await Promise.all([Service.start(t), Service.start(t, {}, "second")]);
  const { url } = await serve(t, [first.pid, `other=${second.address}`]);
  const get = async (path: string) => {
    const reply = await fetch(at(url, path));
    return `${reply.status} ${reply.headers.get("content-type")} ${reply.headers.get("x-go-pprof")} ${await reply.text()}`;
  };
  assert.match(await get("/debug/pprof"), /^200 text\/html[^]*href="heap\?debug=1&amp;token=/);
  assert.match(await get("/t/other/debug/pprof/cmdline"), /^200 .* second$/);
  assert.match(
    await get(`/t/${first.pid}/debug/pprof/heap?gc=1&debug=1`),
    /^200 text\/plain.* heap profile: .*heap\/65536/,
  );
  assert.equal(await first.ask("collect 0"), "1");
  assert.match(await get("/debug/pprof/block?debug=1"), /^200 .* --- contention:/);
  assert.match(await get("/debug/pprof/allocs"), /^200 application\/octet-stream/);
  assert.match(await get("/debug/pprof/nothing"), /^404 .* 1 Unknown profile/);
  for (const query of ["seconds=0", "seconds=x", "seconds=1.5", "seconds=1&debug=1", "seconds=99999"]) {
    assert.match(await get(`/debug/pprof/heap?${query}`), /^400 text\/plain.* 1 /);
  }
  for (const path of ["/debug/pprof/heap", "/t/other/debug/pprof/", "/metrics", "/api/targets"]) {
    assert.equal((await fetch(new URL(path, url))).status, 401);
  }

  const leave = new AbortController();
  const long = () => fetch(at(url, "/debug/pprof/trace?seconds=3000"), leave).catch(() => undefined);
  assert.equal((await Promise.race([long(), long()]))?.status, 500);
  assert.match(await get("/debug/pprof/trace?seconds=0.01"), /^500 .* a trace is being taken already/);
  leave.abort();
  await until(async () => (await get("/debug/pprof/trace?seconds=0.01")).startsWith("200"));
});

test("a profile under way delays neither the service's exit nor the server's", async (t) => {
  const service = await Service.start(t);
  const { server, url } = await serve(t, [service.pid]);
  const pending = () => fetch(at(url, "/debug/pprof/trace?seconds=3000")).catch(() => undefined);
  await Promise.race([pending(), pending()]);
  assert.equal(await server.kill("SIGTERM"), 0);

  const file = `${temporaryDirectory(t)}/never`;
  const rivals = [1, 2].map(() => tern(t, ["profile", service.pid, "cpu", "--seconds", "3000", "-o", file]));
  await Promise.race(rivals.map(({ ended }) => ended));
  const started = Date.now();
  assert.equal(await service.stop(), 0);
  assert.ok(Date.now() - started < 1000);
  assert.deepEqual(await Promise.all(rivals.map(({ ended }) => ended)), [1, 1]);
  assert.ok(!existsSync(file));
});

test("mistakes get one line that says what to do, before any waiting", async (t) => {
  const { pid } = await Service.start(t);
  const file = `${temporaryDirectory(t)}/file`;
  await Promise.all([
    fails(t, ["profile", pid, "memory"], {}, /not a kind of profile: choose heap, /),
    fails(t, ["profile", pid, "cpu", "--seconds", "3000", "-o", `${file}/below`], {}, /cannot write .*No such file/),
    fails(t, ["profile", pid, "cpu", "--seconds", "0"], {}, /not a length of time/),
    fails(t, ["profile", pid, "cpu", "--seconds", "2h", "-o", file], {}, /at most 1h/),
    fails(t, ["profile", pid, "heap", "-o", "-", "--json"], {}, /give -o FILE/),
  ]);
  const { notes } = await ternJson<SavedProfile>(t, ["profile", pid, "mutex", "-o", file]);
  assert.match(notes.join(), /the mutex profile is off; ask for some seconds/);
});

test(
  "preloaded, redis-server gives heap profiles with its own names, and memory samples",
  needs("go", REDIS),
  async (t) => {
    const directory = temporaryDirectory(t);
    const socket = `${directory}/redis.sock`;
    const options = [
      "--port",
      "0",
      "--unixsocket",
      socket,
      "--dir",
      directory,
      "--save",
      "",
      "--enable-debug-command",
      "yes",
    ];
    const redis = new Program(t, redisServer(t), options, { LD_PRELOAD: built("TEST_PRELOAD"), TERN_AGENT: "on" });
    const ask = (...words: string[]) => start(t, "redis-cli", ["-s", socket, ...words]).output();
    await until(
      () => existsSync(socket),
      () => redis.errors,
    );
    await ask("debug", "populate", "100000", "key", "1000");

    const full = await top(t, await save(t, redis.pid, "heap"), "-unit=B");
    assertNear(full.cum("debugCommand"), 1.1e8, 0.3, full.table);
    assert.ok(
      full.cum("createStringObject") > 0 && full.cum("aeMain") > 0 && !full.table.includes("tern::heap"),
      full.table,
    );
    const { process, sample } = await ternJson<StatsResponse>(t, ["stats", redis.pid]);
    assert.ok(process?.preloaded && sample && sample.malloc_bytes > 1e8 && sample.malloc_bytes < 1.5e8);
    assert.match(await tern(t, ["top", redis.pid, "-n", "1"]).output(), /^redis-server.*on Tern's malloc alone/);
    await fails(t, ["set", redis.pid, "gogc=1"], {}, /runs on Tern's malloc alone/);

    await ask("bgsave");
    await until(() => existsSync(`${directory}/dump.rdb`));
    await ask("flushall");
    assert.ok((await top(t, await save(t, redis.pid, "heap"), "-unit=B")).cum("debugCommand") < 5e6);
    await tern(t, ["gc", redis.pid, "--release"]).output();
    assert.equal(await redis.kill("SIGTERM"), 0);
  },
);

test("without TERN_AGENT the preloaded library loads no agent", async (t) => {
  const maps = (environment = {}) =>
    start(t, "cat", ["/proc/self/maps"], { LD_PRELOAD: built("TEST_PRELOAD"), ...environment }).output();
  assert.doesNotMatch(await maps(), /grpc|tern_agent/);
  assert.doesNotMatch(await maps({ TERN_AGENT: "off" }), /grpc|tern_agent/);
  assert.match(await maps({ TERN_AGENT: "on" }), /tern_agent/);
});

test("a program that has an agent, and the command itself, get no second one", async (t) => {
  const environment = { LD_PRELOAD: built("TEST_PRELOAD"), TERN_AGENT: `unix:${temporaryDirectory(t)}/agent.sock` };
  const service = await Service.start(t, environment);
  assert.equal(service.address, environment.TERN_AGENT, service.errors);
  assert.equal((await ternJson<StatsResponse>(t, ["stats", service.address], environment)).process?.preloaded, false);
});
