// Whether what the page shows is current, and if not, why.
import { SECOND, span } from "./format";
import type { Outage, State } from "./store";

/** Samples and heartbeats come every second. */
const STALE_AFTER = 4 * SECOND;

const OUTAGES: Record<Outage, string> = {
  unreachable: "The page cannot reach tern serve. It keeps trying.",
  unauthorized: "The server no longer accepts this page's token. Open the URL that tern serve printed.",
  "unknown target": "This server does not follow the target in the URL. Remove it to see the first one.",
  busy: "The server is busy or unavailable. The page keeps trying.",
};

export interface Health {
  readonly kind: "live" | "connecting" | "paused" | "stale";
  readonly label: string;
  readonly alert?: { readonly headline: string; readonly cause: string };
}

function causeOfStaleness({ outage, silence, target }: State): string | undefined {
  if (outage) return OUTAGES[outage];
  if (silence > STALE_AFTER) return "The server has stopped sending. The page keeps trying.";
  if (!target || target.link === "LINK_CONNECTING") return undefined;
  if (target.link !== "LINK_UP") return `${target.problem.charAt(0).toUpperCase()}${target.problem.slice(1)}.`;
  if (target.silent_ns > STALE_AFTER)
    return "The service is connected but silent. It may be stopped or starved of CPU.";
  return undefined;
}

export function healthOf(state: State): Health {
  const { target } = state;
  const cause = causeOfStaleness(state);
  if (cause === undefined) {
    if (state.paused) return { kind: "paused", label: "Paused" };
    return target?.process ? { kind: "live", label: "Live" } : { kind: "connecting", label: "Connecting" };
  }
  if (!target?.process) return { kind: "stale", label: "No data", alert: { headline: "No data yet", cause } };
  const age = span(target.silent_ns + state.silence);
  return { kind: "stale", label: "Stale", alert: { headline: `Not live: the last data is ${age} old`, cause } };
}
