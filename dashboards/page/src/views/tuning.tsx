import { useRef } from "preact/hooks";
import type { SetResponse } from "tern/v1/agent";
import type { Prediction } from "tern/v1/analysis";
import type { Sample, Setting } from "tern/v1/runtime";

import { ask, Job, useAnswer } from "../api";
import { choose, parameter } from "../choices";
import { bytes, count, isBounded, span } from "../format";
import { circumstancesOf, freshnessOf } from "../freshness";
import { Answered, Card, JobButton, Problem } from "../parts";
import { isFile, type State } from "../store";
import { MEBIBYTE } from "./charts";
import { READ_ONLY } from "./examine";
import { Outcomes, PredictedHeap } from "./prediction";
import { Settings, useSettings } from "./settings";

const PREDICTION_AGE_MS = 5000;
const PERCENTS = [10, 25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1600];
/** In steps of at most a quarter. */
const LIMITS = Array.from({ length: 64 }, (_, i) => (4 + (i % 4)) * 2 ** (2 + Math.floor(i / 4)) * MEBIBYTE);
const AS_IT_IS = { gogc: "", memlimit: "" };

/** One setting. Infinity stands for off. */
interface Knob {
  readonly name: "gogc" | "memlimit";
  readonly label: string;
  readonly help: string;
  readonly steps: number[];
  readonly present: number;
  /** What the server took the URL's value for, which may be spelled in any way that the variable can. */
  readonly understood: number | undefined;
  readonly spell: (value: number) => string;
  readonly format: (value: number) => string;
}

const percentOf = (value: number) => (value < 0 ? Infinity : value);
const limitOf = (value: number) => (isBounded(value) ? value : Infinity);

function knobsOf(now: Sample, settings: Setting[], prediction: Prediction | undefined): Knob[] {
  const [gogc, memlimit] = ["gogc", "memlimit"].map((name) => settings.find((setting) => setting.name === name));
  const predicted = prediction?.predicted;
  const limit = limitOf(memlimit?.effective ?? now.memory_limit_bytes);
  const container = now.container?.limit_bytes ?? 0;
  const most = Math.max(container || 16 * now.resident_bytes, limit < Infinity && !container ? 2 * limit : 0);
  return [
    {
      name: "gogc",
      label: "GOGC",
      help: "How far the heap may grow past live data. Higher takes more memory and less CPU.",
      steps: [...PERCENTS, ...[gogc?.initial, gogc?.reverts_to].map(Number).filter((percent) => percent > 0)],
      present: percentOf(gogc?.effective ?? now.gc_percent),
      understood: predicted && percentOf(predicted.gc_percent),
      spell: String,
      format: count,
    },
    {
      name: "memlimit",
      label: "Memory limit",
      help: `The collector works harder as memory nears it.${container ? ` The container's limit is ${bytes(container)}.` : ""}`,
      steps: LIMITS.filter((size) => size >= Math.min(now.resident_bytes / 4, limit) && size <= most),
      present: limit,
      understood: predicted && limitOf(predicted.memory_limit_bytes),
      spell: (size) => `${size / MEBIBYTE}MiB`,
      format: bytes,
    },
  ];
}

/** The URL has its value, unless it is where the service is. */
function Slider({ knob }: { knob: Knob }) {
  const { name, label, help, present, understood } = knob;
  const input = useRef<HTMLInputElement>(null);
  // The scale follows the service's size, but not under the reader's hand.
  const scale = useRef<number[]>([]);
  if (!input.current?.matches(":focus, :active"))
    scale.current = [...new Set([...knob.steps, present, Infinity])].sort((a, b) => a - b);
  const steps = scale.current;

  const spell = (step: number) => (step === Infinity ? "off" : knob.spell(step));
  const chosen = parameter(name);
  const value = chosen ? (steps.find((step) => spell(step) === chosen) ?? understood) : present;
  const text = value === undefined ? chosen : value === Infinity ? "off" : knob.format(value);
  const move = (step = present) => choose({ [name]: step === present ? "" : spell(step) }, false);
  return (
    <div class="slider">
      <span>{label}</span>
      <b>{text}</b>
      <input
        ref={input}
        type="range"
        aria-label={label}
        aria-valuetext={text}
        min={0}
        max={steps.length - 1}
        value={steps.findIndex((step) => step >= (value ?? present))}
        onInput={(event) => move(steps[event.currentTarget.valueAsNumber])}
      />
      <p class="remark">{help}</p>
    </div>
  );
}

