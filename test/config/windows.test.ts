import path from "node:path";
import { expect, test } from "vitest";
import { gooseConfigHome } from "../../src/platform/applications.js";
import { findBash } from "../../src/platform/bash.js";
import { scratchHome } from "../support/home.js";

test("on Windows, bash is Git's and never WSL's", () => {
  const { write } = scratchHome();
  const program = (file: string) => write(file, "", 0o755);
  const on = (...files: string[]) =>
    findBash({ PATH: files.map((file) => path.dirname(file)).join(path.delimiter) }, "win32");
  const wsl = [program("Windows/system32/bash.exe"), program("Local/Microsoft/WindowsApps/bash.exe")];
  const [gitBash, msys] = [program("Git/bin/bash.exe"), program("msys/bash.exe")];
  expect([on(...wsl), on(...wsl, program("Git/cmd/git.exe")), on(...wsl, msys)]).toEqual([undefined, gitBash, msys]);
});

test("Goose's folder is under APPDATA on Windows, and under .config on macOS", () => {
  const { home } = scratchHome({ APPDATA: "/roaming" });
  expect([gooseConfigHome("win32"), gooseConfigHome("darwin")]).toEqual([
    "/roaming/Block/goose/config",
    `${home}/.config/goose`,
  ]);
});
