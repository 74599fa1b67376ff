import type { StatsResponse } from "tern/v1/agent";
import type { Setting } from "tern/v1/runtime";

import { Poll } from "../api";
import { h } from "../dom";
import { bytes, span } from "../format";
import { Panel } from "../parts";
import type { State, View } from "../store";

const SETTINGS_AGE_MS = 5000;

function originOf({ source, reverts_in_ns }: Setting): string {
  if (source === "SOURCE_CONTROL") return reverts_in_ns > 0 ? `${span(reverts_in_ns)} left` : "tern set";
  return source === "SOURCE_ENVIRONMENT" ? "environment" : source === "SOURCE_PROGRAM" ? "program" : "default";
}

export const stats = new Poll<StatsResponse>("stats");

/** Each setting's name, value and origin. Only a running service tells origins. */
function settingsOf({ health }: State): [string, string, string][] {
  const now = health?.sample;
  if (!now) return [];
  const known = health.status?.link === "LINK_UP" ? stats.read(SETTINGS_AGE_MS)?.settings : undefined;
  const origin = (name: string) =>
    known
      ?.filter((setting) => setting.name === name)
      .map(originOf)
      .join() ?? "";
  return [
    ["GOGC", now.gc_percent < 0 ? "off" : String(now.gc_percent), origin("gogc")],
    ["GOMEMLIMIT", bytes(now.memory_limit_bytes), origin("memlimit")],
    ["GOMAXPROCS", String(now.procs), origin("maxprocs")],
  ];
}

export class Settings implements View {
  private readonly panel = new Panel();
  readonly element = this.panel.element;

  render(state: State): void {
    const settings = settingsOf(state);
    this.panel.show(settings, () =>
      settings.flatMap(([name, value, origin]) => [
        h("span", {}, name),
        h("b", {}, value),
        h("span", { className: "note" }, origin),
      ]),
    );
  }
}
