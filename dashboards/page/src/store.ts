import type { Health, Mark, Point } from "tern/v1/dashboard";
import type { Cycle } from "tern/v1/runtime";

/** Oldest first and across restarts. It is replaced, never changed. */
export interface History {
  readonly cycles: readonly Cycle[];
  readonly points: readonly Point[];
  readonly marks: readonly Mark[];
}

export function endOf(cycle: Cycle): number {
  return cycle.start_unix_ns + cycle.start_pause_ns + cycle.mark_ns + cycle.end_pause_ns;
}

export function pauseOf(cycle: Cycle): number {
  return Math.max(cycle.start_pause_ns, cycle.end_pause_ns);
}

/** The part of a history that is on show. Times are the target's, in Unix nanoseconds: the browser's may differ. */
export interface Period extends History {
  readonly from: number;
  readonly to: number;
  /** `points`, and one more on each side, so that lines come in from the edges. No figure is taken from these. */
  readonly drawn: readonly Point[];
  /** Marks that the server left out. */
  readonly omittedMarks: number;
  /** The time that a point stands for. */
  readonly step: number;
  /** Whether `cycles` has all that ran in the period. A fast collector outruns what is kept. */
  readonly complete: boolean;
}

/** Why the page has no news from the server. */
export type Outage = "unreachable" | "unauthorized" | "unknown target" | "busy";

/** Everything that views draw from, beside the URL. */
export interface State {
  /** The latest, whatever the period. Like `shown`, it stands still while the page is paused. */
  readonly history: History;
  readonly period: Period;
  /** What the figures are taken from. */
  readonly shown: Health | undefined;
  /** The latest, paused or not: which run there is now, and whether it answers. */
  readonly health: Health | undefined;
  readonly outage: Outage | undefined;
  /** Nanoseconds since the server last spoke. */
  readonly silence: number;
  /** The token in the URL may take no snapshot, and change no setting. */
  readonly readOnly: boolean;
}

export function isFile(health: Health | undefined): boolean {
  return health?.status?.link === "LINK_FILE";
}

/** The present, by the target's clock. */
export function nowOf({ health, silence }: State): number {
  return (health?.sample?.unix_ns ?? 0) + (health?.status?.silent_ns ?? 0) + silence;
}
