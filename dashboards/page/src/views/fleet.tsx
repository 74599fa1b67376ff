import type { FleetHealth, Health } from "tern/v1/dashboard";
import type { Sample } from "tern/v1/runtime";

import { useAnswer } from "../api";
import { targetUrl } from "../choices";
import { bytes, change, count, moment, NOTHING, percent, plural } from "../format";
import { outageOf, troubleOf } from "../freshness";
import { Answered, Card, Meter, Notice } from "../parts";
import type { State } from "../store";
import { type Column, Table } from "../table";
import { isFinal, LOOKS } from "./verdict";

const AGE_MS = 1000;

/** The server's diagnosis, unless it has no news to go on. */
function stateOf({ status, diagnosis }: Health): { tone: string; label: string; text: string } {
  const trouble = status && troubleOf(status);
  if (status?.link === "LINK_CONNECTING") return { tone: "unknown", label: "Connecting", text: "" };
  if (trouble && !isFinal(diagnosis))
    return { ...LOOKS.DOWN, ...(status.link === "LINK_UP" && { label: "Silent" }), text: trouble };
  return { ...LOOKS[diagnosis?.state ?? "UNDECIDED"], text: trouble ?? diagnosis?.verdict ?? "" };
}

/** Which run the figures are of, and which time unless it is the present. */
function runOf({ status, sample }: Health): string {
  if (!status?.process) return "";
  const isCurrent = status.link === "LINK_UP" && !troubleOf(status);
  const time =
    sample && !isCurrent ? `${status.link === "LINK_FILE" ? "file" : "as"} of ${moment(sample.unix_ns)} · ` : "";
  return `${time}pid ${status.process.pid} on ${status.process.host}`;
}

function figure(
  title: string,
  read: (health: Health, sample: Sample) => ReturnType<Column<Health>["cell"]>,
  className = "",
): Column<Health> {
  return {
    title,
    className: `figure ${className}`,
    cell: (health) => (health.sample ? read(health, health.sample) : NOTHING),
  };
}

function verdictOf(health: Health, className = "") {
  const { text } = stateOf(health);
  return (
    <p class={`clamped ${className}`} title={text}>
      {text}
    </p>
  );
}

const COLUMNS: Column<Health>[] = [
  {
    title: "State",
    cell: (health) => <span class={`tag ${stateOf(health).tone}`}>{stateOf(health).label}</span>,
    className: "words state",
  },
  {
    title: "Target",
    cell: (health) => (
      <>
        <a href={targetUrl(health.status?.path_name ?? "", "")}>{health.status?.title}</a>
        <div class="note" title={runOf(health)}>
          {runOf(health)}
        </div>
        {verdictOf(health, "narrow")}
      </>
    ),
    className: "words target",
  },
  { title: "Verdict", cell: verdictOf, className: "wide secondary" },
  figure("Resident", (_, sample) => bytes(sample.resident_bytes)),
  figure(
    "Of its limit",
    ({ memory_share: share }) =>
      share > 0 ? (
        <>
          {Math.round(100 * share)}%<Meter share={share} limit />
        </>
      ) : (
        NOTHING
      ),
    "secondary",
  ),
  figure(
    "Growth",
    ({ diagnosis }) => {
      const rate = 60 * ((diagnosis?.live_bytes_per_second ?? 0) + (diagnosis?.malloc_bytes_per_second ?? 0));
      return rate > 0 ? `${change(rate, bytes)}/min` : NOTHING;
    },
    "detail",
  ),
  figure("GC CPU", ({ gc_cpu }) => percent(gc_cpu), "detail"),
  figure("Goroutines", (_, sample) => count(sample.goroutines), "detail"),
];

export function Fleet({ state }: { state: State }) {
  const fleet = useAnswer<FleetHealth>("fleet", {}, { everyMs: AGE_MS, after: [state.outage] });
  // A server that hangs fails no request, and its last answer would stay as if it were current.
  if (outageOf(state) && state.outage !== "unknown target")
    return (
      <Card title="Fleet">
        <Notice text="No state is known while the server does not answer." />
      </Card>
    );
  const known = fleet.failure ? undefined : fleet.value;
  return (
    <Card title="Fleet" class="fleet" aside={known && `${plural(known.targets.length, "target")}, the worst first`}>
      <Answered answer={fleet}>
        {({ targets }) =>
          targets.length > 0 ? (
            <Table columns={COLUMNS} rows={targets} nameOf={({ status }) => status?.path_name ?? ""} />
          ) : (
            <Notice text="No service is followed yet. With --discover, one appears here as soon as it starts an agent." />
          )
        }
      </Answered>
    </Card>
  );
}
