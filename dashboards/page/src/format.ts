export const MILLISECOND = 1e6;
export const SECOND = 1e9;
export const DAY = 86400 * SECOND;
export const NOTHING = "–";

/** Three significant digits. */
export function decimal(value: number): string {
  if (value === 0) return "0";
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

/** Without the zeros that only serve to align a column. */
export function short(text: string): string {
  return text.replace(/\.\d+/, (fraction) => fraction.replace(/\.?0+$/, ""));
}

/** With GOGC=off or no memory limit, the runtime reports a size that nothing reaches. */
export function isBounded(size: number): boolean {
  return size < 2 ** 50;
}

export function bytes(size: number): string {
  if (!isBounded(size)) return "none";
  if (size < 1024) return `${Math.round(size)} B`;
  const power = Math.floor(Math.log2(size) / 10);
  return `${decimal(size / 1024 ** power)} ${"KMGT".charAt(power - 1)}iB`;
}

/** With its sign. */
export function change(value: number, format: (size: number) => string): string {
  return value === 0 ? "0" : (value > 0 ? "+" : "−") + format(Math.abs(value));
}

export function sentence(text: string): string {
  const trimmed = text.trim();
  return trimmed.charAt(0).toUpperCase() + trimmed.slice(1) + (trimmed.endsWith(".") ? "" : ".");
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function frequency(perSecond: number): string {
  return perSecond >= 1 ? `${decimal(perSecond)}/s` : `${decimal(perSecond * 60)}/min`;
}

export function duration(nanoseconds: number): string {
  if (nanoseconds === 0) return "0";
  if (nanoseconds < MILLISECOND) return `${decimal(nanoseconds / 1e3)} µs`;
  if (nanoseconds < SECOND) return `${decimal(nanoseconds / MILLISECOND)} ms`;
  return `${decimal(nanoseconds / SECOND)} s`;
}

/** A long time, in its largest unit. */
export function span(nanoseconds: number): string {
  const seconds = Math.floor(nanoseconds / SECOND);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export function percent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

/** The local time of day. */
export function clock(unixNanoseconds: number): string {
  return new Date(unixNanoseconds / MILLISECOND).toTimeString().slice(0, 8);
}

export function day(unixNanoseconds: number): string {
  return new Date(unixNanoseconds / MILLISECOND).toLocaleDateString("en-US", { month: "short", day: "numeric" });
}

/** The time of day, and the date unless it is today's. */
export function moment(unixNanoseconds: number): string {
  const isToday = new Date(unixNanoseconds / MILLISECOND).toDateString() === new Date().toDateString();
  return (isToday ? "" : `${day(unixNanoseconds)}, `) + clock(unixNanoseconds);
}

export function preciseMoment(unixNanoseconds: number): string {
  const milliseconds = String(Math.floor(unixNanoseconds / MILLISECOND) % 1000);
  return `${moment(unixNanoseconds)}.${milliseconds.padStart(3, "0")}`;
}

export function interval(from: number, to: number): string {
  if (to - from < 2 * SECOND && to > from) return `${preciseMoment(from)} to ${preciseMoment(to)}`;
  if (day(from) === day(to) && to - from < DAY) return `${moment(from)} to ${clock(to)}`;
  return `${day(from)}, ${clock(from)} to ${day(to)}, ${clock(to)}`;
}

/** As file.cc:12. */
export function place(file: string, line: number): string {
  return file && `${file.split("/").at(-1) ?? ""}${line > 0 ? `:${line}` : ""}`;
}
