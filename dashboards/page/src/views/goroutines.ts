import type { LatencyResponse } from "tern/v1/agent";
import type { GoroutineReport, GoroutineReport_Group as Group, SourceLine } from "tern/v1/snapshot";

import { ask } from "../api";
import { h } from "../dom";
import { bytes, change, count, duration, plural, span } from "../format";
import { card, notes, notice, OnDemand, Panel, table } from "../parts";
import { isFile, type State, type View } from "../store";
import { goroutineChart } from "./charts";
import { ExamineButton } from "./examine";

function place({ file, line }: SourceLine): string {
  return file ? `${file.split("/").at(-1) ?? ""}:${line}` : "";
}

function frameItem(frame: SourceLine): HTMLElement {
  return h(
    "li",
    {},
    h("code", {}, frame.function),
    " ",
    h("span", { className: "note", title: frame.file }, place(frame)),
  );
}

/** The groups whose stack is on show. They stay open when a new snapshot replaces the table. */
const opened = new Set<string>();

function describe({ spawn_site: site, name, status, stack, leaked }: Group): HTMLElement {
  const key = JSON.stringify([site, name, status, stack]);
  const tags = [
    ...(name ? [h("span", { className: "tag" }, name)] : []),
    ...(leaked > 0 ? [h("span", { className: "tag critical" }, `${count(leaked)} leaked`)] : []),
  ];
  return h(
    "details",
    { open: opened.has(key) },
    h(
      "summary",
      { onclick: () => void (opened.delete(key) || opened.add(key)) },
      h("code", {}, site?.function ?? "unknown"),
      " ",
      h("span", { className: "note" }, site ? place(site) : ""),
      ...tags,
    ),
    stack.length > 0
      ? h("ol", { className: "stack" }, ...stack.map(frameItem))
      : h("p", { className: "remark" }, "It was running, or had not started."),
  );
}

function groupsOf(report: GoroutineReport): HTMLElement[] {
  if (report.groups.length === 0) return [notice("The service has no goroutine.")];
  const leaks = report.leaked > 0 ? `${count(report.leaked)} seem to have leaked` : "none is known to have leaked";
  return [
    h("p", { className: "lead" }, `${plural(report.count, "goroutine")}; ${leaks}.`),
    table<Group>(
      [
        { title: "Started by", help: "Open one for its stack", cell: describe, className: "wide" },
        { title: "State", cell: (group) => group.status, className: "words secondary" },
        { title: "Count", cell: (group) => count(group.count) },
        {
          title: report.interval_ns > 0 ? `In ${span(report.interval_ns)}` : "Growth",
          help: "Growth since the first snapshot",
          cell: (group) => change(group.growth, count),
        },
        { title: "Longest wait", cell: (group) => span(group.longest_wait_ns), className: "detail" },
        { title: "Stacks", cell: (group) => bytes(group.stack_bytes), className: "detail" },
        {
          title: "Retained",
          help: "Heap that only these goroutines hold",
          cell: (group) => bytes(group.retained_bytes),
          className: "secondary",
        },
      ],
      report.groups,
    ),
    ...notes(report.notes),
  ];
}

function latencyOf({ waits, median_ns, p90_ns, p99_ns, longest_ns }: LatencyResponse): HTMLElement[] {
  if (waits === 0) return [notice("No goroutine woke during that second.")];
  const rows = Object.entries({
    Median: median_ns,
    "90th percentile": p90_ns,
    "99th percentile": p99_ns,
    Longest: longest_ns,
  });
  return [
    h(
      "dl",
      { className: "fields" },
      ...rows.map(([name, time]) => h("div", {}, h("dt", {}, name), h("dd", {}, duration(time)))),
    ),
    ...notes([`Of ${plural(waits, "wait")} for a processor, in one second.`]),
  ];
}

export class Goroutines implements View {
  private readonly chart = goroutineChart();
  private readonly examine = new ExamineButton();
  private readonly groups = new Panel();
  private readonly latency = new OnDemand(
    {
      title: "Scheduling latency",
      action: "Measure",
      hint: "How long goroutines that are ready wait for a processor. It traces the scheduler for a second.",
      waiting: "Tracing for a second…",
    },
    async (options) => latencyOf(await ask("latency", {}, options)),
  );

  readonly element = h(
    "div",
    { className: "stacked" },
    h("div", { className: "split" }, this.chart.element, this.latency.element),
    card("Groups", this.examine.element, this.groups.element),
  );

  render(state: State): void {
    const [snapshot, saved] = [state.health?.snapshots.at(-1), isFile(state.health)];
    this.chart.render(state);
    this.examine.render(state);
    this.latency.render(saved);
    if (snapshot)
      this.groups.load(snapshot, undefined, async (options) =>
        groupsOf(await ask("goroutines", { snapshot }, options)),
      );
    else
      this.groups.show(saved, () => [
        notice(
          saved
            ? "A recording has no stacks."
            : "Examine the heap to group the goroutines, with their stacks and growth, and to find those that nothing is left to wake.",
        ),
      ]);
  }
}
