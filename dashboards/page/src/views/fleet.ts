import type { Health } from "tern/v1/dashboard";

import { h } from "../dom";
import { bytes, change, count, NOTHING, percent, plural, sentence } from "../format";
import { card, type Column, limitMeter, notice, Panel, table } from "../parts";
import type { State, View } from "../store";
import { targetUrl } from "./masthead";
import { toneOf, verdictOf } from "./verdict";

const AGE_MS = 2000;

function stateOf(health: Health): [tone: string, label: string, text: string] {
  const { link, problem = "" } = health.status ?? {};
  if (link === "LINK_DOWN") return ["critical", "Down", sentence(problem)];
  if (link === "LINK_ENDED") return ["unknown", "Exited", ""];
  const tone = toneOf(health);
  const label = { critical: "Critical", warning: "Warning", well: "Well", unknown: "Connecting" }[tone];
  return [tone, link === "LINK_FILE" ? "File" : label, verdictOf(health)];
}

function figure(
  title: string,
  read: (health: Health, sample: NonNullable<Health["sample"]>) => string | HTMLElement[],
  className = "",
): Column<Health> {
  return { title, className, cell: (health) => (health.sample ? read(health, health.sample) : NOTHING) };
}

const COLUMNS: Column<Health>[] = [
  {
    title: "State",
    cell: (health) => h("span", { className: `tag ${stateOf(health)[0]}` }, stateOf(health)[1]),
    className: "words",
  },
  {
    title: "Target",
    cell: (health) => {
      const { path_name = "", process } = health.status ?? {};
      return [
        h("a", { href: targetUrl(path_name, "") }, process?.name ?? path_name),
        h("div", { className: "remark" }, process ? `${path_name} on ${process.host}` : ""),
        h("div", { className: "remark narrow" }, stateOf(health)[2]),
      ];
    },
    className: "wide target",
  },
  { title: "Verdict", cell: (health) => stateOf(health)[2], className: "wide secondary" },
  figure("Resident", (_, sample) => bytes(sample.resident_bytes)),
  figure(
    "Of its limit",
    ({ memory_share: share }) =>
      share > 0 ? [h("span", {}, `${Math.round(100 * share)}%`), limitMeter(share)] : NOTHING,
    "secondary",
  ),
  figure(
    "Live trend",
    ({ live_trend_bytes: trend }) => (trend === 0 ? NOTHING : `${change(trend, bytes)}/min`),
    "detail",
  ),
  figure("GC CPU", ({ gc_cpu }) => percent(gc_cpu), "secondary"),
  figure("Goroutines", (_, sample) => count(sample.goroutines), "detail"),
];

export class Fleet implements View {
  private readonly panel = new Panel();
  readonly element = this.panel.element;

  render({ fleet }: State): void {
    const targets = fleet.read(AGE_MS)?.targets;
    // Rebuilding would take the keyboard's place from it.
    if (!targets || this.element.querySelector(":focus-visible")) return;
    this.panel.show(targets, () => {
      const empty = notice(
        "No service is followed yet. With --discover, one appears here as soon as it starts an agent.",
      );
      return [
        card(
          "Fleet",
          `${plural(targets.length, "target")}, the worst first`,
          targets.length > 0 ? table(COLUMNS, targets) : empty,
        ),
      ];
    });
  }
}
