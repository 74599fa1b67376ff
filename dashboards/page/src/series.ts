// Turns a period of history into the rows of charts.
import type { Sample } from "tern/v1/runtime";

import { isBounded, MILLISECOND, SECOND } from "./format";
import { endOf, type Period } from "./store";

/** A time in Unix nanoseconds, then a value for each line. Null breaks a line. */
export type Row = [time: number, ...values: (number | null)[]];

/** More teeth than this are a solid band. */
const MOST_TEETH = 300;
/** Samples that are further apart have a hole between them. */
const LONGEST_STEP = 5 * SECOND;

/** Breaks every line at a restart and where the target did not sample. */
function withBreaks(rows: Row[], { samples }: Period): Row[] {
  const breaks = samples.flatMap((sample, i): Row[] => {
    const before = samples[i - 1];
    if (!before || (sameRun(before, sample) && sample.unix_ns - before.unix_ns < LONGEST_STEP)) return [];
    const resumed = sameRun(before, sample) ? sample.unix_ns : sample.unix_ns - sample.uptime_ns;
    return [[resumed - MILLISECOND]];
  });
  return rows.concat(breaks).sort((a, b) => a[0] - b[0]);
}

function sameRun(before: Sample, after: Sample): boolean {
  return after.number > before.number && after.uptime_ns > after.unix_ns - before.unix_ns;
}

export function showsEachCycle(period: Period): boolean {
  return period.complete && period.cycles.length <= MOST_TEETH;
}

/** Reads the resident size between samples, at times that do not go back. */
function residentSize(samples: readonly Sample[]): (time: number) => number | null {
  let i = 0;
  return (time) => {
    while ((samples[i + 1]?.unix_ns ?? Infinity) <= time) i++;
    const [before, after] = [samples[i], samples[i + 1]];
    if (!before || time < before.unix_ns) return null;
    if (!after || !sameRun(before, after)) return before.resident_bytes;
    const progress = (time - before.unix_ns) / (after.unix_ns - before.unix_ns);
    return before.resident_bytes + progress * (after.resident_bytes - before.resident_bytes);
  };
}

/** Rows of heap in use, live heap, goal, resident size and memory limit. */
export function heapRows(period: Period): Row[] {
  type Change = Partial<Record<"heap" | "live" | "goal" | "limit", number>> & { time: number };
  const changes: Change[] = period.samples.map((sample) => ({
    time: sample.unix_ns,
    heap: sample.heap_alloc_bytes,
    live: sample.heap_live_bytes,
    goal: sample.next_gc_bytes,
    limit: sample.memory_limit_bytes,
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
  const ceiling = 2 * Math.max(...period.samples.map((sample) => sample.resident_bytes));
  const residentAt = residentSize(period.samples);
  let now: Change = { time: 0 };
  const rows = changes
    .sort((a, b) => a.time - b.time)
    .map((change): Row => {
      now = { ...now, ...change };
      const { time, heap = null, live = null, goal = Infinity, limit = Infinity } = now;
      return [time, heap, live, isBounded(goal) ? goal : null, residentAt(time), limit <= ceiling ? limit : null];
    });
  return withBreaks(rows, period);
}

/** What happened between two samples of one run. */
export interface Step {
  readonly time: number;
  readonly seconds: number;
  /** Shares of GOMAXPROCS. */
  readonly gcCpu: number;
  readonly idleGcCpu: number;
  /** Per second. */
  readonly allocated: number;
  readonly cycles: number;
}

export function steps({ samples }: Period): Step[] {
  return samples.flatMap((after, i) => {
    const before = samples[i - 1];
    if (!before || !sameRun(before, after)) return [];
    const seconds = (after.uptime_ns - before.uptime_ns) / SECOND;
    const rate = (total: keyof Sample) => Math.max(after[total] - before[total], 0) / seconds;
    return {
      time: after.unix_ns,
      seconds,
      gcCpu: rate("gc_cpu_total_ns") / SECOND / after.procs,
      idleGcCpu: rate("gc_idle_cpu_total_ns") / SECOND / after.procs,
      allocated: rate("total_alloc_bytes"),
      cycles: rate("num_gc"),
    };
  });
}

export function stepRows(period: Period, ...rates: (keyof Step)[]): Row[] {
  return withBreaks(
    steps(period).map((step): Row => [step.time, ...rates.map((rate) => step[rate])]),
    period,
  );
}

/** Over the whole period; undefined until there are two samples. */
export function average(period: Period, rate: keyof Step): number | undefined {
  const all = steps(period);
  const seconds = all.reduce((sum, step) => sum + step.seconds, 0);
  return seconds > 0 ? all.reduce((sum, step) => sum + step[rate] * step.seconds, 0) / seconds : undefined;
}
