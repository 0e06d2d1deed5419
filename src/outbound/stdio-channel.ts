import { existsSync } from "node:fs";
import { finished } from "node:stream/promises";
import { errnoOf, Failure } from "../errors.js";
import type { Exit } from "../platform/processes.js";
import { LineSplitter } from "../protocol/framing.js";
import { LineReader } from "../protocol/line-reader.js";
import { onOneLine, readMessage } from "../protocol/message.js";
import { within } from "../async/time.js";
import type { Channel, ChannelEvents, SentRequest } from "./channel.js";
import type { ServerProcess } from "./start-process.js";
import { Stderr } from "./stderr.js";
import type { InstanceSpec } from "./server-deps.js";

/** After an exit, how long output may take to arrive. A child of the server may hold the pipes open for ever. */
const LAST_OUTPUT_MS = 250;
/** How long a server has to exit once its input has ended, and then once it has been signalled. */
const END_OF_INPUT_MS = 200;
const TERMINATION_MS = 1000;
const MAX_GATHERED = 64 << 10;
/** What may wait for a server to read it, beside the largest message. */
const MAX_BACKLOG = 32 << 20;
/** A server can ask without end, and each answer costs far more than its few bytes. */
const MAX_UNREAD_POSTS = 10_000;

/** A server process, with one message on each line of its standard streams. */
export class StdioChannel implements Channel {
  private readonly stderr: Stderr;
  /** Messages of one turn of the event loop share a write, and wake the server once. */
  private gathered = "";
  private unreadPosts = 0;
  private largestUnread = 0;
  private hasStarted = false;

  constructor(
    private readonly spec: InstanceSpec,
    private readonly child: ServerProcess,
    events: ChannelEvents,
  ) {
    const { server, deps } = spec;
    this.stderr = new Stderr(child.stderr, (text) =>
      deps.log.info(deps.redactor.redact(text), { server: server.name, stream: "stderr" }),
    );
    let hasEnded = false;
    const lines = new LineSplitter(deps.messageBytes, (line) => {
      // A line that the server's death cut short is not its answer. That call is told of the death.
      if (!hasEnded || typeof line !== "string" || readMessage(line).kind !== "unreadable") events.message(line);
    });
    new LineReader(child.stdout, lines);
    const outputEnded = finished(child.stdout).catch(() => {});
    const streamsEnded = Promise.all([outputEnded, finished(child.stderr).catch(() => {})]);
    void Promise.race([child.exited, outputEnded.then(() => within(LAST_OUTPUT_MS, child.exited))]).then(
      async (exit) => {
        await within(LAST_OUTPUT_MS, streamsEnded);
        hasEnded = true;
        lines.end();
        events.closed(this.describe(exit));
      },
    );
  }

  send(text: string, request?: SentRequest): void {
    const backlog = this.child.stdin.writableLength;
    if (backlog === 0) this.unreadPosts = 0;
    this.largestUnread = Math.min(this.largestUnread, backlog);
    if (backlog - this.largestUnread > MAX_BACKLOG || (!request && this.unreadPosts >= MAX_UNREAD_POSTS)) {
      const reason = `Server '${this.spec.server.name}' is not reading what it is sent. This call was not sent; try again later.`;
      throw new Failure("busy", reason);
    }
    this.largestUnread = Math.max(this.largestUnread, text.length);
    if (!request) this.unreadPosts++;
    if (this.gathered === "") setImmediate(this.flush);
    this.gathered += `${onOneLine(text)}\n`;
    if (this.gathered.length > MAX_GATHERED) this.flush();
  }

  confirmStart(): void {
    this.child.confirmDirectory?.();
    this.hasStarted = true;
  }

  diagnosis(): string {
    const command = [this.child.launch.command, ...this.child.launch.args].join(" ");
    const said = this.stderr.lastLines();
    const advice = this.child.advice === undefined || this.hasStarted ? "" : `\n${this.child.advice}`;
    return this.spec.deps.redactor.redact(
      `\nCommand: ${command}${advice}${said === "" ? "" : `\nIts last stderr:\n${said}`}`,
    );
  }

  async close(): Promise<void> {
    this.flush();
    this.child.stdin.end();
    await within(END_OF_INPUT_MS, this.child.exited);
    await this.child.end(TERMINATION_MS);
    this.child.stdout.destroy();
    this.child.stderr.destroy();
  }

  private readonly flush = (): void => {
    const { stdin } = this.child;
    // A backlog waits in a Buffer, because V8 lets the heap grow to several times what it holds.
    if (this.gathered !== "") stdin.write(stdin.writableNeedDrain ? Buffer.from(this.gathered) : this.gathered);
    this.gathered = "";
  };

  private describe(exit: Exit | undefined): string {
    if (!exit) return "closed its output";
    if (!exit.error) return exit.signal ? `was ended by ${exit.signal}` : `exited with status ${exit.code}`;
    if (errnoOf(exit.error) !== "ENOENT") return `could not be run (${exit.error.message})`;
    const { command, cwd } = this.child.launch;
    if (!existsSync(cwd)) return `could not be run, since its directory ${cwd} does not exist`;
    return `could not be run, since '${command}' was not found. Install it, or give its absolute path`;
  }
}
