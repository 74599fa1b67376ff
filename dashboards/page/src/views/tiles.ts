import type { Sample } from "tern/v1/runtime";

import { h, setText } from "../dom";
import { bytes, count, decimal, duration, isBounded, NOTHING, percent, span } from "../format";
import { average } from "../series";
import { endOf, type Period, type State, type View } from "../store";

type Reading = [value: string, context: string];

const TILES: Record<string, (now: Sample, period: Period) => Reading> = {
  "Live heap": (now, { cycles }) => {
    const goal = isBounded(now.next_gc_bytes) ? `goal ${bytes(now.next_gc_bytes)}` : "no goal";
    const last = cycles.at(-1);
    if (last && endOf(last) > now.unix_ns) return [bytes(last.heap_marked_bytes), goal];
    return [now.num_gc === 0 ? NOTHING : bytes(now.heap_live_bytes), goal];
  },
  Resident: (now) => [
    bytes(now.resident_bytes),
    isBounded(now.memory_limit_bytes) ? `limit ${bytes(now.memory_limit_bytes)}` : "no memory limit",
  ],
  "GC CPU": (_, period) => {
    const share = average(period, "gcCpu");
    return [share === undefined ? NOTHING : percent(share), `mean of the last ${span(period.to - period.from)}`];
  },
  "Longest pause": (_, { cycles }) => {
    const pauses = cycles.map((cycle) => Math.max(cycle.start_pause_ns, cycle.end_pause_ns));
    if (pauses.length === 0) return [NOTHING, "no recent cycle"];
    return [duration(Math.max(...pauses)), `in ${count(cycles.length)} ${cycles.length === 1 ? "cycle" : "cycles"}`];
  },
  "Cycle rate": (now, period) => {
    const rate = average(period, "cycles");
    const setting = `GOGC=${now.gc_percent < 0 ? "off" : now.gc_percent}`;
    if (rate === undefined) return [NOTHING, setting];
    return [rate >= 1 ? `${decimal(rate)}/s` : `${decimal(rate * 60)}/min`, setting];
  },
  Goroutines: (now) => [count(now.goroutines), `GOMAXPROCS=${now.procs}`],
};

export class Tiles implements View {
  readonly element = h("dl", { className: "tiles" });
  private readonly tiles = Object.entries(TILES).map(([title, read]) => {
    const value = h("dd", { className: "value" });
    const context = h("dd", { className: "note" });
    this.element.append(h("div", { className: "card" }, h("dt", {}, title), value, context));
    return { read, value, context };
  });

  render({ period }: State): void {
    const now = period.samples.at(-1);
    for (const tile of this.tiles) {
      const [value, context] = now ? tile.read(now, period) : [NOTHING, ""];
      setText(tile.value, value);
      setText(tile.context, context);
    }
  }
}
