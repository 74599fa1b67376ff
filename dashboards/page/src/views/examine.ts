// Heap snapshots. Each forks the service, so one is taken only when the reader asks.
import type { Finding } from "tern/v1/analysis";
import type { Health } from "tern/v1/dashboard";

import { ask, messageOf, requestRender } from "../api";
import { link } from "../choices";
import { h, setText } from "../dom";
import { bytes } from "../format";
import { isFile, type State, type View } from "../store";

/** The doctor needs three snapshots to tell growth from noise. */
const ROUNDS = 3;
const INTERVAL_MS = 2500;

let progress = "";
let problem = "";

async function examine(rounds: number): Promise<void> {
  problem = "";
  try {
    for (let round = 1; round <= rounds; round++) {
      progress = rounds > 1 ? `Snapshot ${round} of ${rounds}…` : "Taking a snapshot…";
      requestRender();
      if (round > 1) await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
      await ask<Health>("snapshot", {}, { method: "POST" });
    }
  } catch (error) {
    problem = messageOf(error);
  }
  progress = "";
  requestRender();
}

export class ExamineButton implements View {
  private readonly button = h("button", {
    title: "Takes snapshots of the heap. Each stalls the service for a few milliseconds",
  });
  private readonly problem = h("span", { className: "problem", ariaLive: "polite" });
  readonly element = h("span", { className: "examine" }, this.problem, this.button);

  render({ health }: State): void {
    const taken = health?.snapshots.length ?? 0;
    this.element.hidden = isFile(health);
    this.button.className = taken === 0 ? "primary" : "";
    this.button.ariaDisabled = String(progress !== "");
    this.button.onclick = () => {
      if (!progress) void examine(Math.max(ROUNDS - taken, 1));
    };
    setText(this.button, progress || (taken === 0 ? "Examine the heap" : "Examine again"));
    setText(this.problem, problem);
  }
}

/** To where the finding's evidence is. */
export function evidenceLink({ kind, type }: Finding): HTMLElement {
  if (kind === "LEAKED_GOROUTINES") return link({ view: "goroutines" }, "Show the goroutines");
  if (type) return link({ view: "memory", type, snapshot: "", before: "" }, "Show what holds it");
  const isTunable =
    kind === "LIMIT_NEAR_LIVE_DATA" || kind === "GOAL_ABOVE_CONTAINER_LIMIT" || kind === "ASSIST_STALLS";
  return isTunable ? link({ view: "tuning" }, "Try other settings") : link({ view: "memory" }, "Show the memory");
}

/** The doctor cannot judge growth without snapshots, and until there are some it must not pass for health. */
export function hasUnexplainedGrowth(health: Health | undefined): boolean {
  return (
    health?.diagnosis?.findings.length === 0 &&
    health.live_trend_bytes > 0 &&
    health.snapshots.length < ROUNDS &&
    !isFile(health)
  );
}

export function verdictOf(health: Health | undefined): string {
  if (health && hasUnexplainedGrowth(health))
    return `Live data is growing by ${bytes(health.live_trend_bytes)} a minute.`;
  return health?.diagnosis?.verdict ?? "";
}

export function toneOf(health: Health | undefined): "critical" | "warning" | "well" | "unknown" {
  if (!health?.diagnosis) return "unknown";
  if (hasUnexplainedGrowth(health)) return "warning";
  const worst = health.diagnosis.findings[0];
  return !worst ? "well" : worst.severity === "CRITICAL" ? "critical" : "warning";
}
