import uPlot from "uplot";

import { choose, chosenZoom, NO_ZOOM } from "./choices";
import { h, setText } from "./dom";
import { clock, day, MILLISECOND, NOTHING, preciseClock, SECOND, short } from "./format";
import type { Row } from "./series";
import type { Period, State, View } from "./store";

export interface Line {
  readonly label: string;
  readonly help: string;
  /** The name of a CSS variable. */
  readonly color: string;
  /** Stacked lines come first, from the bottom up. An unseen one is only in the legend. */
  readonly style: "stacked" | "area" | "solid" | "thin" | "dashed" | "unseen";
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
  /** Fixed ticks, the last of which ends the axis. */
  readonly ticks?: readonly number[];
  /** It shows a time of its own, and cannot be zoomed. */
  readonly still?: boolean;
  /** Draws beneath the lines. */
  readonly paint?: (plot: uPlot, period: Period) => void;
  readonly rows: (period: Period) => Row[];
  readonly note: (period: Period) => string;
}

const FONT = "11px system-ui, sans-serif";
const SHORTEST_AXIS = 10 * SECOND;
const DAY = 86400 * SECOND;
const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);

export function themed(variable: string, alpha = ""): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(variable).trim() + alpha;
}

function seriesOf(line: Line): uPlot.Series {
  return {
    stroke: themed(line.color),
    fill:
      line.style === "area"
        ? themed(line.color, "22")
        : line.style === "stacked"
          ? themed(line.color, "88")
          : undefined,
    width: { solid: 2, stacked: 0.75, unseen: 0, area: 1.25, thin: 1.25, dashed: 1.25 }[line.style],
    dash: line.style === "dashed" ? [5 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
    paths: line.stepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: { show: false },
  };
}

function timeLabel(time: number, length: number): string {
  if (length > 3 * DAY) return day(time);
  return length > DAY / 48 ? clock(time).slice(0, 5) : clock(time);
}

/** A card with lines over time. All charts share a cursor and a zoom, and their legends show the values under it. */
export class Chart implements View {
  readonly element: HTMLElement;
  private readonly note = h("span", { className: "note" });
  private readonly legend: { item: HTMLElement; value: HTMLElement }[];
  private readonly plot: uPlot;
  private period: Period | undefined;
  private rows: Row[] = [];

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
    this.rows = this.spec.rows(period);
    this.plot.setData(this.columns(this.rows));
    this.showValues();
  }

  private columns(rows: Row[]): uPlot.AlignedData {
    const height = (row: Row, line: Line, i: number) => {
      const value = row[i + 1] ?? null;
      return value === null || line.style !== "stacked"
        ? value
        : row.slice(1, i + 2).reduce<number>((sum, part) => sum + (part ?? 0), 0);
    };
    return [
      rows.map((row) => row[0] / SECOND),
      ...this.spec.lines.map((line, i) => rows.map((row) => height(row, line, i))),
    ];
  }

  private options(): uPlot.Options {
    const axis: uPlot.Axis = { stroke: themed("--muted"), font: FONT, ticks: { show: false } };
    return {
      width: 0,
      height: 0,
      padding: [10, 24, 0, 0],
      legend: { show: false },
      cursor: {
        sync: { key: "time", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
        y: false,
        drag: { x: !this.spec.still, y: false, setScale: false, dist: 8 },
        points: { size: 6 },
        bind: { dblclick: () => () => (this.unzoom(), null) },
      },
      bands: this.spec.lines.flatMap(({ style }, i) => (i > 0 && style === "stacked" ? { series: [i + 1, i] } : [])),
      series: [{}, ...this.spec.lines.map(seriesOf)],
      scales: {
        x: {
          range: () => {
            const { from, to } = this.period ?? { from: 0, to: 0 };
            return [(chosenZoom() ? from : Math.min(from, to - SHORTEST_AXIS)) / SECOND, to / SECOND];
          },
        },
        y: { range: (_plot, _min, max) => [0, this.spec.ticks?.at(-1) ?? Math.max(max * 1.1, this.spec.least)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 84,
          grid: { show: false },
          values: (_plot, ticks) =>
            ticks.map((tick) => timeLabel(tick * SECOND, (this.period?.to ?? 0) - (this.period?.from ?? 0))),
        },
        {
          ...axis,
          size: 72,
          space: 32,
          grid: { stroke: themed("--grid"), width: 1 },
          ...(this.spec.ticks && { splits: [...this.spec.ticks] }),
          ...(this.spec.binary && { incrs: POWERS_OF_TWO }),
          values: (_plot, ticks) => ticks.map((tick) => (tick === 0 ? "0" : short(this.spec.format(tick)))),
        },
      ],
      hooks: {
        drawAxes: [
          (plot) => {
            if (this.period) this.spec.paint?.(plot, this.period);
          },
        ],
        draw: [this.drawMarks.bind(this)],
        setCursor: [this.showValues.bind(this)],
        setSelect: [this.zoom.bind(this)],
      },
    };
  }

  private zoom({ select: { left, width } }: uPlot): void {
    if (width === 0) return;
    const time = (x: number) => Math.round((this.plot.posToVal(x, "x") * SECOND) / MILLISECOND);
    const [from, to] = [time(left), time(left + width)];
    this.plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    choose({ from: String(from), to: String(Math.max(to, from + 10)) });
  }

  private unzoom(): void {
    if (chosenZoom()) choose(NO_ZOOM);
  }

  private showValues(): void {
    if (!this.period) return;
    const pointed = this.rows[this.plot.cursor.idx ?? -1];
    const row = pointed ?? this.rows.at(-1);
    setText(this.note, pointed ? `${day(pointed[0])}, ${preciseClock(pointed[0])}` : this.spec.note(this.period));
    this.legend.forEach(({ item, value }, i) => {
      const shown = row?.[i + 1] ?? undefined;
      item.hidden = i > 0 && this.rows.every((each) => (each[i + 1] ?? null) === null);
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
      const label = mark.restart ? "restart" : mark.gap ? "gap" : mark.setting;
      if (x - labelledUpTo < ctx.measureText(label).width + 8 * pixel) continue;
      ctx.fillText(label, x - 4 * pixel, 0);
      labelledUpTo = x;
    }
    ctx.restore();
  }
}
