import type { RemoteLaunch, ServerConfig } from "../../config/config.js";
import type { ChannelEvents } from "../channel.js";
import type { Placement } from "../placement.js";
import type { Surroundings } from "../surroundings.js";

export interface RemoteOptions {
  readonly server: ServerConfig;
  readonly launch: RemoteLaunch;
  /** Absent for a shared instance. */
  readonly placement: Placement | undefined;
  readonly surroundings: Surroundings;
  readonly events: ChannelEvents;
}
