// A container for a test's service: a child of the test's own memory cgroup. No other cgroup is changed.
import { existsSync, mkdtempSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import type { TestContext } from "node:test";

import { type Environment, Service } from "./harness";

function ownCgroup(): string {
  const groups = readFileSync("/proc/self/cgroup", "utf8");
  const first = /^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$/m.exec(groups)?.[1];
  return first ? `/sys/fs/cgroup/memory${first}` : `/sys/fs/cgroup${/^0::(.*)$/m.exec(groups)?.[1] ?? "/none"}`;
}

/** Returns its directory, or undefined if this process may not make one with a limit. */
function create(limit: number): string | undefined {
  let directory: string | undefined;
  try {
    directory = mkdtempSync(`${ownCgroup()}/tern-test-`);
    // Version 2's files, or else version 1's. Swap would put off a kill.
    const isSecond = existsSync(`${directory}/memory.max`);
    const noSwap = `${directory}/${isSecond ? "memory.swap.max" : "memory.swappiness"}`;
    writeFileSync(`${directory}/${isSecond ? "memory.max" : "memory.limit_in_bytes"}`, String(limit), { flag: "r+" });
    if (existsSync(noSwap)) writeFileSync(noSwap, "0");
    return directory;
  } catch {
    if (directory) rmdirSync(directory);
    return undefined;
  }
}

/** Starts a service under a limit of so many bytes. Where that is not allowed, it skips the test. */
export function startContained(t: TestContext, limit: number, environment: Environment): Promise<Service> | undefined {
  const directory = create(limit);
  if (!directory) {
    t.skip("this process may not make a child of its memory cgroup");
    return undefined;
  }
  const started = Service.startAfter(t, `echo $$ >'${directory}/cgroup.procs'`, environment);
  // Hooks run in the order of their making, so the service has ended by then.
  t.after(() => rmdirSync(directory));
  return started;
}
