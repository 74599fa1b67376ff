import type { StatsResponse } from "tern/v1/agent";
import type { Sample, Setting } from "tern/v1/runtime";

import { useAnswer } from "../api";
import { bytes, span } from "../format";
import type { State } from "../store";

const SETTINGS_AGE_MS = 5000;

function originOf({ source, reverts_in_ns }: Setting): string {
  if (source === "SOURCE_CONTROL") return reverts_in_ns > 0 ? `${span(reverts_in_ns)} left` : "tern set";
  return source === "SOURCE_ENVIRONMENT" ? "environment" : source === "SOURCE_PROGRAM" ? "program" : "default";
}

/** The settings of the present run, with their origins. None unless `wanted`, and the service answers. */
export function useSettings({ health }: State, wanted: boolean, after?: unknown): Setting[] {
  const { sample, status } = health ?? {};
  const instance = status?.process?.instance;
  const { value, failure } = useAnswer<StatsResponse>("stats", wanted && status?.link === "LINK_UP" && {}, {
    everyMs: SETTINGS_AGE_MS,
    after: [instance, sample?.gc_percent, sample?.memory_limit_bytes, after],
  });
  return value && !failure && value.process?.instance === instance ? value.settings : [];
}

export function gcPercent(value: number): string {
  return value < 0 ? "off" : String(value);
}

/** Each setting's name, value and origin. */
export function Settings({ sample, settings }: { sample: Sample; settings: Setting[] }) {
  const row = (label: string, name: string, sampled: number, format: (value: number) => string) => {
    const setting = settings.find((each) => each.name === name);
    return (
      <>
        <span>{label}</span>
        <b>{format(setting?.effective ?? sampled)}</b>
        <span class="note">{setting && originOf(setting)}</span>
      </>
    );
  };
  return (
    <div class="values">
      {row("GOGC", "gogc", sample.gc_percent, gcPercent)}
      {row("GOMEMLIMIT", "memlimit", sample.memory_limit_bytes, bytes)}
      {row("GOMAXPROCS", "maxprocs", sample.procs, String)}
    </div>
  );
}
