// Files that released versions wrote.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";

import type { Diagnosis, Postmortem } from "tern/v1/analysis";
import type { Feed } from "tern/v1/dashboard";
import type { GoroutineReport, HeapReport } from "tern/v1/snapshot";

import { at, built, fails, serve, temporaryDirectory, tern, ternJson } from "../helpers/harness";

const FIXTURES = `${built("TEST_SOURCE")}/tests/fixtures`;
const SNAPSHOT = `${FIXTURES}/v1.snapshot`;
const RECORDING = gunzipSync(readFileSync(`${FIXTURES}/v1.ternrec.gz`));

test("a snapshot of version 1 opens whole", async (t) => {
  const { process, objects, bytes, garbage_bytes, types } = await ternJson<HeapReport>(t, ["heap", SNAPSHOT]);
  assert.deepEqual([process?.name, objects, bytes, garbage_bytes], ["leaks", 3093, 40_368_032, 61_456]);
  assert.equal(types.find(({ name }) => name === "Event")?.site, "audit (leaks.cc:49)");
  assert.match(await tern(t, ["why", SNAPSHOT, "Event"]).output(), /global audit_log\n.*\n +\.newest .* Event x232/);

  const { count, leaked, groups } = await ternJson<GoroutineReport>(t, ["goroutines", SNAPSHOT]);
  assert.deepEqual([count, leaked, groups[0]?.name, groups[0]?.stack[0]?.line], [30, 28, "query", 70]);

  const { findings } = JSON.parse(await tern(t, ["doctor", SNAPSHOT, "--json"]).line(0)) as Diagnosis;
  assert.equal(
    findings.map(({ kind }) => kind).join(" "),
    "OVERSIZED_POOL_ITEMS SLICE_PINS_ARRAY UNREACHABLE_MALLOC STD_CONTAINER_CYCLE LEAKED_GOROUTINES",
  );
  assert.match(findings[3]?.next_step ?? "", /^Give Peer.neighbours a tern::Allocator, or /);
});

test("a snapshot of version 2 opens whole", async (t) => {
  const file = `${FIXTURES}/v2.snapshot`;
  const { objects, bytes, garbage_bytes, types } = await ternJson<HeapReport>(t, ["heap", file]);
  assert.deepEqual([objects, bytes, garbage_bytes], [7148, 47_072_064, 73_400]);
  assert.ok(types.some(({ name }) => name === "malloc block from copy_request (leaks.cc:97)"));

  const { count, leaked } = await ternJson<GoroutineReport>(t, ["goroutines", file]);
  assert.deepEqual([count, leaked], [56, 55]);

  const { findings } = JSON.parse(await tern(t, ["doctor", file, "--json"]).line(0)) as Diagnosis;
  assert.equal(findings.length, 5);
  assert.equal(findings[3]?.evidence[0], "146 cycles that no root reaches");
});

test("a recording of version 1 opens whole", async (t) => {
  const file = `${temporaryDirectory(t)}/v1.ternrec`;
  writeFileSync(file, RECORDING);
  const { process, cause, samples, types, sites, notes } = await ternJson<Postmortem>(t, ["postmortem", file]);
  assert.deepEqual([process?.name, cause], ["leaks", "KILLED_OR_CRASHED"]);
  assert.equal(samples.map(({ goroutines }) => goroutines).join(" "), "1 52 57 62 67 72");
  assert.equal(samples[5]?.ledger?.malloc_bytes, 20_514_464);
  assert.equal(types.map(({ name }) => name).join(), "array of data,malloc,Session,Event");
  assert.match(sites[0]?.site ?? "", /^leaks\+0x13a09c /);
  assert.doesNotMatch(notes.join(), /damaged/);

  const { url } = await serve(t, [file]);
  const reader = (await fetch(at(url, "/api/events"))).body?.getReader() ?? assert.fail();
  let event = "";
  while (!event.includes("\n")) event += Buffer.from((await reader.read()).value ?? assert.fail()).toString();
  await reader.cancel();
  assert.equal((JSON.parse(event.slice("data: ".length, event.indexOf("\n"))) as Feed).cycles.length, 15);
});

test("a file of a later version is refused", async (t) => {
  const file = `${temporaryDirectory(t)}/later`;
  for (const bytes of [readFileSync(SNAPSHOT), Buffer.from(RECORDING)]) {
    bytes.writeUInt32LE(3, 8);
    writeFileSync(file, bytes);
    await fails(t, ["rss", file], {}, /later: it has version 3 of the format, .* reads version [12]; use a newer tern/);
  }
});
