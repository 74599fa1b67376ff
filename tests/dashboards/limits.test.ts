// The agent in a service that has run out of descriptors.
import assert from "node:assert/strict";
import { test } from "node:test";

import {
  authority,
  dial,
  numbersFrom,
  OVER_TCP,
  Service,
  temporaryDirectory,
  tern,
  until,
  WITH_TOKEN,
} from "./harness";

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
