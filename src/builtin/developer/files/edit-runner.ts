import { WorkerPool, WorkerTimeout } from "../../../async/worker-pool.js";
import { Failure } from "../../../errors.js";
import { asBuffer } from "../../disk/encoding.js";
import type { ToolCall } from "../../server.js";
import { applyEdits, type Edit, type Edited, type EditRequest } from "./edit-job.js";

/** Roughly how many bytes an edit may pass over in the main thread, where other sessions wait for it. */
const MAX_INLINE_WORK = 1 << 20;
const REGEX_TIMEOUT_MS = 3000;

const pool = (maxThreads: number, timeoutMs: number): WorkerPool<{ applyEdits: typeof applyEdits }> =>
  new WorkerPool("builtin/developer/files/edit-worker.js", { maxThreads, timeoutMs });
const regexPool = pool(32, REGEX_TIMEOUT_MS);
const largePool = pool(4, 120_000);

/** Long work goes to a worker thread. So does every regular expression, since only a thread can be stopped. */
export async function runEdits(call: ToolCall, real: string, before: Buffer, request: EditRequest): Promise<Edited> {
  const hasRegex = request.edits.some((edit) => "search" in edit && edit.regex);
  const passes = request.edits.reduce((sum, edit) => sum + 1 + extraPasses(edit), 0);
  if (!hasRegex && request.diffName === undefined && passes * before.length <= MAX_INLINE_WORK)
    return applyEdits(real, before, request);
  try {
    const threads = hasRegex ? regexPool : largePool;
    const edited = await threads.run(call.context.leaseId, "applyEdits", [real, before, request], call.signal);
    return { ...edited, bytes: asBuffer(edited.bytes) };
  } catch (error) {
    if (!hasRegex || !(error instanceof WorkerTimeout)) throw error;
    throw new Failure(
      "timeout",
      `The regular expression ran for ${REGEX_TIMEOUT_MS / 1000} s, and nothing was changed. Avoid nested repeats such as (a+)+, or search for literal text.`,
    );
  }
}

function extraPasses(edit: Edit): number {
  if ("hunks" in edit) return edit.hunks.reduce((sum, { lines }) => sum + lines.length / 16, 0);
  return "search" in edit && edit.replaceAll ? edit.replace.length / edit.search.length : 0;
}
