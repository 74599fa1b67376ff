import { useMemo, useState } from "preact/hooks";
import type { Flame } from "tern/v1/dashboard";

import { bytes, count, duration, percent, place } from "../format";

const ROW = 20;
const HUES = 6;
const NARROWEST_LABEL = 36;

interface Box {
  readonly name: string;
  readonly file: string;
  readonly line: number;
  readonly depth: number;
  readonly start: number;
  readonly value: number;
}

/** Functions of one namespace share a colour. */
function hueOf(name: string): number {
  let hash = 0;
  for (const character of name.split("::", 1)[0] ?? "") hash = (hash * 31 + character.charCodeAt(0)) % 9973;
  return hash % HUES;
}

function layOut({ nodes, names, files, total }: Flame): Box[] {
  const nextStart = [0, 0];
  const boxes = nodes.map(({ name, file, line, depth, value }) => {
    const start = nextStart[depth + 1] ?? 0;
    nextStart[depth + 1] = start + value;
    nextStart[depth + 2] = start;
    return { name: names[name] ?? "", file: files[file] ?? "", line, depth: depth + 1, start, value };
  });
  return [{ name: "all", file: "", line: 0, depth: 0, start: 0, value: total }, ...boxes];
}

function matches({ name, file, line, depth }: Box, search: string): boolean {
  return search !== "" && depth > 0 && `${name} ${place(file, line)}`.toLowerCase().includes(search.toLowerCase());
}

function matchedValue(boxes: Box[], search: string): number {
  let [matched, countedUpTo] = [0, 0];
  for (const box of boxes) {
    // A match inside another is counted already.
    if (box.start >= countedUpTo && matches(box, search))
      [matched, countedUpTo] = [matched + box.value, box.start + box.value];
  }
  return matched;
}

/** Callers above their callees, each as wide as its share. A click makes a frame the full width. */
export function FlameGraph({ flame, search }: { flame: Flame; search: string }) {
  const boxes = useMemo(() => layOut(flame), [flame]);
  const [widened, widen] = useState<Box>();
  const [pointed, point] = useState<Box>();
  // There may be thousands of frames, and the page is rendered several times a second.
  const graph = useMemo(() => {
    const whole = widened ?? { start: 0, value: flame.total, depth: 0 };
    const height = ROW * (1 + boxes.reduce((deepest, box) => Math.max(deepest, box.depth), 0));
    const frame = (box: Box, key: number) => {
      const left = Math.max((box.start - whole.start) / whole.value, 0);
      const width = Math.min((box.start + box.value - whole.start) / whole.value, 1) - left;
      const looks = {
        above: box.depth < whole.depth,
        slim: width * innerWidth < NARROWEST_LABEL,
        match: matches(box, search),
      };
      const names = Object.entries(looks).flatMap(([name, isOn]) => (isOn ? name : []));
      return (
        width > 0 && (
          <button
            key={key}
            class={`hue${hueOf(box.name)} ${names.join(" ")}`}
            style={{ top: `${ROW * box.depth}px`, left: `${100 * left}%`, width: `${100 * width}%` }}
            onClick={() => widen(box)}
            onPointerEnter={() => point(box)}
            onFocus={() => point(box)}
          >
            {box.name} <small>{place(box.file, box.line)}</small>
          </button>
        )
      );
    };
    return (
      <div
        class={search ? "flame searching" : "flame"}
        style={{ height: `${height}px` }}
        onPointerLeave={() => point(undefined)}
      >
        {boxes.map(frame)}
      </div>
    );
  }, [boxes, widened, search]);
  const matched = useMemo(() => matchedValue(boxes, search), [boxes, search]);

  const format = flame.unit === "bytes" ? bytes : flame.unit === "nanoseconds" ? duration : count;
  const share = (value: number) => `${format(value)}, ${percent(value / flame.total)}`;
  const summary = search ? `Matched ${share(matched)}` : `${format(flame.total)} in all. Click a frame to widen it.`;
  const read = pointed ?? (search ? undefined : widened);
  return (
    <>
      <div class="reading">
        <p>{read ? `${share(read.value)} · ${read.name}` : summary}</p>
        <p title={read?.file}>{read && place(read.file, read.line)}</p>
      </div>
      {graph}
    </>
  );
}
