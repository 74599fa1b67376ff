// Starts the real programs for a test, and ends them with it.
import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export type Environment = Record<string, string>;

export const TOKEN = "a+token/with=symbols&more";
export const WITH_TOKEN = { TERN_TOKEN: TOKEN };
export const OVER_TCP = { TERN_AGENT: "127.0.0.1:0", ...WITH_TOKEN };
/** More cycles than the runtime keeps. */
export const OVERFLOW = 4096 + 10;
/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

const INHERITED = Object.entries(process.env).filter(([name]) => !/^(TERN_|GO)|_proxy$/i.test(name));

export async function until(
  done: () => boolean | Promise<boolean>,
  describe: () => string = () => done.toString(),
): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await done())) {
    if (Date.now() > deadline) assert.fail(`gave up waiting for ${describe()}`);
    await sleep(10);
  }
}

export function temporaryDirectory(t: TestContext): string {
  const directory = mkdtempSync("/tmp/tern-test-");
  t.after(() => {
    rmSync(directory, { recursive: true });
  });
  return directory;
}

export class Program {
  readonly lines: string[] = [];
  errors = "";
  /** The exit status, or null after a signal. */
  readonly ended: Promise<number | null>;
  protected readonly child: ChildProcessWithoutNullStreams;

  constructor(t: TestContext, variable: string, args: string[], environment: Environment, argv0?: string) {
    const path = process.env[variable] ?? assert.fail(`${variable} is not set: run this through ctest`);
    this.child = spawn(path, args, { env: { ...Object.fromEntries(INHERITED), ...environment }, argv0 });
    createInterface(this.child.stdout).on("line", (line) => this.lines.push(line));
    this.child.stderr.on("data", (chunk: Buffer) => (this.errors += chunk.toString()));
    this.ended = once(this.child, "close").then(([status]) => status as number | null);
    t.after(() => this.kill("SIGKILL"));
  }

  get pid(): string {
    return String(this.child.pid);
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  kill(signal: NodeJS.Signals): Promise<number | null> {
    this.signal(signal);
    return this.ended;
  }

  /** Waits for the line with this index. */
  async line(index: number): Promise<string> {
    await until(
      () => this.lines.length > index,
      () => `line ${index} after:\n${this.lines.slice(-5).join("\n")}\n${this.errors}`,
    );
    return this.lines[index] ?? "";
  }
}

export function tern(t: TestContext, args: string[], environment: Environment = {}): Program {
  return new Program(t, "TEST_TERN", args, environment);
}

/** Runs the command, and checks that it fails with nothing on stdout and one line on stderr. */
export async function fails(t: TestContext, args: string[], environment: Environment, message: RegExp): Promise<void> {
  const command = tern(t, args, environment);
  assert.ok(await command.ended, `tern ${args.join(" ")} should fail`);
  assert.deepEqual(command.lines, []);
  assert.match(command.errors, /^tern: .*\n$/);
  assert.match(command.errors, message);
}

/** watched_service.cc. */
export class Service extends Program {
  address = "";

  static async start(t: TestContext, environment: Environment = {}, name?: string): Promise<Service> {
    const service = new Service(t, "TEST_SERVICE", [], environment, name);
    service.address = await service.line(0);
    return service;
  }

  ask(command: string): Promise<string> {
    this.child.stdin.write(`${command}\n`);
    return this.line(this.lines.length);
  }

  /** Lets main return. */
  stop(): Promise<number | null> {
    this.child.stdin.end();
    return this.ended;
  }
}

export async function serve(
  t: TestContext,
  args: string[],
  environment: Environment = {},
  listen = "127.0.0.1:0",
): Promise<{ server: Program; url: URL }> {
  const server = tern(t, ["serve", ...args, "--listen", listen], environment);
  return { server, url: new URL(await server.line(0)) };
}

export function dial(address: string): Socket {
  const { hostname, port } = new URL(`tcp://${address}`);
  return connect(Number(port), hostname).on("error", () => undefined);
}

/** A TCP relay that a test can cut. */
export class Relay {
  address = "";
  connections = 0;
  private open = true;
  private readonly sockets: Socket[] = [];

  static async start(t: TestContext, upstream: string): Promise<Relay> {
    const relay = new Relay();
    const server = createServer((near) => {
      relay.accept(near, upstream);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    relay.address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    t.after(() => {
      relay.cut();
      server.close();
    });
    return relay;
  }

  cut(): void {
    this.open = false;
    for (const socket of this.sockets.splice(0)) socket.destroy();
  }

  mend(): void {
    this.open = true;
  }

  private accept(near: Socket, upstream: string): void {
    this.connections++;
    const far = dial(upstream).on("close", () => near.destroy());
    near.on("error", () => far.destroy());
    near.pipe(far).pipe(near);
    this.sockets.push(near, far);
    if (!this.open) this.cut();
  }
}

export function numbersFrom(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, i) => first + i);
}
