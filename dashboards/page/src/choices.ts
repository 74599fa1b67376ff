// What the reader chose. It lives in the URL, so that a link shows the same thing.
import { MILLISECOND, SECOND } from "./format";

export const RANGES = new Map([
  ["1m", 60 * SECOND],
  ["5m", 300 * SECOND],
  ["15m", 900 * SECOND],
  ["1h", 3600 * SECOND],
  ["24h", 86400 * SECOND],
  ["30d", 30 * 86400 * SECOND],
]);

type Name =
  | "token"
  | "target"
  | "view"
  | "card"
  | "range"
  | "from"
  | "to"
  | "until"
  | "cycle"
  | "rows"
  | "snapshot"
  | "by"
  | "site"
  | "root"
  | "before"
  | "type"
  | "kind"
  | "search"
  | "gogc"
  | "memlimit";

/** An empty value removes its parameter. */
export type Choices = Partial<Record<Name, string>>;

export const NO_ZOOM: Choices = { from: "", to: "" };

export function parameter(name: Name): string {
  return new URLSearchParams(location.search).get(name) ?? "";
}

export function chosenRange(): number {
  return RANGES.get(parameter("range")) ?? 900 * SECOND;
}

/** In Unix nanoseconds. The URL has milliseconds. */
function chosenTime(name: Name): number | undefined {
  const time = Number(parameter(name)) * MILLISECOND;
  return time > 0 && time < 2 ** 62 ? time : undefined;
}

export function chosenZoom(): { from: number; to: number } | undefined {
  const [from, to] = [chosenTime("from"), chosenTime("to")];
  return from && to && to > from ? { from, to } : undefined;
}

/** When the page was paused. */
export function chosenPause(): number | undefined {
  return chosenTime("until");
}

/** Where the time on show ends, unless it follows the present. */
export function chosenEnd(): number | undefined {
  return chosenZoom()?.to ?? chosenPause();
}

/** How many rows a long list may have, if the reader asked for more than it usually has. */
export function chosenRows(): number | undefined {
  const rows = Number(parameter("rows"));
  return Number.isSafeInteger(rows) && rows > 0 ? rows : undefined;
}

export function urlWith(choices: Choices): string {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(choices)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `?${query.toString()}`;
}

/** Changes the URL, and has the page follow it. Only a `step` can be undone with the back button. */
export function choose(choices: Choices, step = true): void {
  history[step ? "pushState" : "replaceState"](null, "", urlWith(choices));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Of another target. What belongs to this one is left behind. */
export function targetUrl(target: string, view = parameter("view")): string {
  const kept = { token: parameter("token"), target, view, range: parameter("range") };
  return `?${new URLSearchParams(Object.entries(kept).filter(([, value]) => value)).toString()}`;
}
