// What `connect` and a background gateway say to each other. The socket serves the HTTP API; an upgrade turns it into a
// pipe of MCP lines, among which lines that begin with `#` are the two processes' own.
import type { Socket } from "node:net";
import { connectSocket } from "../platform/sockets.js";
import type { Origin } from "../session/origin.js";
import type { SessionRecord } from "../session/record.js";
import { type RunRecord, runDirectory } from "../store/run-records.js";

export const CONTROL = "#";
/** The gateway echoes it, which shows that it is alive before a call is entrusted to it. */
export const PING = "#";

/** The first line from the client. */
export type Hello = { readonly stop: true } | { readonly origin: Origin; readonly memory?: Memory | undefined };

/** The first line from the gateway. */
export type Welcome = { readonly messageBytes: number } | { readonly refusal: string };

/** What an unnamed session needs to carry on at another gateway. The client keeps it, since it lasts as long as the client. */
export interface Memory {
  readonly record: SessionRecord | undefined;
  readonly resolutions: readonly (readonly [string, string])[];
}

const WELCOME_MS = 10_000;
const LONGEST_FIRST_LINE = 8 << 20;

/** Gives nothing if no gateway answers there. The socket comes back paused. */
export async function dial(
  stateDir: string,
  record: RunRecord | undefined,
  hello: Hello,
): Promise<{ socket: Socket; welcome: Welcome } | undefined> {
  if (record?.socket === undefined) return undefined;
  const socket = connectSocket(runDirectory(stateDir), record.socket).on("error", () => {});
  const headers = [
    "Host: localhost",
    `Authorization: Bearer ${record.token}`,
    "Connection: Upgrade",
    "Upgrade: workgate/1",
  ];
  socket.write(`GET /connect HTTP/1.1\r\n${headers.join("\r\n")}\r\n\r\n${JSON.stringify(hello)}\n`);
  const welcome = await firstLine<Welcome>(socket);
  return welcome && { socket, welcome };
}

export function isAnswering(stateDir: string, record: RunRecord | undefined): Promise<boolean> {
  if (record?.socket === undefined) return Promise.resolve(false);
  const socket = connectSocket(runDirectory(stateDir), record.socket);
  const answered = new Promise<boolean>((resolve) =>
    socket.on("connect", () => resolve(true)).on("error", () => resolve(false)),
  );
  return answered.finally(() => socket.destroy());
}

/** Reads one line of JSON, and leaves the rest in the paused socket. A socket that does not give one is closed. */
export function firstLine<T>(socket: Socket): Promise<T | undefined> {
  return new Promise((resolve) => {
    let received = Buffer.alloc(0);
    const timer = setTimeout(() => socket.destroy(), WELCOME_MS);
    const finish = (value?: T): void => {
      clearTimeout(timer);
      socket.off("data", onData).off("close", onClose);
      if (value === undefined) socket.destroy();
      resolve(value);
    };
    const onClose = (): void => finish();
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const end = received.indexOf(0x0a);
      if (end < 0) return received.length > LONGEST_FIRST_LINE ? finish() : undefined;
      socket.pause();
      try {
        finish(JSON.parse(received.toString("utf8", 0, end)) as T);
        if (end + 1 < received.length) socket.unshift(received.subarray(end + 1));
      } catch {
        finish();
      }
    };
    socket.on("data", onData).on("close", onClose);
  });
}
