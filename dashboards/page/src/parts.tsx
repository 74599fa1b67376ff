// What the views are built from.
import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Process } from "tern/v1/runtime";

import type { Answer, Job } from "./api";
import { type Choices, choose, parameter, urlWith } from "./choices";
import { count, moment, SECOND, span } from "./format";
import { isFile, nowOf, type State } from "./store";

interface Parent {
  readonly children?: ComponentChildren;
}

/**
 * Brings an element into view whenever `reason` changes to something. Cards above it may still be loading, so it is kept
 * there until the reader's first move.
 */
export function useInView<T extends HTMLElement>(reason: string, block: ScrollLogicalPosition) {
  const element = useRef<T>(null);
  useEffect(() => {
    if (!reason) return undefined;
    const growth = new ResizeObserver(() => element.current?.scrollIntoView({ block }));
    const over = new AbortController();
    over.signal.onabort = () => growth.disconnect();
    growth.observe(document.body);
    for (const move of ["pointerdown", "wheel", "keydown"])
      addEventListener(move, () => over.abort(), { signal: over.signal });
    return () => over.abort();
  }, [reason]);
  return element;
}

/** The URL may name one, which is then brought into view. */
export function Card(props: Parent & { title: string; aside?: ComponentChildren; class?: string }) {
  const { title, aside, children } = props;
  const element = useInView(parameter("card") === title ? title : "", "start");
  return (
    <section ref={element} class={`card ${props.class ?? ""}`} aria-label={title}>
      <header>
        <h2>{title}</h2>
        {typeof aside === "string" ? <span class="note">{aside}</span> : aside}
      </header>
      {children}
    </section>
  );
}

/** Text in which `backticks` mark code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split("`").map((part, i) => (i % 2 === 1 ? <code>{part}</code> : part))}</>;
}

/** Stands where content would. */
export function Notice({ text, children }: Parent & { text: string }) {
  return (
    <div class="notice">
      <p>
        <Prose text={text} />
      </p>
      {children}
    </div>
  );
}

export function Notes({ lines }: { lines: readonly string[] }) {
  return (
    <>
      {lines.map((line) => (
        <p class="remark">
          <Prose text={line} />
        </p>
      ))}
    </>
  );
}

/** A real link, which does not reload the page when it is followed in place. */
export function Link({ to, current, children }: Parent & { to: Choices; current?: boolean }) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(to);
  };
  return (
    <a href={urlWith(to)} aria-current={current ? "page" : undefined} onClick={follow}>
      {children}
    </a>
  );
}

/** Buttons of which at most one is pressed. */
export function Segments(props: {
  label: string;
  options: readonly (readonly [value: string, label: string])[];
  value: string | undefined;
  onChoose: (value: string) => void;
}) {
  return (
    <div class="segments" role="group" aria-label={props.label}>
      {props.options.map(([value, label]) => (
        <button aria-pressed={value === props.value} onClick={() => props.onChoose(value)}>
          {label}
        </button>
      ))}
    </div>
  );
}

/** `share` is from 0 to 1. Of a `limit`, it turns red near the end. */
export function Meter({ share, limit }: { share: number; limit?: boolean }) {
  const width = `${100 * Math.min(Math.max(share, 0), 1) || 0}%`;
  return (
    <span class="meter">
      <i class={limit && share > 0.9 ? "high" : ""} style={{ width }} />
    </span>
  );
}

/** Younger than this, a figure is as good as current. */
const RECENT = 5 * SECOND;

/** Which time and which run something is of. Without a `process`, its time tells the run. */
export function Stamp({ state, of, children }: Parent & { state: State; of: { unix_ns: number; process?: Process } }) {
  const status = state.health?.status;
  const present = status?.process;
  const isPresent = of.process
    ? of.process.instance === present?.instance
    : of.unix_ns >= (present?.start_unix_ns ?? 0);
  const run = of.process ?? (isPresent ? present : undefined);
  const age = isFile(state.health) ? 0 : nowOf(state) - of.unix_ns;
  const hasEnded = status && status.ending !== "CAUSE_UNSPECIFIED" && status.ending !== "STILL_RUNNING";
  return (
    <p class="stamp">
      {children} {moment(of.unix_ns)}
      {age > RECENT && `, ${span(age)} ago`}
      {run && ` · pid ${run.pid}`}
      {(!isPresent || hasEnded) && (
        <span class="tag warning">{isPresent ? "this run has ended" : "an earlier run"}</span>
      )}
    </p>
  );
}

/** Says that a list is cut, and offers more of it. */
export function Cut({ shown, omitted, noun }: { shown: number; omitted: number; noun: string }) {
  if (omitted <= 0) return null;
  return (
    <p class="remark">
      {count(shown)} of {count(shown + omitted)} {noun}.{" "}
      <button class="link" onClick={() => choose({ rows: String(4 * Math.max(shown, 50)) }, false)}>
        Show more
      </button>
    </p>
  );
}

/** An answer, or why there is none. What answered an earlier question stays, dimmed, until this one is answered. */
export function Answered<T>({ answer, children }: { answer: Answer<T>; children: (value: T) => ComponentChildren }) {
  if (answer.failure)
    return (
      <div class="failure">
        <Notice text={answer.failure.message} />
      </div>
    );
  return (
    <div class="panel" aria-busy={answer.busy}>
      {answer.value && children(answer.value)}
    </div>
  );
}

export function Problem({ text }: { text: string | undefined }) {
  return (
    <span class="problem" aria-live="polite">
      {text}
    </span>
  );
}

/** Starts a job. It keeps the keyboard's focus while it cannot be pressed, as a disabled button would not. */
export function JobButton<T>(
  props: Parent & { job: Job<T>; work: () => Promise<T>; disabled?: boolean; primary?: boolean; title?: string },
) {
  const { job, work, disabled = false, primary, title, children } = props;
  return (
    <button
      class={primary ? "primary" : ""}
      title={title}
      aria-disabled={disabled || job.running}
      onClick={() => disabled || job.start(work)}
    >
      {children}
    </button>
  );
}

/** A card whose content costs the service something, and so is fetched only when its button is pressed. */
export function OnDemand<T extends { unix_ns: number; process?: Process }>(props: {
  state: State;
  words: Record<"title" | "action" | "hint" | "waiting", string>;
  job: Job<T>;
  work: () => Promise<T>;
  children: (value: T) => ComponentChildren;
}) {
  const { state, words, job, work, children } = props;
  const saved = isFile(state.health);
  return (
    <Card
      title={words.title}
      aside={
        !saved && (
          <JobButton job={job} work={work}>
            {job.running ? words.waiting : words.action}
          </JobButton>
        )
      }
    >
      <Problem text={job.problem} />
      {job.value && (
        <Stamp state={state} of={job.value}>
          Taken at
        </Stamp>
      )}
      {job.value ? children(job.value) : <Notice text={saved ? "This needs a running service." : words.hint} />}
    </Card>
  );
}
