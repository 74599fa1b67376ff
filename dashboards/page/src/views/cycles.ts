import type { Mark } from "tern/v1/dashboard";
import type { Cycle, Trigger } from "tern/v1/runtime";

import { h, setText } from "../dom";
import { bytes, clock, count, duration, preciseClock } from "../format";
import type { History, State, View } from "../store";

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

interface Column {
  title: string;
  help: string;
  text: (cycle: Cycle) => string;
  /** "words" aligns left; a narrow screen drops "detail" and then "secondary". */
  className?: string;
}

const COLUMNS: Column[] = [
  { title: "Cycle", help: "Counted from the start of the process", text: (c) => count(c.number), className: "words" },
  {
    title: "Started",
    help: "In your time zone",
    text: (c) => preciseClock(c.start_unix_ns),
    className: "words secondary",
  },
  {
    title: "Trigger",
    help: "Why it started. A minor cycle traces only new objects",
    text: (c) => TRIGGERS[c.trigger] + (c.minor ? ", minor" : ""),
    className: "words",
  },
  {
    title: "Pause",
    help: "The longest that any one thread stood still",
    text: (c) => duration(Math.max(c.start_pause_ns, c.end_pause_ns)),
  },
  { title: "Mark", help: "Wall time of concurrent marking", text: (c) => duration(c.mark_ns), className: "secondary" },
  {
    title: "Assist CPU",
    help: "Marking that allocating threads had to do",
    text: (c) => duration(c.assist_cpu_ns),
    className: "detail",
  },
  {
    title: "Worker CPU",
    help: "Background and idle marking",
    text: (c) => duration(c.background_cpu_ns + c.idle_cpu_ns),
    className: "detail",
  },
  { title: "Heap at start", help: "When marking began", text: (c) => bytes(c.heap_start_bytes), className: "detail" },
  { title: "Heap at end", help: "When marking ended", text: (c) => bytes(c.heap_end_bytes), className: "secondary" },
  { title: "Live", help: "What was marked", text: (c) => bytes(c.heap_marked_bytes) },
  { title: "Goal", help: "Where this cycle was to end", text: (c) => bytes(c.heap_goal_bytes), className: "secondary" },
];

function cycleRow(cycle: Cycle): HTMLElement {
  const cells = COLUMNS.map(({ text, className = "" }) => h("td", { className }, text(cycle)));
  return h("tr", { className: "cycle" }, ...cells);
}

function noticeRow(className: string, text: string): HTMLElement {
  return h("tr", { className }, h("td", { colSpan: COLUMNS.length }, text));
}

function describe({ restart, gap, unix_ns }: Mark): string {
  if (!gap) return `Restarted at ${clock(unix_ns)} as pid ${restart?.pid ?? "unknown"}`;
  return `Gap: cycles ${count(gap.first_cycle)} to ${count(gap.last_cycle)} were overwritten before they were read`;
}

/** The latest cycles, newest first, with restarts and gaps between them. */
export class CycleTable implements View {
  private readonly body = h("tbody");
  private readonly note = h("span", { className: "note" });
  private shown: History | undefined;
  /** Rows are reused, which keeps a selection and spares the browser most of the layout. */
  private readonly rows = new WeakMap<Cycle | Mark, HTMLElement>();
  private readonly headings = COLUMNS.map(({ title, help, className = "" }) =>
    h("th", { className, title: help, scope: "col" }, title),
  );

  readonly element = h(
    "section",
    { className: "card cycles", ariaLabel: "Cycles" },
    h("header", {}, h("h2", {}, "Cycles"), this.note),
    h("table", {}, h("thead", {}, h("tr", {}, ...this.headings)), this.body),
  );

  render({ history }: State): void {
    if (history === this.shown) return;
    this.shown = history;
    const lost = history.marks.reduce((sum, { gap }) => sum + (gap ? gap.last_cycle - gap.first_cycle + 1 : 0), 0);
    setText(this.note, lost > 0 ? `${count(lost)} cycles were overwritten unread` : "newest first");
    // Marks come first and the sort is stable: a gap has the time of the cycle after it.
    const wanted = [...history.marks, ...history.cycles.slice(-ROWS)]
      .sort((a, b) => timeOf(a) - timeOf(b))
      .slice(-ROWS)
      .map((entry) => this.rowOf(entry));
    if (wanted.length === 0) {
      wanted.push(noticeRow("empty", "No cycle yet. One starts when the heap nears its goal, or on tern::collect()."));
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
    const row = this.rows.get(entry) ?? ("number" in entry ? cycleRow(entry) : noticeRow("mark", describe(entry)));
    this.rows.set(entry, row);
    return row;
  }
}

function timeOf(entry: Cycle | Mark): number {
  return "number" in entry ? entry.start_unix_ns : entry.unix_ns;
}
