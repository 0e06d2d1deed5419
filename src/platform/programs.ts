import { accessSync, constants, statSync } from "node:fs";
import path from "node:path";
import { attempt, succeeds } from "./files.js";

/** The absolute folders of a PATH. */
export function foldersOnPath(env: Readonly<NodeJS.ProcessEnv>): string[] {
  const folders = (env.PATH ?? env.Path ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  return [...new Set(folders.map((folder) => path.resolve(folder)))];
}

/** Finds a program that the gateway itself relies on. `npx` puts a project's own on the PATH, and those do not count. */
export function findProgram(name: string, env: Readonly<NodeJS.ProcessEnv> = process.env): string | undefined {
  const isWindows = process.platform === "win32";
  return [...foldersOnPath(env), ...(isWindows ? [] : ["/usr/bin", "/bin"])]
    .filter((folder) => path.basename(folder) !== ".bin")
    .map((folder) => path.join(folder, isWindows ? `${name}.exe` : name))
    .find(isProgram);
}

export function isProgram(file: string): boolean {
  const isFile = attempt(() => statSync(file, { throwIfNoEntry: false })?.isFile()) ?? false;
  return isFile && succeeds(() => accessSync(file, constants.X_OK));
}

/** `text` as one literal word of a shell. */
export function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
