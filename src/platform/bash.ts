import path from "node:path";
import { findProgram, foldersOnPath, isProgram } from "./programs.js";

/** The bash.exe in these starts WSL, where neither Windows paths nor Windows programs are what they are outside. */
const WSL_FOLDER = /[\\/](System32|Sysnative|SysWOW64|WindowsApps)$/i;

/** The bash that runs commands. */
export function findBash(env: Readonly<NodeJS.ProcessEnv>, platform = process.platform): string | undefined {
  if (platform !== "win32") return findProgram("bash", env);
  const folders = foldersOnPath(env).filter((folder) => !WSL_FOLDER.test(folder) && path.basename(folder) !== ".bin");
  // Git for Windows puts only its `cmd` folder on the PATH.
  const besideGit = folders
    .filter((folder) => isProgram(path.join(folder, "git.exe")))
    .map((folder) => path.join(folder, "..", "bin"));
  return [...folders, ...besideGit].map((folder) => path.join(folder, "bash.exe")).find(isProgram);
}
