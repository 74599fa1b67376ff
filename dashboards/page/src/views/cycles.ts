import type { Cycle } from "tern/v1/runtime";

import { requestRender } from "../api";
import { h } from "../dom";
import { bytes, count, duration, percent } from "../format";
import { button, card, type Column, notice, Panel } from "../parts";
import type { State, View } from "../store";
import { cycleRateChart, pauseMap } from "./charts";
import { CycleTable, NUMBER, SIZES, TIMES, triggerOf } from "./cycle_table";

const CAUSES: Record<Cycle["trigger"], string> = {
  TRIGGER_UNSPECIFIED: "This version of Tern does not know the cause.",
  TRIGGER_HEAP: "The heap neared the goal that GOGC sets.",
  TRIGGER_MEMORY_LIMIT: "The heap neared the goal that the memory limit sets.",
  TRIGGER_MALLOC_GROWTH: "Unmanaged memory grew, and destructors may free some.",
  TRIGGER_FOLLOW_UP: "The last cycle's destructors freed blocks that held Ptrs.",
  TRIGGER_PERIODIC: "Two minutes passed without a full cycle.",
  TRIGGER_FORCED: "The program or an operator asked for it.",
  TRIGGER_OUT_OF_MEMORY: "An allocation failed.",
};

function fieldsOf(c: Cycle): [name: string, value: string, meaning: string][] {
  return [
    ["Trigger", triggerOf(c), CAUSES[c.trigger] + (c.minor ? " It traced only new objects." : "")],
    ["Start pause", duration(c.start_pause_ns), "The longest that one thread stood still while its stack was scanned."],
    ["Mark", duration(c.mark_ns), "Wall time of marking, while the program ran."],
    ["End pause", duration(c.end_pause_ns), "The longest that one thread stood still as marking ended."],
    ["Assist CPU", duration(c.assist_cpu_ns), "Marking by goroutines that allocated. It delays them."],
    [
      "Background CPU",
      duration(c.background_cpu_ns),
      "Marking by the collector's threads, at a quarter of GOMAXPROCS.",
    ],
    ["Idle CPU", duration(c.idle_cpu_ns), "Marking on processors that had nothing else to run."],
    ["Heap at start", bytes(c.heap_start_bytes), "Managed objects when marking began."],
    ["Heap at end", bytes(c.heap_end_bytes), "Managed objects when it ended. It should be near the goal."],
    ["Goal", bytes(c.heap_goal_bytes), "Where this cycle was to end, by GOGC or the memory limit."],
    ["Live", bytes(c.heap_marked_bytes), "What was kept. The next goal grows from this."],
    ["Stacks", bytes(c.stack_bytes), "Stack that was scanned for pointers."],
    ["Globals", bytes(c.global_bytes), "Unmanaged memory that was scanned for Ptrs."],
    ["GC CPU", percent(c.gc_cpu_fraction), `Of ${count(c.procs)} processors, since the process started.`],
  ];
}

/** A bar whose parts are in proportion, each with its name. */
function shares(parts: [name: string, time: number, color: string][]): HTMLElement {
  const label = parts.map(([name, time]) => `${name} ${duration(time)}`).join(", ");
  const pieces = parts
    .filter(([, time]) => time > 0)
    .map(([, time, color]) => {
      const piece = h("i");
      piece.style.flexGrow = String(time);
      piece.style.background = `var(${color})`;
      return piece;
    });
  return h("span", { className: "shares", role: "img", title: label, ariaLabel: label }, ...pieces);
}

const PHASES: Column<Cycle>[] = [
  {
    title: "Phases",
    help: "Wall time: the pauses in red, and marking in blue",
    cell: (c) =>
      shares([
        ["start pause", c.start_pause_ns, "--danger"],
        ["mark", c.mark_ns, "--blue"],
        ["end pause", c.end_pause_ns, "--danger"],
      ]),
    className: "words detail",
  },
  {
    title: "Who marked",
    help: "CPU time: background in violet, assists in orange, idle in grey",
    cell: (c) =>
      shares([
        ["background", c.background_cpu_ns, "--violet"],
        ["assists", c.assist_cpu_ns, "--orange"],
        ["idle", c.idle_cpu_ns, "--grey"],
      ]),
    className: "words detail",
  },
];

export class Cycles implements View {
  private chosen: Cycle | undefined;
  private readonly detail = new Panel();
  private readonly chooser: Column<Cycle> = {
    ...NUMBER,
    cell: (cycle) =>
      button(
        count(cycle.number),
        () => {
          this.choose(cycle);
        },
        "link",
      ),
  };
  private readonly parts: View[] = [
    pauseMap(),
    cycleRateChart(),
    new CycleTable([this.chooser, ...TIMES, ...PHASES, ...SIZES.slice(-1)]),
  ];
  readonly element = h("div", { className: "split" }, ...this.parts.map((part) => part.element), this.detail.element);

  render(state: State): void {
    for (const part of this.parts) part.render(state);
    const cycle = this.chosen ?? state.history.cycles.at(-1);
    this.detail.show([cycle?.start_unix_ns, cycle === this.chosen], () => {
      if (!cycle) return [card("Cycle", "", notice("The latest cycle is explained here, field by field."))];
      const rows = fieldsOf(cycle).map(([name, value, meaning]) =>
        h("div", {}, h("dt", {}, name), h("dd", {}, value), h("dd", { className: "note" }, meaning)),
      );
      const aside = this.chosen
        ? button(
            "Follow the latest",
            () => {
              this.choose(undefined);
            },
            "link",
          )
        : "the latest; click a number to keep one";
      return [card(`Cycle ${count(cycle.number)}`, aside, h("dl", { className: "fields" }, ...rows))];
    });
  }

  private choose(cycle: Cycle | undefined): void {
    this.chosen = cycle;
    requestRender();
  }
}
