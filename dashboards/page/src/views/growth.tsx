// What grew in a recording, or in the last run that ended: what `tern postmortem` prints.
import type { Postmortem, Postmortem_Growth as Row } from "tern/v1/analysis";

import { useAnswer } from "../api";
import { bytes, change, moment } from "../format";
import { circumstancesOf } from "../freshness";
import { Card, Notes, Stamp } from "../parts";
import { isFile, type State } from "../store";
import { type Column, Table } from "../table";

function List({ title, rows }: { title: string; rows: Row[] }) {
  const columns: Column<Row>[] = [
    {
      title,
      cell: ({ name, site }) => (
        <>
          <code>{site || name}</code>
          {site && <div class="note">{name}</div>}
        </>
      ),
      className: "wide",
    },
    { title: "At the end", cell: (row) => bytes(row.bytes), className: "secondary" },
    { title: "Growth", cell: (row) => change(row.grown_bytes, bytes) },
  ];
  return <div>{rows.length > 0 && <Table columns={columns} rows={rows} nameOf={(row) => row.name + row.site} />}</div>;
}

export function Growth({ state }: { state: State }) {
  const { health, period } = state;
  const hasEnded = health?.status?.ending !== "CAUSE_UNSPECIFIED" || period.marks.some((mark) => mark.ending);
  const isWanted = isFile(health) ? health?.snapshots.length === 0 : hasEnded;
  const after = [circumstancesOf(state), health?.status?.ending];
  const { value: report } = useAnswer<Postmortem>("postmortem", isWanted && {}, { after });
  const [first, last] = [report?.samples[0], report?.samples.at(-1)];
  if (!report || !first || !last) return null;
  return (
    <Card title="What grew" class="growth">
      <Stamp state={state} of={{ unix_ns: last.unix_ns, process: report.process }}>
        From {moment(first.unix_ns)} to
      </Stamp>
      <p class="lead">{report.verdict}</p>
      <div class="thirds">
        <List title="Site" rows={report.sites} />
        <List title="Type" rows={report.types} />
        <List title="Kind of memory" rows={report.ledger} />
      </div>
      <Notes lines={report.notes} />
    </Card>
  );
}
