import path from "node:path";
import { foldersOnPath, isProgram } from "./programs.js";

/** The file that a name on this PATH, or an absolute path, would start. */
export function whichCommand(command: string, PATH: string | undefined): string | undefined {
  const endings = ["", ...(process.platform === "win32" ? (process.env.PATHEXT ?? "").split(";") : [])];
  const files = path.isAbsolute(command)
    ? [command]
    : foldersOnPath({ PATH }).map((folder) => path.join(folder, command));
  return files.flatMap((file) => endings.map((ending) => file + ending)).find(isProgram);
}
