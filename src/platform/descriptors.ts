import { execFileSync } from "node:child_process";
import type { Server } from "node:net";
import { attempt } from "./files.js";

const FEW_CONNECTIONS = 64;

/**
 * Lets a server's connections take half of the process's descriptors, and closes further ones as they come. With none
 * left, a module that is loaded on demand would fail, and Node never tries such a module again.
 */
export function spareDescriptors(server: Server): void {
  let seen = 0;
  const onConnection = (): void => {
    // Finding the limit takes a process, which would slow every start.
    if (++seen < FEW_CONNECTIONS) return;
    server.off("connection", onConnection);
    const limit = descriptorLimit();
    if (limit > 0) server.maxConnections = Math.floor(limit / 2);
  };
  server.on("connection", onConnection);
}

/** `NaN` where there is none, or it cannot be found. */
function descriptorLimit(): number {
  return Number(attempt(() => execFileSync("/bin/sh", ["-c", "ulimit -n"], { stdio: "pipe", timeout: 1000 })));
}
