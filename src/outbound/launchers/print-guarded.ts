// The program behind `guarded.sh`. It prints the shell commands that start the guarded form of one command of a wrapper.
import { messageOf } from "../../errors.js";
import { shellWord } from "../../platform/programs.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { guardLaunch } from "./index.js";

const [planText = "", command = "", ...args] = process.argv.slice(2);
const { directory, marker, ...paths } = JSON.parse(planText) as Record<
  "directory" | "marker" | "fullPath" | "safePath",
  string
>;
const cwd = process.cwd();
// The wrapper's NODE_OPTIONS are for its server, and were kept from this process.
const { WORKGATE_NODE_OPTIONS, ...inherited } = process.env;
const env: NodeJS.ProcessEnv = { ...inherited, NODE_OPTIONS: WORKGATE_NODE_OPTIONS || undefined };

try {
  // A wrapper that has gone to another directory has chosen that one.
  const isDirectoryChosen = cwd !== realPathOrSame(directory);
  const launch = await guardLaunch(
    { command, args, cwd, env },
    { ...paths, isDirectoryChosen, markerFile: () => marker },
  );
  const changes = Object.entries(launch.env)
    .filter(([name, value]) => value !== env[name])
    .map(([name, value]) =>
      value === undefined ? `unset ${shellWord(name)}` : `export ${shellWord(`${name}=${value}`)}`,
    );
  const start = `exec ${[launch.command, ...launch.args].map(shellWord).join(" ")}`;
  process.stdout.write([`cd ${shellWord(launch.cwd)}`, ...changes, start].join(" && "));
} catch (error) {
  process.stderr.write(`workgate: ${command} ${messageOf(error)}.\n`);
  process.exitCode = 1;
}
