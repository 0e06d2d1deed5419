import { execFile } from "node:child_process";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { messageOf } from "../../errors.js";
import type { Launch } from "../../platform/processes.js";

/** What the rewriting of one launch goes by. */
export interface Guard {
  /** The PATH that the server should get, and the same less the folders that a session can write. */
  readonly fullPath: string;
  readonly safePath: string;
  /** The user chose the directory, or named code in it, so launchers may read it. */
  readonly isDirectoryChosen: boolean;
  /** Gives the path of a file that exists from when a launcher starts elsewhere until its server is sure to enter the directory. */
  readonly markerFile: () => string;
  readonly signal?: AbortSignal;
}

/** No session can write here, and launchers find no project in it or above it. They still read the user's own settings. */
export const NEUTRAL_DIRECTORY = path.parse(process.execPath).root;

/** The path of a file that launched programs load. */
export function supportFile(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}

export function withheldFolders({ fullPath, safePath }: Guard): string[] {
  const safe = safePath.split(path.delimiter);
  return fullPath
    .split(path.delimiter)
    .filter((folder) => !safe.includes(folder))
    .map((folder) => path.normalize(folder));
}

/** The words that, in front of a command, have it rewritten at the moment when it is run. */
export function guardWords(directory: string, { fullPath, safePath, markerFile }: Guard): string[] {
  const plan = JSON.stringify({ directory, fullPath, safePath, marker: markerFile() });
  return ["/bin/sh", supportFile("guarded.sh"), process.execPath, supportFile("print-guarded.js"), plan];
}

/** Asks a launcher or a version manager where a program is, from outside the session's directory. */
export async function askForPath({ command, args, env }: Omit<Launch, "cwd">, { signal }: Guard): Promise<string> {
  const asking = promisify(execFile)(command, args, { cwd: NEUTRAL_DIRECTORY, env, signal, windowsHide: true });
  asking.child.stdin?.end();
  const { stdout } = await asking.catch((error: unknown) => {
    throw new Error(`could not be looked up outside the session's directory (${messageOf(error).trim()})`);
  });
  return stdout.trim().split("\n").at(-1) as string;
}
