import { z } from "zod";
import { loadModule } from "../../../../platform/headroom.js";
import { defineFileTool } from "../access.js";
import { encodingInput } from "../change.js";

export const applyPatch = defineFileTool({
  name: "apply_patch",
  description:
    "Add, update, move and delete many files in one call, wholly or not at all. Takes a unified diff, or:\n" +
    "*** Begin Patch\n*** Update File: a.ts\n*** Move to: b.ts\n@@\n context\n-old\n+new\n" +
    "*** Add File: c.ts\n+line\n*** Delete File: d.ts\n*** End Patch",
  effect: "destroys",
  input: { patch: z.string(), encoding: encodingInput },
  run: async ({ patch, encoding }, access) =>
    (await loadModule(() => import("./apply.js"))).applyPatch(patch, encoding, access),
});
