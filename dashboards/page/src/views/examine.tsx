// Heap snapshots. Each forks the service, so one is taken only when the reader asks.
import type { Health } from "tern/v1/dashboard";

import { ask, Job, requestRender } from "../api";
import { freshnessOf } from "../freshness";
import { JobButton, Problem } from "../parts";
import { isFile, type State } from "../store";

/** The doctor needs three snapshots to tell growth from noise. */
const ROUNDS = 3;
const INTERVAL_MS = 2500;

export const READ_ONLY = "This page's token may only read. The first URL that tern serve printed may do more.";

const examination = new Job<undefined>();
let progress = "";

async function examine(rounds: number): Promise<undefined> {
  for (let round = 1; round <= rounds; round++) {
    progress = rounds > 1 ? `Snapshot ${round} of ${rounds}…` : "Taking a snapshot…";
    requestRender();
    if (round > 1) await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    await ask<Health>("snapshot", {}, { method: "POST" });
  }
}

export function ExamineButton({ state }: { state: State }) {
  const taken = state.health?.snapshots.length ?? 0;
  if (isFile(state.health)) return null;
  return (
    <span class="examine">
      <Problem text={examination.problem} />
      <JobButton
        job={examination}
        work={() => examine(Math.max(ROUNDS - taken, 1))}
        primary={taken === 0}
        disabled={state.readOnly || freshnessOf(state).kind === "stale"}
        title={
          state.readOnly ? READ_ONLY : "Takes snapshots of the heap. Each stalls the service for a few milliseconds"
        }
      >
        {examination.running ? progress : taken === 0 ? "Examine the heap" : "Examine again"}
      </JobButton>
    </span>
  );
}
