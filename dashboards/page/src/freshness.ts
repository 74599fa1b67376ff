// Whether what the page shows is current, and if not, why.
import type { TargetStatus } from "tern/v1/dashboard";

import { SECOND, sentence, span } from "./format";
import { isFile, type Outage, type State } from "./store";

/** Samples and heartbeats come every second. */
const STALE_AFTER = 4 * SECOND;

const OUTAGES: Record<Outage, string> = {
  unreachable: "The page cannot reach tern serve. It keeps trying.",
  unauthorized: "The server no longer accepts this page's token. Open the URL that tern serve printed.",
  "unknown target": "This server does not follow such a target. Fleet lists those that it has.",
  busy: "The server is busy or unavailable. The page keeps trying.",
};

export interface Freshness {
  readonly kind: "live" | "connecting" | "paused" | "file" | "stale";
  readonly label: string;
  readonly alert?: { readonly headline: string; readonly cause: string };
}

/** Why the server has no news of a target. */
export function troubleOf({ link, problem, ending, silent_ns }: TargetStatus): string | undefined {
  if (link === "LINK_CONNECTING" || link === "LINK_FILE") return undefined;
  // An ending is a sentence already, which begins with the service's name.
  if (link !== "LINK_UP") return ending === "CAUSE_UNSPECIFIED" ? sentence(problem) : problem;
  return silent_ns > STALE_AFTER
    ? "The service is connected but silent. It may be stopped or starved of CPU."
    : undefined;
}

/** Why the page has no news of the server. */
export function outageOf({ outage, silence }: State): string | undefined {
  if (outage) return OUTAGES[outage];
  return silence > STALE_AFTER ? "The server has stopped sending. The page keeps trying." : undefined;
}

export function freshnessOf(state: State, isPaused = false): Freshness {
  const target = state.health?.status;
  const cause = outageOf(state) ?? (target && troubleOf(target));
  if (cause === undefined) {
    if (isFile(state.health)) return { kind: "file", label: "Saved file" };
    if (isPaused) return { kind: "paused", label: "Paused" };
    return target?.link === "LINK_UP" ? { kind: "live", label: "Live" } : { kind: "connecting", label: "Connecting" };
  }
  if (!target?.process) return { kind: "stale", label: "No data", alert: { headline: "No data yet", cause } };
  const age = span(target.silent_ns + state.silence);
  return { kind: "stale", label: "Stale", alert: { headline: `Not live: the last data is ${age} old`, cause } };
}

/** Changes when the service restarts, or when it or the server comes or goes. */
export function circumstancesOf(state: State): string {
  const status = state.health?.status;
  return JSON.stringify([status?.process?.instance, status?.link, freshnessOf(state).kind === "stale"]);
}
