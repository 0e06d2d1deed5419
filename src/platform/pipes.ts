import { execFile } from "node:child_process";
import { closeSync, constants, existsSync, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import path from "node:path";
import { promisify } from "node:util";
import { findProgram } from "./programs.js";
import { ensureTempDir } from "./temp.js";

const FIRST_BATCH = 16;
const MAX_BATCH = 128;
// Looked up once, before any command has had the chance to put another on the PATH.
const MKFIFO = findProgram("mkfifo") ?? "mkfifo";

/** `in` carries bytes to a child, and `out` from it. */
export type Direction = "in" | "out";

export interface Pipe {
  readonly ours: Socket;
  /** The child's end, as a descriptor and as a name in the supply's directory. */
  readonly theirs: number;
  readonly name: string;
  /** Call this once the child has its end, or never will. */
  release(): void;
}

/**
 * Real pipes. Node gives its children sockets, which Linux cannot open again as /dev/stderr and which cannot be handed
 * into a running sandbox. These are named pipes, made in batches since that takes a process.
 */
export class PipeSupply {
  readonly #directory: string;
  #spare: string[] = [];
  #made = 0;
  #making: Promise<void> | undefined;

  /** Whoever owns `directory` removes it. */
  constructor(directory: string) {
    this.#directory = directory;
  }

  async take(directions: readonly Direction[]): Promise<Pipe[]> {
    // Systems clean /tmp of what has long been unused.
    if (!existsSync(path.join(this.#directory, this.#spare[0] ?? ""))) this.#spare = [];
    while (this.#spare.length < directions.length) {
      await (this.#making ??= this.#makeBatch().finally(() => (this.#making = undefined)));
    }
    const pipes: Pipe[] = [];
    try {
      for (const direction of directions) pipes.push(this.#open(this.#spare.shift() ?? "", direction));
      return pipes;
    } catch (error) {
      discard(pipes);
      throw error;
    }
  }

  async #makeBatch(): Promise<void> {
    ensureTempDir(this.#directory);
    const length = Math.min(Math.max(this.#made, FIRST_BATCH), MAX_BATCH);
    const names = Array.from({ length }, () => `pipe${this.#made++}`);
    await promisify(execFile)(MKFIFO, ["-m", "600", ...names], { cwd: this.#directory, env: {} });
    this.#spare.push(...names);
  }

  #open(name: string, direction: Direction): Pipe {
    const file = path.join(this.#directory, name);
    // While one descriptor is both ends, opening either end cannot block.
    const opened = [openSync(file, constants.O_RDWR)];
    try {
      for (const end of [constants.O_RDONLY, constants.O_WRONLY]) opened.push(openSync(file, end));
      const [reading = -1, writing = -1] = opened.splice(1);
      const [fd, theirs] = direction === "out" ? [reading, writing] : [writing, reading];
      const ours = new Socket({ fd, readable: direction === "out", writable: direction === "in" });
      ours.on("error", () => {}).once("finish", () => direction === "in" && ours.destroy());
      const release = (): void => {
        closeSync(theirs);
        rmSync(file, { force: true });
      };
      return { ours, theirs, name, release };
    } finally {
      for (const descriptor of opened) closeSync(descriptor);
    }
  }
}

export function discard(pipes: readonly Pipe[]): void {
  for (const pipe of pipes) {
    pipe.ours.destroy();
    pipe.release();
  }
}
