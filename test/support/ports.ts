import { randomInt } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { onTestFinished } from "vitest";

/** These and their markers lie below the ports that a system hands out to whoever asks for any. */
const [FIRST, COUNT] = [20_000, 6000];

/**
 * A port on which nothing listens, and which no other test gets before this one ends. One that was opened as port 0 and
 * closed can be given to the next who asks.
 */
export async function reservedPort(host = "127.0.0.1") {
  for (;;) {
    const port = FIRST + randomInt(COUNT);
    // Holding the marker tells other workers that the port is taken.
    const marker = await listenIfFree(port + COUNT, "127.0.0.1");
    if (!marker) continue;
    onTestFinished(() => void marker.close());
    const probe = await listenIfFree(port, host);
    if (!probe) continue;
    await once(probe.close(), "close");
    return port;
  }
}

async function listenIfFree(port: number, host: string) {
  const server = net.createServer().listen(port, host);
  try {
    await once(server, "listening");
    return server;
  } catch (error) {
    if (error.code !== "EADDRINUSE") throw error;
    return undefined;
  }
}
