import type { SetResponse } from "tern/v1/agent";
import type { Outcome, Prediction } from "tern/v1/analysis";
import type { Sample } from "tern/v1/runtime";

import { ask, messageOf, requestRender } from "../api";
import { Chart } from "../chart";
import { choose, parameter } from "../choices";
import { h, setText } from "../dom";
import { bytes, count, frequency, isBounded, MILLISECOND, percent, plural, SECOND, sentence, span } from "../format";
import { button, card, notes, Panel, table } from "../parts";
import { MOST_TEETH, type Row } from "../series";
import { isFile, type Period, type State, type View } from "../store";
import { MEBIBYTE, SIZES } from "./charts";
import { Settings, stats } from "./settings";

const PERCENTS = [10, 25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1600];
/** Mebibytes, in steps of at most a quarter. */
const LIMITS = Array.from({ length: 64 }, (_, i) => (4 + (i % 4)) * 2 ** (2 + Math.floor(i / 4)));

/** A slider over some numbers and then "off". The URL has its value, unless it is where the service is. */
class Slider {
  private readonly input = h("input", { type: "range", min: "0" });
  private readonly value = h("b");
  readonly element: HTMLElement;
  private steps: number[] = [];

  constructor(
    private readonly name: "gogc" | "memlimit",
    label: string,
    help: string,
    private readonly unit: string,
    private readonly format: (value: number) => string,
  ) {
    this.element = h(
      "div",
      { className: "slider" },
      h("span", {}, label),
      this.value,
      this.input,
      h("p", { className: "remark" }, help),
    );
    this.input.ariaLabel = label;
    this.input.oninput = () => {
      const step = this.steps[this.input.valueAsNumber];
      choose({ [name]: step === undefined ? "off" : `${step}${unit}` }, false);
    };
  }

  /** `present` is Infinity for off. */
  render(steps: number[], present: number): void {
    if (document.activeElement !== this.input) this.steps = steps;
    const chosen = parameter(this.name);
    const value = !chosen ? present : chosen === "off" ? Infinity : Number(chosen.replace(this.unit, ""));
    const index = this.steps.findIndex((step) => step >= value);
    const text = value === Infinity ? "off" : Number.isNaN(value) ? chosen : this.format(value);
    Object.assign(this.input, { max: String(this.steps.length), ariaValueText: text });
    this.input.valueAsNumber = index < 0 ? this.steps.length : index;
    setText(this.value, text);
  }
}

const FIGURES: [name: string, read: (outcome: Outcome) => number, format: (value: number) => string][] = [
  ["Peak memory", (outcome) => outcome.peak_resident_bytes, bytes],
  ["Peak heap", (outcome) => outcome.peak_heap_bytes, bytes],
  ["Cycles", (outcome) => outcome.cycles_per_second, frequency],
  ["GC CPU", (outcome) => outcome.gc_cpu_fraction, percent],
  ["Of that, assists", (outcome) => outcome.assist_cpu_fraction, percent],
];

function outcomesOf({ observed, replayed, predicted, span_ns, cycles, notes: remarks }: Prediction): HTMLElement[] {
  const column = (title: string, help: string, outcome: Outcome | undefined, className = "") => ({
    title,
    help,
    className,
    cell: ([, read, format]: (typeof FIGURES)[number]) => (outcome ? format(read(outcome)) : ""),
  });
  return [
    table(
      [
        { title: "", cell: ([name]) => name, className: "words" },
        column("Observed", "What the service did", observed),
        column(
          "Replayed",
          "The model with the settings unchanged. Its distance from Observed shows how far to trust it",
          replayed,
          "secondary",
        ),
        column("Predicted", "The model with the sliders' settings", predicted, "strong"),
      ],
      FIGURES,
    ),
    ...notes([
      `The real pacer, replayed over the last ${span(span_ns)} and ${plural(cycles, "cycle")}.`,
      ...remarks.map(sentence),
    ]),
  ];
}

