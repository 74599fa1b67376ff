// Which of the server's snapshots are chosen.
import type { SnapshotEntry } from "tern/v1/dashboard";

import { choose, parameter } from "../choices";
import { moment } from "../format";
import { Link, Notice } from "../parts";
import type { State } from "../store";

type Role = "snapshot" | "before";

/** Whether the URL names one that the server has dropped, or that was of an earlier run. */
function isGone({ health }: State, role: Role): boolean {
  return parameter(role) !== "" && health?.snapshots.includes(Number(parameter(role))) === false;
}

/** Undefined if there is none, or the chosen one is gone. */
export function chosenSnapshot(state: State): number | undefined {
  if (!state.health || isGone(state, "snapshot")) return undefined;
  return Number(parameter("snapshot")) || state.health.snapshots.at(-1);
}

export function lacksSnapshot(state: State): boolean {
  return isGone(state, "snapshot") || isGone(state, "before");
}

export function LostSnapshot() {
  return (
    <Notice text="The server no longer has the chosen snapshot. It keeps the first and the last seven of the present run.">
      <Link to={{ snapshot: "", before: "" }}>Go to the latest</Link>
    </Notice>
  );
}

function nameOf({ unix_ns, file }: SnapshotEntry): string {
  return moment(unix_ns) + (file && ` · ${file.split("/").at(-1) ?? ""}`);
}

const WORDS = {
  snapshot: { label: "Snapshot", none: "Latest", prefix: "" },
  before: { label: "Compare with", none: "Compare with…", prefix: "Since " },
};

export function SnapshotPicker({ state, role }: { state: State; role: Role }) {
  const entries = state.health?.snapshot_entries ?? [];
  const { label, none, prefix } = WORDS[role];
  if (entries.length < 2 && !parameter(role)) return null;
  return (
    <select
      aria-label={label}
      value={parameter(role)}
      onChange={(event) => choose({ [role]: event.currentTarget.value })}
    >
      <option value="">{none}</option>
      {entries.map((entry) => (
        <option key={entry.id} value={entry.id}>
          {prefix + nameOf(entry)}
        </option>
      ))}
      {isGone(state, role) && (
        <option value={parameter(role)} disabled>
          No longer kept
        </option>
      )}
    </select>
  );
}
