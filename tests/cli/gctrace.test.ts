// `tern gctrace` against real services.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import type { Cycle } from "tern/v1/runtime";

import {
  authority,
  dial,
  type Environment,
  fails,
  numbersFrom,
  OVER_TCP,
  OVERFLOW,
  type Program,
  Relay,
  Service,
  temporaryDirectory,
  tern,
  TOKEN,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

/** The cycle numbers, with marks as they were printed. */
function trace({ lines }: Program): (number | string)[] {
  return lines.map((line) => (line.startsWith("gc ") ? Number(line.split(" ")[1]) : line));
}

async function seesACycle(t: TestContext, service: Service, target: string, environment: Environment): Promise<void> {
  await service.ask("collect 1");
  const watcher = tern(t, ["gctrace", target, "--count", "1"], environment);
  assert.equal(await watcher.ended, 0, watcher.errors);
  assert.deepEqual(trace(watcher), [1]);
}

test("over TCP it prints, live, the very lines that the service logs", async (t) => {
  const service = await Service.start(t, { ...OVER_TCP, GODEBUG: "gctrace=1" });
  await service.ask("collect 2");
  const watcher = tern(t, ["gctrace", service.address, "--count", "6"], WITH_TOKEN);
  await watcher.line(1);
  await service.ask("churn");
  assert.equal(await watcher.ended, 0);
  assert.equal(await service.stop(), 0);
  assert.deepEqual(trace(watcher), numbersFrom(1, 6));
  assert.deepEqual(watcher.lines, service.errors.match(/^gc .*/gm)?.slice(0, 6));
  assert.equal(watcher.errors, "");
});

test("--json prints numbers as numbers, and the trigger", async (t) => {
  const service = await Service.start(t);
  await service.ask("collect 1");
  await service.ask("churn");
  const watcher = tern(t, ["gctrace", service.pid, "--json", "--count=2"]);
  assert.equal(await watcher.ended, 0);
  const [forced, paced] = watcher.lines.map((line) => JSON.parse(line) as Cycle & { event: string });
  assert.ok(forced && paced);
  assert.deepEqual([forced.event, forced.number, forced.trigger, forced.minor], ["cycle", 1, "TRIGGER_FORCED", false]);
  assert.equal(paced.trigger, "TRIGGER_HEAP");
  assert.ok(Number.isInteger(paced.heap_marked_bytes) && paced.heap_marked_bytes > 100_000);
});

test("a pid is followed to the last cycle before it exits", async (t) => {
  const service = await Service.start(t);
  const watcher = tern(t, ["gctrace", service.pid]);
  const greedy = tern(t, ["gctrace", service.pid, "-n", "99"]);
  await service.ask("collect 1");
  await Promise.all([watcher.line(0), greedy.line(0)]);
  await service.ask("collect 20");
  await service.stop();
  assert.equal(await watcher.ended, 0);
  assert.deepEqual(trace(watcher), numbersFrom(1, 21));
  assert.equal(await greedy.ended, 1);
  assert.match(greedy.errors, /not running after 21 of 99 cycles/);
});

test("a broken connection loses and repeats nothing, and overwritten cycles are marked", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const relay = await Relay.start(t, service.address);
  const watcher = tern(t, ["gctrace", relay.address], WITH_TOKEN);
  for (let round = 1; round <= 3; round++) {
    await service.ask("collect 5");
    relay.mend();
    await watcher.line(5 * round - 1);
    relay.cut();
  }
  await service.ask(`collect ${OVERFLOW}`);
  relay.mend();
  await watcher.line(15 + 4096);
  const gap = "# gap: cycles 16 to 25 were overwritten before they were read";
  assert.deepEqual(trace(watcher), [...numbersFrom(1, 15), gap, ...numbersFrom(26, 4096)]);
});

