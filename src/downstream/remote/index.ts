import type { Channel } from "../channel.js";
import type { RemoteOptions } from "./options.js";
import { SseChannel } from "./sse-channel.js";
import { StreamableChannel } from "./streamable-channel.js";

export function openRemote(options: RemoteOptions): Channel {
  return options.launch.kind === "sse" ? new SseChannel(options) : new StreamableChannel(options);
}
