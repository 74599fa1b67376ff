import type uPlot from "uplot";

import { bytes, count, decimal, duration, NOTHING, percent, SECOND, span } from "../format";
import { type ChartSpec, type Line, themed } from "../plot";
import { heapRows, longestPause, pointRows, rateRows, showsEachCycle } from "../series";
import type { Period } from "../store";

export const MEBIBYTE = 2 ** 20;
export const SIZES = { format: bytes, least: MEBIBYTE, binary: true };

function peaks({ step }: Period): string {
  return step > SECOND ? `the peak of each ${span(step)}` : "sampled each second";
}

function stacked(label: string, help: string, color: string): Line {
  return { label, help, color, style: "stacked" };
}

export const HEAP: ChartSpec = {
  ...SIZES,
  title: "Heap",
  lines: [
    { label: "In use", help: "Managed objects, dead or alive", color: "--blue", style: "area" },
    {
      label: "Live",
      help: "What the last cycle kept. A minor cycle keeps all old objects",
      color: "--green",
      style: "solid",
      stepped: true,
    },
    { label: "Goal", help: "Where the next cycle should end", color: "--orange", style: "dashed", stepped: true },
    { label: "Resident", help: "The whole process's RSS", color: "--grey", style: "thin" },
    { label: "Limit", help: "GOMEMLIMIT", color: "--danger", style: "dashed", stepped: true },
    {
      label: "Container",
      help: "The cgroup's limit, where the kernel kills",
      color: "--danger",
      style: "solid",
      stepped: true,
    },
  ],
  rows: heapRows,
  note: (period) => (showsEachCycle(period) ? "every cycle" : peaks(period)),
};

export const GC_CPU: ChartSpec = {
  title: "GC CPU",
  lines: [
    stacked("Background", "The collector's own threads, and its pauses", "--violet"),
    stacked("Assists", "Marking that allocating goroutines had to do", "--orange"),
    stacked("Idle", "On processors that had nothing else to run", "--grey"),
    { label: "Peak", help: "The busiest second", color: "--muted", style: "thin" },
  ],
  format: percent,
  least: 0.05,
  rows: (period) =>
    rateRows(period, (p) => [
      p.background_cpu,
      p.assist_cpu,
      p.idle_cpu,
      ...(period.step > 5 * SECOND ? [p.peak_gc_cpu] : []),
    ]),
  note: () => "share of GOMAXPROCS",
};

export const ALLOCATION: ChartSpec = {
  ...SIZES,
  title: "Allocation",
  lines: [{ label: "Rate", help: "Bytes of new managed objects", color: "--teal", style: "area" }],
  format: (rate) => `${bytes(rate)}/s`,
  rows: (period) => rateRows(period, (point) => [point.allocated_bytes]),
  note: () => "managed objects",
};

export const CYCLE_RATE: ChartSpec = {
  title: "Cycle rate",
  lines: [{ label: "Cycles", help: "Minor and full", color: "--blue", style: "area" }],
  format: (rate) => `${decimal(rate)}/s`,
  least: 1,
  rows: (period) => rateRows(period, (point) => [point.cycles]),
  note: () => "",
};

/** Each band of Point.pauses is one unit high. */
const FIRST_BAND = 250;

function paintPauses(plot: uPlot, { drawn: points, step }: Period): void {
  const { ctx, bbox } = plot;
  const most = Math.max(1, ...points.flatMap((point) => point.pauses));
  const x = (time: number) =>
    Math.round(Math.min(Math.max(plot.valToPos(time / SECOND, "x", true), bbox.left), bbox.left + bbox.width));
  const y = (band: number) => Math.round(plot.valToPos(band, "y", true));
  ctx.save();
  ctx.fillStyle = themed("--violet")();
  for (const point of points) {
    const [left, right] = [x(point.unix_ns - (point.span_ns || step)), x(point.unix_ns)];
    point.pauses.forEach((cycles, band) => {
      if (cycles === 0 || right === bbox.left) return;
      ctx.globalAlpha = 0.2 + (0.8 * Math.log1p(cycles)) / Math.log1p(most);
      ctx.fillRect(left, y(band + 1), Math.max(right - left, 1), y(band) - y(band + 1) - 1);
    });
  }
  ctx.restore();
}

export const PAUSES: ChartSpec = {
  title: "Pauses",
  lines: [
    {
      label: "Longest",
      help: "The longest that one thread stood still",
      color: "--violet",
      style: "unseen",
      summary: (period) => {
        const pause = longestPause(period);
        return pause === undefined ? NOTHING : duration(pause);
      },
    },
  ],
  format: (band) => duration(FIRST_BAND * 4 ** band),
  least: 0,
  ticks: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
  paint: paintPauses,
  rows: (period) => pointRows(period, ({ pause_ns }) => [pause_ns > 0 ? Math.log2(pause_ns / FIRST_BAND) / 2 : null]),
  note: () => "stronger colour is more cycles",
};

export const LEDGER: ChartSpec = {
  ...SIZES,
  title: "Where the memory is",
  lines: [
    stacked("Code", "Code, mapped files and globals", "--grey"),
    stacked("Runtime", "The runtime's tables and the agent", "--warn"),
    stacked("Stacks", "Of goroutines and threads", "--violet"),
    stacked("malloc", "Blocks of malloc and new", "--orange"),
    stacked("Live", "Managed objects that the last cycle marked", "--green"),
    stacked("Garbage", "The other managed objects", "--blue"),
    stacked("Unused", "Fragmentation, and free pages that have not gone back to the OS", "--teal"),
    stacked("Unexplained", "The rest", "--danger"),
    { label: "Resident", help: "Below the stack's top if pages were never written", color: "--text", style: "thin" },
  ],
  rows: (period) =>
    pointRows(period, ({ ledger: l, resident_bytes }) => {
      if (!l) return [];
      const managed = [l.live_bytes, l.garbage_bytes, l.fragmentation_bytes + l.free_bytes];
      return [
        l.file_bytes + l.global_bytes,
        l.metadata_bytes + l.agent_bytes,
        l.stack_bytes,
        l.malloc_bytes,
        ...managed,
        Math.max(l.unexplained_bytes, 0),
        resident_bytes,
      ];
    }),
  note: peaks,
};

export const GOROUTINES: ChartSpec = {
  title: "Goroutines",
  lines: [
    { label: "All", help: "Apart from the runtime's own", color: "--blue", style: "area" },
    { label: "Runnable", help: "Waiting for a processor", color: "--orange", style: "thin" },
  ],
  format: count,
  least: 10,
  rows: (period) => pointRows(period, (point) => [point.goroutines, point.runnable_goroutines]),
  note: peaks,
};
