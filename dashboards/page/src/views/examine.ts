// Heap snapshots. Each forks the service, so one is taken only when the reader asks.
import type { Health } from "tern/v1/dashboard";

import { ask, messageOf, requestRender } from "../api";
import { h, setText } from "../dom";
import { isFile, type State, type View } from "../store";

/** The doctor needs three snapshots to tell growth from noise. */
export const ROUNDS = 3;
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
