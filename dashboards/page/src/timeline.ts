// Joins the server's stored history with what its feed has brought since.
import type { Feed, Mark, Series } from "tern/v1/dashboard";

import { ask, requestRender } from "./api";
import { chosenRange, chosenZoom } from "./choices";
import { SECOND } from "./format";
import { endOf, type History, type Period } from "./store";

const KEPT_CYCLES = 1024;
const KEPT_POINTS = 600;
const REFETCH_MS = 20_000;
const RETRY_MS = 2000;
const NO_HISTORY: History = { cycles: [], points: [], marks: [] };
const NO_SERIES: Series = { points: [], marks: [], step_ns: SECOND, oldest_unix_ns: 0 };

function distinct(marks: Mark[]): Mark[] {
  return [...new Map(marks.map((mark) => [JSON.stringify(mark), mark])).values()].sort((a, b) => a.unix_ns - b.unix_ns);
}

export class Timeline {
  /** What the feed has brought. While paused, it stays as it was. */
  history = NO_HISTORY;
  paused = false;
  private received = NO_HISTORY;
  private sampledAt = 0;
  private series = NO_SERIES;
  private asked = { key: "", until: 0 };
  private cached: { from: unknown[]; period: Period } | undefined;

  receive(feed: Feed): void {
    if (!this.paused) this.sampledAt = feed.health?.sample?.unix_ns ?? 0;
    if (!feed.reset && feed.cycles.length + feed.points.length + feed.marks.length === 0) return;
    const old = feed.reset ? NO_HISTORY : this.received;
    this.received = {
      cycles: old.cycles.concat(feed.cycles).slice(-KEPT_CYCLES),
      points: old.points.concat(feed.points).slice(-KEPT_POINTS),
      marks: old.marks.concat(feed.marks).slice(-KEPT_POINTS),
    };
    if (feed.reset) this.asked = { key: "", until: 0 };
    if (!this.paused) this.history = this.received;
  }

  togglePause(): void {
    this.paused = !this.paused;
    this.history = this.received;
  }

  /** The same object for as long as nothing in it has changed. */
  period(): Period {
    const key = JSON.stringify([chosenRange(), chosenZoom()]);
    this.fetch(key);
    const from = [key, this.history, this.series, this.sampledAt];
    if (!this.cached?.from.every((each, i) => each === from[i])) this.cached = { from, period: this.frame() };
    return this.cached.period;
  }

  private window(): { from: number; to: number } {
    const last = this.history.cycles.at(-1);
    const to = Math.max(this.sampledAt, this.series.points.at(-1)?.unix_ns ?? 0, last ? endOf(last) : 0);
    return chosenZoom() ?? { from: Math.max(to - chosenRange(), 0), to };
  }

  private fetch(key: string): void {
    if (this.sampledAt === 0 || (key === this.asked.key && (this.paused || performance.now() < this.asked.until)))
      return;
    const asked = (this.asked = { key, until: Infinity });
    const { from, to } = this.window();
    const query = chosenZoom() || this.paused ? { from: BigInt(from), to: BigInt(to) } : { from: BigInt(from) };
    ask<Series>("history", query).then(
      (series) => {
        if (asked !== this.asked) return;
        asked.until = performance.now() + REFETCH_MS;
        this.series = series;
        requestRender();
      },
      () => (asked.until = performance.now() + RETRY_MS),
    );
  }

  private frame(): Period {
    const { history, series } = this;
    const storedUntil = series.points.at(-1)?.unix_ns ?? 0;
    const points = series.points.concat(history.points.filter((point) => point.unix_ns > storedUntil));
    const firstCycle = history.cycles[0];
    const { from: wanted, to } = this.window();
    const start = Math.min(points[0]?.unix_ns ?? to, firstCycle?.start_unix_ns ?? to);
    const from = chosenZoom() ? wanted : Math.max(wanted, start);
    const before = points.filter(
      (point) => point.unix_ns >= from && point.unix_ns < (firstCycle?.start_unix_ns ?? Infinity),
    );
    return {
      from,
      to,
      step: Math.max(series.step_ns, SECOND),
      complete:
        before.every((point) => point.cycles === 0) &&
        (!firstCycle || firstCycle.number === 1 || start < firstCycle.start_unix_ns || firstCycle.start_unix_ns < from),
      cycles: history.cycles.filter((cycle) => endOf(cycle) >= from && cycle.start_unix_ns <= to),
      // One more on each side, so that lines come in from the edges.
      points: points.filter((_, i) => (points[i + 1]?.unix_ns ?? to) >= from && (points[i - 1]?.unix_ns ?? from) <= to),
      marks: distinct(series.marks.concat(history.marks)).filter(({ unix_ns }) => unix_ns >= from && unix_ns <= to),
    };
  }
}
