import { z } from "zod";
import { Failure } from "../../../errors.js";
import { withFilesLocked } from "../../disk/file-locks.js";
import { PAGE_BYTES } from "../../disk/page.js";
import { readWhole } from "../../disk/text-file.js";
import type { Toolset } from "../../server.js";
import { withoutNulls } from "../../tool.js";
import { defineFileTool, type FileAccess, onOneLine } from "../files/access.js";
import { editFile, editInput, safeguardInput, withSafeguards } from "../files/change.js";
import type { Edit } from "../files/edit-job.js";
import { runEdits } from "../files/edit-runner.js";
import { counted } from "../files/splices.js";
import { cleanupBackups } from "./backups.js";
import { LIFETIME_MINUTES, type PendingEdit, PendingEdits } from "./pending.js";

const EDIT_FORMS = "{search, replace}, {startLine, endLine, content} or {afterLine, content}";

const oneEdit = z.preprocess(
  withoutNulls,
  z.strictObject({
    search: z.string().min(1).optional(),
    replace: z.string().optional(),
    startLine: z.int().min(1).optional(),
    endLine: z.int().min(1).optional(),
    afterLine: z.int().min(-1).optional(),
    content: z.string().optional(),
  }),
);

export function createToolset(): Toolset {
  const pending = new PendingEdits();

  const prepareEdit = defineFileTool({
    name: "prepare_edit",
    description: `Show the diff of several edits to one file, and write nothing until approve_edit. Each edit is ${EDIT_FORMS}, all against the file as it was read.`,
    effect: "reads",
    input: { path: z.string(), edits: z.array(oneEdit).min(1).max(500), ...editInput, versionToken: z.string() },
    async run(input, access) {
      const { call } = access;
      const real = access.resolve(input.path, "write");
      const edits = input.edits.map(editOf);
      const { diff } = await withFilesLocked([real], call, () =>
        withSafeguards(access, real, { versionToken: input.versionToken }, async (file) =>
          runEdits(call, real, await readWhole(file), {
            edits,
            encoding: input.encoding,
            diffName: access.shown(real),
          }),
        ),
      );
      // The diff is what gets approved, so it is shown whole or not at all.
      const { bytes, lines } = call.pageLimit;
      if (!diff || Buffer.byteLength(diff) > Math.min(PAGE_BYTES, bytes) || diff.split("\n").length > lines)
        throw new Failure("too_large", "The diff is too large to show. Prepare fewer or smaller edits at a time.");
      const data = summary(pending.add({ ...input, leaseId: call.context.leaseId, path: real, edits }), access);
      const next = `To apply this, call approve_edit with approvalToken ${data.approvalToken} within ${LIFETIME_MINUTES} minutes.`;
      return { text: `${diff}\nNothing is written yet. ${next}`, data: { ...data, diff } };
    },
  });

  const approveEdit = defineFileTool({
    name: "approve_edit",
    description: "Apply an edit from prepare_edit, if the file has not changed since.",
    effect: "destroys",
    input: { approvalToken: z.string(), confirmation: z.enum(["APPROVE"]), ...safeguardInput },
    run(input, access) {
      const edit = pending.take(access.call.context.leaseId, input.approvalToken);
      const { versionToken, edits } = edit;
      if ((input.versionToken ?? versionToken) !== versionToken) {
        const text = `The edit was prepared for version ${versionToken}. Prepare it again.`;
        throw new Failure("version_mismatch", text, { expectedToken: input.versionToken, currentToken: versionToken });
      }
      const request = { ...edit, createBackup: input.createBackup ?? edit.createBackup };
      return editFile(access, request, edits, () => ({ text: `Applied ${counted(edits.length, "edit")}`, data: {} }));
    },
  });

  const cancelEdit = defineFileTool({
    name: "cancel_edit",
    description: "Discard an edit from prepare_edit.",
    effect: "reads",
    input: { approvalToken: z.string() },
    run({ approvalToken }, access) {
      const path = access.shown(pending.take(access.call.context.leaseId, approvalToken).path);
      return { text: `Discarded the edit to ${path}.`, data: { path } };
    },
  });

  const listPendingEdits = defineFileTool({
    name: "list_pending_edits",
    description: "List this session's edits that wait for approve_edit.",
    effect: "reads",
    input: {},
    run(_input, access) {
      const edits = pending.of(access.call.context.leaseId).map((edit) => summary(edit, access));
      const lines = edits.map((edit) => `${edit.approvalToken} ${onOneLine(edit.path)}, until ${edit.expiresAt}`);
      return { text: lines.join("\n") || "No edits are waiting.", data: { edits } };
    },
  });

  return {
    tools: [prepareEdit, approveEdit, cancelEdit, listPendingEdits, cleanupBackups],
    release: async (leaseId) => pending.release(leaseId),
  };
}

function summary(edit: PendingEdit, access: FileAccess): Record<"approvalToken" | "path" | "expiresAt", string> {
  const { approvalToken, path, expiresAt } = edit;
  return { approvalToken, path: access.shown(path), expiresAt: new Date(expiresAt).toISOString() };
}

function editOf(edit: z.output<typeof oneEdit>, index: number): Edit {
  const { search, replace, startLine, endLine, afterLine, content } = edit;
  // Some models fill the fields that they do not use with "" and 0.
  if (search && replace !== undefined && !(startLine || endLine || afterLine || content)) return { search, replace };
  if (content !== undefined && !search && !replace) {
    if (startLine && endLine && !afterLine) return { startLine, endLine, content };
    if (afterLine !== undefined && !startLine && !endLine) return { afterLine, content };
  }
  throw new Failure("invalid_arguments", `Edit ${index + 1}: An edit is ${EDIT_FORMS}.`);
}
