// Where a session's programs reach its proxy.
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { NetworkNamespace } from "./helper.js";

export type Loopback = NetworkNamespace | MachinePort;

/** A port on the machine's loopback, for a session that cannot have its own. It is held for as long as a sandbox may reach it. */
export class MachinePort {
  /** While there is none, connections are closed as they come. */
  serve: ((client: Socket) => void) | undefined;
  readonly #server = createServer((client) => (this.serve ? this.serve(client) : client.destroy()));

  static async open(): Promise<MachinePort> {
    const opened = new MachinePort();
    await once(opened.#server.on("error", () => {}).listen(0, "127.0.0.1"), "listening");
    return opened;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close();
  }
}
