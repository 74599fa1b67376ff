// The verbs that list, show and control services.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import type { CollectResponse, SetResponse, StatsResponse } from "tern/v1/agent";
import type { LocalAgent } from "tern/v1/dashboard";
import type { Sample, Setting } from "tern/v1/runtime";

import {
  built,
  type Environment,
  fails,
  needs,
  OVER_TCP,
  Program,
  Relay,
  Service,
  start,
  temporaryDirectory,
  tern,
  ternJson,
  TOKEN,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

const HOSTILE = "evil\x1b[2J";

function summary(settings: Setting[]): string[] {
  return settings.slice(0, 2).map(({ name, value, source }) => `${name}=${value} ${source.replace("SOURCE_", "")}`);
}

async function settingsOf(t: TestContext, service: Service): Promise<string[]> {
  return summary((await ternJson<StatsResponse>(t, ["stats", service.pid])).settings);
}

/** Runs the command on a pseudo-terminal. */
function onTerminal(t: TestContext, line: string, environment: Environment = {}): Program {
  const shell = { SHELL: "/bin/sh", TERM: "xterm", TERN: built("TEST_TERN"), ...environment };
  return start(t, "script", ["-qec", line, "/dev/null"], shell);
}

test("every verb has --json, and help with an example", async (t) => {
  const verbs = [...(await tern(t, ["--help"]).output()).matchAll(/^ {2}([a-z]+) {2,}/gm)].map(
    ([, verb]) => verb ?? "",
  );
  const all =
    "diff doctor gc gctrace goroutines heap postmortem profile ps rss run serve set snapshot stats top whatif why";
  assert.equal([...verbs].sort().join(" "), all);
  assert.equal(await tern(t, ["help", "why"]).output(), await tern(t, ["why", "--help"]).output());
  for (const verb of verbs) {
    assert.match(await tern(t, [verb, "--help"]).output(), new RegExp(`--json[^]*Examples:\\n  tern ${verb}`));
  }
});

test("ps finds agents wherever they listen, even frozen ones, and nothing else", async (t) => {
  const socket = `unix:${temporaryDirectory(t)}/agent.sock`;
  const [usual, elsewhere, tcp, off, killed] = await Promise.all([
    Service.start(t),
    Service.start(t, { TERN_AGENT: socket }),
    Service.start(t, OVER_TCP),
    Service.start(t, { TERN_AGENT: "off" }),
    Service.start(t),
  ]);
  await killed.kill("SIGKILL");
  usual.signal("SIGSTOP");
  const listed = (await tern(t, ["ps", "--json"]).output()).split("\n").map((line) => JSON.parse(line) as LocalAgent);
  const addressOf = ({ pid }: Service) => listed.find((agent) => String(agent.pid) === pid)?.address;
  assert.deepEqual([usual, elsewhere, tcp, off, killed].map(addressOf), [
    usual.address,
    socket,
    tcp.address,
    undefined,
    undefined,
  ]);
  assert.match(
    await tern(t, ["ps"]).output(),
    new RegExp(`^ *${tcp.pid} .* MiB  watched_service +${tcp.address}$`, "m"),
  );
  assert.equal(String((await ternJson<StatsResponse>(t, ["stats", elsewhere.pid])).process?.pid), elsewhere.pid);
  await fails(t, ["stats", tcp.pid], WITH_TOKEN, /give the address that `tern ps` shows/);
});

test("a service can be named as ps shows it, unless several are", async (t) => {
  const name = `n${process.pid}-with-a-long-name`;
  const path = `${temporaryDirectory(t)}/${name}`;
  symlinkSync(built("TEST_SERVICE"), path);
  await fails(t, ["rss", name], {}, /is neither a file nor a service/);
  const first = new Program(t, path, [], {});
  await first.line(0);
  for (const verb of ["stats", "rss"]) assert.ok((await tern(t, [verb, name]).output()).includes(`pid ${first.pid} `));
  await new Program(t, path, [], {}).line(0);
  await fails(t, ["stats", name], {}, /2 services are named/);
});

test("stats are fresh, and a name is shown as text", async (t) => {
  const service = await Service.start(t, { GOGC: "50" }, HOSTILE);
  await service.ask("park 7");
  await service.ask("collect 3");
  const text = await tern(t, ["stats", service.pid]).output();
  assert.match(text, /^evil\\x1b\[2J, pid \d+/);
  assert.match(text, /^Cycles +3 {2}0 minor, 3 forced/m);
  assert.match(text, /^Goroutines +7 /m);
  assert.match(text, /^gogc +50 +from the environment$/m);
  service.signal("SIGSTOP");
  await fails(t, ["stats", service.pid], {}, /did not answer in time|cannot reach/);
});

test("gc collects, and --release gives memory back", async (t) => {
  const service = await Service.start(t, { GOGC: "off" });
  await service.ask("churn");
  const heap = async () => (await ternJson<StatsResponse>(t, ["stats", service.pid])).sample?.heap_alloc_bytes ?? 0;
  await until(async () => (await heap()) > 64e6);
  const { before, after } = await ternJson<CollectResponse>(t, ["gc", service.pid, "--release"]);
  assert.ok(before && after && after.num_forced_gc > before.num_forced_gc);
  assert.ok(after.resident_bytes < before.resident_bytes - 20e6, JSON.stringify([before, after]));
  assert.match(await tern(t, ["gc", service.pid]).output(), /^heap .* MiB -> .* MiB, resident .* -> .*, in /);
  await until(() => /collection and release asked for by pid \d+ of uid \d+/.test(service.errors));
});

test("set changes settings, logs that, and says where each came from", async (t) => {
  const service = await Service.start(t, { GOGC: "50" });
  assert.deepEqual(await settingsOf(t, service), ["gogc=50 ENVIRONMENT", "memlimit=90% DEFAULT"]);
  const setter = tern(t, ["set", service.pid, "GOGC=200", "memlimit=1024MiB"]);
  assert.match(await setter.output(), new RegExp(`^memlimit +1GiB +set by pid ${setter.pid} of uid`, "m"));
  const { sample } = await ternJson<StatsResponse>(t, ["stats", service.pid]);
  assert.deepEqual([sample?.gc_percent, sample?.memory_limit_bytes], [200, 2 ** 30]);
  await until(() => service.errors.includes(`tern: gogc changed from 50 to 200 by pid ${setter.pid}`));

  assert.equal(await service.ask("gogc 70"), "200");
  assert.deepEqual(await settingsOf(t, service), ["gogc=70 PROGRAM", "memlimit=1GiB CONTROL"]);
  const { settings } = await ternJson<SetResponse>(t, ["set", service.pid, "gogc=default", "memlimit=default"]);
  assert.deepEqual(summary(settings), ["gogc=50 ENVIRONMENT", "memlimit=90% DEFAULT"]);
});

test("--for reverts by itself to what was there before any temporary change", async (t) => {
  const service = await Service.start(t);
  await tern(t, ["set", service.pid, "gogc=150"]).output();
  const first = await tern(t, ["set", service.pid, "gogc=300", "memlimit=1GiB", "--for", "1h"]).output();
  assert.match(first, /^gogc +300 .*; reverts to 150 in (1h00m|59m..s)$/m);
  await tern(t, ["set", service.pid, "gogc=off", "memlimit=2GiB", "--for", "200ms"]).output();
  await until(() => service.errors.includes("memlimit reverted from 2GiB to 90%"));
  assert.match(service.errors, /gogc reverted from off to 150/);
  assert.deepEqual(await settingsOf(t, service), ["gogc=150 CONTROL", "memlimit=90% DEFAULT"]);
});

test("a revert does not undo what the program has set since", async (t) => {
  const service = await Service.start(t);
  await tern(t, ["set", service.pid, "gogc=300", "memlimit=1GiB", "--for", "1h"]).output();
  await service.ask("gogc 70");
  await service.stop(); // Stopping the agent makes the reverts due.
  assert.deepEqual(service.errors.match(/\w+ reverted/g), ["memlimit reverted"]);
});

test("control over TCP needs TERN_CONTROL=1", async (t) => {
  const [closed, open, mistyped] = await Promise.all([
    Service.start(t, OVER_TCP),
    Service.start(t, { ...OVER_TCP, TERN_CONTROL: "1" }),
    Service.start(t, { ...OVER_TCP, TERN_CONTROL: "please" }),
  ]);
  const file = `${temporaryDirectory(t)}/heap`;
  for (const [verb = "", ...rest] of [["gc"], ["set", "gogc=7"], ["profile", "heap", "--gc", "-o", file]]) {
    await fails(t, [verb, closed.address, ...rest], WITH_TOKEN, /start the service with TERN_CONTROL=1/);
    await fails(t, [verb, open.address, ...rest], { TERN_TOKEN: "wrong" }, /refused the token/);
    await tern(t, [verb, open.address, ...rest], WITH_TOKEN).output();
  }
  assert.deepEqual([await closed.ask("collect 0"), await closed.ask("gogc 1")], ["0", "100"]);
  await until(() => /gogc changed from 100 to 7 by .*127\.0\.0\.1/.test(open.errors));
  assert.equal(mistyped.address, "no agent");
});

test("a mistaken set changes nothing", async (t) => {
  const service = await Service.start(t);
  const set = (message: RegExp, ...args: string[]) => fails(t, ["set", service.pid, "gogc=7", ...args], {}, message);
  await Promise.all([
    set(/memlimit=lots: /, "memlimit=lots"),
    set(/memlimit=: /, "memlimit="),
    set(/"stack" cannot be set; choose gogc or memlimit/, "stack=1"),
    set(/is not NAME=VALUE/, "memlimit"),
    set(/given twice/, "gogc=8"),
    set(/not a length of time/, "--for", "-5m"),
    set(/not a length of time/, "--for", "inf"),
    set(/at most a year/, "--for", "9000h"),
  ]);
  assert.equal(await service.ask("gogc 100"), "100");
});

test("gctrace --since leaves out older cycles, also after it reconnects", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const numbers = (text: string) => text.match(/(?<=^gc )\d+/gm)?.join();
  await service.ask("collect 600");
  const all = await tern(t, ["gctrace", service.address, "--since", "1h", "--no-follow"], WITH_TOKEN).output();
  assert.equal(all.split("\n").length, 600);
  await sleep(20);
  assert.equal(await tern(t, ["gctrace", service.address, "--since=10ms", "--no-follow"], WITH_TOKEN).output(), "");

  const relay = await Relay.start(t, service.address);
  const watcher = tern(t, ["gctrace", relay.address, "--since", "10ms", "-n", "2"], WITH_TOKEN);
  await until(() => relay.answer.includes("watched_service"));
  await sleep(200);
  relay.cut();
  await service.ask("collect 2");
  relay.mend();
  assert.equal(numbers(await watcher.output()), "601,602");
});

test("top prints samples or frames into a pipe", async (t) => {
  const service = await Service.start(t, {}, HOSTILE);
  await service.ask("collect 2");
  const json = await tern(t, ["top", service.pid, "--json", "-n", "2"]).output();
  const [first, second] = json.split("\n").map((line) => JSON.parse(line) as Sample);
  assert.ok(first && second && second.number > first.number && second.num_gc === 2);
  const frame = await tern(t, ["top", service.pid, "-n", "1"]).output();
  assert.match(frame, /^evil\\x1b.*\nGOGC 100[^]*^Resident +[\d.]+ MiB {2}[▁-█]+$[^]*^ +2 {2}forced.*\n +1 {2}forced/m);
  assert.ok(!frame.includes("\x1b"));
});

test("top on a terminal is live, shows an outage and a restart, and leaves the terminal as it was", async (t) => {
  const socket = { TERN_AGENT: `unix:${temporaryDirectory(t)}/agent.sock` };
  const first = await Service.start(t, socket);
  const top = onTerminal(t, 'stty -g; "$TERN" top "$TERN_AGENT" && echo && stty -g', socket);
  const shows = (text: RegExp) =>
    until(
      () => text.test(top.printed),
      () => top.printed,
    );
  await shows(/Resident[^]*█/);
  await first.ask("collect 2");
  await shows(/2 {2}forced/);
  await first.kill("SIGKILL");
  await shows(/DOWN: /);
  await Service.start(t, socket);
  await shows(/after a restart/);
  top.type("q");
  assert.ok((await top.output()).includes("\x1b[?1049l"));
  assert.equal(top.lines.at(-1), top.lines[0]);
});

test("long work shows its progress on a terminal", async (t) => {
  const { pid } = await Service.start(t);
  const line = `"$TERN" profile ${pid} cpu --seconds 2 -o ${temporaryDirectory(t)}/cpu`;
  assert.match(await onTerminal(t, line).output(), /Profiling \[#+ +\] \d of 2 s[^]*wrote /);
});

test("grpcurl works with the shipped schema", needs("grpcurl"), async (t) => {
  const service = await Service.start(t, { ...OVER_TCP, TERN_CONTROL: "1" });
  const call = (method: string, request: object, token = TOKEN) => {
    const schema = ["-import-path", `${built("TEST_SOURCE")}/proto`, "-proto", "tern/v1/agent.proto"];
    const data = ["-H", `authorization: Bearer ${token}`, "-d", JSON.stringify(request)];
    return start(t, "grpcurl", ["-plaintext", ...schema, ...data, service.address, `tern.v1.Agent/${method}`]);
  };
  assert.match(await call("Collect", {}).output(), /"numGc": "1"/);
  assert.match(await call("Set", { changes: [{ name: "gogc", value: "80" }] }).output(), /SOURCE_CONTROL/);
  assert.match(await call("Stats", {}).output(), /"gcPercent": 80/);
  assert.match(await call("Profile", { kind: "PROFILE_KIND_HEAP" }).output(), /"data": "H4sI/);
  const watcher = call("Watch", {});
  await until(() => watcher.lines.some((line) => line.includes("TRIGGER_FORCED")));

  const refusals: [Program, RegExp][] = [
    [call("Stats", {}, "wrong"), /Unauthenticated/],
    [call("Profile", {}), /InvalidArgument/],
    [call("Profile", { kind: 99 }), /InvalidArgument/],
    [call("Profile", { kind: "PROFILE_KIND_CPU" }), /needs a length of time/],
    [call("Profile", { kind: "PROFILE_KIND_CPU", duration_ns: "9223372036854775807" }), /at most 1h/],
    [call("Profile", { kind: "PROFILE_KIND_HEAP", duration_ns: -1 }), /InvalidArgument/],
    [call("Set", { duration_ns: -1 }), /InvalidArgument/],
  ];
  for (const [refused, message] of refusals) {
    assert.ok(await refused.ended);
    assert.match(refused.errors, message);
  }
});
