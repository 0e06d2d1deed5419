import { randomBytes } from "node:crypto";
import type { Cancellation } from "../cancellation.js";
import type { ServerConfig, StdioLaunch } from "../config/config.js";
import { secretsInEnvironment } from "../config/secrets.js";
import { Failure, messageOf } from "../errors.js";
import { type Launch, type RunningProcess, startProcess } from "../platform/processes.js";
import { removeTempDir, tempDirFor } from "../platform/temp.js";
import { resultOf } from "../protocol/message.js";
import type { Era } from "../protocol/versions.js";
import { delayOf } from "../time.js";
import { openBuiltin } from "./builtin-link.js";
import { type OpenChannel, Rejected, Unreached } from "./channel.js";
import { environmentOf } from "./environment.js";
import type { Link, LinkEvents } from "./link.js";
import { fill, type Placement, rootsOf } from "./placement.js";
import { RpcLink } from "./rpc-link.js";
import { StdioChannel } from "./stdio-channel.js";
import type { Surroundings } from "./surroundings.js";

/** Starts instances of one server, and remembers which era it speaks. */
export class Launcher {
  /** What to try first under `protocol: "auto"`. */
  era: Era = "modern";

  constructor(
    private readonly server: ServerConfig,
    private readonly surroundings: Surroundings,
  ) {}

  /** A shared instance has no placement. Rejects with a `Failure` that says why, and leaves nothing running. */
  async start(placement: Placement | undefined, events: LinkEvents, until: Cancellation): Promise<Link> {
    const { server } = this;
    if (server.launch.kind === "builtin") return openBuiltin(server, server.launch, this.surroundings.log);
    const fixed = server.launch.kind === "sse" ? "legacy" : server.protocol === "auto" ? undefined : server.protocol;
    const deadline = Date.now() + delayOf(server.startTimeoutSeconds);
    const attempt = (first: Era): Promise<Link> =>
      this.attempt(placement, events, until, first, fixed === undefined, deadline);
    if (fixed) return attempt(fixed);
    const first = this.era;
    try {
      return await attempt(first);
    } catch (error) {
      if (error instanceof Unreached) throw error;
      // Some servers exit or hang on an opening that they do not know, so a new instance gets the other one first.
      this.era = first === "modern" ? "legacy" : "modern";
      if (Date.now() >= deadline || until.reason) throw error;
      return attempt(this.era).catch((second: unknown) => {
        this.era = first;
        throw second;
      });
    }
  }

  private async attempt(
    placement: Placement | undefined,
    events: LinkEvents,
    until: Cancellation,
    first: Era,
    orTheOther: boolean,
    deadline: number,
  ): Promise<Link> {
    const { server, surroundings } = this;
    const withoutDirectory = server.scope === "session" ? "relayed" : undefined;
    const roots =
      placement?.workingDir === undefined ? withoutDirectory : resultOf(rootsOf(server, placement.workingDir));
    let greeted = false;
    const closed = (reason: string): void => {
      if (greeted) events.closed(reason);
    };
    const link = new RpcLink({
      server,
      log: surroundings.log,
      messageBytes: surroundings.messageBytes,
      roots,
      events: { ...events, closed },
    });
    const slow = `did not answer within ${server.startTimeoutSeconds} s (startTimeoutSeconds)`;
    const timer = setTimeout(() => link.peer.closed(slow), Math.max(0, deadline - Date.now()));
    const stopListening = until.onCancel(() => link.peer.closed("was stopped"));
    try {
      await link.open(this.channelFor(placement), {
        first,
        orTheOther,
        offersRoots: roots !== undefined,
        isRemote: server.launch.kind !== "stdio",
      });
      if (link.peer.closedBecause !== undefined) throw new Rejected(link.peer.closedBecause);
      greeted = true;
      this.era = link.hello.era;
      return link;
    } catch (error) {
      const reason = link.peer.closedBecause ?? (error instanceof Failure ? undefined : messageOf(error));
      await link.close();
      if (reason === undefined) throw error;
      throw new Failure(
        "server_unavailable",
        `Server '${server.name}' did not start: it ${reason}.${link.peer.channel?.diagnosis?.() ?? ""}`,
      );
    } finally {
      clearTimeout(timer);
      stopListening();
    }
  }

  private channelFor(placement: Placement | undefined): OpenChannel {
    const { server, surroundings } = this;
    const { launch } = server;
    return async (events) => {
      if (launch.kind === "builtin") throw new TypeError("A bundled server has no channel.");
      if (launch.kind !== "stdio")
        return (await import("./remote/index.js")).openRemote({ server, launch, placement, surroundings, events });
      const command = this.commandOf(launch, placement);
      for (const secret of secretsInEnvironment(command.env)) surroundings.redactor.add(secret);
      return new StdioChannel(server.name, command, await this.run(command, placement), surroundings, events);
    };
  }

  private commandOf(launch: StdioLaunch, placement: Placement | undefined): Launch {
    return {
      command: fill(launch.command, placement),
      args: launch.args.map((argument) => fill(argument, placement)),
      cwd: launch.cwd ? fill(launch.cwd, placement) : (placement?.workingDir ?? this.surroundings.stateDir),
      env: environmentOf(this.server, launch, placement),
    };
  }

  private async run(command: Launch, placement: Placement | undefined): Promise<RunningProcess> {
    if (!this.server.sandbox) return startProcess(command);
    if (!placement)
      throw new Failure(
        "sandbox_unavailable",
        `Server '${this.server.name}' is shared, so it cannot run in a session's sandbox.`,
      );
    const { owner, confinement } = placement.sandbox();
    const { startConfined } = await import("../sandbox/index.js");
    if (this.server.scope === "session") return startConfined(owner, confinement, command);
    // It serves every session in its directory, so it shares neither a sandbox nor a temporary directory with one.
    const own = randomBytes(16).toString("hex");
    const tempDir = tempDirFor(own);
    const child = await startConfined(own, { ...confinement, tempDir }, command);
    return { ...child, end: (graceMs) => child.end(graceMs).finally(() => removeTempDir(tempDir)) };
  }
}
