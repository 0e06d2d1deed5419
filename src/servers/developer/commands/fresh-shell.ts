import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { judgeCommand } from "../../../policy/commands/index.js";
import { wholeTurn, within } from "../../../time.js";
import type { Answer } from "../../tool.js";
import { withProjects } from "../projects.js";
import { bashLaunch, exitCodeOf, GRACE_MS, waitFor } from "./bash.js";
import { Reply } from "./reply.js";
import { obey, type Request } from "./request.js";

/** How long a reply waits for a child that still holds the output, such as the `tee` of `> >(tee log)`. */
const LAST_OUTPUT_MS = 50;
const DISCARD_PAUSE_MS = 5;

export async function runInFreshShell(command: string, request: Request, timeoutMs: number): Promise<Answer> {
  const { confinement, workingDir, sandboxed, context } = request;
  await obey(request, await judgeCommand(command, confinement, { cwd: workingDir, persistent: false, sandboxed }));
  return withProjects(command, workingDir, confinement, context, () => run(command, request, timeoutMs));
}

async function run(command: string, request: Request, timeoutMs: number): Promise<Answer> {
  const { workingDir, session, context } = request;
  const place = await request.place();
  const tree = session.branch();
  const job = await place.start({ ...bashLaunch(command, workingDir, place.env), streams: "output" }, tree);
  const reply = new Reply(request);
  const streams = (["stdout", "stderr"] as const).map((name) =>
    job[name].on("data", (chunk: Buffer) => reply.capture.push(name, chunk)),
  );
  const closed = Promise.allSettled(streams.map((stream) => finished(stream)));

  const exit = await waitFor(job.exited, timeoutMs, context.signal);
  if (typeof exit === "string") await job.end(GRACE_MS);
  if (!(await within(LAST_OUTPUT_MS, closed))) await wholeTurn();
  streams.forEach(discardTheRest);
  if (exit === "cancelled") {
    reply.abandon();
    throw context.signal.reason;
  }
  return reply.finish({ ending: exit === "timeout" ? { timeoutMs } : exitCodeOf(exit), workingDir }, place);
}

/** A child left in the background must not die of a closed pipe, nor keep the gateway busy with a flood. */
function discardTheRest(stream: Readable): void {
  stream.removeAllListeners("data").on("data", () => {
    stream.pause();
    setTimeout(() => stream.resume(), DISCARD_PAUSE_MS).unref();
  });
}
