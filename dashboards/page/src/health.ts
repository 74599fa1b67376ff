// Whether what the page shows is current, and if not, why.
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

function causeOfStaleness({ outage, silence, health }: State): string | undefined {
  const target = health?.status;
  if (outage) return OUTAGES[outage];
  if (silence > STALE_AFTER) return "The server has stopped sending. The page keeps trying.";
  if (!target || target.link === "LINK_CONNECTING" || isFile(health)) return undefined;
  if (target.link !== "LINK_UP") return sentence(target.problem);
  if (target.silent_ns > STALE_AFTER)
    return "The service is connected but silent. It may be stopped or starved of CPU.";
  return undefined;
}

export function freshnessOf(state: State): Freshness {
  const target = state.health?.status;
  const cause = causeOfStaleness(state);
  if (cause === undefined) {
    if (isFile(state.health)) return { kind: "file", label: "Saved file" };
    if (state.paused) return { kind: "paused", label: "Paused" };
    return target?.link === "LINK_UP" ? { kind: "live", label: "Live" } : { kind: "connecting", label: "Connecting" };
  }
  if (!target?.process) return { kind: "stale", label: "No data", alert: { headline: "No data yet", cause } };
  const age = span(target.silent_ns + state.silence);
  return { kind: "stale", label: "Stale", alert: { headline: `Not live: the last data is ${age} old`, cause } };
}
