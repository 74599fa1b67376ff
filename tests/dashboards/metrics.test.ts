// /metrics, service discovery, the Grafana dashboard and the alert rules, against a real Prometheus.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { test } from "node:test";

import type { Serving } from "tern/v1/dashboard";

import {
  at,
  built,
  fails,
  needs,
  OVER_TCP,
  Relay,
  serve,
  Service,
  start,
  temporaryDirectory,
  tern,
  until,
  WITH_TOKEN,
} from "../helpers/harness";

const RULES = `${built("TEST_SOURCE")}/dashboards/prometheus/alerts.yml`;

interface Dashboard {
  panels: { targets?: { expr: string }[] }[];
  templating: { list: { definition?: string }[] };
}

async function freeAddress(): Promise<string> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

test("/metrics is fresh, has client_golang's names, and fails while its target is down", async (t) => {
  const [first, second] = await Promise.all([
    Service.start(t, { GOGC: "off", GOMEMLIMIT: "100MiB" }, 'a"b\\c\nd'),
    Service.start(t, OVER_TCP),
  ]);
  const { url } = await serve(t, [first.pid, second.address], WITH_TOKEN);
  await first.ask("park 5");
  await first.ask("collect 3");
  const text = await (await fetch(at(url, "/metrics"))).text();
  for (const line of [
    "go_goroutines 5",
    "go_gc_duration_seconds_count 3",
    "# TYPE go_gc_duration_seconds summary",
    "# TYPE go_memstats_alloc_bytes_total counter",
    "go_gc_gogc_percent 18446744073709551615",
  ]) {
    assert.ok(text.split("\n").includes(line), line);
  }
  assert.ok(text.includes(String.raw`tern_info{program="a\"b\\c\\x0ad",`));

  await first.ask("plant");
  await first.ask("collect 1");
  const later = await (await fetch(at(url, "/metrics"))).text();
  const value = (name: string) => Number(new RegExp(`^go_memstats_${name} (.*)`, "m").exec(later)?.[1]);
  assert.ok(Math.abs(value("frees_total") - 2 ** 23) < 100 && value("heap_objects") < 100, later);

  const other = at(url, `/t/${second.address}/metrics`);
  assert.match(await (await fetch(other)).text(), /^go_gc_duration_seconds_count 0$/m);
  await second.stop();
  assert.equal((await fetch(other)).status, 503);
  assert.equal((await fetch(at(url, "/t/nobody/metrics"))).status, 404);
});

test("scrapes open no connection to a service that is being watched", async (t) => {
  const service = await Service.start(t, OVER_TCP);
  const relay = await Relay.start(t, service.address);
  const { url } = await serve(t, [relay.address], WITH_TOKEN);
  await until(async () => (await (await fetch(at(url, "/api/history"))).text()).includes("resident_bytes"));
  const before = relay.connections;
  for (let scrape = 0; scrape < 10; scrape++) assert.equal((await fetch(at(url, "/metrics"))).status, 200);
  // The server's first survey may have set out a moment before the watch was known to work.
  assert.ok(relay.connections <= before + 1);
  relay.cut();
  assert.equal((await fetch(at(url, "/metrics"))).status, 503);
  relay.mend();
  await until(async () => (await fetch(at(url, "/metrics"))).ok);
});

