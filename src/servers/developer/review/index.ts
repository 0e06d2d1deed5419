import { z } from "zod";
import { Failure } from "../../../errors.js";
import { pacer } from "../../../time.js";
import type { TextFile } from "../../disk/encoding.js";
import { withFile } from "../../disk/open.js";
import { readText } from "../../disk/text-file.js";
import { inTurn } from "../../disk/turns.js";
import type { CallContext, Toolset, ToolsetOptions } from "../../server.js";
import { defineTool, type Tool, withoutNulls } from "../../tool.js";
import { editFile, requireVersion, safeguardInput } from "../files/change.js";
import { Locator, onOneLine } from "../files/locate.js";
import { replacements } from "../files/replacement.js";
import { counted, insertion, lineReplacement, type Splice, splicedText } from "../files/splices.js";
import { cleanupBackups } from "./backups.js";
import { unifiedDiff } from "./diff.js";
import { LIFETIME_MINUTES, type PendingEdit, PendingEdits } from "./pending.js";

const EDIT_FORMS = "{search, replace}, {startLine, endLine, content} or {afterLine, content}";

const editInput = z.preprocess(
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

export function createToolset(_options: ToolsetOptions): Toolset {
  const pending = new PendingEdits();
  return {
    tools: [prepareEdit(pending), approveEdit(pending), cancelEdit(pending), listPendingEdits(pending), cleanupBackups],
    release: async (owner) => pending.release(owner),
    close: async () => pending.clear(),
  };
}

function prepareEdit(pending: PendingEdits): Tool<CallContext> {
  return defineTool({
    name: "prepare_edit",
    description: `Show the diff of several edits to one file, and write nothing until approve_edit. Each edit is ${EDIT_FORMS}, all against the file as it was read.`,
    effect: "reads",
    input: { path: z.string(), edits: z.array(editInput).min(1).max(500), ...safeguardInput, versionToken: z.string() },
    async run({ path, edits, versionToken, createBackup = false }, context: CallContext) {
      const { signal, grant } = context;
      const locator = new Locator(context);
      const real = locator.resolve(path, "write");
      const file = await inTurn([real], signal, () =>
        withFile(real, async (opened) => {
          await requireVersion(opened, versionToken, signal);
          return readText(opened);
        }),
      );
      const splices = await splicesFor(file, edits, context);
      const asLines = (text: string): string => (file.endsLinesWithCr ? text.replaceAll("\r", "\n") : text);
      const diff = await unifiedDiff(locator.shown(real), asLines(file.text), asLines(splicedText(file, splices)));
      const data = summary(pending.add({ owner: grant.owner, real, versionToken, splices, createBackup }), locator);
      const next = `To apply this, call approve_edit with approvalToken ${data.approvalToken} within ${LIFETIME_MINUTES} minutes.`;
      return { text: `${diff}\nNothing is written yet. ${next}`, data: { ...data, diff } };
    },
  });
}

function approveEdit(pending: PendingEdits): Tool<CallContext> {
  return defineTool({
    name: "approve_edit",
    description: "Apply an edit from prepare_edit, if the file has not changed since.",
    effect: "destroys",
    input: { approvalToken: z.string(), confirmation: z.enum(["APPROVE"]), ...safeguardInput },
    run(input, context: CallContext) {
      const { real, versionToken, splices, createBackup } = pending.take(context.grant.owner, input.approvalToken);
      if ((input.versionToken ?? versionToken) !== versionToken) {
        const details = { expectedToken: input.versionToken, currentToken: versionToken };
        throw new Failure(
          "version_mismatch",
          `The edit was prepared for version ${versionToken}. Prepare it again.`,
          details,
        );
      }
      const request = { path: real, versionToken, createBackup: input.createBackup ?? createBackup };
      return editFile(request, context, () => ({
        splices,
        summary: `Applied ${counted(splices.length, "edit")}`,
        data: {},
      }));
    },
  });
}

function cancelEdit(pending: PendingEdits): Tool<CallContext> {
  return defineTool({
    name: "cancel_edit",
    description: "Discard an edit from prepare_edit.",
    effect: "reads",
    input: { approvalToken: z.string() },
    run({ approvalToken }, context: CallContext) {
      const path = new Locator(context).shown(pending.take(context.grant.owner, approvalToken).real);
      return { text: `Discarded the edit to ${path}.`, data: { path } };
    },
  });
}

function listPendingEdits(pending: PendingEdits): Tool<CallContext> {
  return defineTool({
    name: "list_pending_edits",
    description: "List this session's edits that wait for approve_edit.",
    effect: "reads",
    input: {},
    run(_input, context: CallContext) {
      const locator = new Locator(context);
      const edits = pending.of(context.grant.owner).map((edit) => summary(edit, locator));
      const lines = edits.map(
        ({ approvalToken, path, expiresAt }) => `${approvalToken} ${onOneLine(path)}, until ${expiresAt}`,
      );
      return { text: lines.join("\n") || "No edits are waiting.", data: { edits } };
    },
  });
}

function summary(edit: PendingEdit, locator: Locator): { approvalToken: string; path: string; expiresAt: string } {
  const { approvalToken, real, expiresAt } = edit;
  return { approvalToken, path: locator.shown(real), expiresAt: new Date(expiresAt).toISOString() };
}

type EditInput = z.output<typeof editInput>;

async function splicesFor(file: TextFile, edits: readonly EditInput[], context: CallContext): Promise<Splice[]> {
  const pause = pacer(context.signal);
  const splices: Splice[] = [];
  for (const [index, edit] of edits.entries()) {
    await pause();
    try {
      splices.push(...(await splicesForOne(file, edit, context)));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      throw new Failure(error.code, `Edit ${index + 1}: ${error.message}`, error.details);
    }
  }
  return splices;
}

async function splicesForOne(file: TextFile, edit: EditInput, context: CallContext): Promise<Splice[]> {
  const { search, replace, startLine, endLine, afterLine, content } = edit;
  const fields = Object.keys(edit).length;
  if (fields === 2 && search !== undefined && replace !== undefined)
    return replacements(file, { search, replace }, context);
  if (fields === 2 && afterLine !== undefined && content !== undefined) return [insertion(file, afterLine, content)];
  if (fields === 3 && startLine !== undefined && endLine !== undefined && content !== undefined) {
    return [lineReplacement(file, startLine, endLine, content)];
  }
  throw new Failure("invalid_arguments", `An edit is ${EDIT_FORMS}.`);
}