test("after a long outage it is back within two seconds, and marks the restart", async (t) => {
  const first = await Service.start(t, OVER_TCP);
  const relay = await Relay.start(t, first.address);
  const watcher = tern(t, ["gctrace", relay.address], WITH_TOKEN);
  await first.ask("collect 3");
  await watcher.line(2);
  await first.kill("SIGKILL");
  await until(() => relay.connections > 7); // Enough failures for any backoff to have passed two seconds.

  const second = await Service.start(t, { ...OVER_TCP, TERN_AGENT: first.address }, "new\x1b[2J\u009bname");
  const started = Date.now();
  await watcher.line(3);
  assert.ok(Date.now() - started < 2000);
  await second.ask("collect 4");
  await watcher.line(7);
  const restart = `# restart: new\\x1b[2J\\x9bname is now pid ${second.pid}`;
  assert.deepEqual(trace(watcher), [1, 2, 3, restart, 1, 2, 3, 4]);
});

test("a killed service's socket is taken over, and a live one's is not", async (t) => {
  const socket = { TERN_AGENT: `unix:${temporaryDirectory(t)}/odd %41?#.sock` };
  await (await Service.start(t, socket)).kill("SIGKILL");
  const owner = await Service.start(t, socket);
  const intruder = await Service.start(t, socket);
  assert.equal(intruder.address, "no agent");
  assert.equal(await intruder.ask("collect 2"), "2");
  assert.equal(await intruder.stop(), 0);
  assert.match(intruder.errors, /^tern: the agent is not running: .*Address already in use; choose another/);
  await seesACycle(t, owner, socket.TERN_AGENT, {});
});

test("the default sockets of killed services do not pile up", async (t) => {
  const killed = await Service.start(t);
  await killed.kill("SIGKILL");
  await (await Service.start(t)).stop();
  assert.ok(!existsSync(killed.address.replace("unix:", "")));
});

test("local connections ignore a proxy", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const proxy = await Relay.start(t, service.address);
  proxy.cut();
  const url = `http://${proxy.address}`;
  const environment = { ...WITH_TOKEN, http_proxy: url, https_proxy: url, grpc_proxy: url };
  await seesACycle(t, service, service.address, environment);
  await seesACycle(t, service, service.address.replace("127.0.0.1", "localhost"), environment);
  assert.equal(proxy.connections, 0);
});

for (const [transport, environment] of Object.entries({ "a unix socket": {}, TCP: OVER_TCP })) {
  test(`the host's sigwait gets SIGTERM while the agent serves a watcher and a profile over ${transport}`, async (t) => {
    const service = await Service.start(t, environment);
    // After the agent's threads have started, and before the first goroutine.
    assert.equal(await service.ask("block"), "blocked");
    const watcher = tern(t, ["gctrace", service.address], WITH_TOKEN);
    await service.ask("churn");
    await watcher.line(0);
    // One is refused, since the other is under way.
    const profile = ["profile", service.address, "cpu", "--seconds", "3000", "-o", `${temporaryDirectory(t)}/cpu`];
    await Promise.race([1, 2].map(() => tern(t, profile, WITH_TOKEN).ended));
    // It is pending by the time of the next command, so any thread that could take it has had its chance.
    service.signal("SIGTERM");
    assert.equal(await service.ask("sigwait"), "signal 15");
  });
}

test("garbage, silent peers and frozen watchers neither harm the service nor delay its exit", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
  for (const garbage of ["GET / HTTP/1.1\r\n\r\n", "\xff".repeat(100_000), preface + "\xff".repeat(100)]) {
    const socket = dial(service.address).end(garbage, "latin1").resume();
    await until(() => socket.destroyed);
  }
  const silent = dial(service.address);
  t.after(() => silent.destroy());
  await once(silent, "connect");
  const frozen = tern(t, ["gctrace", service.address], WITH_TOKEN);
  await service.ask("collect 1");
  await frozen.line(0);
  frozen.signal("SIGSTOP");

  const started = Date.now();
  assert.equal(await service.stop(), 0);
  assert.ok(Date.now() - started < 1000, `took ${Date.now() - started} ms`);
});

