// The server's diagnosis, as it is. The page judges only whether that is still current.
import type { Diagnosis, Diagnosis_State, Finding } from "tern/v1/analysis";
import type { Health } from "tern/v1/dashboard";

import { chosenEnd } from "../choices";
import { plural } from "../format";
import { freshnessOf, outageOf } from "../freshness";
import { Card, Link, Notes, Prose, Stamp } from "../parts";
import type { State } from "../store";
import { ExamineButton } from "./examine";

export const LOOKS: Record<Diagnosis_State, { tone: string; label: string; sign: string }> = {
  UNDECIDED: { tone: "unknown", label: "Undecided", sign: "?" },
  WELL: { tone: "well", label: "Well", sign: "✓" },
  WARMING_UP: { tone: "warming", label: "Warming up", sign: "↗" },
  WARNING: { tone: "warning", label: "Warning", sign: "!" },
  CRITICAL: { tone: "critical", label: "Critical", sign: "!" },
  DOWN: { tone: "critical", label: "Down", sign: "✕" },
  EXITED: { tone: "unknown", label: "Exited", sign: "–" },
};

const TUNABLE: Finding["kind"][] = ["LIMIT_NEAR_LIVE_DATA", "GOAL_ABOVE_CONTAINER_LIMIT", "ASSIST_STALLS"];
const OF_GOROUTINES: Finding["kind"][] = ["LEAKED_GOROUTINES", "GROWING_GOROUTINES", "BLOCKED_THREADS"];

/** Whether the diagnosis itself says that the service is gone, and so stays true without news of it. */
export function isFinal(diagnosis: Diagnosis | undefined): boolean {
  return diagnosis?.state === "DOWN" || diagnosis?.state === "EXITED";
}

/** Where the diagnosis on show comes from. A pause does not hide that the service has gone. */
export function judgedHealth(state: State): Health | undefined {
  return freshnessOf(state).kind === "stale" ? state.health : state.shown;
}

function JudgedAt({ state, health }: { state: State; health: Health }) {
  const unix_ns = health.diagnosis?.unix_ns ?? 0;
  const words = unix_ns > (chosenEnd() ?? Infinity) ? "Not of the time on show, but as of" : "As of";
  return unix_ns > 0 ? (
    <Stamp state={state} of={{ unix_ns, process: health.status?.process }}>
      {words}
    </Stamp>
  ) : null;
}

/** To where the finding's evidence is. */
function EvidenceLink({ finding: { kind, type, site, root } }: { finding: Finding }) {
  if (OF_GOROUTINES.includes(kind)) return <Link to={{ view: "goroutines", card: "Groups" }}>Show the goroutines</Link>;
  if (TUNABLE.includes(kind)) return <Link to={{ view: "tuning" }}>Try other settings</Link>;
  if (!type && !site) return <Link to={{ view: "memory", card: "Ledger" }}>Show the memory</Link>;
  return <Link to={{ view: "memory", card: "", type, site, root, snapshot: "", before: "" }}>Show what holds it</Link>;
}

export function Verdict({ state }: { state: State }) {
  const health = judgedHealth(state);
  if (!health?.diagnosis) return null;
  const { diagnosis } = health;
  const { findings, notes } = diagnosis;
  const worst = findings[0];
  const isCurrent = freshnessOf(state).kind !== "stale" || (isFinal(diagnosis) && !outageOf(state));
  const { tone, sign, label } = LOOKS[isCurrent ? diagnosis.state : "UNDECIDED"];
  const advice = isCurrent ? (worst?.next_step ?? notes.join(" ")) : worst && `The last finding: ${worst.summary}`;
  return (
    <section class={`card verdict ${tone}`} aria-label="Verdict">
      <i class="sign" role="img" aria-label={label}>
        {sign}
      </i>
      <div class="words">
        <strong>{isCurrent ? diagnosis.verdict : "There is no current verdict, since no data is coming."}</strong>
        {advice && (
          <p>
            <Prose text={advice} />
          </p>
        )}
        <JudgedAt state={state} health={health} />
      </div>
      <div class="links">
        {worst && <EvidenceLink finding={worst} />}
        {findings.length > 1 && (
          <Link to={{ view: "memory", card: "Findings" }}>All {plural(findings.length, "finding")}</Link>
        )}
        {health.status?.ending !== "CAUSE_UNSPECIFIED" && (
          <Link to={{ view: "memory", card: "What grew" }}>Show what grew</Link>
        )}
      </div>
      <ExamineButton state={state} />
    </section>
  );
}

export function Findings({ state }: { state: State }) {
  const health = judgedHealth(state);
  if (!health?.diagnosis?.findings.length) return null;
  return (
    <Card title="Findings" aside="the worst first">
      <JudgedAt state={state} health={health} />
      <ul class="findings">
        {health.diagnosis.findings.map((finding) => (
          <li
            key={[finding.kind, finding.type, finding.root, finding.site].join()}
            class={finding.severity === "CRITICAL" ? "critical" : "warning"}
          >
            <strong>{finding.summary}</strong>
            {finding.evidence.map((line) => (
              <p class="remark">{line}</p>
            ))}
            <p>
              <Prose text={finding.next_step} /> <EvidenceLink finding={finding} />
            </p>
          </li>
        ))}
      </ul>
      <Notes lines={health.diagnosis.notes} />
    </Card>
  );
}
