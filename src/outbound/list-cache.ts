import { z } from "zod";
import { within } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import { digestOf } from "../digest.js";
import { messageOf } from "../errors.js";
import type { Format } from "../store/store.js";
import { VERSION } from "../version.js";
import type { Driver } from "./driver.js";
import type { Listing } from "./listing.js";
import type { ServerDeps } from "./server-deps.js";

/** Setting a damaged file aside needs its lock, which a crash may have left behind. Asking the server is then quicker. */
const MAX_READ_MS = 1000;

export const LISTS: Format<Listing & { version: 1; usedAt: number }> = {
  collection: "lists",
  version: 1,
  schema: z.lazy(() => {
    const entries = z.array(z.object({ name: z.string(), text: z.string() }));
    return z.object({
      version: z.literal(1),
      usedAt: z.number(),
      hello: z.object({ era: z.enum(["legacy", "modern"]), version: z.string(), capabilities: z.looseObject({}) }),
      tools: entries,
      prompts: entries,
      digests: z.object({ tools: z.string(), prompts: z.string() }),
    });
  }),
};

/** Gives nothing where lists are not kept on disk. `variant` tells one server's several lists apart. */
export function cacheKeyOf(server: ServerConfig, driver: Driver, variant: string): string | undefined {
  const { launch, inheritEnv, protocol, scope } = server;
  // A function has no name that would tell it from another in the next process.
  if (launch.kind === "host" || driver.listing || server.unavailable !== undefined) return undefined;
  const parts = [launch, inheritEnv, protocol, scope, driver.hasFixedLists ? VERSION : ""];
  return digestOf(variant === "" ? parts : [...parts, variant]);
}

/** Reads lists from disk or, given `listing`, writes them. A cache that cannot be used costs only time. */
export function cachedListing(
  { files, log }: ServerDeps,
  key: string,
  listing?: Listing,
): Promise<Listing | undefined> {
  const stored = listing
    ? files.update(LISTS, key, () => ({ ...listing, version: 1 as const, usedAt: Date.now() }))
    : within(MAX_READ_MS, files.get(LISTS, key));
  return stored.catch((error: unknown) => {
    log.warn("The list cache cannot be used", { reason: messageOf(error) });
    return undefined;
  });
}