/** Its value counts the changes that this page has made. */
const control = new Job<number>();

async function change(route: "set" | "undo"): Promise<number> {
  await ask<SetResponse>(route, route === "set" ? chosenSettings() : {}, { method: "POST" });
  if (route === "undo") choose(AS_IT_IS, false);
  return (control.value ?? 0) + 1;
}

function chosenSettings(): typeof AS_IT_IS {
  return { gogc: parameter("gogc"), memlimit: parameter("memlimit") };
}

/** What is on trial is read from the service, so it is right after a reload, a revert or a restart. */
function Controls({ state, settings }: { state: State; settings: Setting[] }) {
  const isUp = state.health?.status?.link === "LINK_UP" && freshnessOf(state).kind !== "stale";
  // Without changes, it only finds out whether the agent allows control.
  const probe = useAnswer<SetResponse>("set", isUp && !state.readOnly && {}, {
    method: "POST",
    after: [circumstancesOf(state)],
  });
  const refusal = state.readOnly ? READ_ONLY : probe.failure?.status === 403 ? probe.failure.message : undefined;
  const isChosen = Object.values(chosenSettings()).some(Boolean);
  const trials = settings.filter((setting) => setting.reverts_in_ns > 0);
  const barred = !isUp || refusal !== undefined;
  return (
    <>
      <div class="actions">
        {!isFile(state.health) && (
          <>
            <JobButton job={control} work={() => change("set")} disabled={barred || !isChosen} primary>
              Apply for 10 minutes
            </JobButton>
            <JobButton job={control} work={() => change("undo")} disabled={barred || trials.length === 0}>
              Undo
            </JobButton>
          </>
        )}
        <button aria-disabled={!isChosen} onClick={() => isChosen && choose(AS_IT_IS)}>
          Reset sliders
        </button>
      </div>
      <Problem text={control.problem} />
      {refusal && <p class="remark">{refusal}</p>}
      {trials.map(({ name, value, reverts_to, reverts_in_ns }) => (
        <p class="remark">
          Applied: {name}={value}. It goes back to {reverts_to} in {span(reverts_in_ns)}, or on Undo.
        </p>
      ))}
    </>
  );
}

export function Tuning({ state }: { state: State }) {
  const now = state.health?.sample;
  const settings = useSettings(state, freshnessOf(state).kind !== "stale", control.value);
  const answer = useAnswer<Prediction>("whatif", now !== undefined && chosenSettings(), {
    everyMs: isFile(state.health) ? undefined : PREDICTION_AGE_MS,
    after: [circumstancesOf(state)],
  });
  if (!now) return null;
  const prediction = answer.failure ? undefined : answer.value;
  return (
    <div class="tuning">
      <Card title="Settings">
        {knobsOf(now, settings, answer.busy ? undefined : prediction).map((knob) => (
          <Slider knob={knob} />
        ))}
        <Controls state={state} settings={settings} />
        <div class="settings">
          <h3>{settings.length > 0 ? "In force" : "Last known"}</h3>
          <Settings sample={now} settings={settings} />
        </div>
      </Card>
      <Card title="Prediction">
        <Answered answer={answer}>{(value) => <Outcomes state={state} prediction={value} />}</Answered>
      </Card>
      {prediction && <PredictedHeap state={state} prediction={prediction} />}
    </div>
  );
}
