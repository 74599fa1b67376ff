// Turns a period of history into the rows of charts.
import type { Point } from "tern/v1/dashboard";

import { isBounded, MILLISECOND, SECOND } from "./format";
import { endOf, pauseOf, type Period } from "./store";

/** A time in Unix nanoseconds, then a value for each line. Null breaks a line. */
export type Row = [time: number, ...values: (number | null)[]];

/** More teeth than this are a solid band. */
export const MOST_TEETH = 200;

/** Breaks every line at a restart and where the target did not sample. */
function withBreaks(rows: Row[], { drawn: points, marks, step }: Period): Row[] {
  const longestStep = Math.max(5 * SECOND, 2.5 * step);
  const holes = points.flatMap((point, i): Row[] => {
    const before = points[i - 1];
    return before && point.unix_ns - before.unix_ns > longestStep ? [[point.unix_ns - MILLISECOND]] : [];
  });
  const restarts = marks.filter((mark) => mark.restart).map((mark): Row => [mark.unix_ns]);
  return rows.concat(holes, restarts).sort((a, b) => a[0] - b[0]);
}

export function pointRows(period: Period, values: (point: Point) => (number | null)[]): Row[] {
  return withBreaks(
    period.drawn.map((point): Row => [point.unix_ns, ...values(point)]),
    period,
  );
}

/** The first point of a run has no rates. */
export function rateRows(period: Period, values: (point: Point) => number[]): Row[] {
  return pointRows({ ...period, drawn: period.drawn.filter((point) => point.span_ns > 0) }, values);
}

export function showsEachCycle(period: Period): boolean {
  return period.complete && period.cycles.length <= MOST_TEETH && period.step <= 5 * SECOND;
}

/** Reads the resident size between points, at times that do not go back. */
function residentSize(points: readonly Point[]): (time: number) => number | null {
  let i = 0;
  return (time) => {
    while ((points[i + 1]?.unix_ns ?? Infinity) <= time) i++;
    const [before, after] = [points[i], points[i + 1]];
    if (!before || time < before.unix_ns) return null;
    if (!after?.span_ns) return before.resident_bytes;
    const progress = (time - before.unix_ns) / (after.unix_ns - before.unix_ns);
    return before.resident_bytes + progress * (after.resident_bytes - before.resident_bytes);
  };
}

/** Rows of heap in use, live heap, goal, resident size, memory limit and the container's limit. */
export function heapRows(period: Period): Row[] {
  type Change = Partial<Record<"heap" | "live" | "goal" | "limit" | "cap", number>> & { time: number };
  const changes: Change[] = period.drawn.map((point) => ({
    time: point.unix_ns,
    heap: point.heap_bytes,
    live: point.live_bytes,
    goal: point.goal_bytes,
    limit: point.limit_bytes,
    cap: point.container_limit_bytes,
  }));
  if (showsEachCycle(period)) {
    period.cycles.forEach((cycle, i) => {
      const next = period.cycles[i + 1];
      const live = cycle.heap_marked_bytes;
      // A cycle reports its own goal, which the cycle before it set.
      const nextGoal = next?.number === cycle.number + 1 && { goal: next.heap_goal_bytes };
      changes.push(
        { time: cycle.start_unix_ns, heap: cycle.heap_start_bytes, goal: cycle.heap_goal_bytes },
        { time: endOf(cycle), heap: cycle.heap_end_bytes },
        { time: endOf(cycle), heap: live, live, ...nextGoal },
      );
    });
  }

  // A limit far above everything else would flatten the chart.
  const ceiling = 3 * Math.max(...period.drawn.map((point) => point.resident_bytes));
  const near = (size: number) => (size > 0 && size <= ceiling ? size : null);
  const residentAt = residentSize(period.drawn);
  let now: Change = { time: 0 };
  const rows = changes
    .sort((a, b) => a.time - b.time)
    .map((change): Row => {
      now = { ...now, ...change };
      const { time, heap = null, live = null, goal = 0, limit = 0, cap = 0 } = now;
      return [time, heap, live, goal > 0 && isBounded(goal) ? goal : null, residentAt(time), near(limit), near(cap)];
    });
  return withBreaks(rows, period);
}

/** A point that began before the period may owe its figures to what happened then. */
function wholePoints({ points, from }: Period): Point[] {
  return points.filter((point) => point.unix_ns - point.span_ns >= from);
}

/** Over the whole period; undefined unless it has two samples. */
export function average(period: Period, rate: (point: Point) => number): number | undefined {
  const points = wholePoints(period);
  const time = points.reduce((sum, point) => sum + point.span_ns, 0);
  return time > 0 ? points.reduce((sum, point) => sum + rate(point) * point.span_ns, 0) / time : undefined;
}

/** Undefined if no cycle of the period is known. */
export function longestPause(period: Period): number | undefined {
  const sampled = wholePoints(period).flatMap((point) => (point.pauses.length > 0 ? point.pause_ns : []));
  const pauses = sampled.concat(period.cycles.map(pauseOf));
  return pauses.length > 0 ? Math.max(...pauses) : undefined;
}
