// What the reader chose. It lives in the URL, so that a link shows the same thing.
import { SECOND } from "./format";

export const RANGES = new Map([
  ["1m", 60 * SECOND],
  ["5m", 300 * SECOND],
  ["15m", 900 * SECOND],
  ["1h", 3600 * SECOND],
]);

export function parameter(name: "token" | "target" | "range"): string {
  return new URLSearchParams(location.search).get(name) ?? "";
}

export function chosenRange(): number {
  return RANGES.get(parameter("range")) ?? 60 * SECOND;
}

export function urlWith(name: "target" | "range", value: string): string {
  const query = new URLSearchParams(location.search);
  query.set(name, value);
  return `?${query.toString()}`;
}
