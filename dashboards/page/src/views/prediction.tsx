// What other settings would have done, as figures and as a chart of the same replay.
import { useMemo } from "preact/hooks";
import type { Outcome, Prediction } from "tern/v1/analysis";

import { Chart } from "../chart";
import {
  bytes,
  frequency,
  interval,
  isBounded,
  MILLISECOND,
  moment,
  percent,
  plural,
  SECOND,
  sentence,
} from "../format";
import { Notes, Stamp } from "../parts";
import type { ChartSpec } from "../plot";
import { MOST_TEETH, type Row } from "../series";
import type { Period, State } from "../store";
import { type Column, Table } from "../table";
import { SIZES } from "./charts";
import { gcPercent } from "./settings";

type Figure = [name: string, read: (outcome: Outcome) => string];

const FIGURES: Figure[] = [
  ["GOGC", (outcome) => gcPercent(outcome.gc_percent)],
  ["Memory limit", (outcome) => bytes(outcome.memory_limit_bytes)],
  ["Peak memory", (outcome) => bytes(outcome.peak_resident_bytes)],
  ["Peak heap", (outcome) => bytes(outcome.peak_heap_bytes)],
  ["Cycles", (outcome) => frequency(outcome.cycles_per_second)],
  ["GC CPU", (outcome) => percent(outcome.gc_cpu_fraction)],
  ["Of that, assists", (outcome) => percent(outcome.assist_cpu_fraction)],
];

function column(title: string, help: string, outcome: Outcome | undefined, className = ""): Column<Figure> {
  return { title, help, className, cell: ([, read]) => outcome && read(outcome) };
}

export function Outcomes({ state, prediction }: { state: State; prediction: Prediction }) {
  const { observed, replayed, predicted, cycles, notes, process, start_unix_ns, end_unix_ns } = prediction;
  const columns: Column<Figure>[] = [
    { title: "", cell: ([name]) => name, className: "words" },
    column("Observed", "What the service did", observed),
    column(
      "Replayed",
      "The model with the settings unchanged. Its distance from Observed shows how far to trust it",
      replayed,
      "secondary",
    ),
    column("Predicted", "The model with the sliders' settings", predicted, "strong"),
  ];
  return (
    <>
      <Stamp state={state} of={{ unix_ns: end_unix_ns, process }}>
        The real pacer, replayed over {plural(cycles, "cycle")} from {moment(start_unix_ns)} to
      </Stamp>
      <Table columns={columns} rows={FIGURES} nameOf={([name]) => name} />
      <Notes lines={notes.map(sentence)} />
    </>
  );
}

function rowsOf({ points }: Prediction): Row[] {
  return points.flatMap((point, i): Row[] => {
    const { start_unix_ns: time, heap_end_bytes: peak, heap_marked_bytes: live } = point;
    const goal = isBounded(point.heap_goal_bytes) ? point.heap_goal_bytes : null;
    if (points.length > MOST_TEETH || point.unfinished) return [[time, peak, live, goal]];
    return [
      [time, peak, points[i - 1]?.heap_marked_bytes ?? live, goal],
      [time + MILLISECOND / 100, live, live, goal],
    ];
  });
}

function chartOf(prediction: Prediction): { spec: ChartSpec; period: Period } {
  const rows = rowsOf(prediction);
  const peak = (line: number) => () => bytes(Math.max(0, ...rows.map((row) => row[line] ?? 0)));
  const [from, to] = [prediction.start_unix_ns, Math.max(prediction.end_unix_ns, rows.at(-1)?.[0] ?? 0)];
  return {
    spec: {
      ...SIZES,
      title: "Predicted heap",
      lines: [
        { label: "In use", help: "Managed objects, dead or alive", color: "--blue", style: "area", summary: peak(1) },
        {
          label: "Live",
          help: "What each cycle would keep",
          color: "--green",
          style: "solid",
          stepped: true,
          summary: peak(2),
        },
        { label: "Goal", help: "Where each cycle should end", color: "--orange", style: "dashed", summary: peak(3) },
      ],
      still: true,
      rows: () => rows,
      note: () => `the peaks of ${interval(from, to)}`,
    },
    period: { from, to, step: SECOND, complete: true, cycles: [], points: [], drawn: [], marks: [], omittedMarks: 0 },
  };
}

export function PredictedHeap({ state, prediction }: { state: State; prediction: Prediction }) {
  const { spec, period } = useMemo(() => chartOf(prediction), [prediction]);
  return <Chart spec={spec} state={{ ...state, period }} />;
}
