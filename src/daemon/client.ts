import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { messageOf, UsageError } from "../errors.js";
import { type Frame, LineSplitter } from "../protocol/framing.js";
import { errorOf, responseText, tooLarge } from "../protocol/message.js";
import type { Origin, SavedConnection } from "../session/origin.js";
import { readRecord } from "../store/run-records.js";
import { PendingRequests } from "./pending-requests.js";
import { CONTROL, DEAF, dial, HELD, PING, RELEASED } from "./wire.js";

/** Which background gateway, and how to start it. */
export interface Target {
  readonly stateDir: string;
  readonly name: string;
  readonly configFile: string | undefined;
  /** The `workgate` command's own file. */
  readonly script: string;
}

const MAX_QUEUED_BYTES = 16 << 20;
const MAX_UNANSWERED_CALLS = 50_000;
const MAX_FAILED_STARTS = 3;
const DEAF_AFTER_MS = 500;

/** Carries an agent's lines to the background gateway and back, and finds another gateway when that one has gone. */
export class DaemonClient {
  private readonly pending = new PendingRequests();
  private socket: Socket | undefined;
  private messageBytes = 0;
  private saved: SavedConnection | undefined;
  /** Lines that no gateway has seen, so that any gateway may be given them. */
  private queue: string[] = [];
  private queued = 0;
  private state: "open" | "pinging" | "dialling" | "closed" = "closed";
  private failedStarts = 0;
  private isDeaf = false;
  private deafTimer: NodeJS.Timeout | undefined;
  private inputEnded = false;
  private done = (): void => {};

  constructor(
    /** Called before each connection, since the configuration may have changed. */
    private readonly findTarget: () => Target,
    private readonly origin: Origin,
    private readonly input: Readable,
    private readonly output: Writable,
  ) {}

  /** Resolves when the agent has gone. Rejects if there is no gateway to be had at the start. */
  async run(): Promise<void> {
    await this.open();
    const lines = new LineSplitter(
      () => this.messageBytes,
      (line) => this.fromAgent(line),
    );
    this.input.on("data", (chunk: Buffer) => lines.push(chunk));
    this.input.on("end", () => {
      lines.end();
      this.inputEnded = true;
      this.advance();
    });
    this.output.on("drain", () => {
      clearTimeout(this.deafTimer);
      this.deafTimer = undefined;
      this.socket?.resume();
      this.regulateInput();
    });
    await new Promise<void>((resolve) => {
      this.done = resolve;
      for (const stream of [this.input, this.output]) stream.on("error", () => resolve());
    });
    this.socket?.destroy();
  }

  private async open(): Promise<void> {
    const target = this.findTarget();
    const { stateDir, name } = target;
    const hello = { origin: this.origin, saved: this.saved };
    const link =
      (await dial(stateDir, readRecord(stateDir, name), hello)) ??
      (await (await import("./start-daemon.js")).startDaemon(target, hello));
    if (!link) throw new Error("The background gateway started, and does not answer. Try `workgate stop`.");
    const { socket, welcome } = link;
    if ("refusal" in welcome) {
      socket.destroy();
      throw new UsageError(welcome.refusal);
    }
    const lines = new LineSplitter(
      () => Number.POSITIVE_INFINITY,
      (line) => this.fromGateway(line as string),
    );
    socket.on("data", (chunk: Buffer) => lines.push(chunk));
    socket
      .on("drain", () => this.regulateInput())
      .on("close", (hadError) => this.lost(hadError))
      .resume();
    this.socket = socket;
    this.isDeaf = false;
    this.deafTimer?.refresh();
    this.messageBytes = welcome.messageBytes;
    this.state = "open";
    for (const line of this.pending.replay()) socket.write(`${line}\n`);
  }

  private fromAgent(line: Frame): void {
    if (typeof line !== "string") {
      const error = errorOf(tooLarge(line, this.messageBytes).error);
      // The call that waits for this answer must hear that it will not come.
      if (line.isResponse && line.id !== undefined) this.socket?.write(`${responseText(line.id, error)}\n`);
      return this.toAgent(responseText(line.isResponse ? undefined : line.id, error));
    }
    // A gateway may have died a moment ago, unnoticed. Asking first keeps this call from being lost with it.
    if (this.state === "open" && this.pending.shouldPingFirst) {
      this.state = "pinging";
      this.socket?.write(`${PING}\n`);
    }
    this.queue.push(line.startsWith(CONTROL) ? ` ${line}` : line);
    this.queued += line.length;
    this.advance();
  }

  private fromGateway(line: string): void {
    this.failedStarts = 0;
    if (line === PING) {
      this.state = "open";
      this.advance();
    } else if (line === DEAF) return;
    else if (line.startsWith(HELD)) this.pending.setHeld(line.slice(HELD.length), true);
    else if (line.startsWith(RELEASED)) this.pending.setHeld(line.slice(RELEASED.length), false);
    else if (line.startsWith(CONTROL)) this.saved = JSON.parse(line.slice(CONTROL.length)) as SavedConnection;
    else if (this.pending.received(line)) this.toAgent(line);
  }

  private advance(): void {
    if (this.state === "closed" && this.queue.length > 0) void this.reopen();
    else if (this.state === "closed" && this.inputEnded) this.done();
    if (this.state === "open" && this.socket) {
      for (const line of this.takeQueue()) {
        this.pending.sent(line);
        this.socket.write(`${line}\n`);
      }
      if (this.inputEnded) this.socket.end();
    }
    this.regulateInput();
  }

  /** Pauses or resumes the input. It is decided in one place, so that the input stays paused while any reason remains. */
  private regulateInput(): void {
    const isBackedUp = this.queued + (this.socket?.writableLength ?? 0) > MAX_QUEUED_BYTES;
    // An agent that does not read its answers gets to ask no more questions.
    const hasTooManyUnanswered =
      this.output.writableNeedDrain && this.pending.callsInFlight + this.queue.length > MAX_UNANSWERED_CALLS;
    if (isBackedUp || hasTooManyUnanswered) this.input.pause();
    else if (this.input.isPaused()) this.input.resume();
  }

  private async reopen(): Promise<void> {
    this.state = "dialling";
    try {
      if (++this.failedStarts > MAX_FAILED_STARTS) throw new Error("It keeps stopping.");
      await this.open();
    } catch (error) {
      [this.state, this.failedStarts] = ["closed", 0];
      for (const line of this.takeQueue()) this.pending.sent(line);
      this.failAll(`workgate's background gateway could not be started, so the call did not run. ${messageOf(error)}`);
    }
    this.advance();
  }

  private lost(hadError: boolean): void {
    this.socket = undefined;
    this.state = "closed";
    const stopped = (when: string): string =>
      `workgate's background gateway stopped ${when}. The next call starts it again.`;
    this.failAll(
      stopped("during this call, which may or may not have run"),
      // A socket that fails drops what was still unread, which may have output that a call went on.
      hadError || this.isDeaf ? undefined : stopped("while this call was still waiting, so it did not run"),
    );
    this.advance();
  }

  private failAll(message: string, heldMessage?: string): void {
    for (const answer of this.pending.failAll(message, heldMessage)) this.toAgent(answer);
  }

  private takeQueue(): string[] {
    this.queued = 0;
    return this.queue.splice(0);
  }

  private toAgent(line: string): void {
    if (this.output.write(`${line}\n`)) return;
    this.socket?.pause();
    this.deafTimer ??= setTimeout(() => {
      this.isDeaf = true;
      if (this.socket?.writable) this.socket.write(`${DEAF}\n`);
    }, DEAF_AFTER_MS).unref();
  }
}
