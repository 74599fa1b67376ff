// Joins the server's stored history with what its feed has brought since.
import type { Feed, Health, Mark, Series } from "tern/v1/dashboard";

import { ask, requestRender } from "./api";
import { chosenEnd, chosenPause, chosenRange, chosenZoom } from "./choices";
import { SECOND } from "./format";
import { endOf, type History, type Period, type State } from "./store";

const KEPT_CYCLES = 1024;
const KEPT_POINTS = 600;
const REFETCH_MS = 20_000;
const RETRY_MS = 2000;
const NO_HISTORY: History = { cycles: [], points: [], marks: [] };
const NO_SERIES: Series = { points: [], marks: [], step_ns: SECOND, oldest_unix_ns: 0, omitted_marks: 0 };

function distinct(marks: Mark[]): Mark[] {
  return [...new Map(marks.map((mark) => [JSON.stringify(mark), mark])).values()].sort((a, b) => a.unix_ns - b.unix_ns);
}

interface News {
  readonly history: History;
  readonly health?: Health;
}

function timeOf({ history, health }: News): number {
  const last = history.cycles.at(-1);
  return Math.max(health?.sample?.unix_ns ?? 0, last ? endOf(last) : 0);
}

export class Timeline {
  private latest: News = { history: NO_HISTORY };
  private shown = this.latest;
  private series = NO_SERIES;
  private asked = { key: "", until: 0 };
  private cached: { from: unknown[]; period: Period } | undefined;

  receive(feed: Feed): void {
    const old = feed.reset ? NO_HISTORY : this.latest.history;
    const history = {
      cycles: old.cycles.concat(feed.cycles).slice(-KEPT_CYCLES),
      points: old.points.concat(feed.points).slice(-KEPT_POINTS),
      marks: old.marks.concat(feed.marks).slice(-KEPT_POINTS),
    };
    this.latest = { history, health: feed.health };
    if (feed.reset) this.asked = { key: "", until: 0 };
  }

  /** What the URL asks for. The period is the same object for as long as nothing in it has changed. */
  read(): Pick<State, "history" | "period" | "shown" | "health"> {
    // A page that opened after the pause in its URL has nothing of that time to hold on to.
    const isHeld = this.shown.health?.sample && timeOf(this.shown) <= (chosenPause() ?? 0);
    if (!isHeld) this.shown = this.latest;
    const key = JSON.stringify([chosenRange(), chosenZoom(), chosenPause()]);
    this.fetch(key);
    const from = [key, this.shown, this.series];
    if (!this.cached?.from.every((each, i) => each === from[i])) this.cached = { from, period: this.frame() };
    const { history, health: shown } = this.shown;
    return { history, period: this.cached.period, shown, health: this.latest.health };
  }

  private window(): { from: number; to: number } {
    const to = chosenPause() ?? Math.max(timeOf(this.shown), this.series.points.at(-1)?.unix_ns ?? 0);
    return chosenZoom() ?? { from: Math.max(to - chosenRange(), 0), to };
  }

  private fetch(key: string): void {
    if (!this.shown.health?.sample || (key === this.asked.key && performance.now() < this.asked.until)) return;
    const asked = (this.asked = { key, until: Infinity });
    const { from, to } = this.window();
    const query = chosenEnd() ? { from: BigInt(from), to: BigInt(to) } : { from: BigInt(from) };
    ask<Series>("history", query).then(
      (series) => {
        if (asked !== this.asked) return;
        if (!chosenPause()) asked.until = performance.now() + REFETCH_MS;
        this.series = series;
        requestRender();
      },
      () => (asked.until = performance.now() + RETRY_MS),
    );
  }

  private frame(): Period {
    const [{ history }, series] = [this.shown, this.series];
    const storedUntil = series.points.at(-1)?.unix_ns ?? 0;
    const points = series.points.concat(history.points.filter((point) => point.unix_ns > storedUntil));
    const firstCycle = history.cycles[0];
    const { from: wanted, to } = this.window();
    const start = Math.min(points[0] ? points[0].unix_ns - points[0].span_ns : to, firstCycle?.start_unix_ns ?? to, to);
    const from = chosenZoom() ? wanted : Math.max(wanted, start);
    const before = points.filter(
      (point) => point.unix_ns >= from && point.unix_ns < (firstCycle?.start_unix_ns ?? Infinity),
    );
    const isInside = ({ unix_ns }: { unix_ns: number }) => unix_ns >= from && unix_ns <= to;
    return {
      from,
      to,
      step: Math.max(series.step_ns, SECOND),
      complete:
        before.every((point) => point.cycles === 0) &&
        (!firstCycle ||
          firstCycle.number === 1 ||
          (points[0]?.unix_ns ?? to) < firstCycle.start_unix_ns ||
          firstCycle.start_unix_ns < from),
      cycles: history.cycles.filter((cycle) => endOf(cycle) >= from && cycle.start_unix_ns <= to),
      points: points.filter(isInside),
      drawn: points.filter((_, i) => (points[i + 1]?.unix_ns ?? to) >= from && (points[i - 1]?.unix_ns ?? from) <= to),
      marks: distinct(series.marks.concat(history.marks)).filter(isInside),
      omittedMarks: series.omitted_marks,
    };
  }
}