test("each target has a name that fits in a URL", async (t) => {
  const { pid, address } = await Service.start(t);
  const anyPort = ["--listen", "127.0.0.1:0"];
  const socket = `unix:${temporaryDirectory(t)}/a=b c.sock`;
  const { target_paths } = JSON.parse(
    await tern(t, ["serve", pid, `cache=${address}`, socket, "--json", ...anyPort]).line(0),
  ) as Serving;
  assert.match(target_paths.join(), new RegExp(`^/t/${pid},/t/cache,/t/tmp-tern-test-\\w+-a-b-c.sock$`));
  await fails(t, ["serve", `a=${pid}`, `a=${address}`, ...anyPort], {}, /two targets are named a/);
  await fails(t, ["serve", `..=${pid}`, ...anyPort], {}, /cannot be a target's name/);
});

test("the rules name only kinds and states that the server has", async (t) => {
  const { url } = await serve(t, [(await Service.start(t)).pid]);
  const text = await (await fetch(at(url, "/metrics"))).text();
  const matchers = [...readFileSync(RULES, "utf8").matchAll(/\b(kind|state)(?:=~|!~|!=|=)"([^"]+)"/g)];
  assert.ok(matchers.length >= 6);
  for (const [, label = "", pattern = ""] of matchers) {
    for (const one of pattern.includes("(") ? [pattern] : pattern.split("|")) {
      assert.match(text, new RegExp(`^tern_\\w+\\{${label}="${one}"\\} `, "m"));
    }
  }
  assert.equal(text.match(/^tern_verdict\{.*\} 1$/gm)?.length, 1);
});

test("promtool accepts the rules, and each fires when it should", needs("promtool"), async (t) => {
  assert.match(await start(t, "promtool", ["check", "rules", RULES]).output(), /SUCCESS/);
  const cases = `${built("TEST_SOURCE")}/tests/dashboards/alerts_test.yml`;
  assert.match(await start(t, "promtool", ["test", "rules", cases]).output(), /SUCCESS/);
});

test(
  "Prometheus discovers the targets, and every query of the dashboard returns data",
  needs("prometheus"),
  async (t) => {
    const limited = { GOMEMLIMIT: "1GiB" };
    const [one, two] = await Promise.all([Service.start(t, limited), Service.start(t, { ...OVER_TCP, ...limited })]);
    await Promise.all([one.ask("churn"), two.ask("churn")]);
    const { url } = await serve(t, [`one=${one.pid}`, two.address], { ...WITH_TOKEN, TERN_READ_TOKEN: "reader" });
    const directory = temporaryDirectory(t);
    const authorization = { type: "Bearer", credentials: "reader" };
    const job = {
      job_name: "tern",
      authorization,
      http_sd_configs: [{ url: `${url.origin}/api/targets`, authorization }],
    };
    const config = { global: { scrape_interval: "500ms" }, rule_files: [RULES], scrape_configs: [job] };
    writeFileSync(`${directory}/config.yml`, JSON.stringify(config));
    const address = await freeAddress();
    const options = [`--config.file=${directory}/config.yml`, `--storage.tsdb.path=${directory}/data`];
    const prometheus = start(t, "prometheus", [...options, `--web.listen-address=${address}`]);
    await until(
      () => prometheus.errors.includes("ready to receive"),
      () => prometheus.errors,
    );

    const hasBoth = async (query: string) => {
      const reply = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query }).toString()}`);
      assert.equal(reply.status, 200, query);
      const { data } = (await reply.json()) as {
        data: { result: { metric: { instance: string }; value: string[] }[] };
      };
      const instances = data.result.filter(({ value }) => value[1] !== "NaN").map(({ metric }) => metric.instance);
      return instances.includes("one") && instances.includes(two.address);
    };
    const dashboard = JSON.parse(
      readFileSync(`${built("TEST_SOURCE")}/dashboards/grafana/tern.json`, "utf8"),
    ) as Dashboard;
    const queries = [
      ...dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr)),
      ...dashboard.templating.list.flatMap(
        ({ definition }) => /^label_values\((.*), \w+\)$/.exec(definition ?? "")?.[1] ?? [],
      ),
      // Every metric that a rule mentions exists.
      ...(readFileSync(RULES, "utf8").match(/\b(go|tern|process)_[a-z_]+/g) ?? []),
    ];
    assert.ok(queries.length > 30);
    for (const query of queries) {
      const filled = query
        .replaceAll("$__rate_interval", "1m")
        .replaceAll("$job", "tern")
        .replaceAll("$instance", ".*");
      await until(
        () => hasBoth(filled),
        () => filled,
      );
    }
    await prometheus.kill("SIGKILL");
  },
);
