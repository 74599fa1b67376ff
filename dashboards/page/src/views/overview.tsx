import { Chart } from "../chart";
import { Notice } from "../parts";
import type { State } from "../store";
import { ALLOCATION, GC_CPU, HEAP, LEDGER } from "./charts";
import { CycleTable, NUMBER, SIZES, TIMES } from "./cycle_table";
import { Tiles } from "./tiles";
import { Verdict } from "./verdict";

const COLUMNS = [NUMBER, ...TIMES, ...SIZES];

export function Overview({ state }: { state: State }) {
  if (!state.health && !state.outage) return null;
  if (!state.shown?.sample)
    return (
      <Notice text="Nothing has come from this target yet. Its charts appear here as soon as its agent answers." />
    );
  // It has no collector and no goroutines.
  if (state.shown.status?.process?.preloaded)
    return (
      <div class="stacked">
        <Verdict state={state} />
        <Chart spec={LEDGER} state={state} />
      </div>
    );
  return (
    <div class="overview">
      <Verdict state={state} />
      <Tiles state={state} />
      <Chart spec={HEAP} state={state} />
      <Chart spec={GC_CPU} state={state} />
      <Chart spec={ALLOCATION} state={state} />
      <CycleTable columns={COLUMNS} state={state} />
    </div>
  );
}
