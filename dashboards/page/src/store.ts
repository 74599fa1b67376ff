import type { FleetHealth, Health, Mark, Point } from "tern/v1/dashboard";
import type { Cycle } from "tern/v1/runtime";

import type { Poll } from "./api";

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
  /** The time that a point stands for. */
  readonly step: number;
  /** Whether `cycles` has all that ran in the period. A fast collector outruns what is kept. */
  readonly complete: boolean;
}

/** Why the page has no news from the server. */
export type Outage = "unreachable" | "unauthorized" | "unknown target" | "busy";

/** Everything that views draw from. */
export interface State {
  /** The latest, whatever the period. */
  readonly history: History;
  readonly period: Period;
  readonly health: Health | undefined;
  readonly fleet: Poll<FleetHealth>;
  readonly outage: Outage | undefined;
  /** Nanoseconds since the server last spoke. */
  readonly silence: number;
  readonly paused: boolean;
}

export interface View {
  readonly element: HTMLElement;
  render(state: State): void;
}

export function isFile(health: Health | undefined): boolean {
  return health?.status?.link === "LINK_FILE";
}
