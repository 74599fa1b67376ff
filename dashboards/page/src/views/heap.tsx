// What one snapshot holds, or what changed between two.
import type { HeapDiff, HeapDiff_Change as Change, HeapReport } from "tern/v1/snapshot";

import { useAnswer } from "../api";
import { choose, chosenRows, parameter } from "../choices";
import { bytes, change, count, moment, plural, short, span } from "../format";
import { Answered, Card, Cut, Link, Meter, Notes, Notice, Segments, Stamp } from "../parts";
import type { State } from "../store";
import { type Column, Table } from "../table";
import { ExamineButton } from "./examine";
import { ROOTS } from "./paths";
import { chosenSnapshot, lacksSnapshot, LostSnapshot, SnapshotPicker } from "./snapshots";

const GROUPINGS = [
  ["", "By type"],
  ["root", "By root"],
  ["size", "By size"],
] as const;

const nameOf = ({ name }: { name: string }) => name;

const TYPE: Column<{ name: string }> = {
  title: "Type",
  cell: ({ name }) => (
    <Link to={{ type: name, site: "", root: "", card: "" }}>
      <code>{name}</code>
    </Link>
  ),
  className: "wide",
};

function retained<Row extends { retained_bytes: number }>(rows: Row[]): Column<Row>[] {
  const most = Math.max(...rows.map((row) => row.retained_bytes));
  return [
    { title: "Retained", help: "What would be freed without it", cell: (row) => bytes(row.retained_bytes) },
    { title: "", cell: (row) => <Meter share={row.retained_bytes / most} />, className: "gauge detail" },
  ];
}

function Types({ report: { types, omitted_types } }: { report: HeapReport }) {
  const columns: Column<(typeof types)[number]>[] = [
    TYPE,
    { title: "Objects", cell: (type) => count(type.count), className: "secondary" },
    { title: "Own", help: "The objects themselves", cell: (type) => bytes(type.bytes), className: "secondary" },
    ...retained(types),
  ];
  return (
    <>
      <Table columns={columns} rows={types} nameOf={nameOf} />
      <Cut shown={types.length} omitted={omitted_types} noun="types" />
    </>
  );
}

function Roots({ report: { roots, omitted_roots } }: { report: HeapReport }) {
  const columns: Column<(typeof roots)[number]>[] = [
    {
      title: "Root",
      cell: (root) => (
        <>
          <span class="tag">{ROOTS[root.kind]}</span>
          <code>{root.name}</code>
        </>
      ),
      className: "wide",
    },
    { title: "Objects", cell: (root) => count(root.retained_objects), className: "secondary" },
    ...retained(roots),
  ];
  return (
    <>
      <Table columns={columns} rows={roots} nameOf={nameOf} />
      <Cut shown={roots.length} omitted={omitted_roots} noun="roots" />
    </>
  );
}

function Sizes({ report: { size_classes } }: { report: HeapReport }) {
  const columns: Column<(typeof size_classes)[number]>[] = [
    { title: "Size", cell: (each) => short(bytes(each.size)) },
    { title: "Managed objects", cell: (each) => count(each.objects) },
    { title: "Bytes", cell: (each) => bytes(each.bytes) },
  ];
  return <Table columns={columns} rows={size_classes} nameOf={(each) => String(each.size)} />;
}

function Contents({ state, report }: { state: State; report: HeapReport }) {
  const List = parameter("by") === "root" ? Roots : parameter("by") === "size" ? Sizes : Types;
  return (
    <>
      <Stamp state={state} of={report}>
        Snapshot of
      </Stamp>
      <p class="lead">
        {bytes(report.bytes)} in {plural(report.objects, "live object")}, and {bytes(report.garbage_bytes)} of garbage
      </p>
      {report.objects > 0 && <List report={report} />}
      <Notes lines={report.notes} />
    </>
  );
}

function Changes({ state, diff }: { state: State; diff: HeapDiff }) {
  const byRoot = parameter("by") === "root";
  const [rows, omitted] = byRoot ? [diff.roots, diff.omitted_roots] : [diff.types, diff.omitted_types];
  const names: Column<Change>[] = byRoot
    ? [{ title: "Root", cell: (root) => <code>{root.name}</code>, className: "wide" }]
    : [TYPE, { title: "Held by", cell: (type) => <code>{type.holder?.root}</code>, className: "wide detail" }];
  const columns: Column<Change>[] = [
    ...names,
    { title: "Objects", cell: (row) => change(row.count_growth, count), className: "secondary" },
    { title: "Growth", cell: (row) => change(row.bytes_growth, bytes) },
  ];
  return (
    <>
      <Stamp state={state} of={diff}>
        From {moment(diff.unix_ns - diff.interval_ns)} to
      </Stamp>
      <p class="lead">
        {change(diff.bytes_growth, bytes)} in {span(Math.abs(diff.interval_ns))}
      </p>
      {rows.length > 0 ? (
        <Table columns={columns} rows={rows} nameOf={nameOf} />
      ) : (
        <Notice text="Nothing changed between the two snapshots." />
      )}
      <Cut shown={rows.length} omitted={omitted} noun={byRoot ? "roots" : "types"} />
      <Notes lines={diff.notes} />
    </>
  );
}

function Report({ state, snapshot }: { state: State; snapshot: number }) {
  const [before, rows] = [parameter("before"), chosenRows()];
  const heap = useAnswer<HeapReport>("heap", !before && { snapshot, rows });
  const diff = useAnswer<HeapDiff>("diff", before !== "" && { snapshot, before, rows });
  return (
    <>
      <div class="toolbar">
        <Segments
          label="Grouping"
          options={GROUPINGS.slice(0, before ? 2 : 3)}
          value={parameter("by")}
          onChoose={(by) => choose({ by })}
        />
      </div>
      <Answered answer={heap}>{(report) => <Contents state={state} report={report} />}</Answered>
      <Answered answer={diff}>{(changes) => <Changes state={state} diff={changes} />}</Answered>
    </>
  );
}

export function Heap({ state }: { state: State }) {
  const snapshot = chosenSnapshot(state);
  const actions = (
    <span class="actions">
      <SnapshotPicker state={state} role="snapshot" />
      <SnapshotPicker state={state} role="before" />
      <ExamineButton state={state} />
    </span>
  );
  return (
    <Card title="Types" aside={actions}>
      {lacksSnapshot(state) ? (
        <LostSnapshot />
      ) : snapshot === undefined ? (
        <Notice text="Examine the heap to see which types take the memory, and what holds them." />
      ) : (
        <Report state={state} snapshot={snapshot} />
      )}
    </Card>
  );
}
