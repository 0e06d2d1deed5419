// Runs functions that may take long in worker threads, where they block no other call and can be stopped.
import { once } from "node:events";
import { parentPort, Worker } from "node:worker_threads";
import PQueue from "p-queue";
import { Failure } from "../errors.js";
import { KeyedMutex } from "./keyed-mutex.js";

const IDLE_TIMEOUT_MS = 5000;
const MAX_JOBS_PER_SESSION = 128;
const MAX_HEAP_MB = 512;
const MIN_MOVED_BYTES = 1 << 20;

type Job = (...input: never[]) => unknown;

/** An error loses its class and fields between threads, so a `Failure` travels as plain data. */
type Reply<T> = { readonly value: T } | { readonly failure: Pick<Failure, "code" | "message" | "details"> };

export class WorkerTimeout extends Error {}

/** The threads of one module that calls `serveJobs`. A session runs one job at a time, so sessions take turns. */
export class WorkerPool<Jobs extends Record<keyof Jobs, Job>> {
  readonly #sessions = new KeyedMutex();
  readonly #threads: PQueue;
  readonly #entry: URL;
  readonly #timeoutMs: number;
  /** One thread is kept for a while after its job, since starting another takes longer than most jobs do. */
  #spare: { readonly worker: Worker; readonly timer: NodeJS.Timeout } | undefined;

  /** `module` is a path inside `dist`, since a thread cannot load TypeScript when tests run this file's source. */
  constructor(module: string, { maxThreads, timeoutMs }: { maxThreads: number; timeoutMs: number }) {
    this.#entry = new URL(`../../dist/${module}`, import.meta.url);
    this.#threads = new PQueue({ concurrency: maxThreads });
    this.#timeoutMs = timeoutMs;
  }

  /** Rejects with the job's own error, with `WorkerTimeout`, or with the signal's reason. */
  async run<Name extends keyof Jobs>(
    session: string,
    name: Name,
    input: Parameters<Jobs[Name]>,
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<Jobs[Name]>>> {
    if (this.#sessions.count(session) >= MAX_JOBS_PER_SESSION)
      throw new Failure("busy", `${MAX_JOBS_PER_SESSION} slow calls of this session are still running. Wait for them.`);
    const reply = await this.#sessions.run(session, () =>
      this.#threads.add(() => this.#ask<Awaited<ReturnType<Jobs[Name]>>>({ name, input }, signal)),
    );
    if ("failure" in reply) throw new Failure(reply.failure.code, reply.failure.message, reply.failure.details);
    return reply.value;
  }

  async #ask<T>(message: { name: unknown; input: object }, signal: AbortSignal | undefined): Promise<Reply<T>> {
    signal?.throwIfAborted();
    const worker = this.#takeSpare() ?? (await this.#start());
    const stopped = new AbortController();
    const stop = (): void => stopped.abort();
    const timer = setTimeout(stop, this.#timeoutMs);
    signal?.addEventListener("abort", stop);
    try {
      signal?.throwIfAborted();
      worker.postMessage(message, largeBuffersIn(message.input));
      const [reply] = (await once(worker, "message", { signal: stopped.signal })) as [Reply<T>];
      this.#keepAsSpare(worker);
      return reply;
    } catch (error) {
      await worker.terminate();
      signal?.throwIfAborted();
      throw stopped.signal.aborted ? new WorkerTimeout(`it took more than ${this.#timeoutMs / 1000} s`) : error;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
  }

  /** Waits until the module has loaded, so that a slow start does not count against a job's time. */
  async #start(): Promise<Worker> {
    // The host's own flags, such as a loader, must not apply to the thread.
    const worker = new Worker(this.#entry, { execArgv: [], resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MB } });
    worker.on("error", () => this.#spare?.worker === worker && this.#takeSpare());
    await once(worker, "message");
    return worker;
  }

  #takeSpare(): Worker | undefined {
    const { worker, timer } = this.#spare ?? {};
    this.#spare = undefined;
    clearTimeout(timer);
    worker?.ref();
    return worker;
  }

  #keepAsSpare(worker: Worker): void {
    const endSpare = (): void => void this.#takeSpare()?.terminate();
    endSpare();
    worker.unref();
    this.#spare = { worker, timer: setTimeout(endSpare, IDLE_TIMEOUT_MS).unref() };
  }
}

/** The thread's side of a pool. Any error other than a `Failure` ends the thread, and the job rejects with it. */
export function serveJobs(jobs: Readonly<Record<string, Job>>): void {
  const reply = async (job: Job | undefined, input: never[]): Promise<Reply<unknown>> => {
    try {
      return { value: await job?.(...input) };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return { failure: { code: error.code, message: error.message, details: error.details } };
    }
  };
  parentPort?.on("message", ({ name, input }: { name: string; input: never[] }) => {
    void reply(jobs[name], input).then((result) =>
      parentPort?.postMessage(result, largeBuffersIn("value" in result ? result.value : undefined)),
    );
  });
  parentPort?.postMessage("ready");
}

/** Copying these would hold up the main thread, so they are moved, and the sender can no longer use them. */
function largeBuffersIn(holder: unknown): ArrayBuffer[] {
  const values: unknown[] = typeof holder === "object" && holder !== null ? Object.values(holder) : [];
  return values.flatMap((value) =>
    value instanceof Uint8Array && value.length >= MIN_MOVED_BYTES && value.buffer instanceof ArrayBuffer
      ? value.buffer
      : [],
  );
}
