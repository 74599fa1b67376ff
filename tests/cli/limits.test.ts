// The agent in a service that has run out of descriptors or address space.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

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

for (const tls of [false, true]) {
  test(`the agent accepts again once descriptors are back, ${tls ? "with" : "without"} TLS`, async (t) => {
    const ours = authority(temporaryDirectory(t), "ours");
    const service = await Service.startUnder(t, "-n 32", { ...OVER_TCP, ...(tls && ours.issue("agent")) });
    const crowd = numbersFrom(0, 40).map(() => dial(service.address));
    await until(() => /Too many open files|File descriptor limit/.test(service.errors));
    for (const socket of crowd) socket.destroy();
    await tern(t, ["stats", service.address], { ...WITH_TOKEN, ...(tls && ours.trusted) }).output();
    assert.equal(await service.stop(), 0);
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
