import { parameter } from "./choices";
import { sentence } from "./format";

export type Query = Record<string, string | number | bigint | undefined>;

/** Relative, so that it works behind a path prefix. */
export function apiUrl(path: string, query: Query = {}): string {
  const all = new URLSearchParams({ token: parameter("token"), target: parameter("target") });
  for (const [name, value] of Object.entries(query)) all.set(name, String(value ?? ""));
  return `${path}?${all.toString()}`;
}

/** Rejects with an error whose message is for the reader. */
export async function ask<T>(name: string, query: Query = {}, options: RequestInit = {}): Promise<T> {
  const reply = await fetch(apiUrl(`api/${name}`, query), options).catch(() => {
    throw new Error("The page cannot reach tern serve.");
  });
  if (!reply.ok) throw new Error(sentence(await reply.text()));
  return (await reply.json()) as T;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The latest answer to a question that is asked again for as long as somebody reads it. */
export class Poll<T> {
  private value: T | undefined;
  private askedAt = -Infinity;
  private pending = false;

  constructor(private readonly name: string) {}

  read(maxAgeMs: number): T | undefined {
    if (!this.pending && !document.hidden && performance.now() - this.askedAt > maxAgeMs) void this.refresh();
    return this.value;
  }

  /** A failure leaves the old answer: the masthead tells of outages. */
  async refresh(): Promise<void> {
    this.pending = true;
    this.askedAt = performance.now();
    const value = await ask<T>(this.name).catch(() => undefined);
    this.pending = false;
    if (!value) return;
    this.value = value;
    requestRender();
  }
}

export function requestRender(): void {
  dispatchEvent(new Event("render"));
}
