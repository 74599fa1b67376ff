import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { interval, NOTHING, preciseMoment } from "./format";
import { Card } from "./parts";
import { type ChartSpec, Plot } from "./plot";
import type { State } from "./store";
import { MOVES, unzoom } from "./zoom";

/** A card with lines over time. All charts share a cursor and a zoom, and their legends show the values under it. */
export function Chart({ spec, state }: { spec: ChartSpec; state: State }) {
  const canvas = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot>();
  const [cursor, setCursor] = useState<number>();
  const held = useRef(state.period);
  if (plot.current?.draggedFrom === undefined) held.current = state.period;
  const period = held.current;
  const rows = useMemo(() => spec.rows(period), [spec, period]);
  useLayoutEffect(() => {
    if (canvas.current) plot.current = new Plot(spec, canvas.current, setCursor);
    return () => plot.current?.destroy();
  }, [spec.title]);
  useLayoutEffect(() => plot.current?.show(period, rows), [rows]);

  // A row with nothing but a time is a break in the lines.
  const inside = rows.filter((row) => row.length > 1 && row[0] >= period.from && row[0] <= period.to);
  const pointed = inside.find((row) => row === rows[cursor ?? -1]);
  const onKeyDown = (event: KeyboardEvent) => {
    const move = event.key === "Escape" ? unzoom : MOVES.find(({ keys }) => keys.includes(event.key))?.make;
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(state);
  };
  return (
    <Card title={spec.title} class="chart" aside={pointed ? preciseMoment(pointed[0]) : spec.note(period)}>
      <ul class="legend">
        {spec.lines.map(({ label, help, style, color, summary }, i) => {
          const value = (pointed ?? inside.at(-1))?.[i + 1] ?? undefined;
          return (
            <li title={help} hidden={i > 0 && inside.every((row) => (row[i + 1] ?? null) === null)}>
              <i class={style} style={{ color: `var(${color})` }} />
              {label}
              <b>{summary && !pointed ? summary(period) : value === undefined ? NOTHING : spec.format(value)}</b>
            </li>
          );
        })}
      </ul>
      <div
        ref={canvas}
        class="plot"
        role="img"
        aria-label={`${spec.title}, ${interval(period.from, period.to)}`}
        {...(!spec.still && { tabIndex: 0, onKeyDown, "aria-keyshortcuts": "Plus - ArrowLeft ArrowRight Escape" })}
      />
    </Card>
  );
}
