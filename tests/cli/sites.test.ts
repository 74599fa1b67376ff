// Which line and which member the heap's verbs blame, in programs that link Tern and in those that do not.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test, type TestContext } from "node:test";
import { gunzipSync } from "node:zlib";

import type { Postmortem } from "tern/v1/analysis";
import type { ProfileTop } from "tern/v1/dashboard";
import type { HeapDiff, HeapReport, WhyReport } from "tern/v1/snapshot";

import {
  built,
  fails,
  needs,
  Program,
  REDIS,
  redisServer,
  start,
  temporaryDirectory,
  tern,
  ternJson,
  until,
} from "../helpers/harness";

/** Starts a program under `tern run`, or by itself if it links Tern. */
function launch(t: TestContext, command: string[], preloaded: boolean) {
  const directory = temporaryDirectory(t);
  const target = `unix:${directory}/agent`;
  const [path = "", ...args] = preloaded ? [built("TEST_TERN"), "run", "--", ...command] : command;
  const program = new Program(t, path, args, { TERN_AGENT: target });
  const save = async (name: string) => {
    await tern(t, ["snapshot", target, "-o", `${directory}/${name}`]).output();
    return `${directory}/${name}`;
  };
  return { program, target, directory, save };
}

async function asleep(program: Program): Promise<void> {
  const threads = `/proc/${program.pid}/task`;
  const reads = (id: string) =>
    existsSync(`${threads}/${id}`) && readFileSync(`${threads}/${id}/syscall`, "utf8").startsWith("0 0x0 ");
  await until(() => readdirSync(threads).some(reads));
}

for (const [variable, debug, preloaded] of [
  ["TEST_SITES", true, false],
  ["TEST_SITES_RELEASE", false, false],
  ["TEST_SITES_PLAIN", true, true],
] as const) {
  const site = (name: string) => new RegExp(`shop::${name}${debug ? " \\(site_subject.cc:\\d+\\)" : ""}$`);

  test(`${variable}: blocks go by their site or class, and a local's containers by that local`, async (t) => {
    const { program, target, save } = launch(t, [built(variable)], preloaded);
    await program.line(0);
    await asleep(program);
    const first = await save("first");

    const { types } = await ternJson<HeapReport>(t, ["heap", first]);
    assert.match(types[0]?.name ?? "", site("load_images"));
    assert.equal(types.find((type) => type.name === "shop::Circle")?.count, 1000);
    assert.equal(types.find((type) => type.name === "shop::Ticket (make_shared)")?.count, 1000);
    const top = await ternJson<ProfileTop>(t, ["profile", target, "heap", "--top"]);
    assert.match(top.rows[0]?.name ?? "", site("load_images"));
    assert.ok(Math.abs((top.rows[0]?.flat ?? 0) - 30e6) < 1e6);

    const lost = await ternJson<WhyReport>(t, ["why", first, "lose_blocks"]);
    assert.equal(lost.paths[0]?.root_kind, "ROOT_KIND_UNREACHED_MALLOC");

    const { paths } = await ternJson<WhyReport>(t, ["why", first, "malloc", "-n", "1000"]);
    const bystanders = paths.filter((path) => path.root === "shop::bystander");
    assert.ok(bystanders.every((path) => (path.steps.at(-1)?.count ?? 0) < 10));
    const local = paths.filter((path) => /^in (shop::)?run\b/.test(path.steps[0]?.edge ?? ""));
    assert.match(local[0]?.steps[0]?.site ?? "", site("add_sessions"));
    assert.equal(local[0]?.steps[0]?.may_be_stale, false);
    if (debug) {
      const members = local.slice(0, 3).map((path) => path.steps[0]?.edge.split(", local ")[1]);
      assert.deepEqual(members.sort(), ["service.index", "service.log", "service.sessions"]);
      assert.ok(paths.some((path) => path.steps.at(-1)?.edge === ".pixels"));
    }
    if (debug && !preloaded) {
      assert.match(await tern(t, ["why", first, "shop::Ticket"]).output(), /local service\.orders/);
    }

    const files = [first];
    for (const round of [1, 2]) {
      program.type("\n");
      await program.line(round);
      await asleep(program);
      files.push(await save(`round${round}`));
    }
    const { types: grown } = await ternJson<HeapDiff>(t, ["diff", first, files[2] ?? ""]);
    assert.match(grown[0]?.name ?? "", site("add_sessions"));
    const doctor = tern(t, ["doctor", ...files]);
    assert.equal(await doctor.ended, 3, doctor.errors);
    assert.match(doctor.printed, debug ? /service\.sessions, a local of run/ : /Memory from shop::add_sessions keeps/);
    assert.doesNotMatch(doctor.printed, /bystander|A word in/);
  });
}

