import uPlot from "uplot";

import { h, setText } from "./dom";
import { clock, NOTHING, preciseClock, SECOND, short } from "./format";
import type { Row } from "./series";
import type { Period, State, View } from "./store";

export interface Line {
  readonly label: string;
  readonly help: string;
  /** The name of a CSS variable. */
  readonly color: string;
  readonly style: "area" | "solid" | "thin" | "dashed";
  /** Holds its value until the next row. */
  readonly stepped?: boolean;
}

export interface ChartSpec {
  readonly title: string;
  readonly lines: readonly Line[];
  readonly format: (value: number) => string;
  /** The axis reaches at least this far, so that noise near zero looks like what it is. */
  readonly least: number;
  /** Ticks fall on powers of two. */
  readonly binary?: boolean;
  readonly rows: (period: Period) => Row[];
  readonly note: (period: Period) => string;
}

const FONT = "11px system-ui, sans-serif";
const SHORTEST_AXIS = 10 * SECOND;
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

function themed(variable: string, alpha = ""): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(variable).trim() + alpha;
}

function seriesOf(line: Line): uPlot.Series {
  return {
    stroke: themed(line.color),
    fill: line.style === "area" ? themed(line.color, "22") : undefined,
    width: line.style === "solid" ? 2 : 1.25,
    dash: line.style === "dashed" ? [5 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
    paths: line.stepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: { show: false },
  };
}

/** A card with lines over time. All charts share a cursor, and their legends show the values under it. */
export class Chart implements View {
  readonly element: HTMLElement;
  private readonly note = h("span", { className: "note" });
  private readonly legend: { item: HTMLElement; value: HTMLElement }[];
  private readonly plot: uPlot;
  private period: Period | undefined;

  constructor(private readonly spec: ChartSpec) {
    this.legend = spec.lines.map((line) => {
      const swatch = h("i", { className: line.style });
      swatch.style.color = `var(${line.color})`;
      const value = h("b");
      return { item: h("li", { title: line.help }, swatch, line.label, value), value };
    });
    const canvas = h("div", { className: "plot", role: "img", ariaLabel: `${spec.title} over time` });
    this.element = h(
      "section",
      { className: "card chart", ariaLabel: spec.title },
      h("header", {}, h("h2", {}, spec.title), this.note),
      h("ul", { className: "legend" }, ...this.legend.map(({ item }) => item)),
      canvas,
    );
    this.plot = new uPlot(this.options(), this.columns([]), canvas);
    new ResizeObserver(() => {
      this.plot.setSize({ width: canvas.clientWidth, height: canvas.clientHeight });
    }).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.plot.redraw();
    });
  }

  render({ period }: State): void {
    if (period === this.period) return;
    this.period = period;
    this.plot.setData(this.columns(this.spec.rows(period)));
    this.showValues();
  }

  private columns(rows: Row[]): uPlot.AlignedData {
    return [
      rows.map((row) => row[0] / SECOND),
      ...this.spec.lines.map((_, i) => rows.map((row) => row[i + 1] ?? null)),
    ];
  }

  private options(): uPlot.Options {
    const axis: uPlot.Axis = { stroke: themed("--muted"), font: FONT, ticks: { show: false } };
    return {
      width: 0,
      height: 0,
      padding: [10, 24, 0, 0],
      legend: { show: false },
      cursor: { sync: { key: "time" }, y: false, drag: { x: false, y: false }, points: { size: 6 } },
      series: [{}, ...this.spec.lines.map(seriesOf)],
      scales: {
        x: {
          range: () => {
            const { from, to } = this.period ?? { from: 0, to: 0 };
            return [Math.min(from, to - SHORTEST_AXIS) / SECOND, to / SECOND];
          },
        },
        y: { range: (_plot, _min, max) => [0, Math.max(max * 1.1, this.spec.least)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 84,
          grid: { show: false },
          values: (_plot, ticks) => ticks.map((tick) => clock(tick * SECOND)),
        },
        {
          ...axis,
          size: 66,
          space: 32,
          grid: { stroke: themed("--grid"), width: 1 },
          ...(this.spec.binary && { incrs: POWERS_OF_TWO }),
          values: (_plot, ticks) => ticks.map((tick) => (tick === 0 ? "0" : short(this.spec.format(tick)))),
        },
      ],
      hooks: { draw: [this.drawMarks.bind(this)], setCursor: [this.showValues.bind(this)] },
    };
  }

  private showValues(): void {
    if (!this.period) return;
    const [times, ...lines] = this.plot.data;
    const pointed = this.plot.cursor.idx ?? undefined;
    const index = pointed ?? times.length - 1;
    setText(
      this.note,
      pointed === undefined ? this.spec.note(this.period) : preciseClock((times[index] ?? 0) * SECOND),
    );
    this.legend.forEach(({ item, value }, i) => {
      const values = Array.from<number | null | undefined>(lines[i] ?? []);
      const shown = values[index] ?? undefined;
      item.hidden = i > 0 && values.every((each) => each === null);
      setText(value, shown === undefined ? NOTHING : this.spec.format(shown));
    });
  }

  private drawMarks({ ctx, bbox }: uPlot): void {
    const pixel = devicePixelRatio;
    let labelledUpTo = 0;
    ctx.save();
    ctx.fillStyle = themed("--warn")();
    ctx.font = FONT.replace("11", String(11 * pixel));
    ctx.textAlign = "right";
    ctx.textBaseline = "top";
    for (const mark of this.period?.marks ?? []) {
      const x = Math.round(this.plot.valToPos(mark.unix_ns / SECOND, "x", true));
      ctx.fillRect(x, 0, pixel, bbox.top + bbox.height);
      if (x - labelledUpTo < 48 * pixel) continue;
      ctx.fillText(mark.restart ? "restart" : "gap", x - 4 * pixel, 0);
      labelledUpTo = x;
    }
    ctx.restore();
  }
}
