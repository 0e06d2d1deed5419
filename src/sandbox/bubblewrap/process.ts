import { type ChildProcess, spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { PROGRAMS } from "./programs.js";

const START_TIMEOUT_MS = 60_000;
const END_TIMEOUT_MS = 2000;
const INFO_DESCRIPTOR = 3;
/** Where the first of the `descriptors` that a process is given appears in it. */
export const FIRST_EXTRA_DESCRIPTOR = 4;

/** A running bwrap. It needs no watchdog, since it ends with the gateway and takes all inside along. */
export class Bubblewrap {
  readonly #child: ChildProcess;
  readonly exited: Promise<void>;
  /** The process inside, by its id on the machine. It is known before the mounts are made. */
  readonly pid: Promise<number>;
  /** Settles when the program inside first prints. */
  readonly ready: Promise<void>;
  isRunning = true;

  /** @param prefix A program that enters namespaces and then runs bwrap. */
  constructor(
    prefix: readonly string[],
    args: readonly string[],
    descriptors: readonly (number | "pipe" | "ignore")[],
  ) {
    const [command = "", ...rest] = [...prefix, PROGRAMS.bwrap ?? "bwrap", "--info-fd", `${INFO_DESCRIPTOR}`, ...args];
    const child = spawn(command, rest, {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe", ...descriptors],
    });
    this.#child = child;
    // Out of descriptors, a child has no streams.
    const [, stdout, stderr, info] = (child.stdio ?? []) as (Readable | undefined)[];
    for (const stream of child.stdio ?? []) stream?.on("error", () => {});
    this.exited = new Promise<void>((resolve) => child.once("exit", () => resolve()).on("error", () => resolve()));
    void this.exited.then(() => (this.isRunning = false));
    let complaint = "";
    stderr?.on("data", (chunk: Buffer) => (complaint = (complaint + chunk.toString()).slice(-500)));
    const failure = new Promise<never>((_, reject) => {
      child.on("error", reject);
      stderr?.once("close", () =>
        setImmediate(() => reject(new Error(complaint.trim() || "bwrap ended without a word"))),
      );
    });
    this.pid = (info ? text(info) : failure).then((json) => Number(/"child-pid": (\d+)/.exec(json)?.[1]) || failure);
    this.ready = Promise.race([failure, new Promise<void>((resolve) => stdout?.on("data", () => resolve()))]);
    const timer = setTimeout(() => child.kill("SIGKILL"), START_TIMEOUT_MS);
    void Promise.allSettled([this.pid, this.ready]).then(() => clearTimeout(timer));
  }

  get stdin(): Writable {
    return this.#child.stdin as Writable;
  }

  /** Ends the input of each descriptor that was given as "pipe". */
  closeExtraPipes(): void {
    for (const stream of this.#child.stdio?.slice(FIRST_EXTRA_DESCRIPTOR) ?? []) stream?.destroy();
  }

  async end(): Promise<void> {
    this.closeExtraPipes();
    this.#child.stdin?.end();
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), END_TIMEOUT_MS);
    await this.exited;
    clearTimeout(timer);
    for (const stream of this.#child.stdio ?? []) stream?.destroy();
  }
}
