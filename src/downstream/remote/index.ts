import type { RemoteLaunch, ServerConfig } from "../../config/config.js";
import { Failure } from "../../errors.js";
import type { Channel, ChannelEvents } from "../channel.js";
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

export function openRemote({ server }: RemoteOptions): Promise<Channel> {
  return Promise.reject(
    new Failure("server_unavailable", `Server '${server.name}' has a url, which is not supported yet.`),
  );
}
