// Where other programs keep their files on each system.
import { homedir } from "node:os";
import path from "node:path";
import { configHome } from "./paths.js";

/** Where desktop applications keep their settings. */
export function applicationData(platform = process.platform): string {
  if (platform === "darwin") return path.join(homedir(), "Library", "Application Support");
  return platform === "win32" ? process.env.APPDATA || path.join(homedir(), "AppData", "Roaming") : configHome();
}

/** Holds Goose's settings, its secrets and its global memories. */
export function gooseConfigHome(platform = process.platform): string {
  return platform === "win32"
    ? path.join(applicationData(platform), "Block", "goose", "config")
    : path.join(configHome(), "goose");
}
