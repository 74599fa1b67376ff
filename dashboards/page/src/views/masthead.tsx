import { useLayoutEffect } from "preact/hooks";
import type { FleetHealth, TargetStatus } from "tern/v1/dashboard";

import { useAnswer } from "../api";
import { choose, chosenPause, chosenRange, chosenZoom, NO_ZOOM, RANGES, targetUrl } from "../choices";
import { interval, MILLISECOND, moment, span } from "../format";
import { circumstancesOf, freshnessOf } from "../freshness";
import { Link, Segments } from "../parts";
import { isFile, type State } from "../store";
import { MOVES, unzoom } from "../zoom";

const PICKER_AGE_MS = 15_000;
/** No range, zoom or pause applies to these views. */
const TIMELESS = ["Profiles", "Tuning", "Fleet"];

function labelOf({ title, path_name, link }: TargetStatus): string {
  return title + (title === path_name ? "" : ` · ${path_name}`) + (link === "LINK_DOWN" ? " (down)" : "");
}

function TargetPicker({ state }: { state: State }) {
  const fleet = useAnswer<FleetHealth>("fleet", {}, { everyMs: PICKER_AGE_MS, after: [circumstancesOf(state)] });
  const present = state.health?.status;
  const targets = (fleet.value?.targets ?? [])
    .flatMap(({ status }) => (status?.path_name === present?.path_name ? present : status) ?? [])
    .sort((a, b) => a.path_name.localeCompare(b.path_name, "en", { numeric: true }));
  if (targets.length < 2) return null;
  return (
    <select
      aria-label="Target"
      value={present?.path_name ?? ""}
      onChange={(event) => location.assign(targetUrl(event.currentTarget.value))}
    >
      {targets.map((status) => (
        <option key={status.path_name} value={status.path_name}>
          {labelOf(status)}
        </option>
      ))}
    </select>
  );
}

/** Which run this is. */
function detailsOf(state: State): string {
  const { status, sample } = state.health ?? {};
  if (!status?.process) return "";
  const { name, pid, host, start_unix_ns } = status.process;
  const isUp = freshnessOf(state).kind === "live";
  const age = isUp ? `up ${span(sample?.uptime_ns ?? 0)}` : `started ${moment(start_unix_ns)}`;
  return `${name === status.title ? "" : `${name}, `}pid ${pid} on ${host} · ${age}`;
}

/** Which time is on show, and the controls for it. */
function TimeBar({ state }: { state: State }) {
  const { from, to } = state.period;
  const [zoomed, paused] = [chosenZoom(), chosenPause()];
  const restarts = state.period.marks.some((mark) => mark.restart);
  // One more, since a number this large is not exact.
  const togglePause = () => choose({ until: paused ? "" : String(Math.ceil(to / MILLISECOND) + 1) });
  return (
    <div class="timebar">
      <p class="note">{to > 0 && interval(from, to) + (restarts ? " · more than one run" : "")}</p>
      {zoomed && <button onClick={unzoom}>Reset zoom</button>}
      <div class="segments moves" role="group" aria-label="Zoom">
        {MOVES.map(({ label, sign, make }) => (
          <button aria-label={label} title={label} disabled={to === 0} onClick={() => make(state)}>
            {sign}
          </button>
        ))}
      </div>
      <Segments
        label="Time range"
        options={[...RANGES.keys()].map((range) => [range, range])}
        value={zoomed ? undefined : [...RANGES].find(([, length]) => length === chosenRange())?.[0]}
        onChoose={(range) => choose({ ...NO_ZOOM, range }, false)}
      />
      {!isFile(state.health) && (
        <button class="pause" disabled={to === 0} onClick={togglePause}>
          {paused ? "Resume" : "Pause"}
        </button>
      )}
    </div>
  );
}

/** Which service this is, and whether its data is current. */
export function Masthead({ state, views, view }: { state: State; views: string[]; view: string }) {
  const hasTime = !TIMELESS.includes(view);
  const { kind, label, alert } = freshnessOf(state, hasTime && chosenPause() !== undefined);
  const title = state.health?.status?.title ?? "Tern";
  useLayoutEffect(() => {
    document.body.dataset.health = kind;
    document.title = `${kind === "live" ? "" : `[${label}] `}${title} · Tern`;
  }, [kind, label, title]);
  return (
    <header class="masthead">
      <div class="bar">
        <img src="icon.svg" alt="Tern" width={32} height={32} />
        <div class="identity">
          <div>
            <h1>{title}</h1>
            <span class="status" role="status">
              {label}
            </span>
            {state.readOnly && <span class="tag">Read-only</span>}
          </div>
          <p class="note">{detailsOf(state)}</p>
        </div>
        <TargetPicker state={state} />
        <nav aria-label="Views">
          {views.map((name) => (
            <Link to={{ view: name.toLowerCase(), card: "", rows: "" }} current={name === view}>
              {name}
            </Link>
          ))}
        </nav>
      </div>
      {/* Only the cause is announced, since the headline changes every second. */}
      <div class="alert" hidden={!alert}>
        <strong>{alert?.headline}</strong>
        <span role="alert">{alert?.cause}</span>
      </div>
      {hasTime && <TimeBar state={state} />}
    </header>
  );
}
