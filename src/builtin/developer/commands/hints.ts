import { isSecretName } from "../../../config/secrets.js";
import type { EnvSecrets } from "./env-files/index.js";
import { MASK } from "./env-files/redactor.js";
import type { CommandRunner } from "./runner.js";

const MAX_NAMED = 5;
const LACKS_CREDENTIALS =
  /\b(?:401 unauthori[sz]ed|E401|ENEEDAUTH|authentication (?:required|failed)|(?:unable to locate|no|missing) credentials)\b/i;
const REMEDY = "The user can pass variables on with the developer server's inheritEnv setting.";

export interface Evidence {
  readonly command: string;
  readonly output: string;
  readonly directory: string;
  readonly hasFailed: boolean;
}

/** What to tell the model if the sandbox, or a variable that was withheld, explains what a command did. */
export function hintFor(evidence: Evidence, runner: CommandRunner, secrets: EnvSecrets): string | undefined {
  const hints = [runner.sandbox?.hint(evidence.output, evidence.directory), variableHint(evidence, runner)];
  if (secrets.hasAny && evidence.output.includes(MASK))
    hints.push(`Secrets from .env files are shown as ${MASK}; programs get the real values.`);
  return hints.filter(Boolean).join(" ") || undefined;
}

function variableHint(
  { command, output, hasFailed }: Evidence,
  { withheld, sandbox }: CommandRunner,
): string | undefined {
  const keeper = sandbox ? "The sandbox" : "The gateway";
  const namesIn = (text: string, pattern: RegExp): string[] =>
    Array.from(text.matchAll(pattern), ([, name = ""]) => name);
  const assigned = new Set(namesIn(command, /\b(\w+)=/g));
  // A variable that the line expands is missed even if the line succeeds.
  const mentioned = new Set(hasFailed ? namesIn(`${command}\n${output}`, /(\w+)/g) : namesIn(command, /\$\{?(\w+)/g));
  const missed = withheld.filter((name) => mentioned.has(name) && !assigned.has(name)).slice(0, MAX_NAMED);
  if (missed.length > 0) return `${keeper} withholds ${missed.join(", ")} from commands. ${REMEDY}`;
  if (!hasFailed || !LACKS_CREDENTIALS.test(output) || !withheld.some(isSecretName)) return undefined;
  return `${keeper} withholds variables that are named like secrets, and this may have needed one. ${REMEDY}`;
}
