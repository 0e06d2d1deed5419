import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";

/** Each holds two of the gateway's descriptors, and a few buffers. */
export const MAX_CONNECTIONS = 256;
const KEEP_ALIVE_MS = 30_000;

/** The connections that the gateway has accepted for one session in one direction. */
export class Connections {
  readonly #open = new Map<Socket, { isAllowed?: () => boolean }>();

  /** Destroys the socket and returns false if there are too many. */
  admit(socket: Socket): boolean {
    socket.on("error", () => {});
    if (this.#open.size >= MAX_CONNECTIONS) {
      socket.destroy();
      return false;
    }
    this.#open.set(socket, {});
    socket.once("close", () => this.#open.delete(socket));
    return true;
  }

  /** From now on the connection lasts only while `isAllowed` holds. */
  keepWhile(socket: Socket, isAllowed: () => boolean): void {
    const entry = this.#open.get(socket);
    if (entry) entry.isAllowed = isAllowed;
  }

  closeForbidden(): void {
    for (const [socket, { isAllowed }] of this.#open) if (isAllowed?.() === false) socket.destroy();
  }

  close(): void {
    for (const socket of this.#open.keys()) socket.destroy();
  }
}

/** Runs `work` with a signal that aborts if the client closes before the work is done. */
export async function untilClosed<T>(client: Socket, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  if (client.destroyed) abort();
  client.once("close", abort);
  return work(controller.signal).finally(() => client.off("close", abort));
}

/** Passes bytes both ways. */
export function splice(one: Socket, other: Socket): void {
  passOn(one, other);
  passOn(other, one);
}

/** Passes bytes one way, at the pace of the slower side, and then passes on how they ended. */
export function passOn(from: Socket, to: Socket): void {
  from.allowHalfOpen = true;
  // A program that has gone looks like one that has only ended its half, until it is probed.
  from.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS).pipe(to);
  const closed = (): void => {
    // After a clean close, what was read from this side may still be on its way out of the other.
    if (from.readableEnded) to.destroySoon();
    else if (to instanceof TLSSocket || to.destroyed || to.writableEnded) to.destroy();
    // A download that was cut short must not look whole.
    else to.resetAndDestroy();
  };
  if (from.destroyed) closed();
  else from.once("close", closed);
}
