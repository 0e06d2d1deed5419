// What `connect` and a background gateway say to each other. The socket serves the HTTP API; an upgrade turns it into a
// pipe of MCP lines, among which lines that begin with `#` are control lines between the two processes.
import { once } from "node:events";
import type { Socket } from "node:net";
import { connectSocket } from "../platform/sockets.js";
import { type Frame, LineSplitter } from "../protocol/framing.js";
import type { Origin, SavedConnection } from "../session/origin.js";
import { type RunRecord, runDirectory } from "../store/run-records.js";

export const CONTROL = "#";
/** The gateway echoes it, which shows that it is alive before a call is entrusted to it. */
export const PING = "#";

/** With a request's id after it: the call waits with nothing done, or has stopped waiting and may now run. */
export const HELD = "#held ";
export const RELEASED = "#released ";
/** From a client whose agent has stopped reading. It could not hear of a release, so it takes no call for held any more. */
export const DEAF = "#deaf";

/** The first line from the client. It keeps `saved` for the gateways, since an unnamed session lasts as long as the client. */
export type Hello = { readonly stop: true } | { readonly origin: Origin; readonly saved?: SavedConnection | undefined };

/** The first line from the gateway. */
export type Welcome = { readonly messageBytes: number } | { readonly refusal: string };

const FIRST_LINE_TIMEOUT_MS = 10_000;
const MAX_FIRST_LINE_BYTES = 8 << 20;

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

export async function isAnswering(stateDir: string, record: RunRecord | undefined): Promise<boolean> {
  if (record?.socket === undefined) return false;
  const socket = connectSocket(runDirectory(stateDir), record.socket);
  return once(socket, "connect")
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** Reads one line of JSON, and leaves the rest in the paused socket. A socket that does not give one is closed. */
export async function firstLine<T>(socket: Socket): Promise<T | undefined> {
  const timer = setTimeout(() => socket.destroy(), FIRST_LINE_TIMEOUT_MS);
  const line = await new Promise<Frame | boolean>((resolve) => {
    const lines = new LineSplitter(() => MAX_FIRST_LINE_BYTES, resolve);
    socket.once("close", resolve).on("data", function onData(chunk: Buffer) {
      const rest = lines.push(chunk, 1);
      if (rest) socket.pause().off("data", onData).unshift(rest);
    });
  });
  clearTimeout(timer);
  try {
    if (typeof line === "string") return JSON.parse(line) as T;
  } catch {}
  return void socket.destroy();
}
