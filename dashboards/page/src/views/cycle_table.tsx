import { useRef } from "preact/hooks";
import type { Mark } from "tern/v1/dashboard";
import type { Cycle, Trigger } from "tern/v1/runtime";

import { chosenEnd, chosenRange, chosenRows, chosenZoom, parameter } from "../choices";
import { bytes, count, duration, MILLISECOND, moment, plural, preciseMoment } from "../format";
import { Card, Cut } from "../parts";
import { pauseOf, type State } from "../store";
import { Cells, type Column, Headings, useHands } from "../table";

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
    cell: (c) => preciseMoment(c.start_unix_ns),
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

/** Names a cycle in the URL. Numbers repeat from run to run, so it has the time too. */
export function idOf(cycle: Cycle): string {
  return `${cycle.number}-${Math.floor(cycle.start_unix_ns / MILLISECOND)}`;
}

/** Those of the time on show, or the latest if that is the present: an idle service's may be older than the range. */
export function listedCycles({ period, history }: State): readonly Cycle[] {
  if (chosenZoom()) return period.cycles;
  return history.cycles.filter((cycle) => cycle.start_unix_ns <= period.to);
}

function describe({ restart, gap, setting, ending, unix_ns }: Mark): string {
  if (setting) return `Changed to ${setting} at ${moment(unix_ns)}`;
  if (ending) return `Ended at ${moment(unix_ns)}: ${ending}`;
  if (!gap) return `Restarted at ${moment(unix_ns)} as pid ${restart?.pid ?? "unknown"}`;
  return `Gap: cycles ${count(gap.first_cycle)} to ${count(gap.last_cycle)} were overwritten before they were read`;
}

function timeOf(entry: Cycle | Mark): number {
  return "number" in entry ? entry.start_unix_ns : entry.unix_ns;
}

function noteOf({ marks, omittedMarks }: State["period"]): string {
  const lost = marks.reduce((sum, { gap }) => sum + (gap ? gap.last_cycle - gap.first_cycle + 1 : 0), 0);
  if (lost > 0) return `${count(lost)} cycles were overwritten unread`;
  return omittedMarks > 0 ? `${plural(omittedMarks, "earlier mark")} left out` : "newest first";
}

/** Cycles, newest first, with restarts, gaps and new settings between them. It stands still while it is in use. */
export function CycleTable({ columns, state }: { columns: readonly Column<Cycle>[]; state: State }) {
  const hands = useHands();
  const time = JSON.stringify([chosenRange(), chosenZoom(), chosenEnd()]);
  // Marks come first and the sort is stable: a gap has the time of the cycle after it.
  const latest = [...state.period.marks, ...listedCycles(state)].sort((a, b) => timeOf(a) - timeOf(b)).reverse();
  const held = useRef({ time, entries: latest });
  const inUse = hands.pointing || hands.scrolled || hands.focused?.matches(":focus-visible");
  if (!inUse || held.current.time !== time || held.current.entries.length === 0)
    held.current = { time, entries: latest };
  const { entries } = held.current;
  const shown = entries.slice(0, chosenRows() ?? ROWS);
  const cyclesIn = (list: typeof entries) => list.filter((entry) => "number" in entry).length;
  const isBehind = latest[0] && entries[0] && timeOf(latest[0]) > timeOf(entries[0]);
  const empty =
    state.history.cycles.length > 0
      ? "No cycle of this time is kept one by one. The charts still count them."
      : "No cycle yet. One starts when the heap nears its goal, or on tern::collect().";
  return (
    <Card
      title="Cycles"
      class="cycles"
      aside={isBehind ? "held while you use it; there are newer ones" : noteOf(state.period)}
    >
      <div class="scroller" tabIndex={0} {...hands.props}>
        <table>
          <Headings columns={columns} />
          <tbody>
            {shown.map((entry) =>
              "number" in entry ? (
                <tr key={idOf(entry)} aria-current={idOf(entry) === parameter("cycle")}>
                  <Cells columns={columns} row={entry} />
                </tr>
              ) : (
                <tr key={JSON.stringify(entry)} class="mark">
                  <td colSpan={columns.length}>{describe(entry)}</td>
                </tr>
              ),
            )}
            {shown.length === 0 && (
              <tr class="empty">
                <td colSpan={columns.length}>{empty}</td>
              </tr>
            )}
          </tbody>
        </table>
      </div>
      <Cut shown={cyclesIn(shown)} omitted={cyclesIn(entries) - cyclesIn(shown)} noun="kept cycles" />
    </Card>
  );
}
