// What `tern serve` says of its targets as they die, come back, or are only files.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { describe, test, type TestContext } from "node:test";

import type { LatencyResponse, SetResponse } from "tern/v1/agent";
import type { Postmortem } from "tern/v1/analysis";
import type { Feed, Flame, FleetHealth, Health, LedgerTable, Series } from "tern/v1/dashboard";
import type { GoroutineReport, HeapDiff, HeapReport, WhyReport } from "tern/v1/snapshot";

import { at, built, serve, Service, temporaryDirectory, tern, ternJson, until } from "../helpers/harness";

async function api<T>(url: URL, path: string, method = "GET"): Promise<T> {
  const reply = await fetch(at(url, `/api/${path}`), { method });
  const text = await reply.text();
  assert.equal(reply.status, 200, `${path}: ${text}`);
  return JSON.parse(text) as T;
}

/** The first event that a new tab gets. */
async function feed(url: URL, target = ""): Promise<Feed> {
  const sent = request(at(url, `/api/events?target=${target}`), { agent: false }).end();
  const [reply] = (await once(sent, "response")) as [IncomingMessage];
  const [line] = (await once(
    createInterface(reply).on("error", () => undefined),
    "line",
  )) as [string];
  sent.destroy();
  return JSON.parse(line.slice("data: ".length)) as Feed;
}

async function healthWhen(url: URL, target: string, wanted: (health: Health) => boolean): Promise<Health> {
  let health: Health | undefined;
  await until(
    async () => (health = (await feed(url, target)).health) !== undefined && wanted(health),
    () => `${wanted.toString()} of ${JSON.stringify(health?.status)}`,
  );
  return health ?? assert.fail();
}

const follows = (service: Service) => (health: Health) =>
  health.status?.link === "LINK_UP" && String(health.status.process?.pid) === service.pid && !!health.sample;
const hasEnded = ({ status }: Health) => status?.ending !== "CAUSE_UNSPECIFIED" && status?.link !== "LINK_UP";

async function orderIs(url: URL, names: string[]): Promise<void> {
  let order: string[] = [];
  await until(
    async () => {
      order = (await api<FleetHealth>(url, "fleet")).targets.map(({ status }) => status?.path_name ?? "");
      return order.join() === names.join();
    },
    () => `${names.join()} in place of ${order.join()}`,
  );
}

let programs = 0;
/** Starts runs of a program whose name no other test's has, and which records in a directory of its own. */
function program(t: TestContext, environment: Record<string, string> = {}) {
  const name = `run${process.pid}x${programs++}`;
  const directory = `/tmp/tern-test-${name}`;
  const all = { TERN_RECORD: directory, ...environment };
  const runs: Service[] = [];
  t.after(async () => {
    await Promise.all(runs.map((run) => run.kill("SIGKILL")));
    rmSync(directory, { recursive: true, force: true });
  });
  return {
    directory,
    start: async () => {
      const run = await Service.start(t, all, name);
      runs.push(run);
      return run;
    },
  };
}

