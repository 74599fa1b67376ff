// `tern run` stands in for its command: the same arguments, signals and status.
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";

import type { Postmortem } from "tern/v1/analysis";

import { built, fails, Program, temporaryDirectory, tern, until } from "../helpers/harness";

for (const flags of [[], ["--report"]]) {
  const run = ["run", ...flags, "--"];

  test(`${run.join(" ")} passes on arguments, the environment and the status`, async (t) => {
    const script = 'printf "%s\\n" "$@" "$TERN_AGENT" "$GRPC_VERBOSITY" "$LD_PRELOAD"; exit 7';
    const words = ["--report", "[a,b]", "", "--", "a b"];
    const command = tern(t, [...run, "sh", "-c", script, "sh", ...words], {
      TERN_AGENT: "off",
      TERN_RECORD: "off",
      GRPC_VERBOSITY: "",
      LD_PRELOAD: "libm.so.6",
    });
    assert.equal(await command.ended, 7, command.errors);
    assert.deepEqual(command.lines, [...words, "on", "", `${built("TEST_PRELOAD")}:libm.so.6`]);
  });

  test(`${run.join(" ")} passes on signals, and ends as the command did`, async (t) => {
    const script = 'trap "echo caught" USR1; echo ready; while :; do read -r line; done';
    const command = tern(t, [...run, "sh", "-c", script], { TERN_AGENT: `unix:${temporaryDirectory(t)}/agent` });
    await command.line(0);
    command.signal("SIGUSR1");
    command.type("\n");
    await until(() => command.lines.includes("caught"));
    assert.equal(await command.kill("SIGTERM"), null);
  });

  test(`${run.join(" ")} fails as a shell does`, async (t) => {
    await fails(t, [...run, "/no/such/program"], {}, /cannot run \/no\/such\/program/);
    assert.equal(await tern(t, [...run, "/no/such/program"]).ended, 127);
    assert.equal(await tern(t, [...run, temporaryDirectory(t)]).ended, 126);
    assert.equal(await tern(t, run).ended, 2);
  });
}

test("the report is of the program that a script starts, goes to stderr, and leaves no file", async (t) => {
  const directory = temporaryDirectory(t);
  const command = tern(t, ["run", "--report", "--", "sh", "-c", 'echo | "$0"; true', built("TEST_SITES_PLAIN")], {
    TMPDIR: directory,
  });
  assert.equal(await command.output(), "grown\ngrown");
  assert.match(command.errors, /site_subject_plain, pid/);
  assert.match(command.errors, /shop::lose_blocks \(site_subject.cc:\d+\)/);
  assert.deepEqual(readdirSync(directory), []);

  const killed = tern(t, ["run", "--json", "--", "sh", "-c", "kill -9 $$"]);
  assert.equal(await killed.ended, null);
  assert.match((JSON.parse(killed.errors) as Postmortem).cause, /KILLED/);
});

test("the command finds its libraries beside it, also in a path with a space, or says where it looked", async (t) => {
  const program = `${temporaryDirectory(t)}/a b/bin/tern`;
  mkdirSync(dirname(program), { recursive: true });
  copyFileSync(built("TEST_TERN"), program);
  const command = new Program(t, program, ["run", "--", "true"], {});
  assert.equal(await command.ended, 1);
  assert.match(command.errors, /libtern_malloc.so and libtern_agent_preload.so are not in \/tmp\/tern-test-/);

  symlinkSync(dirname(built("TEST_PRELOAD")), `${dirname(program)}/../lib`);
  assert.match(await new Program(t, program, ["run", "cat", "/proc/self/maps"], {}).output(), /libtern_agent_preload/);
});
