// The two ways in which the page asks its server: by itself with `useAnswer`, and at the reader's word with a `Job`.
import { useEffect, useState } from "preact/hooks";

import { parameter } from "./choices";
import { clock, MILLISECOND, sentence } from "./format";

export type Query = Record<string, string | number | bigint | undefined>;

const RETRY_MS = 2000;

/** Relative, so that it works behind a path prefix. */
export function apiUrl(path: string, query: Query = {}): string {
  const all = new URLSearchParams({ token: parameter("token"), target: parameter("target") });
  for (const [name, value] of Object.entries(query)) all.set(name, String(value ?? ""));
  return `${path}?${all.toString()}`;
}

/** Its message is for the reader. */
export class Failure extends Error {
  /** `status` is HTTP's, or zero if no whole answer came. */
  constructor(
    message = "The page cannot reach tern serve.",
    readonly status = 0,
  ) {
    super(message);
  }

  static of(error: unknown): Failure {
    return error instanceof Failure ? error : new Failure();
  }

  /** The same request would be refused again. */
  get isFinal(): boolean {
    return [400, 403, 404, 410].includes(this.status);
  }
}

export async function ask<T>(name: string, query: Query = {}, options: RequestInit = {}): Promise<T> {
  const reply = await fetch(apiUrl(`api/${name}`, query), options);
  if (!reply.ok) throw new Failure(sentence(await reply.text()), reply.status);
  return (await reply.json()) as T;
}

export function requestRender(): void {
  dispatchEvent(new Event("render"));
}

export interface Answer<T> {
  /** The last that came. While `busy` or after a failure, it may be to an earlier question. */
  readonly value?: T;
  readonly failure?: Failure;
  readonly busy?: boolean;
}

interface Asking {
  readonly everyMs?: number;
  /** It is asked again when one of these changes. */
  readonly after?: readonly unknown[];
  readonly method?: "POST";
}

/** Asks while there is a `query`. It tries again after a failure that may pass, so no error outlives its cause. */
export function useAnswer<T>(name: string, query: Query | false, { everyMs, after, method }: Asking = {}): Answer<T> {
  const question = query && apiUrl(name, query);
  const [last, setLast] = useState<Answer<T> & { question?: string }>({});
  useEffect(() => {
    if (!question) return undefined;
    const asking = new AbortController();
    const { signal } = asking;
    let timer: number | undefined;
    const askLater = (delay: number) => {
      timer = window.setTimeout(() => (document.hidden ? askLater(delay) : void askNow()), delay);
    };
    const askNow = async () => {
      const answer = await ask<T>(name, query, { signal, method }).then(
        (value) => ({ value, failure: undefined }),
        (error: unknown) => ({ failure: Failure.of(error) }),
      );
      if (signal.aborted) return;
      setLast((before) => ({ ...before, ...answer, question }));
      const delay = answer.failure && !answer.failure.isFinal ? RETRY_MS : everyMs;
      if (delay) askLater(delay);
    };
    void askNow();
    return () => {
      asking.abort();
      clearTimeout(timer);
    };
  }, [question, everyMs, JSON.stringify(after)]);
  if (!question) return {};
  return last.question === question ? last : { value: last.failure ? undefined : last.value, busy: true };
}

/** Work that costs the service something. It goes on, and keeps its result, whichever view is open. */
export class Job<T> {
  private static readonly all: Job<unknown>[] = [];
  value: T | undefined;
  running = false;
  problem = "";

  constructor() {
    Job.all.push(this);
  }

  /** For when the service or the server has come or gone, which is what most failures are about. */
  static forgetProblems(): void {
    for (const job of Job.all) job.problem = "";
  }

  /** Does nothing while it runs, so that a second click loses nothing. */
  start(work: () => Promise<T>): void {
    if (this.running) return;
    this.running = true;
    this.problem = "";
    requestRender();
    void work()
      .then(
        (value) => (this.value = value),
        (error: unknown) =>
          (this.problem = `Failed at ${clock(Date.now() * MILLISECOND)}. ${Failure.of(error).message}`),
      )
      .finally(() => {
        this.running = false;
        requestRender();
      });
  }
}
