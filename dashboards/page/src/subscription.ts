import type { Feed } from "tern/v1/dashboard";

import { apiUrl } from "./api";
import { MILLISECOND, SECOND } from "./format";
import type { Outage } from "./store";

const RETRY_MS = 1000;
/** The server speaks every second. A connection can die without a word, so after this long it is replaced. */
const DEAD_AFTER = 15 * SECOND;
const OUTAGES = new Map<number, Outage>([
  [401, "unauthorized"],
  [404, "unknown target"],
  [503, "busy"],
]);

/** The server's feed about the chosen target. It resumes where it left off after any break. */
export class Subscription {
  outage: Outage | undefined;
  private source: EventSource | undefined;
  private cursor = "";
  private heardAt = performance.now();
  private openedAt = performance.now();

  constructor(private readonly receive: (feed: Feed) => void) {
    // A browser allows six connections to a server, so tabs that nobody sees give theirs up.
    document.addEventListener("visibilitychange", () => {
      this.close();
      if (!this.outage) this.heardAt = performance.now();
      this.maintain();
    });
    setInterval(() => {
      this.maintain();
    }, RETRY_MS);
    this.maintain();
  }

  /** Nanoseconds since the last event. */
  get silence(): number {
    return (performance.now() - this.heardAt) * MILLISECOND;
  }

  private maintain(): void {
    if (Math.min(this.silence, (performance.now() - this.openedAt) * MILLISECOND) > DEAD_AFTER) this.close();
    if (this.source || document.hidden) return;

    const url = apiUrl("api/events", { after: this.cursor });
    this.openedAt = performance.now();
    this.source = new EventSource(url);
    this.source.onmessage = (event: MessageEvent<string>) => {
      const feed = JSON.parse(event.data) as Feed;
      this.cursor = feed.cursor;
      this.heardAt = performance.now();
      this.outage = undefined;
      this.receive(feed);
    };
    this.source.onerror = () => {
      this.close();
      void this.diagnose(url);
    };
  }

  private close(): void {
    this.source?.close();
    this.source = undefined;
  }

  /** An EventSource does not tell why it failed. */
  private async diagnose(url: string): Promise<void> {
    const heardAt = this.heardAt;
    const reply = await fetch(url, { method: "HEAD" }).catch(() => undefined);
    if (this.heardAt === heardAt) this.outage = OUTAGES.get(reply?.status ?? 0) ?? "unreachable";
  }
}
