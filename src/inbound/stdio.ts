import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/config.js";
import { messageOf, UsageError } from "../errors.js";
import type { Services } from "../pipeline/services.js";
import { LineSplitter } from "../protocol/framing.js";
import { END_OF_INPUT_TIMEOUT_MS, LineReader } from "../protocol/line-reader.js";
import { onOneLine, readMessage, tooLarge } from "../protocol/message.js";
import { checkSessionId } from "../protocol/params.js";
import { unknownProfile } from "../session/policies.js";
import type { Origin, SavedConnection } from "../session/origin.js";
import { Connection } from "./connection.js";
import { Outbox } from "./outbox.js";
import { PipeRoom } from "./room.js";

/** Lines on the stream that are not MCP, for an agent that comes through `connect`. */
export interface ControlChannel {
  /** What the connection was at an earlier gateway. */
  readonly saved: SavedConnection | undefined;
  /** The answer to a control line, and nothing for any other line. */
  answer(text: string): string | undefined;
  /** A control line to send ahead of a response, if the connection has changed. */
  beforeResponse(now: SavedConnection): string | undefined;
}

export function checkOrigin({ profile, session }: Origin, config: Config): void {
  if (profile !== undefined && !config.profiles.has(profile)) throw new UsageError(unknownProfile(profile, config));
  try {
    if (session !== undefined) checkSessionId(session);
  } catch (error) {
    throw new UsageError(`--session: ${messageOf(error)}`);
  }
}

/** Serves one agent, with a message on each line, and resolves when it has gone. */
export function serveStream(
  services: Services,
  origin: Origin,
  input: Readable,
  output: Writable,
  control?: ControlChannel,
): Promise<void> {
  const connection = new Connection(services, origin);
  if (control?.saved) connection.state.restore(control.saved);
  const outbox = new Outbox(output, services.config.stateDir, () => reader.hold(false, outbox));
  let unanswered = 0;
  const send = (text: string, droppable = false): boolean => {
    if (!(droppable && outbox.isBehind)) outbox.writeBetween("", onOneLine(text), "\n");
    // An agent that does not read its answers gets to ask no more questions.
    if (outbox.isFarBehind) reader.hold(true, outbox);
    return true;
  };
  const respond = (text: string | undefined): void => {
    for (const each of [control?.beforeResponse(connection.state.save()), text]) if (each !== undefined) send(each);
  };
  const limit = (): number => services.config.limits.messageBytes;
  const lines = new LineSplitter(limit, (line) => {
    const claim = room.take(line);
    const controlAnswer = typeof line === "string" ? control?.answer(line) : undefined;
    if (controlAnswer !== undefined) return void send(controlAnswer);
    const message =
      typeof line === "string" ? readMessage(line, services.config.limits.nesting) : tooLarge(line, limit());
    // A subscription has no end of its own to wait for.
    const count = message.kind === "request" && message.method === "subscriptions/listen" ? 0 : 1;
    unanswered += count;
    connection.receive(message, {
      send,
      finish(text) {
        unanswered -= count;
        claim?.release();
        respond(text);
      },
    });
  });
  const closeWhenAnswered = async (): Promise<void> => {
    lines.end();
    for (const end = Date.now() + END_OF_INPUT_TIMEOUT_MS; unanswered > 0 && Date.now() < end; ) await sleep(10);
    connection.close();
  };

  const reader = new LineReader(input, lines);
  const room = new PipeRoom(services, reader);
  input.on("data", () => connection.state.closed || room.note(lines.partialLength));
  connection.state.whenClosed(() => room.note(0));
  connection.attach({ send, end: () => outbox.end() });
  // What goes wrong here also goes wrong for the first call, which says so.
  resolveLaunchDirectory(services, connection).catch(() => {});
  input.once("end", () => void closeWhenAnswered());
  for (const stream of [input, output]) stream.on("error", () => connection.close());
  output.once("close", () => connection.close());
  return new Promise((resolve) => connection.state.whenClosed(resolve));
}

/** Resolves the directory that the agent was launched with, before it can be swapped, and says in the log what came of it. */
async function resolveLaunchDirectory(services: Services, connection: Connection): Promise<void> {
  const { workingDir, source, problem } = await connection.resolveDefault();
  if (workingDir !== undefined)
    services.log.info(`Working in ${workingDir}, from ${source}, unless the agent reports another directory`, {
      workingDir,
      source,
    });
  else if (problem === undefined) {
    const why = "There is no --dir, variable or workspace.defaultDir, and the launch directory is no project";
    services.log.info(`No working directory until the agent reports one. ${why}`, {
      allowedPaths: services.config.workspace.allowedPaths,
    });
  }
}
