import type { Feed, Mark, TargetStatus } from "tern/v1/dashboard";
import type { Cycle, Sample } from "tern/v1/runtime";

/** As many as the server keeps, so that a reload changes nothing. */
const KEPT = 4096;

/** What the page knows of one target, oldest first and across restarts. It is replaced, never changed. */
export interface History {
  readonly cycles: readonly Cycle[];
  readonly samples: readonly Sample[];
  readonly marks: readonly Mark[];
}

export const NO_HISTORY: History = { cycles: [], samples: [], marks: [] };

export function extend(history: History, feed: Feed): History {
  if (!feed.reset && feed.cycles.length + feed.samples.length + feed.marks.length === 0) return history;
  const old = feed.reset ? NO_HISTORY : history;
  return {
    cycles: old.cycles.concat(feed.cycles).slice(-KEPT),
    samples: old.samples.concat(feed.samples).slice(-KEPT),
    marks: old.marks.concat(feed.marks).slice(-KEPT),
  };
}

export function endOf(cycle: Cycle): number {
  return cycle.start_unix_ns + cycle.start_pause_ns + cycle.mark_ns + cycle.end_pause_ns;
}

/** The part of a history that is on show. Times are the target's, in Unix nanoseconds: the browser's may differ. */
export interface Period extends History {
  readonly from: number;
  readonly to: number;
  /** Whether `cycles` has all that ran in the period. A fast collector outruns what is kept. */
  readonly complete: boolean;
}

/** The last `length` nanoseconds, or less if the history is shorter. */
export function latest(history: History, length: number): Period {
  const [firstCycle, lastCycle] = [history.cycles[0], history.cycles.at(-1)];
  const to = Math.max(history.samples.at(-1)?.unix_ns ?? 0, lastCycle ? endOf(lastCycle) : 0);
  const start = Math.min(history.samples[0]?.unix_ns ?? to, firstCycle?.start_unix_ns ?? to);
  const from = Math.max(to - length, start);
  return {
    from,
    to,
    complete: !firstCycle || firstCycle.number === 1 || firstCycle.start_unix_ns <= from,
    cycles: history.cycles.filter((cycle) => endOf(cycle) >= from),
    // One more sample, so that lines come in from the edge and the first rate has its start.
    samples: history.samples.filter((_, i, all) => (all[i + 1]?.unix_ns ?? to) >= from),
    marks: history.marks.filter((mark) => mark.unix_ns >= from),
  };
}

/** Why the page has no news from the server. */
export type Outage = "unreachable" | "unauthorized" | "unknown target" | "busy";

/** Everything that views draw from. */
export interface State {
  readonly history: History;
  readonly period: Period;
  readonly targets: readonly TargetStatus[];
  readonly target: TargetStatus | undefined;
  readonly outage: Outage | undefined;
  /** Nanoseconds since the server last spoke. */
  readonly silence: number;
  readonly paused: boolean;
}

export interface View {
  readonly element: HTMLElement;
  render(state: State): void;
}
