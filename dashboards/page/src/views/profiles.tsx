import { useEffect, useMemo } from "preact/hooks";
import type { Flame } from "tern/v1/dashboard";

import { apiUrl, ask, Job } from "../api";
import { choose, parameter } from "../choices";
import { plural, SECOND, sentence, span } from "../format";
import { JobButton, Notes, Notice, Problem, Segments, Stamp } from "../parts";
import { isFile, type State } from "../store";
import { FlameGraph } from "./flame";

/** Nothing is recorded until the reader asks: the first profile costs the service memory. */
function profile(kind: string, label: string, seconds: number, meaning: string) {
  return { kind, label, seconds, meaning, job: new Job<Flame>() };
}

const HEAP = profile("heap", "Heap", 0, "Memory in use, by where it was allocated.");
const KINDS = [
  HEAP,
  profile("allocs", "Allocations", 0, "All that was allocated since the start."),
  profile("cpu", "CPU", 5, "Where every thread spends its CPU time."),
  profile("goroutine", "Goroutines", 0, "Where each goroutine is now."),
  profile("block", "Blocking", 5, "Time spent waiting for channels and locks."),
  profile("mutex", "Locks", 5, "Time that others waited for a lock, by who held it."),
];

function Download({ flame, kind }: { flame: Flame; kind: string }) {
  const url = useMemo(() => {
    const file = Uint8Array.from(atob(flame.pprof_base64), (character) => character.charCodeAt(0));
    return URL.createObjectURL(new Blob([file]));
  }, [flame]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return (
    <a class="button" href={url} download={`${kind}.pb.gz`}>
      Download pprof
    </a>
  );
}

function Profile({ state, flame }: { state: State; flame: Flame }) {
  const cut =
    flame.omitted_frames > 0 ? [`${plural(flame.omitted_frames, "frame")} too small or too deep to draw.`] : [];
  return (
    <>
      <Stamp state={state} of={flame}>
        {flame.duration_ns > 0 ? `The ${span(flame.duration_ns + SECOND / 2)} up to` : "Taken at"}
      </Stamp>
      {flame.total > 0 ? (
        <FlameGraph flame={flame} search={parameter("search")} />
      ) : (
        <Notice text="The profile is empty: nothing of this kind was sampled." />
      )}
      <Notes lines={[...flame.notes.map(sentence), ...cut]} />
    </>
  );
}

export function Profiles({ state }: { state: State }) {
  const { kind, seconds, meaning, job } = KINDS.find((each) => each.kind === parameter("kind")) ?? HEAP;
  const [action, waiting] = seconds > 0 ? [`Record ${seconds} s`, "Recording…"] : ["Take profile", "Taking…"];
  const saved = isFile(state.health);
  return (
    <section class="card" aria-label="Profiles">
      <div class="toolbar">
        <Segments
          label="Kind"
          options={KINDS.map((each) => [each.kind, each.label])}
          value={kind}
          onChoose={(chosen) => choose({ kind: chosen })}
        />
        <input
          type="search"
          placeholder="Search functions and files"
          aria-label="Search functions and files"
          value={parameter("search")}
          onInput={(event) => choose({ search: event.currentTarget.value }, false)}
        />
        {job.value && <Download flame={job.value} kind={kind} />}
        {!saved && (
          <JobButton job={job} work={() => ask<Flame>("flame", { kind, seconds })} primary>
            {job.running ? waiting : action}
          </JobButton>
        )}
      </div>
      <Problem text={job.problem} />
      {job.value ? (
        <Profile key={`${kind} ${job.value.unix_ns}`} state={state} flame={job.value} />
      ) : (
        <Notice text={saved ? "Profiles need a running service." : meaning}>{job.running && <progress />}</Notice>
      )}
      <p class="remark">
        For go tool pprof and execution traces: <a href={apiUrl("debug/pprof/")}>/debug/pprof/</a>
      </p>
    </section>
  );
}
