// What the page makes of the doctor's diagnosis.
import type { Finding } from "tern/v1/analysis";
import type { Health } from "tern/v1/dashboard";

import { link } from "../choices";
import { bytes, count } from "../format";
import { isFile } from "../store";
import { ROUNDS } from "./examine";

/** To where the finding's evidence is. */
export function evidenceLink({ kind, type }: Finding): HTMLElement {
  if (kind === "LEAKED_GOROUTINES") return link({ view: "goroutines" }, "Show the goroutines");
  if (type) return link({ view: "memory", type, snapshot: "", before: "" }, "Show what holds it");
  const isTunable =
    kind === "LIMIT_NEAR_LIVE_DATA" || kind === "GOAL_ABOVE_CONTAINER_LIMIT" || kind === "ASSIST_STALLS";
  return isTunable ? link({ view: "tuning" }, "Try other settings") : link({ view: "memory" }, "Show the memory");
}

/** The doctor cannot judge growth without snapshots, and until there are some it must not pass for health. */
export function unexplainedGrowth(health: Health | undefined): string | undefined {
  if (health?.diagnosis?.findings.length !== 0 || health.snapshots.length >= ROUNDS || isFile(health)) return undefined;
  if (health.goroutine_trend > 0) return `Goroutines are growing by ${count(health.goroutine_trend)} a minute.`;
  if (health.live_trend_bytes > 0) return `Live data is growing by ${bytes(health.live_trend_bytes)} a minute.`;
  if (health.malloc_trend_bytes > 0) return `Malloc memory is growing by ${bytes(health.malloc_trend_bytes)} a minute.`;
  return undefined;
}

export function verdictOf(health: Health | undefined): string {
  return unexplainedGrowth(health) ?? health?.diagnosis?.verdict ?? "";
}

export function toneOf(health: Health | undefined): "critical" | "warning" | "well" | "unknown" {
  if (!health?.diagnosis) return "unknown";
  if (unexplainedGrowth(health)) return "warning";
  const worst = health.diagnosis.findings[0];
  return !worst ? "well" : worst.severity === "CRITICAL" ? "critical" : "warning";
}
