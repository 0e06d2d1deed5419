import { connect, type Socket } from "node:net";

/** A name to listen on, for a process whose current directory is the one that holds its sockets. */
export function socketName(unique: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\workgate-${unique}` : `${unique}.sock`;
}

/**
 * A socket's path may have 104 bytes on macOS, and the state directory may have more, so it is reached from inside its
 * directory. This moves the whole process, and is for commands that run no gateway.
 */
export function connectSocket(directory: string, name: string): Socket {
  process.chdir(directory);
  return connect({ path: name, allowHalfOpen: false });
}
