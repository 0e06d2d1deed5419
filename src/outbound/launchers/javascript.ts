import { writeFileSync } from "node:fs";
import type { Launch } from "../../platform/processes.js";
import { type Guard, NEUTRAL_DIRECTORY, supportFile } from "./guard.js";
import { nameOf } from "./kinds.js";
import { namesCodeHere, readWords } from "./words.js";

const PRELOAD = supportFile("enter-directory.cjs");

/** Starts npx or its kin in the neutral directory, with a preload that starts the server in the session's. It gives nothing if the entry names code there. */
export function guardJavaScript(launch: Launch, guard: Guard): Launch | undefined {
  const { command, args, cwd, env } = launch;
  const runsPackage = nameOf(command).endsWith("x") || readWords(args).subcommands.some((word) => word !== "run");
  if (namesCodeHere(launch, nameOf(command) === "bun" && !runsPackage)) return undefined;
  const marker = runsPackage ? guard.markerFile() : undefined;
  if (marker !== undefined) writeFileSync(marker, "");
  const { NODE_OPTIONS = null, BUN_OPTIONS = null } = env;
  const plan = {
    directory: cwd,
    neutral: NEUTRAL_DIRECTORY,
    launcherArgs: args,
    safePath: guard.safePath,
    fullPath: guard.fullPath,
    marker,
    restore: { NODE_OPTIONS, BUN_OPTIONS },
  };
  const added = {
    NODE_OPTIONS: `--require ${JSON.stringify(PRELOAD)} ${NODE_OPTIONS ?? ""}`,
    ...(nameOf(command).startsWith("bun") && {
      BUN_OPTIONS: `--preload=${PRELOAD.replaceAll(" ", "\\ ")} ${BUN_OPTIONS ?? ""}`,
    }),
    WORKGATE_LAUNCH: JSON.stringify(plan),
  };
  return { ...launch, cwd: NEUTRAL_DIRECTORY, env: { ...env, ...added } };
}
