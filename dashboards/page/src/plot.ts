// The canvas of a chart, which uPlot draws, and drags across it.
import uPlot from "uplot";

import { chosenZoom } from "./choices";
import { clock, DAY, day, MILLISECOND, preciseMoment, SECOND, short } from "./format";
import type { Row } from "./series";
import type { Period } from "./store";
import { unzoom, zoomTo } from "./zoom";

export interface Line {
  readonly label: string;
  readonly help: string;
  /** The name of a CSS variable. */
  readonly color: string;
  /** Stacked lines come first, from the bottom up. An unseen one is only in the legend. */
  readonly style: "stacked" | "area" | "solid" | "thin" | "dashed" | "unseen";
  /** Holds its value until the next row. */
  readonly stepped?: boolean;
  /** What the legend says of the whole period, in place of the last value. */
  readonly summary?: (period: Period) => string;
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
const SHORTEST_DRAG = 8;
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

/** Unless all are of today, the first tick of each day has its date. */
function timeLabels(times: number[], step: number): string[] {
  const today = day(Date.now() * MILLISECOND);
  const isDated = times.some((time) => day(time) !== today);
  return times.map((time, i) => {
    if (step >= DAY) return day(time);
    const text =
      step >= 60 * SECOND ? clock(time).slice(0, 5) : step >= SECOND ? clock(time) : preciseMoment(time).slice(-12);
    return isDated && (i === 0 || day(time) !== day(times[i - 1] ?? 0)) ? `${day(time)}, ${text}` : text;
  });
}

export class Plot {
  /** Where a drag began. Until it ends, the plot should be left as it is. */
  draggedFrom: number | undefined;
  private readonly plot: uPlot;
  private readonly resizes: ResizeObserver;
  private readonly scheme = matchMedia("(prefers-color-scheme: dark)");
  private period: Period | undefined;

  constructor(
    private readonly spec: ChartSpec,
    parent: HTMLElement,
    private readonly onCursor: (row: number | undefined) => void,
  ) {
    this.plot = new uPlot(this.options(), this.columns([]), parent);
    this.resizes = new ResizeObserver(() =>
      this.plot.setSize({ width: parent.clientWidth, height: parent.clientHeight }),
    );
    this.resizes.observe(parent);
    this.scheme.onchange = () => this.plot.redraw();
    if (!spec.still) this.followDrags(this.plot.over);
  }

  destroy(): void {
    this.resizes.disconnect();
    this.scheme.onchange = null;
    this.plot.destroy();
  }

  show(period: Period, rows: Row[]): void {
    this.period = period;
    this.plot.setData(this.columns(rows));
  }

  /** uPlot's own drag knows only the mouse. */
  private followDrags(area: HTMLElement): void {
    const xOf = ({ clientX }: PointerEvent) =>
      Math.min(Math.max(clientX - area.getBoundingClientRect().left, 0), area.clientWidth);
    const select = (a: number, b: number) =>
      this.plot.setSelect({ left: Math.min(a, b), width: Math.abs(a - b), top: 0, height: area.clientHeight }, false);
    const end = () => {
      this.draggedFrom = undefined;
      select(0, 0);
    };
    area.onpointerdown = (event) => {
      if (event.button !== 0 || !event.isPrimary) return;
      this.draggedFrom = xOf(event);
      area.setPointerCapture(event.pointerId);
    };
    area.onpointermove = (event) => {
      if (this.draggedFrom !== undefined) select(this.draggedFrom, xOf(event));
    };
    area.onpointerup = (event) => {
      const [a, b] = [this.draggedFrom ?? xOf(event), xOf(event)];
      const timeAt = (x: number) => this.plot.posToVal(x, "x") * SECOND;
      end();
      if (Math.abs(a - b) >= SHORTEST_DRAG) zoomTo(timeAt(Math.min(a, b)), timeAt(Math.max(a, b)));
    };
    area.onpointercancel = end;
    area.ondblclick = unzoom;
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
        drag: { x: false, y: false },
        points: { size: 6 },
        bind: { mousedown: () => null, dblclick: () => null },
      },
      bands: this.spec.lines.flatMap(({ style }, i) => (i > 0 && style === "stacked" ? { series: [i + 1, i] } : [])),
      series: [{}, ...this.spec.lines.map(seriesOf)],
      scales: {
        x: {
          range: () => {
            const { from, to } = this.period ?? { from: 0, to: 0 };
            return [
              (chosenZoom() && !this.spec.still ? from : Math.min(from, to - SHORTEST_AXIS)) / SECOND,
              to / SECOND,
            ];
          },
        },
        y: { range: (_plot, _min, max) => [0, this.spec.ticks?.at(-1) ?? Math.max(max * 1.1, this.spec.least)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 96,
          grid: { show: false },
          values: (_plot, ticks, _axis, _space, step) =>
            timeLabels(
              ticks.map((tick) => tick * SECOND),
              step * SECOND,
            ),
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
        setCursor: [({ cursor }) => this.onCursor(cursor.idx ?? undefined)],
      },
    };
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
      const label = mark.restart ? "restart" : mark.gap ? "gap" : mark.ending ? "ended" : mark.setting;
      if (x - labelledUpTo < ctx.measureText(label).width + 8 * pixel) continue;
      ctx.fillText(label, x - 4 * pixel, 0);
      labelledUpTo = x;
    }
    ctx.restore();
  }
}