test("mistakes get one line that says what to do", async (t) => {
  const [service, off, gone] = await Promise.all([
    Service.start(t, OVER_TCP),
    Service.start(t, { TERN_AGENT: "off" }),
    Service.start(t),
  ]);
  await gone.stop();
  await Promise.all([
    fails(t, ["gctrace", service.address], {}, /needs a token: set TERN_TOKEN/),
    fails(t, ["gctrace", service.address], { TERN_TOKEN: `${TOKEN}x` }, /refused the token/),
    fails(t, ["gctrace", off.pid], {}, /calls tern::start_agent/),
    fails(t, ["gctrace", gone.pid], {}, /is not running/),
    fails(t, ["gctrace", gone.address], {}, /No such file or directory; check that the service is running/),
    fails(t, ["gctrace", "ca\x1bche"], {}, /"ca\\x1bche" is not a target: give a pid/),
    fails(t, ["gctrace", service.pid, "--count", "-1"], {}, /not a whole number above zero/),
    fails(t, ["gctrace"], {}, /TARGET is required; see `tern gctrace --help`/),
    fails(t, ["gctrac", service.pid], {}, /"gctrac" is not one of .*gctrace.*; see `tern --help`/),
  ]);
});

test("TLS admits only the right authority, host name and token", async (t) => {
  const directory = temporaryDirectory(t);
  const [ours, theirs] = [authority(directory, "ours"), authority(directory, "theirs")];
  const service = await Service.start(t, { ...OVER_TCP, ...ours.issue("agent") });
  const misnamed = await Service.start(t, { ...OVER_TCP, ...ours.issue("misnamed", "DNS:other.example") });
  const plain = await Service.start(t, OVER_TCP);
  writeFileSync(`${directory}/token`, `${TOKEN}\n`);
  await seesACycle(t, service, service.address, { TERN_TOKEN_FILE: `${directory}/token`, ...ours.trusted });
  await Promise.all([
    fails(t, ["gctrace", service.address], WITH_TOKEN, /if the agent uses TLS, set TERN_TLS_CA/),
    fails(t, ["gctrace", service.address], { ...WITH_TOKEN, ...theirs.trusted }, /TERN_TLS_CA signed/),
    fails(t, ["gctrace", misnamed.address], { ...WITH_TOKEN, ...ours.trusted }, /for this host/),
    fails(t, ["gctrace", plain.address], { ...WITH_TOKEN, ...ours.trusted }, /that the agent uses TLS/),
    fails(t, ["gctrace", service.address], { TERN_TOKEN: "wrong", ...ours.trusted }, /refused the token/),
  ]);
});

test("mutual TLS admits only clients that the authority signed", async (t) => {
  const directory = temporaryDirectory(t);
  const [ours, theirs] = [authority(directory, "ours"), authority(directory, "theirs")];
  const service = await Service.start(t, { ...OVER_TCP, ...ours.issue("agent"), ...ours.trusted });
  const anonymous = { ...WITH_TOKEN, ...ours.trusted };
  const known = { ...anonymous, ...ours.issue("client") };
  await seesACycle(t, service, service.address, known);
  await Promise.all([
    fails(t, ["gctrace", service.address], anonymous, /mutual TLS/),
    fails(t, ["gctrace", service.address], { ...anonymous, ...theirs.issue("stranger") }, /mutual TLS/),
    fails(t, ["gctrace", service.address], { ...known, TERN_TOKEN: "wrong" }, /refused the token/),
  ]);
});

test("a key that is not the certificate's is refused, and the host runs on", async (t) => {
  const ours = authority(temporaryDirectory(t), "ours");
  const mixed = { ...ours.issue("one"), TERN_TLS_KEY: ours.issue("two").TERN_TLS_KEY };
  const service = await Service.start(t, { ...OVER_TCP, ...mixed });
  assert.equal(service.address, "no agent");
  assert.equal(await service.ask("collect 1"), "1");
  assert.equal(await service.stop(), 0);
  assert.match(service.errors, /check that TERN_TLS_KEY is the key of TERN_TLS_CERT/);
});