test("a killed program's recording names its sites", async (t) => {
  const { program, directory } = launch(t, [built("TEST_SITES_PLAIN")], true);
  await program.line(0);
  const largest = async () => (await ternJson<Postmortem>(t, ["postmortem", directory])).sites[0]?.site ?? "";
  await until(async () => (await largest()).startsWith("shop::load_images"));
  await program.kill("SIGKILL");
  assert.match(await largest(), /^shop::load_images \(site_subject.cc:\d+\)$/);
});

test("Python's leak is named and traced to a root", needs("python3"), async (t) => {
  const python = execFileSync("python3", ["-c", "import sys; print(sys.executable)"]).toString().trim();
  const script =
    "import sys\nkept = []\nprint(flush=True)\nfor _ in sys.stdin:\n kept += [bytearray(4000) for _ in range(10000)]; print(flush=True)";
  const { program, save } = launch(t, [python, "-c", script], true);
  await program.line(0);
  const before = await save("before");
  program.type("\n");
  await program.line(1);
  const { types } = await ternJson<HeapDiff>(t, ["diff", before, await save("after")]);
  assert.match(types[0]?.name ?? "", /^malloc block from .*ByteArray/i);
  assert.ok((types[0]?.bytes_growth ?? 0) > 35e6);
  assert.notEqual(types[0]?.holder?.root_kind, "ROOT_KIND_UNREACHED_MALLOC");
});

test("Redis's values are blamed on neither zmalloc nor a lost block", needs(REDIS), async (t) => {
  const socket = `${temporaryDirectory(t)}/redis.sock`;
  const options = ["--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes"];
  const { target } = launch(t, [redisServer(t), ...options], true);
  await until(() => existsSync(socket));
  await start(t, "redis-cli", ["-s", socket, "debug", "populate", "30000", "key", "1000"]).output();
  const { type, paths } = await ternJson<WhyReport>(t, ["why", target, "malloc"]);
  assert.match(type?.site ?? "", /sds|StringObject/);
  assert.equal(paths[0]?.root, "server");
  assert.ok((paths[0].steps.at(-1)?.bytes ?? 0) > 25e6);
});

test("a pprof file has demangled names and build ids, and a failed one leaves nothing", async (t) => {
  const { program, target } = launch(t, [built("TEST_SITES")], false);
  await program.line(0);
  const directory = temporaryDirectory(t);
  const file = `${directory}/heap.pb.gz`;
  assert.match(
    await tern(t, ["profile", target, "heap", "--top", "-n", "1", "-o", file]).output(),
    /load_images.*\nand \d+ more/,
  );
  const profile = gunzipSync(readFileSync(file)).toString("latin1");
  const id = /Build ID: (\w+)/.exec(execFileSync("readelf", ["-n", built("TEST_SITES")]).toString())?.[1];
  assert.ok(id && profile.includes(id) && profile.includes("shop::load_images"));

  writeFileSync(file, "earlier");
  for (const name of [file, `${directory}/new`]) {
    const limited = start(t, "sh", [
      "-c",
      'ulimit -f 1; exec "$@"',
      "sh",
      built("TEST_TERN"),
      "profile",
      target,
      "heap",
      "-o",
      name,
    ]);
    assert.equal(await limited.ended, 1);
    assert.match(limited.errors, /cannot write .*too large/i);
  }
  assert.deepEqual(readdirSync(directory), ["heap.pb.gz"]);
  assert.equal(readFileSync(file, "utf8"), "earlier");
  await fails(t, ["profile", target, "trace", "--top"], {}, /--top cannot go with a trace/);
});
