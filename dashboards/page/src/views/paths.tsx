// What holds a type: the member or the line that the judge names, and the type's paths from the roots.
import type { Finding } from "tern/v1/analysis";
import type { HeapPath, PathStep, RootKind, WhyReport } from "tern/v1/snapshot";

import { useAnswer } from "../api";
import { chosenRows, parameter } from "../choices";
import { bytes, count, plural } from "../format";
import { Answered, Card, Cut, Notes, Notice, Stamp, useInView } from "../parts";
import { isFile, type State } from "../store";
import { judgedHealth } from "./verdict";

export const ROOTS: Record<RootKind, string> = {
  ROOT_KIND_UNSPECIFIED: "root",
  ROOT_KIND_GLOBAL: "global",
  ROOT_KIND_GOROUTINE: "goroutine",
  ROOT_KIND_THREAD: "thread",
  ROOT_KIND_UNMANAGED: "unmanaged",
  ROOT_KIND_RUNTIME: "runtime",
  ROOT_KIND_UNREACHED_MALLOC: "lost malloc",
  ROOT_KIND_CYCLE: "cycle",
};

function Step({ step }: { step: PathStep }) {
  return (
    <li>
      <span>
        <code class="edge" title={step.edge_type}>
          {step.edge}
        </code>
        <code>{step.type}</code>
        {step.recursive && <span class="tag">links to its own kind</span>}
        {step.may_be_stale && <span class="tag">may be a stale pointer</span>}
      </span>
      <span class="note">
        {count(step.count)} × · retains {bytes(step.retained_bytes)}
      </span>
    </li>
  );
}

function Path({ path: { root_kind, root, steps } }: { path: HeapPath }) {
  const site = steps.at(-1)?.site;
  return (
    <ol class="path">
      <li class="root">
        <span>
          <span class="tag">{ROOTS[root_kind]}</span>
          <code>{root}</code>
        </span>
      </li>
      {steps.map((step) => (
        <Step step={step} />
      ))}
      {site && (
        <li class="remark">
          <span>
            mostly allocated at <code>{site}</code>
          </span>
        </li>
      )}
    </ol>
  );
}

function Report({ state, report }: { state: State; report: WhyReport }) {
  const { type, paths, omitted_paths, notes } = report;
  if (!type || paths.length === 0) return <Notice text="No object of this type is in the snapshot." />;
  return (
    <>
      <Stamp state={state} of={report}>
        Snapshot of
      </Stamp>
      <p class="lead">
        <code>{type.name}</code>: {plural(type.count, "object")}, which retain {bytes(type.retained_bytes)}
      </p>
      {paths.map((path) => (
        <Path path={path} />
      ))}
      <Cut shown={paths.length} omitted={omitted_paths} noun="paths" />
      <Notes lines={notes} />
    </>
  );
}

/** The last member on the way, as Owner.member. One that only links the type to its own kind lets nothing go. */
function memberOn({ root, steps }: HeapPath): string | undefined {
  const owners = [root, ...steps.map((step) => step.type)];
  return steps
    .flatMap(({ edge, type }, i) => (edge.startsWith(".") && owners[i] !== type ? (owners[i] ?? "") + edge : []))
    .at(-1);
}

/** The member, the global or the line to change: as the finding has it, and for the rest as the largest path does. */
function Culprit({ finding, report }: { finding: Finding | undefined; report: WhyReport | undefined }) {
  const { root, site, member } = finding ?? { root: parameter("root"), site: parameter("site"), member: "" };
  const path = report?.paths.find((each) => !root || each.root === root);
  const origin = root || path?.root;
  const holder = member || (path && (memberOn(path) ?? (path.root_kind === "ROOT_KIND_GLOBAL" ? path.root : "")));
  const facts = {
    "Held by": holder,
    Root: origin !== holder && origin,
    [site ? "Allocated at" : "Mostly from"]: [site, path?.steps.at(-1)?.site, report?.type?.site].find(Boolean),
  };
  return (
    <dl class="culprit">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div>
              <dt>{name}</dt>
              <dd>
                <code>{value}</code>
              </dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Paths({ state, snapshot }: { state: State; snapshot: number | undefined }) {
  const [type, site, root] = [parameter("type"), parameter("site"), parameter("root")];
  const why = useAnswer<WhyReport>(
    "why",
    snapshot !== undefined && type !== "" && { snapshot, type, rows: chosenRows() },
  );
  const isChosen = type !== "" || site !== "";
  const findings = isChosen ? (judgedHealth(state)?.diagnosis?.findings ?? []) : [];
  const finding = findings.find((each) => each.type === type && each.site === site && each.root === root);
  const anchor = useInView<HTMLDivElement>(parameter("card") ? "" : type + site + root, "nearest");

  let hint = isChosen ? "" : "Choose a type to see what keeps it alive.";
  if (type && snapshot === undefined)
    hint = isFile(state.health) ? "Paths need a snapshot." : "Examine the heap to see its paths from the roots.";
  return (
    <div ref={anchor} class="stacked">
      <Card title="Paths from the roots">
        <Culprit finding={finding} report={why.busy || why.failure ? undefined : why.value} />
        {hint ? (
          <Notice text={hint} />
        ) : (
          <Answered answer={why}>{(report) => <Report state={state} report={report} />}</Answered>
        )}
      </Card>
    </div>
  );
}
