// The ways to move through time, which buttons, keys and drags share.
import { choose, chosenZoom, NO_ZOOM } from "./choices";
import { MILLISECOND, SECOND } from "./format";
import { nowOf, type State } from "./store";

const SHORTEST_MS = 10;

export function zoomTo(from: number, to: number): void {
  const start = Math.max(Math.floor(from / MILLISECOND), 1);
  choose({ from: String(start), to: String(Math.max(Math.ceil(to / MILLISECOND), start + SHORTEST_MS)) });
}

export function unzoom(): void {
  if (chosenZoom()) choose(NO_ZOOM);
}

/** `shift` and `scale` are in lengths of the period. It goes no further than the present. */
function move(state: State, shift: number, scale: number): void {
  const { from, to } = state.period;
  const length = to - from || SECOND;
  // The first step in keeps the latest time, which is what an incident is about.
  const end = chosenZoom() ? to + length * (shift + (scale - 1) / 2) : to + length * shift;
  const last = Math.min(end, Math.max(nowOf(state), to));
  zoomTo(last - length * scale, last);
}

export const MOVES = [
  { label: "Earlier", sign: "‹", keys: ["ArrowLeft"], make: (state: State) => move(state, -0.5, 1) },
  { label: "Zoom out", sign: "−", keys: ["-"], make: (state: State) => move(state, 0, 2) },
  { label: "Zoom in", sign: "+", keys: ["+", "="], make: (state: State) => move(state, 0, 0.5) },
  { label: "Later", sign: "›", keys: ["ArrowRight"], make: (state: State) => move(state, 0.5, 1) },
];
