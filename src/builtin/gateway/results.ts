// What `policy.limits.resultBytes` cut from other servers' results, and the tool that reads it.
import { randomBytes } from "node:crypto";
import { z } from "zod";
import { Failure } from "../../errors.js";
import type { CallContext } from "../../policy/context.js";
import { READ_CUT_RESULT } from "../../policy/tools.js";
import { wholeAtEnd, wholeAtStart } from "../developer/utf8.js";
import { firstLines } from "../lines.js";
import type { ToolCall } from "../server.js";
import { defineTool, type Tool } from "../tool.js";

const LIFETIME_MINUTES = 30;
const MAX_PER_SESSION = 16;
const MAX_RESULTS = 4096;
const MAX_TOTAL_BYTES = 64 << 20;

/** The oldest first. */
const kept = new Map<string, { readonly leaseId: string; readonly bytes: Buffer; readonly expiry: NodeJS.Timeout }>();

/** Gives the id to read it by, unless it is too large to keep. The oldest results make room. */
export function keepCutResult({ leaseId }: CallContext, bytes: Buffer): string | undefined {
  if (bytes.length > MAX_TOTAL_BYTES) return undefined;
  let [total, own, count] = [bytes.length, 1, 1];
  for (const [id, result] of [...kept].reverse()) {
    const isOwn = result.leaseId === leaseId;
    if (
      (isOwn && ++own > MAX_PER_SESSION) ||
      ++count > MAX_RESULTS ||
      (total += result.bytes.length) > MAX_TOTAL_BYTES
    ) {
      clearTimeout(result.expiry);
      kept.delete(id);
    }
  }
  const id = `r${randomBytes(6).toString("hex")}`;
  kept.set(id, { leaseId, bytes, expiry: setTimeout(() => kept.delete(id), LIFETIME_MINUTES * 60_000).unref() });
  return id;
}

export function resultTools(): Tool<ToolCall>[] {
  return [
    defineTool({
      name: READ_CUT_RESULT,
      description: "Read a page of what was cut from a long result.",
      effect: "reads",
      input: { id: z.string(), offset: z.int().min(0).optional().describe("In bytes; 0 is where the cut began") },
      run({ id, offset = 0 }, { context, pageLimit }: ToolCall) {
        const result = kept.get(id);
        if (result?.leaseId !== context.leaseId) {
          const bounds = `A session's last ${MAX_PER_SESSION} are kept, for up to ${LIFETIME_MINUTES} minutes`;
          throw new Failure("not_found", `There is no such result. ${bounds}. Make the call again.`);
        }
        const rest = wholeAtStart(result.bytes.subarray(offset));
        const room = Math.min(context.policy.resultBytes ?? Infinity, pageLimit.bytes);
        const page = wholeAtEnd(firstLines(rest.subarray(0, room), pageLimit.lines));
        const hasMore = page.length < rest.length;
        const nextOffset = hasMore ? result.bytes.length - rest.length + page.length : undefined;
        const content = page.toString();
        return {
          text: hasMore ? `${content}\n[More follows: use offset ${nextOffset}.]` : content || "There is no more.",
          data: { content, hasMore, nextOffset },
        };
      },
    }),
  ];
}
