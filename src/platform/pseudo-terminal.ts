// Gives a command a pseudo-terminal through the system's `script` program, which runs wherever the command does.
// node-pty loses the end of fast output, and its terminal cannot be opened as /dev/tty inside a sandbox.
import { Failure } from "../errors.js";
import { findProgram, shellWord } from "./programs.js";

/** Wide, so that programs do not wrap or cut their lines. */
export const TERMINAL_SIZE = { rows: 50, columns: 200 };

/** The code comes on a descriptor, which keeps it out of process listings and puts no limit on its length. */
const READ_CODE = 'IFS= read -r -d "" -u 97 __wg; exec 97<&-; eval "$__wg" # terminal';

/** A bash command that runs `code` in a new bash on a pseudo-terminal, and gives its status. */
export function inPseudoTerminal(code: string, env: Readonly<NodeJS.ProcessEnv>, platform = process.platform): string {
  const [script, bash = "bash", stty = "stty", cat = "cat"] = ["script", "bash", "stty", "cat"].map((name) =>
    findProgram(name, env),
  );
  if (script === undefined || platform === "win32") {
    throw new Failure(
      "not_found",
      "tty needs the `script` program of util-linux or macOS, and there is none. Run the command without tty.",
    );
  }
  const child = `${shellWord(bash)} --norc --noprofile -c ${shellWord(READ_CODE)} bash`;
  const prepare = `${shellWord(stty)} rows ${TERMINAL_SIZE.rows} cols ${TERMINAL_SIZE.columns}; SHELL=$__wg_shell; unset __wg_shell`;
  const start = `__wg_shell=\${SHELL-} SHELL=/bin/sh ${shellWord(script)}`;
  const text = shellWord(`${prepare}\n${code}`);
  if (platform === "linux") return `${start} -qec ${shellWord(`exec ${child}`)} /dev/null 97<<<${text}`;
  // In a sandbox, bash 3.2 writes a here-string into the current directory, which may be read-only.
  const input = `97< <(builtin printf %s ${text})`;
  // BSD's `script` refuses a socket as its input, and Node's pipes are sockets. `cat` must not read on afterwards.
  return `(exec 96< <(exec ${shellWord(cat)}); trap "kill $! 2>/dev/null" EXIT; ${start} -q /dev/null ${child} <&96 96<&- ${input})`;
}
