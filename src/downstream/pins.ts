import { statSync } from "node:fs";
import path from "node:path";
import { digestOf } from "../digest.js";
import { messageOf } from "../errors.js";
import { canonical } from "../protocol/members.js";
import { readIfPresent, writePrivateFile } from "../store/files.js";
import { withFileLock } from "../store/lock.js";
import { type Format, parseDocument } from "../store/store.js";
import { type Entry, type Listing, listingOf } from "./listing.js";
import type { Surroundings } from "./surroundings.js";
import { userCommand } from "./user-command.js";

interface PinFile {
  readonly version: 1;
  readonly server: string;
  /** Each tool's name and definition. */
  readonly tools: readonly (readonly [string, unknown])[];
}

const PINS: Format<PinFile> = {
  shelf: "pins",
  version: 1,
  accepts: ({ tools }) =>
    Array.isArray(tools) && tools.every((pin) => Array.isArray(pin) && typeof pin[0] === "string"),
};
const MOST_PINS = 100_000;

/** Definitions by tool name, with their keys in order so that equal ones compare equal as text. */
export type Definitions = Map<string, string>;

/**
 * The first definition seen of each of a server's tools. The file is not in the store, which would set a damaged one
 * aside: here that would accept whatever the server says next.
 */
export class Pins {
  readonly file: string;
  private stamp: string | undefined;
  private pinned: Definitions | "damaged" = new Map();
  private vetted = new WeakMap<Listing, Listing>();

  constructor(
    private readonly server: string,
    private readonly surroundings: Pick<Surroundings, "stateDir" | "configFile" | "log">,
  ) {
    this.file = path.join(surroundings.stateDir, PINS.shelf, `${digestOf([surroundings.configFile, server])}.json`);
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
      const { configFile, log } = this.surroundings;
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
    const unseen = (pinned: Definitions | "damaged"): Entry[] =>
      pinned === "damaged" || pinned.size > MOST_PINS ? [] : listing.tools.filter(({ name }) => !pinned.has(name));
    if (unseen(this.current()).length === 0) return;
    await this.write((pinned) => unseen(pinned)).catch((error: unknown) => {
      this.surroundings.log.error("New tools could not be pinned, so they are withheld", {
        server: this.server,
        reason: messageOf(error),
      });
    });
  }

  /** Makes these definitions the pinned ones. */
  accept(listing: Listing): Promise<void> {
    return this.write(() => listing.tools);
  }

  /** Follows the file, so that `workgate pin` reaches a running gateway. */
  current(): Definitions | "damaged" {
    try {
      const stats = statSync(this.file, { throwIfNoEntry: false });
      const stamp = `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
      if (stamp === this.stamp) return this.pinned;
      this.stamp = stamp;
      const text = readIfPresent(this.file);
      const tools = text === undefined ? [] : parseDocument(PINS, text, this.file)?.tools;
      this.pinned = tools ? new Map(tools.map(([name, definition]) => [name, canonical(definition)])) : "damaged";
    } catch {
      this.pinned = "damaged";
    }
    this.vetted = new WeakMap();
    return this.pinned;
  }

  private write(choose: (pinned: Definitions | "damaged") => readonly Entry[]): Promise<void> {
    return withFileLock(this.file, async () => {
      parseDocument(PINS, readIfPresent(this.file) ?? "", this.file); // throws rather than replace a newer release's file
      const pinned = this.current();
      const chosen = choose(pinned);
      if (chosen.length === 0) return;
      const merged = new Map([
        ...(pinned === "damaged" ? [] : pinned),
        ...chosen.map((tool) => [tool.name, definitionOf(tool)] as const),
      ]);
      const tools = [...merged].map(([name, text]) => [name, JSON.parse(text) as unknown] as const);
      await writePrivateFile(
        this.file,
        `${JSON.stringify({ version: 1, server: this.server, tools } satisfies PinFile)}\n`,
      );
    });
  }
}

export function definitionOf(tool: Entry): string {
  return canonical(JSON.parse(tool.text));
}
