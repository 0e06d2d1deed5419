import { z } from "zod";
import type { Format } from "../store/store.js";

export const openTerminalsSchema = z.lazy(() =>
  z
    .object({
      name: z.string(),
      /** The name of the built-in server that has it. */
      server: z.string(),
      root: z.string().optional(),
      /** The gateway process and the lease under which it was opened, which tell why it has gone. */
      gateway: z.string(),
      owner: z.string(),
    })
    .array()
    .readonly(),
);

/** A named terminal that a session has opened and not closed. Neither its directory nor its variables are stored. */
export type OpenTerminal = z.infer<typeof openTerminalsSchema>[number];

export const STATELESS_TERMINALS: Format<{ version: 1; terminals: readonly OpenTerminal[]; usedAt: number }> = {
  collection: "terminals",
  version: 1,
  schema: z.lazy(() => z.object({ version: z.literal(1), terminals: openTerminalsSchema, usedAt: z.number() })),
};
