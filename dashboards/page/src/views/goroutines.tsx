import type { LatencyResponse } from "tern/v1/agent";
import type { GoroutineReport, GoroutineReport_Group as Group, SourceLine } from "tern/v1/snapshot";

import { ask, Job, useAnswer } from "../api";
import { Chart } from "../chart";
import { chosenRows } from "../choices";
import { bytes, change, count, duration, place, plural, span } from "../format";
import { Answered, Card, Cut, Notes, Notice, OnDemand, Stamp } from "../parts";
import { isFile, type State } from "../store";
import { type Column, Table } from "../table";
import { GOROUTINES } from "./charts";
import { ExamineButton } from "./examine";
import { chosenSnapshot, LostSnapshot, SnapshotPicker } from "./snapshots";
import { Findings } from "./verdict";

function Frame({ frame }: { frame: SourceLine }) {
  return (
    <>
      <code>{frame.function}</code>{" "}
      <span class="note" title={frame.file}>
        {place(frame.file, frame.line)}
      </span>
    </>
  );
}

function describe({ spawn_site: site, name, stack, leaked }: Group) {
  return (
    <details>
      <summary>
        {site ? <Frame frame={site} /> : <code>unknown</code>}
        {name && <span class="tag">{name}</span>}
        {leaked > 0 && <span class="tag critical">{count(leaked)} leaked</span>}
      </summary>
      {stack.length > 0 ? (
        <ol class="stack">
          {stack.map((frame) => (
            <li>
              <Frame frame={frame} />
            </li>
          ))}
        </ol>
      ) : (
        <p class="remark">It was running, or had not started.</p>
      )}
    </details>
  );
}

function Groups({ state, report }: { state: State; report: GoroutineReport }) {
  const leaks = report.leaked > 0 ? `${count(report.leaked)} seem to have leaked` : "none is known to have leaked";
  const columns: Column<Group>[] = [
    { title: "Started by", help: "Open one for its stack", cell: describe, className: "wide" },
    { title: "State", cell: (group) => group.status, className: "words secondary" },
    { title: "Count", cell: (group) => count(group.count) },
    {
      title: report.interval_ns > 0 ? `In ${span(report.interval_ns)}` : "Growth",
      help: "Growth since the first snapshot",
      cell: (group) => change(group.growth, count),
    },
    { title: "Longest wait", cell: (group) => span(group.longest_wait_ns), className: "detail" },
    { title: "Stacks", cell: (group) => bytes(group.stack_bytes), className: "detail" },
    {
      title: "Retained",
      help: "Heap that only these goroutines hold",
      cell: (group) => bytes(group.retained_bytes),
      className: "secondary",
    },
  ];
  const nameOf = ({ spawn_site, name, status, stack }: Group) => JSON.stringify([spawn_site, name, status, stack]);
  return (
    <>
      <Stamp state={state} of={report}>
        Snapshot of
      </Stamp>
      <p class="lead">
        {plural(report.count, "goroutine")}; {leaks}.
      </p>
      {report.count > 0 && <Table columns={columns} rows={report.groups} nameOf={nameOf} />}
      <Cut shown={report.groups.length} omitted={report.omitted_groups} noun="groups" />
      <Notes lines={report.notes} />
    </>
  );
}

function Latency({ latency: { waits, median_ns, p90_ns, p99_ns, longest_ns } }: { latency: LatencyResponse }) {
  if (waits === 0) return <Notice text="No goroutine woke during that second." />;
  const rows = { Median: median_ns, "90th percentile": p90_ns, "99th percentile": p99_ns, Longest: longest_ns };
  return (
    <>
      <dl class="fields">
        {Object.entries(rows).map(([name, time]) => (
          <div>
            <dt>{name}</dt>
            <dd>{duration(time)}</dd>
          </div>
        ))}
      </dl>
      <p class="remark">Of {plural(waits, "wait")} for a processor, in one second.</p>
    </>
  );
}

const measurement = new Job<LatencyResponse>();
const MEASURE = {
  title: "Scheduling latency",
  action: "Measure",
  hint: "How long goroutines that are ready wait for a processor. It traces the scheduler for a second.",
  waiting: "Tracing for a second…",
};

export function Goroutines({ state }: { state: State }) {
  const snapshot = chosenSnapshot(state);
  const groups = useAnswer<GoroutineReport>("goroutines", snapshot !== undefined && { snapshot, rows: chosenRows() });
  const hint = isFile(state.health)
    ? "A recording has no stacks."
    : "Examine the heap to group the goroutines, with their stacks and growth, and to find those that nothing is left to wake.";
  const actions = (
    <span class="actions">
      <SnapshotPicker state={state} role="snapshot" />
      <ExamineButton state={state} />
    </span>
  );
  if (!state.health) return null;
  return (
    <div class="stacked">
      <div class="split">
        <Chart spec={GOROUTINES} state={state} />
        <OnDemand state={state} words={MEASURE} job={measurement} work={() => ask<LatencyResponse>("latency")}>
          {(latency) => <Latency latency={latency} />}
        </OnDemand>
      </div>
      <Card title="Groups" aside={actions}>
        {snapshot === undefined && (state.health.snapshots.length > 0 ? <LostSnapshot /> : <Notice text={hint} />)}
        <Answered answer={groups}>{(report) => <Groups state={state} report={report} />}</Answered>
      </Card>
      <Findings state={state} />
    </div>
  );
}
