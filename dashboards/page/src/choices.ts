// What the reader chose. It lives in the URL, so that a link shows the same thing.
import { h } from "./dom";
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
  | "range"
  | "from"
  | "to"
  | "snapshot"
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
export function chosenZoom(): { from: number; to: number } | undefined {
  const [from, to] = [Number(parameter("from")) * MILLISECOND, Number(parameter("to")) * MILLISECOND];
  return from > 0 && to > from && to < 2 ** 62 ? { from, to } : undefined;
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

/** A real link, which does not reload the page when it is followed in place. */
export function link(choices: Choices, ...children: (Node | string)[]): HTMLAnchorElement {
  const element = h("a", { href: urlWith(choices) }, ...children);
  element.onpointerenter = element.onfocus = () => (element.href = urlWith(choices));
  element.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(choices);
  };
  return element;
}
