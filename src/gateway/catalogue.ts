import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/config.js";
import { Downstream } from "../downstream/downstream.js";
import { needsDirectory, type Placement } from "../downstream/placement.js";
import type { Surroundings } from "../downstream/surroundings.js";
import { within } from "../time.js";
import { couldExpose } from "./names.js";
import type { Seat } from "./seat.js";
import { ownToolsOf } from "./tools/index.js";
import type { OwnTool } from "./tools/context.js";
import { View } from "./view.js";

export const LIST_PATIENCE_MS = 5000;
const RECENT_VIEWS = 16;
/** Cached lists are refreshed after the agent's own start is over, and again when they are this old. */
const REFRESH_DELAY_MS = 1000;
const REFRESH_AGE_MS = 600_000;

/** The configured servers, and what each session sees of them. */
export class Catalogue {
  servers: readonly Downstream[] = [];
  /** Settles once every server's cache on disk has been read. */
  loading: Promise<unknown> | undefined;
  private ownTools: readonly OwnTool[] = [];
  private recent: View[] = [];
  private readonly leaving = new Set<Downstream>();
  private refreshing = false;

  constructor(
    private readonly surroundings: Surroundings,
    private readonly bare: boolean,
    private readonly closing: AbortSignal,
  ) {}

  /** Whether a session that changes its directory may find other lists there. */
  get variesByDirectory(): boolean {
    return this.servers.some((server) => server.hasVariants || (!server.isListed && needsDirectory(server.config)));
  }

  /** Unchanged servers carry on. The others stop once their calls are done. */
  configure(config: Config): void {
    const before = this.servers;
    const unchanged = (server: Config["servers"][number]): Downstream | undefined =>
      before.find((old) => JSON.stringify(old.config) === JSON.stringify(server));
    this.servers = config.servers.map((server) => unchanged(server) ?? new Downstream(server, this.surroundings));
    for (const old of before.filter((server) => !this.servers.includes(server))) {
      this.leaving.add(old);
      void old.close(true).then(() => this.leaving.delete(old));
    }
    this.ownTools = ownToolsOf(config);
    this.recent = [];
    const loading: Promise<unknown> = Promise.all(this.servers.map(({ loaded }) => loaded)).then(
      () => this.loading === loading && (this.loading = undefined),
    );
    this.loading = loading;
  }

  /** What is known now. Nothing is started, and nothing is waited for. */
  viewFor(placement: Placement): View {
    const { servers } = this;
    const listings = servers.map((server) =>
      server.isVisibleWith(placement.vars) ? server.listingFor(placement) : undefined,
    );
    const known = this.recent.find((view) => view.listings.every((listing, index) => listing === listings[index]));
    if (known) return known;
    const view = new View(servers, listings, this.ownTools, this.bare);
    this.recent = [view, ...this.recent.slice(0, RECENT_VIEWS - 1)];
    return view;
  }

  /**
   * The view once every server has been listed or has had `patienceMs`, counted from when its listing began.
   * For a tentative seat, `settle` says where to start a server that can be listed only in a project.
   */
  async fullViewFor(seat: Seat, patienceMs = LIST_PATIENCE_MS, settle?: () => Promise<Seat>): Promise<View> {
    await this.loading;
    let settling: Promise<Seat> | undefined;
    const seatFor = async ({ config }: Downstream): Promise<Seat | undefined> =>
      seat.place.tentative && (settle || needsDirectory(config)) ? (settling ??= settle?.()) : seat;
    const unlisted = this.servers.filter((server) => server.isVisibleWith(seat.vars) && !server.listingFor(seat));
    await Promise.all(unlisted.map((server) => this.list(server, patienceMs, seatFor)));
    this.refreshSoon();
    return this.viewFor((await settling) ?? seat);
  }

  /** For a call that was refused before it was routed: whether the name can only be one of our own tools'. */
  isOurName(name: string): boolean {
    const owners = this.servers.filter(({ config }) => this.bare || couldExpose(config.prefix, name));
    return (
      this.ownTools.some((tool) => tool.name === name) ||
      (owners.length > 0 && owners.every(({ config }) => config.launch.kind === "builtin"))
    );
  }

  async close(): Promise<void> {
    await Promise.all([...this.servers, ...this.leaving].map((server) => server.close()));
  }

  private async list(
    server: Downstream,
    patienceMs: number,
    seatFor: (server: Downstream) => Promise<Seat | undefined>,
  ): Promise<void> {
    if (server.config.unavailable !== undefined) return;
    const filling = server.fill();
    const patience = server.config.launch.kind === "builtin" ? LIST_PATIENCE_MS : patienceMs;
    const deadline = (filling?.since ?? Date.now()) + patience;
    if (filling) await within(deadline - Date.now(), filling.done);
    if (server.isListed || server.filling || server.config.scope === "shared") return;
    // It could not be listed without a session, so this session's own instance is asked.
    const seat = await seatFor(server);
    if (seat && server.canRunAt(seat)) await within(deadline - Date.now(), server.listOwn(seat)).catch(() => {});
  }

  /** One server at a time, since nobody is waiting. */
  private refreshSoon(): void {
    const isStale = (server: Downstream): boolean =>
      server.isListed && Date.now() - server.confirmedAt > REFRESH_AGE_MS;
    if (this.refreshing || !this.servers.some(isStale)) return;
    this.refreshing = true;
    const refresh = async (): Promise<void> => {
      await sleep(REFRESH_DELAY_MS, undefined, { ref: false, signal: this.closing });
      for (const server of this.servers) if (isStale(server)) await within(LIST_PATIENCE_MS, server.refresh());
    };
    void refresh()
      .catch(() => {})
      .finally(() => (this.refreshing = false));
  }
}
