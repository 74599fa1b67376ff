import type { Flame, LedgerTable, SizeClass } from "tern/v1/dashboard";

import { ask, Job, useAnswer } from "../api";
import { Chart } from "../chart";
import { chosenEnd, parameter } from "../choices";
import { bytes, short } from "../format";
import { circumstancesOf } from "../freshness";
import { Answered, Card, Meter, Notes, Notice, OnDemand, Stamp } from "../parts";
import { isFile, type State } from "../store";
import { type Column, Table } from "../table";
import { LEDGER } from "./charts";
import { Growth } from "./growth";
import { Heap } from "./heap";
import { Paths } from "./paths";
import { chosenSnapshot } from "./snapshots";
import { Findings } from "./verdict";

const LEDGER_AGE_MS = 2000;

function Ledger({ state }: { state: State }) {
  const end = chosenEnd();
  const ledger = useAnswer<LedgerTable>(
    "ledger",
    { at: end && BigInt(end) },
    { everyMs: end ? undefined : LEDGER_AGE_MS, after: [circumstancesOf(state)] },
  );
  return (
    <Card title="Ledger" aside="the rows add up to the resident size">
      <Answered answer={ledger}>
        {(table) =>
          table.unix_ns < state.period.from ? (
            <Notice text="There is no sample of this time." />
          ) : (
            <>
              <Stamp state={state} of={table}>
                At
              </Stamp>
              <div class="ledger">
                {table.rows.map((row) => (
                  <>
                    <span title={row.meaning}>{row.name}</span>
                    <b>{(row.bytes < 0 ? "−" : "") + bytes(Math.abs(row.bytes))}</b>
                  </>
                ))}
              </div>
            </>
          )
        }
      </Answered>
    </Card>
  );
}

function SizeClasses({ flame: { size_classes: classes, notes } }: { flame: Flame }) {
  if (classes.length === 0)
    return (
      <Notice text="Too little is in use to have been sampled.">
        <Notes lines={notes} />
      </Notice>
    );
  const total = (each: SizeClass) => each.managed_bytes + each.malloc_bytes;
  const most = Math.max(...classes.map(total));
  const columns: Column<SizeClass>[] = [
    { title: "Size", cell: (each) => short(bytes(each.size)) },
    { title: "Managed", cell: (each) => bytes(each.managed_bytes) },
    { title: "malloc", cell: (each) => bytes(each.malloc_bytes) },
    { title: "", cell: (each) => <Meter share={total(each) / most} />, className: "gauge" },
  ];
  return <Table columns={columns} rows={classes} nameOf={(each) => String(each.size)} />;
}

const estimate = new Job<Flame>();
const ESTIMATE = {
  title: "Size classes",
  action: "Estimate",
  hint: "How much is in use of each size, as the heap profile estimates it.",
  waiting: "Reading the heap profile…",
};

export function Memory({ state }: { state: State }) {
  if (!state.health) return null;
  const saved = isFile(state.health);
  const isRecording = saved && state.health.snapshots.length === 0;
  const paths = <Paths state={state} snapshot={chosenSnapshot(state)} />;
  return (
    <div class="stacked">
      <div class="split">
        <Chart spec={LEDGER} state={state} />
        <Ledger state={state} />
      </div>
      <Growth state={state} />
      {isRecording ? (
        (parameter("type") || parameter("site")) && paths
      ) : (
        <div class="halves">
          <Heap state={state} />
          {paths}
        </div>
      )}
      {/* Below the tables, since it grows and shrinks by itself. */}
      <Findings state={state} />
      {!saved && (
        <OnDemand state={state} words={ESTIMATE} job={estimate} work={() => ask<Flame>("flame", { kind: "heap" })}>
          {(flame) => <SizeClasses flame={flame} />}
        </OnDemand>
      )}
    </div>
  );
}
