import type { Health } from "tern/v1/dashboard";
import type { Sample } from "tern/v1/runtime";

import { h, setText } from "../dom";
import { bytes, change, count, duration, isBounded, NOTHING, percent, SECOND, span } from "../format";
import { limitMeter, Panel } from "../parts";
import { average } from "../series";
import { endOf, pauseOf, type Period, type State, type View } from "../store";
import { Settings } from "./settings";

type Reading = [value: string, context: string, share?: number];

function lastOf({ from, to, step }: Period): string {
  return span(to - from + step - SECOND);
}

const TILES: Record<string, (now: Sample, period: Period, health: Health) => Reading> = {
  Memory: (now, _, { memory_share }) => {
    const share = `${Math.round(100 * memory_share)}%`;
    if (isBounded(now.memory_limit_bytes))
      return [bytes(now.limit_used_bytes), `${share} of the ${bytes(now.memory_limit_bytes)} limit`, memory_share];
    const cap = now.container?.limit_bytes;
    return cap
      ? [bytes(now.resident_bytes), `${share} of the container's ${bytes(cap)}`, memory_share]
      : [bytes(now.resident_bytes), "resident, with no limit"];
  },
  "Live data": (now, { cycles }, { live_trend_bytes: trend }) => {
    const last = cycles.at(-1);
    const live = last && endOf(last) > now.unix_ns ? last.heap_marked_bytes : now.heap_live_bytes;
    if (now.num_gc === 0 && !last) return [NOTHING, "no cycle yet"];
    if (trend !== 0) return [bytes(live), `${trend > 0 ? "↗" : "↘"} ${change(trend, bytes)} a minute`];
    return [bytes(live), now.uptime_ns < 30 * SECOND ? "too early for a trend" : "no steady trend"];
  },
  "GC CPU": (_, period) => {
    const share = average(period, (point) => point.assist_cpu + point.background_cpu);
    return share === undefined ? [NOTHING, ""] : [percent(share), `mean of ${lastOf(period)}`];
  },
  "Worst stall": (_, period) => {
    const paused = period.cycles.length > 0 || period.points.some((point) => point.pauses.length > 0);
    const worst = Math.max(...period.points.map((point) => point.pause_ns), ...period.cycles.map(pauseOf));
    return paused
      ? [duration(worst), `longest pause in ${lastOf(period)}`]
      : [NOTHING, `no cycle in ${lastOf(period)}`];
  },
  Goroutines: (now) => [count(now.goroutines), `${count(now.runnable_goroutines)} runnable`],
};

export class Tiles implements View {
  readonly element = h("div", { className: "tiles" });
  private readonly settings = new Settings();
  private readonly tiles = Object.entries(TILES).map(([title, read]) => {
    const value = h("dd", { className: "value" });
    const context = h("dd", { className: "note" });
    const gauge = new Panel();
    this.element.append(h("dl", { className: "card" }, h("dt", {}, title), value, context, h("dd", {}, gauge.element)));
    return { read, value, context, gauge };
  });

  constructor() {
    this.element.append(h("section", { className: "card settings", ariaLabel: "Settings" }, this.settings.element));
  }

  render(state: State): void {
    const { period, health } = state;
    if (!health?.sample) return;
    for (const tile of this.tiles) {
      const [value, context, share] = tile.read(health.sample, period, health);
      setText(tile.value, value);
      setText(tile.context, context);
      tile.gauge.show(share ?? null, () => (share === undefined ? [] : [limitMeter(share)]));
    }
    this.settings.render(state);
  }
}