void describe("targets", { concurrency: 4 }, () => {
  test("a killed NAME=PID comes first with its reason, and goes on with its next run, also on a new server", async (t) => {
    const shop = program(t);
    const [first, sibling, other] = await Promise.all([shop.start(), shop.start(), Service.start(t)]);
    const args = [`well=${other.pid}`, `a-shop=${first.pid}`, "--history", `${temporaryDirectory(t)}/history`];
    const one = await serve(t, args);
    await first.ask("collect 3");
    await healthWhen(one.url, "a-shop", (health) => (health.sample?.num_gc ?? 0) >= 3);
    const { snapshots } = await api<Health>(one.url, "snapshot?target=a-shop", "POST");
    rmSync(shop.directory, { recursive: true }); // As a container's files go with it.
    await first.kill("SIGKILL");

    const { status, diagnosis } = await healthWhen(one.url, "a-shop", hasEnded);
    assert.deepEqual([status?.title, status?.link, status?.ending], ["a-shop", "LINK_DOWN", "KILLED_OR_CRASHED"]);
    assert.match(status?.problem ?? "", /crashed or was killed by a signal/);
    assert.deepEqual([diagnosis?.state, diagnosis?.verdict], ["DOWN", status?.problem]);
    assert.doesNotMatch(diagnosis?.notes.join() ?? "", /left no recording/);
    await orderIs(one.url, ["a-shop", "well"]);

    const second = await shop.start();
    assert.notEqual(second.pid, sibling.pid);
    const resumed = await healthWhen(one.url, "a-shop", follows(second));
    assert.deepEqual([resumed.status?.problem, resumed.snapshots], ["", []]);
    assert.equal((await fetch(at(one.url, `/api/heap?target=a-shop&snapshot=${snapshots.join()}`))).status, 410);
    await second.ask("collect 2");
    const cycles = async (url: URL) => (await feed(url, "a-shop")).cycles.map(({ number }) => number).join();
    await until(async () => (await cycles(one.url)).endsWith(",1,2"));
    const before = await cycles(one.url);
    assert.match(before, /^1,2,3/);
    assert.equal(await one.server.kill("SIGTERM"), 0);

    const two = await serve(t, args);
    await healthWhen(two.url, "a-shop", follows(second));
    assert.equal(await cycles(two.url), before);
    assert.equal(String((await api<Postmortem>(two.url, "postmortem?target=a-shop")).process?.pid), first.pid);
    const { marks } = await api<Series>(two.url, "history?target=a-shop");
    assert.deepEqual(
      marks.map(({ ending, restart }) => (restart ? "restart" : ending)),
      [status?.problem, "restart"],
    );
  });

  test("a pid that died comes first and one that exited last, with or without a recording", async (t) => {
    const unrecorded = program(t, { TERN_RECORD: "off" });
    const [killed, stopped, exited, well] = await Promise.all([
      unrecorded.start(),
      unrecorded.start(),
      program(t).start(),
      Service.start(t),
    ]);
    const all = [killed, stopped, exited, well];
    const { url } = await serve(
      t,
      all.map(({ pid }) => pid),
    );
    for (const service of all) await healthWhen(url, service.pid, follows(service));
    await Promise.all([killed.kill("SIGKILL"), stopped.stop(), exited.stop()]);
    const endings = [];
    for (const { pid } of [killed, stopped, exited])
      endings.push((await healthWhen(url, pid, hasEnded)).status?.ending);
    assert.deepEqual(endings, ["KILLED_OR_CRASHED", "EXITED", "EXITED"]);
    await until(async () => {
      const order = (await api<FleetHealth>(url, "fleet")).targets.map(({ status }) => status?.path_name);
      return order[0] === killed.pid && order[1] === well.pid;
    });
    assert.equal((await fetch(at(url, `/api/postmortem?target=${well.pid}`))).status, 404);
  });

  test("the server starts with pids that are dead, and tells why from a recording", async (t) => {
    const [dead, bare, well] = await Promise.all([
      program(t, { TERN_RECORD: "on" }).start(),
      Service.start(t),
      Service.start(t),
    ]);
    await Promise.all([dead.kill("SIGKILL"), bare.stop()]);
    const { url } = await serve(t, [bare.pid, well.pid, `shop=${dead.pid}`]);
    assert.equal((await healthWhen(url, "shop", hasEnded)).status?.ending, "KILLED_OR_CRASHED");
    await orderIs(url, ["shop", well.pid, bare.pid]);
  });

  test("a name alone waits for its service, and a service given by its name keeps it", async (t) => {
    const name = `late${process.pid}`;
    const path = `${temporaryDirectory(t)}/${name}`;
    symlinkSync(built("TEST_SERVICE"), path);
    const waiting = await serve(t, [`${name}=`]);
    assert.equal((await healthWhen(waiting.url, name, () => true)).status?.problem, `${name} is not running`);
    assert.equal((await fetch(at(waiting.url, "/metrics"))).status, 503);
    const service = new Service(t, path, [], {});
    await healthWhen(waiting.url, name, follows(service));
    const { url } = await serve(t, [name]);
    assert.equal(url.searchParams.get("target"), name);
    await healthWhen(url, service.pid, follows(service));
  });

  test("a socket's service gets its reason too, and one that is stopped is not called well", async (t) => {
    const address = `unix:/tmp/tern-test-${process.pid}.sock`;
    t.after(() => {
      rmSync(address.slice("unix:".length), { force: true });
    });
    const service = await program(t, { TERN_AGENT: address }).start();
    const { url } = await serve(t, [`shop=${address}`]);
    await healthWhen(url, "shop", follows(service));
    service.signal("SIGSTOP");
    await healthWhen(url, "shop", ({ diagnosis }) => diagnosis?.state === "DOWN");
    await service.kill("SIGKILL");
    assert.equal((await healthWhen(url, "shop", hasEnded)).status?.ending, "KILLED_OR_CRASHED");
  });

  test("every answer names its run and its time, and counts what it leaves out", async (t) => {
    const began = Date.now() * 1e6;
    const service = await Service.start(t);
    const { url } = await serve(t, [service.pid]);
    await service.ask("park 3");
    await service.ask("churn");
    const { status } = await healthWhen(url, "", follows(service));
    const [before] = (await api<Health>(url, "snapshot", "POST")).snapshots;
    const { snapshot_entries, diagnosis } = await api<Health>(url, "snapshot", "POST");
    const heap = await api<HeapReport>(url, "heap");
    const flame = await api<Flame>(url, "flame?kind=goroutine");
    assert.equal(snapshot_entries[1]?.unix_ns, heap.unix_ns);
    for (const answer of [
      heap,
      flame,
      diagnosis,
      await api<WhyReport>(url, "why?type=shop::Node"),
      await api<HeapDiff>(url, `diff?before=${String(before)}`),
      await api<GoroutineReport>(url, "goroutines"),
      await api<LedgerTable>(url, "ledger"),
      await api<LatencyResponse>(url, "latency"),
    ]) {
      const text = JSON.stringify(answer).slice(0, 300);
      assert.equal(answer?.process?.instance, status?.process?.instance, text);
      assert.ok(answer && answer.unix_ns >= began && answer.unix_ns <= (Date.now() + 1) * 1e6, text);
    }

    const cut = await api<HeapReport>(url, "heap?rows=1");
    assert.deepEqual([cut.types.length, cut.omitted_types, heap.omitted_types], [1, heap.types.length - 1, 0]);
    assert.equal(cut.omitted_roots, heap.roots.length - 1);
    assert.ok((await api<GoroutineReport>(url, "goroutines?rows=1")).omitted_groups > 0);

    const frame = flame.nodes.find(({ name }) => flame.names[name] === "shop::wait_for_good") ?? assert.fail();
    const source = readFileSync(`${built("TEST_SOURCE")}/tests/cli/watched_service.cc`, "utf8").split("\n");
    assert.match(flame.files[frame.file] ?? "", /watched_service\.cc$/);
    assert.match(source[frame.line - 1] ?? "", /void wait_for_good/);

    const [point] = (await api<Series>(url, "history")).points;
    const then = await api<LedgerTable>(url, `ledger?at=${BigInt(point?.unix_ns ?? 0) + 1000n}`);
    assert.equal(then.unix_ns, point?.unix_ns);
  });

  test("undo puts back what was in force before the first of several trials", async (t) => {
    const service = await Service.start(t, { GOGC: "120" });
    const { url } = await serve(t, [service.pid]);
    const after = async (path: string) => {
      const { settings } = await api<SetResponse>(url, path, "POST");
      return settings.slice(0, 2).map((each) => `${each.value} ${each.initial} ${each.source} ${each.reverts_to}`);
    };
    const original = await after("set");
    assert.equal(original[0], "120 120 SOURCE_ENVIRONMENT ");
    await after("set?gogc=200&memlimit=1GiB");
    assert.equal((await after("set?gogc=300"))[0], "300 120 SOURCE_CONTROL 120");
    assert.deepEqual(await after("undo"), original);
    await service.ask("gogc 70");
    await after("set?gogc=200");
    assert.equal((await after("undo"))[0], "70 120 SOURCE_PROGRAM ");
  });

  test("saved snapshots can be compared, and a crash's recording tells what grew", async (t) => {
    const shop = program(t);
    const service = await shop.start();
    const [early, late] = [`${shop.directory}/early`, `${shop.directory}/late`];
    await tern(t, ["snapshot", service.pid, "-o", early]).output();
    await service.ask("churn");
    await service.ask("collect 3");
    await tern(t, ["snapshot", service.pid, "-o", late]).output();
    await service.kill("SIGKILL");
    const recording = `${shop.directory}/${readdirSync(shop.directory).find((name) => name.endsWith(".ternrec")) ?? ""}`;
    const { url } = await serve(t, [late, `crash=${recording}`, early, `apart=${early}`]);

    const { snapshots, snapshot_entries } = await healthWhen(url, "", () => true);
    assert.deepEqual(
      snapshot_entries.map(({ file }) => file),
      [early, late],
    );
    const { types } = await ternJson<HeapDiff>(t, ["diff", early, late]);
    assert.equal(types[0]?.name, "shop::Node");
    for (const query of [
      `before=${String(snapshots[0])}`,
      "before_target=apart",
      `before_target=apart&target=${early.slice(1).replaceAll("/", "-")}`,
    ]) {
      assert.deepEqual((await api<HeapDiff>(url, `diff?${query}`)).types, types);
    }

    const { status, diagnosis } = await healthWhen(url, "crash", () => true);
    assert.deepEqual([status?.link, status?.ending, diagnosis?.state], ["LINK_FILE", "KILLED_OR_CRASHED", "DOWN"]);
    assert.deepEqual(await api(url, "postmortem?target=crash"), await ternJson(t, ["postmortem", recording]));
  });

  test("links keep their target and a proxy's prefix", async (t) => {
    const [one, two] = await Promise.all([Service.start(t), Service.start(t)]);
    await two.ask("park 7");
    let upstream = "";
    const proxy = createServer((near, answer) => {
      const path = /^\/ops\/tern(\/.*)/.exec(near.url ?? "")?.[1];
      if (!path) return void answer.writeHead(502).end();
      request(upstream + path, { headers: near.headers }, (far) => {
        far.pipe(answer.writeHead(far.statusCode ?? 502, far.headers));
      }).end();
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => {
      proxy.close().closeAllConnections();
    });
    const front = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    const { server, url } = await serve(t, [
      `one=${one.pid}`,
      `two=${two.pid}`,
      "--public-url",
      `http://${front}/ops/tern`,
    ]);
    assert.match(url.href, new RegExp(`^http://${front}/ops/tern/\\?token=\\w+&target=one$`));
    await until(() => server.errors.includes("\n"));
    upstream = /listening on (\S+)/.exec(server.errors)?.[1] ?? assert.fail(server.errors);

    for (const path of [
      "debug/pprof?target=two",
      "debug/pprof/?target=two",
      "t/two/debug/pprof",
      "t/one/debug/pprof/?target=two",
    ]) {
      const index = await fetch(at(url, path));
      const link = /href="(goroutine\?debug=1[^"]*)"/.exec(await index.text())?.[1] ?? assert.fail(path);
      const profile = await fetch(new URL(link.replaceAll("&amp;", "&"), index.url));
      assert.match(await profile.text(), /^goroutine profile: total 7\n/, path);
    }
    assert.match((await fetch(at(url, "t/two"))).url, /\/ops\/tern\/t\/two\/\?token=/);
    const groups = (await (await fetch(at(url, "api/targets"))).json()) as unknown[];
    assert.deepEqual(groups[1], {
      targets: [front],
      labels: { __scheme__: "http", __metrics_path__: "/ops/tern/t/two/metrics", instance: "two" },
    });
  });
});
