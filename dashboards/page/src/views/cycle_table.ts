import type { Mark } from "tern/v1/dashboard";
import type { Cycle, Trigger } from "tern/v1/runtime";

import { chosenZoom } from "../choices";
import { h, setText } from "../dom";
import { bytes, clock, count, duration, preciseClock } from "../format";
import { card, type Column, headings, tableRow } from "../parts";
import { pauseOf, type Period, type State, type View } from "../store";

const ROWS = 50;

const TRIGGERS: Record<Trigger, string> = {
  TRIGGER_UNSPECIFIED: "unknown",
  TRIGGER_HEAP: "heap",
  TRIGGER_MEMORY_LIMIT: "memory limit",
  TRIGGER_MALLOC_GROWTH: "malloc growth",
  TRIGGER_FOLLOW_UP: "follow-up",
  TRIGGER_PERIODIC: "periodic",
  TRIGGER_FORCED: "forced",
  TRIGGER_OUT_OF_MEMORY: "out of memory",
};

export function triggerOf(cycle: Cycle): string {
  return TRIGGERS[cycle.trigger] + (cycle.minor ? ", minor" : "");
}

export const NUMBER: Column<Cycle> = {
  title: "Cycle",
  help: "Counted from the start of the process",
  cell: (c) => count(c.number),
  className: "words",
};

export const TIMES: Column<Cycle>[] = [
  {
    title: "Started",
    help: "In your time zone",
    cell: (c) => preciseClock(c.start_unix_ns),
    className: "words secondary",
  },
  {
    title: "Trigger",
    help: "Why it started. A minor cycle traces only new objects",
    cell: triggerOf,
    className: "words",
  },
  { title: "Pause", help: "The longest that any one thread stood still", cell: (c) => duration(pauseOf(c)) },
  { title: "Mark", help: "Wall time of concurrent marking", cell: (c) => duration(c.mark_ns), className: "secondary" },
  {
    title: "Assist CPU",
    help: "Marking that allocating threads had to do",
    cell: (c) => duration(c.assist_cpu_ns),
    className: "detail",
  },
];

export const SIZES: Column<Cycle>[] = [
  { title: "Heap at start", help: "When marking began", cell: (c) => bytes(c.heap_start_bytes), className: "detail" },
  { title: "Heap at end", help: "When marking ended", cell: (c) => bytes(c.heap_end_bytes), className: "secondary" },
  { title: "Goal", help: "Where this cycle was to end", cell: (c) => bytes(c.heap_goal_bytes), className: "secondary" },
  { title: "Live", help: "What was marked", cell: (c) => bytes(c.heap_marked_bytes) },
];

function noticeRow(className: string, text: string): HTMLElement {
  return h("tr", { className }, h("td", { colSpan: 20 }, text));
}

function describe({ restart, gap, setting, unix_ns }: Mark): string {
  if (setting) return `Changed to ${setting} at ${clock(unix_ns)}`;
  if (!gap) return `Restarted at ${clock(unix_ns)} as pid ${restart?.pid ?? "unknown"}`;
  return `Gap: cycles ${count(gap.first_cycle)} to ${count(gap.last_cycle)} were overwritten before they were read`;
}

/** The latest cycles, newest first, with restarts, gaps and new settings between them. */
export class CycleTable implements View {
  private readonly body = h("tbody");
  private readonly note = h("span", { className: "note" });
  private shown: Period | undefined;
  /** Rows are reused, which keeps a selection and spares the browser most of the layout. */
  private readonly rows = new WeakMap<Cycle | Mark, HTMLElement>();
  readonly element: HTMLElement;

  constructor(private readonly columns: readonly Column<Cycle>[]) {
    const scroller = h("div", { className: "scroller", tabIndex: 0 }, h("table", {}, headings(columns), this.body));
    this.element = card("Cycles", this.note, scroller);
    this.element.classList.add("cycles");
  }

  render(state: State): void {
    if (state.period === this.shown) return;
    this.shown = state.period;
    // Marks from before this page opened are only in the period.
    const history = chosenZoom() ? state.period : { ...state.history, marks: state.period.marks };
    const lost = history.marks.reduce((sum, { gap }) => sum + (gap ? gap.last_cycle - gap.first_cycle + 1 : 0), 0);
    setText(this.note, lost > 0 ? `${count(lost)} cycles were overwritten unread` : "newest first");
    // Marks come first and the sort is stable: a gap has the time of the cycle after it.
    const wanted = [...history.marks, ...history.cycles.slice(-ROWS)]
      .sort((a, b) => timeOf(a) - timeOf(b))
      .slice(-ROWS)
      .map((entry) => this.rowOf(entry));
    if (wanted.length === 0) {
      const text =
        state.history.cycles.length > 0
          ? "No cycle of this time is kept one by one. The charts still count them."
          : "No cycle yet. One starts when the heap nears its goal, or on tern::collect().";
      wanted.push(noticeRow("empty", text));
    }
    for (const row of [...this.body.rows]) {
      if (!wanted.includes(row)) row.remove();
    }
    let below: HTMLElement | null = null;
    for (const row of wanted) {
      if (!row.parentNode) this.body.insertBefore(row, below);
      below = row;
    }
  }

  private rowOf(entry: Cycle | Mark): HTMLElement {
    const row =
      this.rows.get(entry) ?? ("number" in entry ? tableRow(this.columns, entry) : noticeRow("mark", describe(entry)));
    this.rows.set(entry, row);
    return row;
  }
}

function timeOf(entry: Cycle | Mark): number {
  return "number" in entry ? entry.start_unix_ns : entry.unix_ns;
}
