// What a server is told when it asks for roots.
import path from "node:path";
import type { ServerConfig } from "../config/config.js";
import { textOf } from "../config/expand.js";
import { getsRootsByDefault } from "../config/well-known.js";
import type { CallContext } from "../policy/context.js";
import { isRecord } from "../protocol/members.js";
import { type Outcome, resultOf } from "../protocol/message.js";
import type { Hello } from "./link.js";
import { fileUrlOf, mappedPath } from "./path-map.js";
import { directoryOf } from "./scope.js";

export const NO_ROOTS = resultOf({ roots: [] });

/** Whether the handshake declares the capability. A server gives its name only afterwards, so the name cannot count. */
export function offersRoots(server: ServerConfig, context: CallContext | undefined): boolean {
  if (server.roots === false || !context) return false;
  return server.scope === "session" || directoryOf(server, context) !== undefined;
}

/**
 * The gateway's answer to `roots/list`: the working directory, and then the workspace's further roots.
 * It is absent where the instance has no directory, so that the agent should be asked.
 */
export function rootsOf(
  server: ServerConfig,
  context: CallContext | undefined,
  hello: Hello | undefined,
): Outcome | undefined {
  if (server.scope === "shared" || !context || !getsRoots(server, hello)) return NO_ROOTS;
  const directory = directoryOf(server, context);
  if (directory === undefined) return undefined;
  const roots = [...new Set([directory, ...context.otherRoots])].map((root) => {
    const seen = mappedPath(server, context, root);
    return { uri: fileUrlOf(seen), name: path.basename(seen) || seen };
  });
  return resultOf({ roots });
}

function getsRoots({ roots, launch }: ServerConfig, hello: Hello | undefined): boolean {
  if (roots !== undefined) return roots;
  const name = isRecord(hello?.serverInfo) ? hello.serverInfo.name : undefined;
  return getsRootsByDefault(name, launch.kind === "stdio" ? [launch.command, ...launch.args].map(textOf) : []);
}
