import { shellWord } from "../platform/programs.js";

/** The `workgate` command that a user should run for a server, ready to paste. */
export function userCommand(command: string, server: string, configFile: string | undefined): string {
  const words = ["workgate", command, server, ...(configFile === undefined ? [] : ["--config", configFile])];
  return words.map((word) => (/^[\w./:@-]+$/.test(word) ? word : shellWord(word))).join(" ");
}
