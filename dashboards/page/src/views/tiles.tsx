// The overview's figures. All are of the time on show: of its end, or of the whole of it.
import type { Health, Point } from "tern/v1/dashboard";
import type { Sample } from "tern/v1/runtime";

import { chosenEnd } from "../choices";
import { bytes, change, count, duration, isBounded, moment, NOTHING, percent, SECOND, span } from "../format";
import { freshnessOf } from "../freshness";
import { Meter } from "../parts";
import { average, longestPause } from "../series";
import { endOf, type Period, type State } from "../store";
import { Settings, useSettings } from "./settings";

type Reading = readonly [value: string, context: string, share?: number];
type Levels = Record<"memory" | "live" | "goroutines", Reading>;

const UNSAMPLED: Reading = [NOTHING, "no sample of this time"];

function memoryOf(used: number, limit: number, container: number, share = used / (limit || container)): Reading {
  if (!limit && !container) return [bytes(used), "resident, with no limit"];
  const whole = limit ? `the ${bytes(limit)} limit` : `the container's ${bytes(container)}`;
  return [bytes(used), `${Math.round(100 * share)}% of ${whole}`, share];
}

function levelsOfSample(now: Sample, { memory_share, diagnosis }: Health, { cycles }: Period): Levels {
  const limit = isBounded(now.memory_limit_bytes) ? now.memory_limit_bytes : 0;
  const last = cycles.at(-1);
  const live = last && endOf(last) > now.unix_ns ? last.heap_marked_bytes : now.heap_live_bytes;
  const trend = 60 * (diagnosis?.live_bytes_per_second ?? 0);
  return {
    memory: memoryOf(
      limit ? now.limit_used_bytes : now.resident_bytes,
      limit,
      now.container?.limit_bytes ?? 0,
      memory_share,
    ),
    live:
      now.num_gc === 0 && !last
        ? [NOTHING, "no cycle yet"]
        : [bytes(live), trend > 0 ? `↗ ${change(trend, bytes)} a minute` : "as the last cycle left it"],
    goroutines: [count(now.goroutines), `${count(now.runnable_goroutines)} runnable`],
  };
}

function levelsOfPoint(point: Point | undefined, { step }: Period): Levels {
  if (!point) return { memory: UNSAMPLED, live: UNSAMPLED, goroutines: UNSAMPLED };
  return {
    // A point lacks the part of the resident size that counts towards GOMEMLIMIT.
    memory: point.limit_bytes
      ? [bytes(point.resident_bytes), `resident; limit ${bytes(point.limit_bytes)}`]
      : memoryOf(point.resident_bytes, 0, point.container_limit_bytes),
    live: [bytes(point.live_bytes), step > SECOND ? `the peak of ${span(step)}` : "as the last cycle left it"],
    goroutines: [count(point.goroutines), `${count(point.runnable_goroutines)} runnable`],
  };
}

/** Without the part from before there is any history. */
function lengthOf({ from, to, drawn: [first] }: Period): string {
  const length = to - Math.max(from, first && first.unix_ns < to ? first.unix_ns - first.span_ns : from);
  return length < SECOND ? duration(length) : span(length + SECOND / 2);
}

function Tile({ title, when, reading: [value, context, share] }: { title: string; when?: string; reading: Reading }) {
  return (
    <dl class="card">
      <dt>
        {title} <span class="note">{when}</span>
      </dt>
      <dd class="value">{value}</dd>
      <dd class="note">{context}</dd>
      <dd>{share !== undefined && <Meter share={share} limit />}</dd>
    </dl>
  );
}

export function Tiles({ state }: { state: State }) {
  const { period, shown } = state;
  const isLive = !chosenEnd() && freshnessOf(state).kind === "live";
  const settings = useSettings(state, isLive);
  const isInside = shown?.sample && shown.sample.unix_ns >= period.from && shown.sample.unix_ns <= period.to;
  const [sample, point] = [isInside ? shown.sample : undefined, period.points.at(-1)];
  const levels = shown && sample ? levelsOfSample(sample, shown, period) : levelsOfPoint(point, period);
  const time = (sample ?? point)?.unix_ns;
  const when = isLive ? "now" : time ? `at ${moment(time)}` : "";
  const length = lengthOf(period);
  const cpu = average(period, (each) => each.assist_cpu + each.background_cpu);
  const pause = longestPause(period);
  return (
    <div class="tiles">
      <Tile title="Memory" when={when} reading={levels.memory} />
      <Tile title="Live data" when={when} reading={levels.live} />
      <Tile title="GC CPU" reading={cpu === undefined ? UNSAMPLED : [percent(cpu), `mean of ${length}`]} />
      <Tile
        title="Worst stall"
        reading={
          pause === undefined
            ? [NOTHING, `no cycle known in ${length}`]
            : [duration(pause), `longest pause in ${length}`]
        }
      />
      <Tile title="Goroutines" when={when} reading={levels.goroutines} />
      <section class="card settings" aria-label="Settings">
        {sample ? (
          <Settings sample={sample} settings={settings} />
        ) : (
          <p class="remark">The charts mark each change of a setting.</p>
        )}
      </section>
    </div>
  );
}
