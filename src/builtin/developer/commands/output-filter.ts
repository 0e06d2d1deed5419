import { wholeTurn } from "../../../async/time.js";
import type { Job } from "../../../platform/runner.js";
import type { EnvSecrets } from "./env-files/index.js";
import type { RedactingStream } from "./env-files/redactor.js";
import { Screen } from "./screen.js";

const SLOW_CHUNK_MS = 2;
/** More than a pipe and the buffer behind it can hold. */
const MAX_WAITING_CHUNKS = 8;
const STREAM_NAMES = ["stdout", "stderr"] as const;
export type StreamName = (typeof STREAM_NAMES)[number];

/**
 * Passes a job's output to `take`, and lets other sessions run after a chunk that was slow to filter. The function that it
 * gives waits until what the job has written so far has been taken.
 */
export function followOutput(job: Job, take: (name: StreamName, chunk: Buffer) => void): () => Promise<void> {
  let pauses = 0;
  for (const name of STREAM_NAMES) {
    job[name].on("data", (chunk: Buffer) => {
      const began = performance.now();
      take(name, chunk);
      if (performance.now() - began < SLOW_CHUNK_MS) return;
      pauses++;
      job[name].pause();
      setImmediate(() => job[name].resume());
    });
  }
  return async () => {
    for (let turns = 0, before = -1; before !== pauses && turns < MAX_WAITING_CHUNKS; turns++) {
      before = pauses;
      await wholeTurn();
    }
  };
}

/** All output passes through one of these. Colours go first, so that a secret is found even if some of it is coloured. */
export class OutputFilter {
  readonly #streams: Record<StreamName, { readonly screen: Screen; readonly redactor: RedactingStream }>;

  constructor(secrets: EnvSecrets, emit: (name: StreamName, chunk: Buffer) => void) {
    const streamOf = (name: StreamName): { screen: Screen; redactor: RedactingStream } => {
      const redactor = secrets.stream((chunk) => emit(name, chunk));
      return { screen: new Screen(redactor.push), redactor };
    };
    this.#streams = { stdout: streamOf("stdout"), stderr: streamOf("stderr") };
  }

  set isTty(isTty: boolean) {
    this.#streams.stdout.screen.isTty = isTty;
  }

  /** The lines that may still be redrawn, such as a prompt. Their secrets have not been replaced yet. */
  get unshown(): string {
    return this.#streams.stdout.screen.unshown + this.#streams.stderr.screen.unshown;
  }

  push(name: StreamName, chunk: Buffer): void {
    this.#streams[name].screen.push(chunk);
  }

  /** Call this before output is read while the command still runs. */
  show(): void {
    for (const name of STREAM_NAMES) this.#streams[name].screen.show();
  }

  /** Call this when a command ends. */
  end(): void {
    for (const { screen, redactor } of Object.values(this.#streams)) {
      screen.end();
      redactor.flush();
    }
    this.isTty = false;
  }
}
