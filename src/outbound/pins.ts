import path from "node:path";
import { z } from "zod";
import { digestOf } from "../digest.js";
import { messageOf } from "../errors.js";
import { isOutOfDescriptors } from "../platform/headroom.js";
import { realPathOrSame } from "../platform/real-path.js";
import { stampOf } from "../platform/files.js";
import { canonical } from "../protocol/members.js";
import { readIfPresent, writePrivateFile } from "../store/files.js";
import { withFileLock } from "../store/lock.js";
import { type Format, parseDocument } from "../store/store.js";
import { type Entry, type Listing, listingOf } from "./listing.js";
import type { ServerDeps } from "./server-deps.js";
import { userCommand } from "./user-command.js";

const pinFile = z.lazy(() =>
  z.object({
    version: z.literal(1),
    server: z.string(),
    /** Each tool's name and definition. */
    tools: z.array(z.tuple([z.string(), z.unknown()])),
    /** Present in the copy that is kept under a link's name. */
    isCopy: z.literal(true).optional(),
  }),
);
type PinFile = z.infer<typeof pinFile>;

const PINS: Format<PinFile> = { collection: "pins", version: 1, schema: pinFile };
const NO_PINS: Pick<PinFile, "tools" | "isCopy"> = { tools: [], isCopy: true };
const MAX_PINS = 100_000;

/** Definitions by tool name, with their keys in order so that equal ones compare equal as text. */
type Pinned = Map<string, string> | "damaged";

/**
 * The first definition seen of each of a server's tools. The file is not in the store, which would set a damaged one
 * aside: here that would accept whatever the server says next.
 *
 * Pins belong to the configuration's real path. Where it was named through a link, a copy is kept under that name, so that
 * they also last when the link is pointed at a new file, as Nix and Kubernetes do at each change.
 */
export class Pins {
  readonly file: string;
  private readonly linkFile: string | undefined;
  private isCopyBehind = false;
  private stamp: string | undefined;
  private pinned: Pinned = new Map();
  private vetted = new WeakMap<Listing, Listing>();

  constructor(
    private readonly server: string,
    private readonly deps: Pick<ServerDeps, "stateDir" | "configFile" | "log">,
  ) {
    const { stateDir, configFile } = deps;
    const real = configFile && realPathOrSame(configFile);
    const fileFor = (config: string | undefined): string =>
      path.join(stateDir, PINS.collection, `${digestOf([config, server])}.json`);
    this.file = fileFor(real);
    this.linkFile = real === configFile ? undefined : fileFor(configFile);
  }

  /** The listing, less every tool whose definition is not the pinned one. */
  vet(listing: Listing): Listing {
    const pinned = this.current();
    let vetted = this.vetted.get(listing);
    if (vetted) return vetted;
    const passes = (tool: Entry): boolean => pinned !== "damaged" && pinned.get(tool.name) === definitionOf(tool);
    const changed = listing.tools
      .filter((tool) => !passes(tool) && (pinned === "damaged" || pinned.has(tool.name)))
      .map(({ name }) => name);
    if (changed.length > 0) {
      const cause = pinned === "damaged" ? "their pin file is damaged" : "their definitions changed";
      const { configFile, log } = this.deps;
      const remedy =
        configFile === undefined
          ? `To accept them, delete ${this.file}`
          : `Review them with \`${userCommand("pin", this.server, configFile)}\``;
      log.warn(`Tools are withheld because ${cause}. ${remedy}`, { server: this.server, tools: changed });
    }
    vetted = listingOf(listing.hello, listing.tools.filter(passes), listing.prompts);
    this.vetted.set(listing, vetted);
    return vetted;
  }

  /** Pins the tools that have not been seen before. Until that is on disk, they are withheld. */
  async learn(listing: Listing): Promise<void> {
    const unseen = (pinned: Pinned): Entry[] =>
      pinned === "damaged" || pinned.size > MAX_PINS ? [] : listing.tools.filter(({ name }) => !pinned.has(name));
    if (unseen(this.current()).length === 0 && !this.isCopyBehind) return;
    await this.write(unseen).catch((error: unknown) => {
      const facts = { server: this.server, reason: messageOf(error) };
      this.deps.log.error("New tools could not be pinned, so they are withheld", facts);
    });
  }

  /** Makes these definitions the pinned ones. */
  accept(listing: Listing): Promise<void> {
    return this.write(() => listing.tools);
  }

  /** Follows the files, so that `workgate pin` reaches a running gateway. */
  current(): Pinned {
    try {
      const stamp = this.files.map(stampOf).join();
      if (stamp === this.stamp) return this.pinned;
      this.stamp = stamp;
      this.pinned = this.read();
    } catch (error) {
      // A shortage passes, though the files stay as they are.
      if (isOutOfDescriptors(error)) this.stamp = undefined;
      this.pinned = "damaged";
    }
    this.vetted = new WeakMap();
    return this.pinned;
  }

  private get files(): string[] {
    return this.linkFile === undefined ? [this.file] : [this.file, this.linkFile];
  }

  private read(): Pinned {
    this.isCopyBehind = false;
    const own = readPins(this.file);
    const linked = this.linkFile === undefined ? NO_PINS : readPins(this.linkFile);
    if (!own || !linked) return "damaged";
    this.isCopyBehind =
      this.linkFile !== undefined && (!linked.isCopy || canonical(own.tools) !== canonical(linked.tools));
    // A copy only fills gaps. A file that is no copy holds what was accepted under that name, which must go on counting.
    const tools = linked.isCopy ? [...linked.tools, ...own.tools] : [...own.tools, ...linked.tools];
    return new Map(tools.map(([name, definition]) => [name, canonical(definition)]));
  }

  private write(choose: (pinned: Pinned) => readonly Entry[]): Promise<void> {
    return withFileLock(this.file, async () => {
      for (const file of this.files) readPins(file); // throws rather than replace a newer release's file
      const pinned = this.current();
      const chosen = choose(pinned);
      if (chosen.length === 0 && !this.isCopyBehind) return;
      const merged = new Map([
        ...(pinned === "damaged" ? [] : pinned),
        ...chosen.map((tool) => [tool.name, definitionOf(tool)] as const),
      ]);
      const tools = [...merged].map(([name, text]): [string, unknown] => [name, JSON.parse(text)]);
      for (const file of this.files) {
        const pins: PinFile = { version: 1, server: this.server, tools, isCopy: file !== this.file || undefined };
        await writePrivateFile(file, `${JSON.stringify(pins)}\n`);
      }
    });
  }
}

/** Gives nothing for a damaged file. */
function readPins(file: string): Pick<PinFile, "tools" | "isCopy"> | undefined {
  const text = readIfPresent(file);
  return text === undefined ? NO_PINS : parseDocument(PINS, text, file);
}

export function definitionOf(tool: Entry): string {
  return canonical(JSON.parse(tool.text));
}
