import { useRef } from "preact/hooks";
import type { Cycle } from "tern/v1/runtime";

import { Chart } from "../chart";
import { choose, parameter } from "../choices";
import { bytes, count, duration, percent } from "../format";
import { Card, Notice, Stamp } from "../parts";
import type { State } from "../store";
import type { Column } from "../table";
import { CYCLE_RATE, PAUSES } from "./charts";
import { CycleTable, idOf, listedCycles, NUMBER, SIZES, TIMES, triggerOf } from "./cycle_table";

const CAUSES: Record<Cycle["trigger"], string> = {
  TRIGGER_UNSPECIFIED: "This version of Tern does not know the cause.",
  TRIGGER_HEAP: "The heap neared the goal that GOGC sets.",
  TRIGGER_MEMORY_LIMIT: "The heap neared the goal that the memory limit sets.",
  TRIGGER_MALLOC_GROWTH: "Unmanaged memory grew, and destructors may free some.",
  TRIGGER_FOLLOW_UP: "The last cycle's destructors freed blocks that held Ptrs.",
  TRIGGER_PERIODIC: "Two minutes passed without a full cycle.",
  TRIGGER_FORCED: "The program or an operator asked for it.",
  TRIGGER_OUT_OF_MEMORY: "An allocation failed.",
};

function fieldsOf(c: Cycle): [name: string, value: string, meaning: string][] {
  return [
    ["Trigger", triggerOf(c), CAUSES[c.trigger] + (c.minor ? " It traced only new objects." : "")],
    ["Start pause", duration(c.start_pause_ns), "The longest that one thread stood still while its stack was scanned."],
    ["Mark", duration(c.mark_ns), "Wall time of marking, while the program ran."],
    ["End pause", duration(c.end_pause_ns), "The longest that one thread stood still as marking ended."],
    ["Assist CPU", duration(c.assist_cpu_ns), "Marking by goroutines that allocated. It delays them."],
    [
      "Background CPU",
      duration(c.background_cpu_ns),
      "Marking by the collector's threads, at a quarter of GOMAXPROCS.",
    ],
    ["Idle CPU", duration(c.idle_cpu_ns), "Marking on processors that had nothing else to run."],
    ["Heap at start", bytes(c.heap_start_bytes), "Managed objects when marking began."],
    ["Heap at end", bytes(c.heap_end_bytes), "Managed objects when it ended. It should be near the goal."],
    ["Goal", bytes(c.heap_goal_bytes), "Where this cycle was to end, by GOGC or the memory limit."],
    ["Live", bytes(c.heap_marked_bytes), "What was kept. The next goal grows from this."],
    ["Stacks", bytes(c.stack_bytes), "Stack that was scanned for pointers."],
    ["Globals", bytes(c.global_bytes), "Unmanaged memory that was scanned for Ptrs."],
    ["GC CPU", percent(c.gc_cpu_fraction), `Of ${count(c.procs)} processors, since the process started.`],
  ];
}

/** A bar whose parts are in proportion, each with its name. */
function shares(parts: [name: string, time: number, color: string][]) {
  const label = parts.map(([name, time]) => `${name} ${duration(time)}`).join(", ");
  return (
    <span class="shares" role="img" title={label} aria-label={label}>
      {parts.map(([, time, color]) => time > 0 && <i style={{ flexGrow: time, background: `var(${color})` }} />)}
    </span>
  );
}

const PHASES: Column<Cycle>[] = [
  {
    title: "Phases",
    help: "Wall time: the pauses in red, and marking in blue",
    cell: (c) =>
      shares([
        ["start pause", c.start_pause_ns, "--danger"],
        ["mark", c.mark_ns, "--blue"],
        ["end pause", c.end_pause_ns, "--danger"],
      ]),
    className: "words detail",
  },
  {
    title: "Who marked",
    help: "CPU time: background in violet, assists in orange, idle in grey",
    cell: (c) =>
      shares([
        ["background", c.background_cpu_ns, "--violet"],
        ["assists", c.assist_cpu_ns, "--orange"],
        ["idle", c.idle_cpu_ns, "--grey"],
      ]),
    className: "words detail",
  },
];

function Detail({ state, cycle, isChosen }: { state: State; cycle: Cycle | undefined; isChosen: boolean }) {
  const { cycles } = state.history;
  const index = cycle ? cycles.map(idOf).indexOf(idOf(cycle)) : -1;
  const step = (label: string, sign: string, by: number) => {
    const next = index < 0 ? undefined : cycles[index + by];
    return (
      <button
        aria-label={label}
        title={label}
        aria-disabled={!next}
        onClick={() => next && choose({ cycle: idOf(next) }, false)}
      >
        {sign}
      </button>
    );
  };
  const aside = (
    <span class="actions">
      {isChosen && (
        <button class="link" onClick={() => choose({ cycle: "" })}>
          Follow the latest
        </button>
      )}
      {step("Previous cycle", "‹", -1)}
      {step("Next cycle", "›", 1)}
    </span>
  );
  return (
    <Card title={cycle ? `Cycle ${count(cycle.number)}` : "Cycle"} class={isChosen ? "sheet" : ""} aside={aside}>
      {cycle ? (
        <>
          <Stamp state={state} of={{ unix_ns: cycle.start_unix_ns }}>
            Started at
          </Stamp>
          <dl class="fields">
            {fieldsOf(cycle).map(([name, value, meaning]) => (
              <div>
                <dt>{name}</dt>
                <dd>{value}</dd>
                <dd class="note">{meaning}</dd>
              </div>
            ))}
          </dl>
        </>
      ) : (
        <Notice
          text={isChosen ? "The chosen cycle is no longer kept." : "A cycle is explained here, field by field."}
        />
      )}
    </Card>
  );
}

export function Cycles({ state }: { state: State }) {
  // The chosen cycle stays on show after newer ones have pushed it out of the history.
  const kept = useRef<Cycle>();
  const id = parameter("cycle");
  const chosen = [kept.current, ...state.history.cycles].find((cycle) => cycle && idOf(cycle) === id);
  kept.current = chosen;
  const pick = (cycle: Cycle) => {
    kept.current = cycle;
    choose({ cycle: idOf(cycle) });
  };
  const chooser: Column<Cycle> = {
    ...NUMBER,
    cell: (cycle) => (
      <button class="link whole-row" onClick={() => pick(cycle)}>
        {count(cycle.number)}
      </button>
    ),
  };
  return (
    <div class="split">
      <Chart spec={PAUSES} state={state} />
      <Chart spec={CYCLE_RATE} state={state} />
      <CycleTable columns={[chooser, ...TIMES, ...PHASES, ...SIZES.slice(-1)]} state={state} />
      {state.health && <Detail state={state} cycle={id ? chosen : listedCycles(state).at(-1)} isChosen={id !== ""} />}
    </div>
  );
}
