import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/config.js";
import { messageOf, UsageError } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";
import { previewSeat } from "../gateway/seating.js";
import { LineSplitter } from "../protocol/framing.js";
import { LineReader } from "../protocol/line-reader.js";
import { onOneLine, readMessage, resultOf, tooLarge } from "../protocol/message.js";
import { checkSessionId } from "../protocol/params.js";
import { unknownProfile } from "../session/hosting.js";
import type { Line, Origin } from "../session/origin.js";
import { Connection } from "./connection.js";
import { requestLocally } from "./local.js";
import { Outbox } from "./outbox.js";
import type { Outlet } from "./reply.js";

/** Once an agent's input has ended, how long its calls may take to finish. A script may still be reading. */
const PARTING_MS = 3000;

/** Lines on the stream that are not MCP, for an agent that comes through `connect`. */
export interface Sideband {
  prepare(line: Line): void;
  /** The answer to a line of its own, and nothing for any other. */
  answer(text: string): string | undefined;
  beforeResponse(line: Line): string | undefined;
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
  gateway: Gateway,
  origin: Origin,
  input: Readable,
  output: Writable,
  sideband?: Sideband,
): Promise<void> {
  const connection = new Connection(gateway, origin);
  sideband?.prepare(connection.line);
  const outbox = new Outbox(output, gateway.config.stateDir, () => reader.hold(false));
  let unanswered = 0;
  const send = (text: string, droppable = false): boolean => {
    if (!(droppable && outbox.isBehind)) outbox.writeBetween("", onOneLine(text), "\n");
    // An agent that does not read its answers gets to ask no more questions.
    if (outbox.isFarBehind) reader.hold(true);
    return true;
  };
  const respond = (text: string | undefined): void => {
    for (const each of [sideband?.beforeResponse(connection.line), text]) if (each !== undefined) send(each);
  };
  const outlet: Outlet = {
    send,
    finish(text) {
      unanswered--;
      respond(text);
    },
  };
  const limit = (): number => gateway.config.limits.messageBytes;
  const lines = new LineSplitter(limit, (line) => {
    const aside = typeof line === "string" ? sideband?.answer(line) : undefined;
    if (aside !== undefined) return void send(aside);
    const message =
      typeof line === "string" ? readMessage(line, gateway.config.limits.nesting) : tooLarge(line, limit());
    // A subscription has no end of its own to wait for.
    if (message.kind === "request" && message.method === "subscriptions/listen")
      return connection.receive(message, { send, finish: respond });
    unanswered++;
    connection.receive(message, outlet);
  });
  const part = async (): Promise<void> => {
    lines.end();
    for (const end = Date.now() + PARTING_MS; unanswered > 0 && Date.now() < end; ) await sleep(10);
    connection.close();
  };

  const reader = new LineReader(input, lines);
  connection.attach({ send, end: () => outbox.end() });
  void takeHome(gateway, connection);
  input.once("end", () => void part());
  for (const stream of [input, output]) stream.on("error", () => connection.close());
  output.once("close", () => connection.close());
  return new Promise((resolve) => connection.line.whenClosed(resolve));
}

/** Resolves the directory that the agent was launched with, before it can be swapped, and says in the log what came of it. */
async function takeHome(gateway: Gateway, connection: Connection): Promise<void> {
  const { origin, line } = connection;
  await requestLocally(gateway, origin, "", "{}", {
    line,
    async handler(_gateway, call) {
      const { session, place } = await previewSeat(gateway, call);
      const { workingDir, source, problem } = place;
      connection.home = session.key;
      if (workingDir !== undefined)
        gateway.log.info(`Working in ${workingDir}, from ${source}, unless the agent reports another directory`, {
          workingDir,
          source,
        });
      else if (problem === undefined) {
        const why = "There is no --dir, variable or workspace.defaultDir, and the launch directory is no project";
        gateway.log.info(`No working directory until the agent reports one. ${why}`, {
          allowedPaths: gateway.config.workspace.allowedPaths,
        });
      }
      return resultOf({});
    },
  });
}
