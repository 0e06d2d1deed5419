import type { ServerConfig } from "../config/config.js";
import { digestOf } from "../digest.js";
import { messageOf } from "../errors.js";
import { isRecord } from "../protocol/members.js";
import type { Format } from "../store/store.js";
import { VERSION } from "../version.js";
import type { Listing } from "./listing.js";
import type { Surroundings } from "./surroundings.js";

interface CachedListing extends Listing {
  readonly version: 1;
  readonly usedAt: number;
}

const areEntries = (value: unknown): boolean =>
  Array.isArray(value) &&
  value.every((entry) => isRecord(entry) && typeof entry.name === "string" && typeof entry.text === "string");

export const LISTS: Format<CachedListing> = {
  shelf: "lists",
  version: 1,
  accepts: ({ hello, digests, tools, prompts }) =>
    isRecord(hello) && isRecord(hello.capabilities) && isRecord(digests) && areEntries(tools) && areEntries(prompts),
};

/** One server's lists on disk. A cache that cannot be read or written costs only time. */
export class ListCache {
  private readonly key: string;
  private saving: Promise<unknown> | undefined;

  constructor(
    server: ServerConfig,
    private readonly surroundings: Surroundings,
  ) {
    const { launch, inheritEnv, protocol, scope } = server;
    this.key = digestOf([launch, inheritEnv, protocol, scope, launch.kind === "builtin" ? VERSION : ""]);
  }

  load(): Promise<Listing | undefined> {
    return this.surroundings.files.get(LISTS, this.key).catch((error: unknown) => this.report(error));
  }

  save(listing: Listing): void {
    const document: CachedListing = { ...listing, version: 1, usedAt: Date.now() };
    this.saving = this.surroundings.files
      .update(LISTS, this.key, () => document)
      .catch((error: unknown) => this.report(error));
  }

  async close(): Promise<void> {
    await this.saving;
  }

  private report(error: unknown): undefined {
    this.surroundings.log.warn("The list cache cannot be used", { reason: messageOf(error) });
    return undefined;
  }
}
