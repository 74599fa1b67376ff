// The agent in a service that is short of descriptors or address space.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { test, type TestContext } from "node:test";

import {
  authority,
  dial,
  fails,
  numbersFrom,
  OVER_TCP,
  Service,
  start,
  temporaryDirectory,
  tern,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

async function limitDescriptors(t: TestContext, service: Service, count: number): Promise<void> {
  await start(t, "prlimit", ["--pid", service.pid, `--nofile=${count}:`]).output();
}

function socketsOf(pid: string): number {
  const directory = `/proc/${pid}/fd`;
  return readdirSync(directory).filter((fd) => statSync(`${directory}/${fd}`, { throwIfNoEntry: false })?.isSocket())
    .length;
}

for (const tls of [false, true]) {
  test(`the agent accepts again once descriptors are back, ${tls ? "with" : "without"} TLS`, async (t) => {
    const ours = authority(temporaryDirectory(t), "ours");
    const service = await Service.start(t, { ...OVER_TCP, ...(tls && ours.issue("agent")) });
    await limitDescriptors(t, service, 3);
    const crowd = numbersFrom(0, 4).map(() => dial(service.address));
    await until(() => /Too many open files|File descriptor limit/.test(service.errors));
    for (const socket of crowd) socket.destroy();
    await limitDescriptors(t, service, 256);
    await tern(t, ["stats", service.address], { ...WITH_TOKEN, ...(tls && ours.trusted) }).output();
    assert.equal(await service.stop(), 0);
  });

  test(`connections without the token take few descriptors, ${tls ? "with" : "without"} TLS`, async (t) => {
    const ours = authority(temporaryDirectory(t), "ours");
    const service = await Service.startUnder(t, "-n 256", { ...OVER_TCP, ...(tls && ours.issue("agent")) });
    const client = { ...WITH_TOKEN, ...(tls && ours.trusted) };
    const watcher = tern(t, ["gctrace", service.address], client);
    await service.ask("collect 1");
    await watcher.line(0);
    const sockets = () => socketsOf(service.pid);
    const before = sockets();
    const crowd = numbersFrom(0, 48).map(() => dial(service.address).resume());
    let most = 0;
    await until(() => {
      most = Math.max(most, sockets());
      return crowd.filter((socket) => socket.closed).length >= 16;
    });
    // Sixteen, and as many that are being closed.
    assert.ok(most <= before + 32 + 1, `from ${before} to ${most}`);
    await service.ask("collect 1");
    await watcher.line(1);
    assert.equal(watcher.errors, "", "a watcher with the token is never hung up on");
    for (const socket of crowd) socket.destroy();
    await until(() => sockets() <= before);
    await tern(t, ["stats", service.address], client).output();
  });
}

test("without address space the agent names the limit, and serves again once there is some", async (t) => {
  const service = await Service.start(t);
  const limit = (bytes: string) => start(t, "prlimit", ["--pid", service.pid, `--as=${bytes}:`]).output();
  const kibibytes = Number(/VmSize:\s*(\d+)/.exec(readFileSync(`/proc/${service.pid}/status`, "utf8"))?.[1]);
  await limit(String(kibibytes * 1024));
  for (const verb of ["stats", "gc", "stats", "gc", "stats"]) await fails(t, [verb, service.pid], {}, /cannot reach/);
  assert.match(service.errors, /will keep trying: .*ulimit -v/);
  await limit("unlimited");
  await tern(t, ["gc", service.pid]).output();
  assert.equal(await service.stop(), 0);
});
