import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";

/** Opens a page if it can, without a shell. The browser outlives this process. */
export function openInBrowser({ href }: URL): void {
  const [command = "", ...given] = browserCommand();
  const args = given.some((word) => word.includes("%s"))
    ? given.map((word) => word.split("%s").join(href))
    : [...given, href];
  spawn(command, args, { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}

/** `BROWSER` is a program's path, or a list of commands in which `%s` may stand for the address. */
function browserCommand(): string[] {
  const chosen = process.env.BROWSER?.split(path.delimiter)[0]?.trim();
  if (chosen) return existsSync(chosen) ? [chosen] : chosen.split(/\s+/);
  if (process.platform === "darwin") return ["open"];
  // `start` would need cmd.exe, which takes the address's `&` for the end of a command.
  return process.platform === "win32" ? ["rundll32", "url.dll,FileProtocolHandler"] : ["xdg-open"];
}