export class Tuning implements View {
  private readonly gogc = new Slider(
    "gogc",
    "GOGC",
    "How far the heap may grow past live data. Higher takes more memory and less CPU.",
    "",
    count,
  );
  private readonly limit = new Slider(
    "memlimit",
    "Memory limit",
    "The collector works harder as memory nears it.",
    "MiB",
    (size) => bytes(size * MEBIBYTE),
  );
  private readonly settings = new Settings();
  private readonly outcomes = new Panel();
  private readonly result = h("p", { className: "remark", ariaLive: "polite" });
  private readonly apply = button(
    "Apply for 10 minutes",
    () => void this.set({ gogc: parameter("gogc"), memlimit: parameter("memlimit") }),
    "primary",
  );
  private readonly reset = button("Reset", () => {
    choose({ gogc: "", memlimit: "" });
  });
  private allowed: boolean | undefined;
  private predicted: { period: Period; rows: Row[] } | undefined;

  private readonly chart = new Chart({
    ...SIZES,
    title: "Predicted heap",
    lines: [
      { label: "In use", help: "Managed objects, dead or alive", color: "--blue", style: "area" },
      { label: "Live", help: "What each cycle would keep", color: "--green", style: "solid", stepped: true },
      { label: "Goal", help: "Where each cycle should end", color: "--orange", style: "dashed" },
    ],
    still: true,
    rows: () => this.predicted?.rows ?? [],
    note: () => "for the same work",
  });

  readonly element = h(
    "div",
    { className: "tuning" },
    card(
      "Settings",
      "",
      this.gogc.element,
      this.limit.element,
      h("div", { className: "actions" }, this.apply, this.reset),
      this.result,
      h("div", { className: "settings" }, h("h3", {}, "In force"), this.settings.element),
    ),
    card("Prediction", "", this.outcomes.element),
    this.chart.element,
  );

  render(state: State): void {
    const now = state.health?.sample;
    if (!now) return;
    this.renderSliders(now);
    this.settings.render(state);

    const query = { gogc: parameter("gogc"), memlimit: parameter("memlimit") };
    const changed = query.gogc !== "" || query.memlimit !== "";
    this.apply.hidden = isFile(state.health);
    if (this.allowed === undefined && state.health.status?.link === "LINK_UP") void this.set({});
    this.apply.disabled = !this.allowed || !changed;
    this.reset.disabled = !changed;
    // Anew every ten seconds, as history comes in.
    this.outcomes.load([query, Math.floor(now.uptime_ns / (10 * SECOND))], undefined, async (options) => {
      const prediction = await ask<Prediction>("whatif", query, options);
      this.keep(prediction);
      return outcomesOf(prediction);
    });
    this.chart.element.hidden = !this.predicted;
    if (this.predicted) this.chart.render({ ...state, period: this.predicted.period });
  }

  private renderSliders(now: Sample): void {
    const limit = isBounded(now.memory_limit_bytes) ? now.memory_limit_bytes / MEBIBYTE : Infinity;
    const resident = now.resident_bytes / MEBIBYTE;
    const most = Math.max(16 * resident, limit < Infinity ? 2 * limit : 0);
    this.gogc.render(PERCENTS, now.gc_percent < 0 ? Infinity : now.gc_percent);
    this.limit.render(
      LIMITS.filter((size) => size >= Math.min(resident / 4, limit) && size <= most),
      limit,
    );
  }

  private keep({ points }: Prediction): void {
    const rows = points.flatMap(
      ({ start_unix_ns: time, heap_end_bytes: peak, heap_marked_bytes: live, heap_goal_bytes }, i): Row[] => {
        const goal = isBounded(heap_goal_bytes) ? heap_goal_bytes : null;
        if (points.length > MOST_TEETH) return [[time, peak, live, goal]];
        return [
          [time, peak, points[i - 1]?.heap_marked_bytes ?? live, goal],
          [time + MILLISECOND / 100, live, live, goal],
        ];
      },
    );
    const [from, to] = [rows[0]?.[0] ?? 0, rows.at(-1)?.[0] ?? 0];
    this.predicted =
      rows.length > 0
        ? { rows, period: { from, to, step: SECOND, complete: true, cycles: [], points: [], marks: [] } }
        : undefined;
    requestRender();
  }

  /** Without changes, it only finds out whether control is allowed. */
  private async set(changes: Record<string, string>): Promise<void> {
    this.allowed ??= false;
    try {
      await ask<SetResponse>("set", changes, { method: "POST" });
      setText(this.result, this.allowed ? "Applied. The service reverts by itself in 10 minutes." : "");
      this.allowed = true;
      await stats.refresh();
    } catch (error) {
      setText(this.result, messageOf(error));
    }
    requestRender();
  }
}
