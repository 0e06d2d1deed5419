import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { inPseudoTerminal } from "../../../platform/pseudo-terminal.js";
import { judgeCommand } from "../../../policy/commands/index.js";
import { within } from "../../../async/time.js";
import type { Answer } from "../../tool.js";
import { withProjects } from "../projects.js";
import { authorize } from "./authorize.js";
import { bashLaunch, evalOnTty, exitCodeOf, GRACE_MS, waitFor } from "./bash.js";
import { followOutput, OutputFilter } from "./output-filter.js";
import { Reply } from "./reply.js";
import { type CommandRequest, DEFAULT_TIMEOUT_MS, type Execution } from "./request.js";

/** How long a reply waits for a child that still holds the output, such as the `tee` of `> >(tee log)`. */
const LAST_OUTPUT_MS = 50;
const DISCARD_PAUSE_MS = 5;

export async function runInFreshShell(wanted: Execution, request: CommandRequest): Promise<Answer> {
  const { context, workingDir, call } = request;
  const { command } = wanted;
  await authorize(request, undefined, (options) => [judgeCommand(command, context, options)]);
  return withProjects(command, workingDir, context, call, () => run(wanted, request));
}

async function run(
  { command, tty = false, timeoutMs = DEFAULT_TIMEOUT_MS }: Execution,
  request: CommandRequest,
): Promise<Answer> {
  const { workingDir, session, call } = request;
  const tree = session.branch();
  const start = session.started.add(tree, command, request);
  try {
    const runner = await request.runner();
    const watch = await runner.watch();
    const script = tty ? inPseudoTerminal(evalOnTty(command), runner.env) : command;
    const job = await runner.start({ ...bashLaunch(script, runner), streams: "output" }, tree);
    const reply = new Reply(request, command, tty);
    const filter = new OutputFilter(session.secrets, (name, chunk) => reply.capture.push(name, chunk));
    filter.isTty = tty;
    const caughtUp = followOutput(job, (name, chunk) => {
      filter.push(name, chunk);
      reply.capture.progress?.push(name, chunk);
    });
    const streams = [job.stdout, job.stderr];
    const closed = Promise.allSettled(streams.map((stream) => finished(stream)));

    const exit = await waitFor(job.exited, timeoutMs, call.signal);
    if (!exit) await job.end(GRACE_MS);
    if (!(await within(LAST_OUTPUT_MS, closed))) await caughtUp();
    streams.forEach(discardTheRest);
    filter.end();
    const ending = exit ? exitCodeOf(exit) : { timeoutMs };
    return await reply.finish({ ending, workingDir, subject: tree, runner, watch });
  } finally {
    session.stopAwaiting(start);
  }
}

/** A child left in the background must not die of a closed pipe, nor keep the gateway busy with a flood. */
function discardTheRest(stream: Readable): void {
  stream.removeAllListeners("data").on("data", () => {
    stream.pause();
    setTimeout(() => stream.resume(), DISCARD_PAUSE_MS).unref();
  });
}
