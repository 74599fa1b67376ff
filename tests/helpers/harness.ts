// Starts the real programs for a test, and ends them with it.
import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { homedir } from "node:os";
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

/** A path that CMake passes. */
export function built(variable: string): string {
  return process.env[variable] ?? assert.fail(`${variable} is not set: run this through ctest`);
}

/** One of the programs that `./dev test` installs, or else the system's. Undefined if there is none. */
export function tool(name: string): string | undefined {
  const peers = `${process.env.XDG_CACHE_HOME ?? `${homedir()}/.cache`}/tern/peers/bin`;
  return [peers, ...(process.env.PATH?.split(":") ?? [])].map((directory) => `${directory}/${name}`).find(existsSync);
}

/** Options that skip a test, and say so, if one of the tools is missing. */
export function needs(...names: string[]): { skip: string | false } {
  const missing = names.filter((name) => !tool(name));
  return { skip: missing.length > 0 && `${missing.join(" and ")} is not installed` };
}

/** Debian's redis-server package starts a service, and its program is only a link to this one of redis-tools. */
export const REDIS = "redis-check-rdb";

export function redisServer(t: TestContext): string {
  const link = `${temporaryDirectory(t)}/redis-server`;
  symlinkSync(tool(REDIS) ?? assert.fail(`${REDIS} is not installed`), link);
  return link;
}

export class Program {
  readonly lines: string[] = [];
  /** With a line that has not ended. */
  printed = "";
  errors = "";
  private hasEnded = false;
  /** The exit status, or null after a signal. */
  readonly ended: Promise<number | null>;
  protected readonly child: ChildProcessWithoutNullStreams;

  constructor(t: TestContext, path: string, args: string[], environment: Environment, argv0?: string) {
    this.child = spawn(path, args, { env: { ...Object.fromEntries(INHERITED), ...environment }, argv0 });
    createInterface(this.child.stdout).on("line", (line) => this.lines.push(line));
    this.child.stdout.on("data", (chunk: Buffer) => (this.printed += chunk.toString()));
    this.child.stderr.on("data", (chunk: Buffer) => (this.errors += chunk.toString()));
    this.child.on("close", () => (this.hasEnded = true));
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

  type(text: string): void {
    this.child.stdin.write(text);
  }

  /** Waits for it to succeed, and returns what it printed. */
  async output(): Promise<string> {
    assert.equal(await this.ended, 0, this.errors);
    return this.lines.join("\n");
  }

  /** Waits for the line with this index. */
  async line(index: number): Promise<string> {
    await until(
      () => this.lines.length > index || (this.hasEnded && assert.fail(`it ended early: ${this.errors}`)),
      () => `line ${index} after:\n${this.lines.slice(-5).join("\n")}\n${this.errors}`,
    );
    return this.lines[index] ?? "";
  }
}

export function tern(t: TestContext, args: string[], environment: Environment = {}): Program {
  const state: Environment = args[0] === "serve" ? { XDG_STATE_HOME: temporaryDirectory(t) } : {};
  return new Program(t, built("TEST_TERN"), args, { ...state, ...environment });
}

export async function ternJson<T>(t: TestContext, args: string[], environment: Environment = {}): Promise<T> {
  return JSON.parse(await tern(t, [...args, "--json"], environment).output()) as T;
}

export function start(t: TestContext, name: string, args: string[], environment: Environment = {}): Program {
  return new Program(t, tool(name) ?? assert.fail(`${name} is not installed`), args, environment);
}

/** Runs `go tool`. The first run compiles the tool. */
export function goTool(t: TestContext, ...args: string[]): Promise<string> {
  return start(t, "go", ["tool", ...args], { PPROF_TMPDIR: temporaryDirectory(t), GOTOOLCHAIN: "local" }).output();
}

/** `path`, on the server of `page` and with its token. */
export function at(page: URL, path: string): URL {
  const token = encodeURIComponent(page.searchParams.get("token") ?? "");
  return new URL(`${path}${path.includes("?") ? "&" : "?"}token=${token}`, page);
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

  static start(t: TestContext, environment: Environment = {}, name?: string): Promise<Service> {
    return new Service(t, built("TEST_SERVICE"), [], environment, name).ready();
  }

  /** `limit` is what `ulimit` takes. */
  static startUnder(t: TestContext, limit: string, environment: Environment): Promise<Service> {
    return Service.startAfter(t, `ulimit ${limit}`, environment);
  }

  /** In the shell that has run `command`. */
  static startAfter(t: TestContext, command: string, environment: Environment): Promise<Service> {
    return new Service(t, "/bin/sh", ["-c", `${command} && exec "$0"`, built("TEST_SERVICE")], environment).ready();
  }

  private async ready(): Promise<this> {
    this.address = await this.line(0);
    return this;
  }

  ask(command: string): Promise<string> {
    this.type(`${command}\n`);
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
  /** All that the far end has sent. */
  answer = "";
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
    far.on("data", (chunk: Buffer) => (this.answer += chunk.toString("latin1")));
    near.pipe(far).pipe(near);
    this.sockets.push(near, far);
    if (!this.open) this.cut();
  }
}

/** Makes an authority, and returns a function that issues certificates from it. */
export function authority(directory: string, name: string) {
  const create = (file: string, ...args: string[]) => {
    const files = { TERN_TLS_CERT: `${directory}/${file}.pem`, TERN_TLS_KEY: `${directory}/${file}.key` };
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");
    const output = ["-subj", `/CN=${file}`, "-out", files.TERN_TLS_CERT, "-keyout", files.TERN_TLS_KEY];
    execFileSync("openssl", [...request, ...output, ...args], { stdio: "pipe" });
    return files;
  };
  const root = create(name);
  const signed = ["-CA", root.TERN_TLS_CERT, "-CAkey", root.TERN_TLS_KEY];
  return {
    trusted: { TERN_TLS_CA: root.TERN_TLS_CERT },
    issue: (file: string, host = "IP:127.0.0.1") => create(file, ...signed, "-addext", `subjectAltName=${host}`),
  };
}

export function numbersFrom(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, i) => first + i);
}
