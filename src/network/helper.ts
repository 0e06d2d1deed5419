import type { ChildProcess } from "node:child_process";
import { type Server, Socket } from "node:net";
import { fileURLToPath } from "node:url";
import { within } from "../async/time.js";
import { printable } from "../telemetry/printable.js";
import type { HelperReply, HelperRequest } from "./helper-main.js";

/** Tests run this module from src, where Node cannot start the helper, so it is always taken from dist. */
const SCRIPT = fileURLToPath(new URL("../../dist/network/helper-main.js", import.meta.url));
const REPLY_TIMEOUT_MS = 30_000;
const EXIT_TIMEOUT_MS = 1000;
/** A page is loaded over many connections, and each would otherwise wait for a start of Node. */
const IDLE_TIMEOUT_MS = 10_000;

/** A session's own network, which all of its sandboxes share. */
export interface NetworkNamespace {
  /** The id of a process in it. */
  readonly pid: number;
  /** Starts a Node script in it, with a pipe for stderr and an IPC channel. The session's commands cannot see it. */
  fork(script: string): ChildProcess;
}

type Handle = Server | Socket;

/** Opens sockets in a session's network, through a process that runs only while it is needed. */
export class SocketHelper {
  readonly #namespace: NetworkNamespace;
  readonly #waiting = new Map<number, (outcome: Handle | Error) => void>();
  #child: ChildProcess | undefined;
  #idle: NodeJS.Timeout | undefined;
  #exited: Promise<unknown> = Promise.resolve();
  #lastId = 0;
  #isClosed = false;

  constructor(namespace: NetworkNamespace) {
    this.#namespace = namespace;
  }

  listen(host: string, port: number): Promise<Server> {
    return this.#ask("listen", host, port) as Promise<Server>;
  }

  connect(host: string, port: number): Promise<Socket> {
    return this.#ask("connect", host, port) as Promise<Socket>;
  }

  /** Ends the process unless it is at work. The next request starts another. */
  stopIfIdle(): void {
    if (this.#waiting.size === 0) this.#stop("it was idle");
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#stop("the session has ended");
    await within(EXIT_TIMEOUT_MS, this.#exited);
  }

  #ask(action: HelperRequest["action"], host: string, port: number): Promise<Handle> {
    return new Promise((resolve, reject) => {
      if (this.#isClosed) throw new Error("the session has ended");
      const child = (this.#child ??= this.#start());
      const id = ++this.#lastId;
      const settle = (outcome: Handle | Error): void => {
        clearTimeout(timer);
        clearTimeout(this.#idle);
        this.#waiting.delete(id);
        this.#idle = setTimeout(() => this.stopIfIdle(), IDLE_TIMEOUT_MS).unref();
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      const timer = setTimeout(settle, REPLY_TIMEOUT_MS, new Error("its helper did not answer"));
      this.#waiting.set(id, settle);
      child.send({ id, action, host, port } satisfies HelperRequest);
    });
  }

  #start(): ChildProcess {
    const child = this.#namespace.fork(SCRIPT);
    this.#exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    let complaint = "";
    const ended = (reason: string): void => {
      if (this.#child === child) this.#stop(`its helper ended (${printable(reason)})`);
    };
    child.stderr?.on("data", (chunk: Buffer) => (complaint = (complaint + chunk.toString()).slice(-300)));
    child.on("error", ({ message }) => ended(message));
    child.on("close", (code, signal) => ended(complaint.trim() || `status ${code ?? signal}`));
    child.on("message", ({ id, errorCode = "EMFILE" }: HelperReply, handle: Handle | undefined) => {
      const settle = this.#waiting.get(id);
      handle?.on("error", () => {});
      // A reply loses its socket if the gateway has no descriptor left for it.
      if (settle) settle(handle ?? Object.assign(new Error(errorCode), { code: errorCode }));
      else if (handle instanceof Socket) handle.destroy();
      else handle?.close();
    });
    return child;
  }

  #stop(reason: string): void {
    const child = this.#child;
    this.#child = undefined;
    if (child?.connected) child.disconnect();
    for (const settle of this.#waiting.values()) settle(new Error(reason));
    clearTimeout(this.#idle);
  }
}
