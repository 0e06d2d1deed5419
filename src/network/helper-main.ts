// Runs in a session's network namespace. It opens sockets there and hands them to the gateway, which then serves them.
// It relays no data, and ends when the gateway closes its channel.
import { connect, createServer, type Server, type Socket } from "node:net";

export interface HelperRequest {
  readonly id: number;
  readonly action: "listen" | "connect";
  readonly host: string;
  readonly port: number;
}

/** Unless there is an error, the socket comes with it. */
export interface HelperReply {
  readonly id: number;
  readonly errorCode?: string;
}

function reply(message: HelperReply, handle?: Server | Socket, sent: () => void = () => {}): void {
  process.send?.(message, handle, {}, sent);
}

process.on("message", ({ id, action, host, port }: HelperRequest) => {
  const fail = ({ code = "EIO" }: NodeJS.ErrnoException): void => reply({ id, errorCode: code });
  if (action === "listen") {
    const server = createServer().on("error", fail);
    server.listen({ host, port }, () => reply({ id }, server, () => server.close()));
  } else {
    // It is paused, or what a server says first would be read here and lost.
    const socket = connect({ host, port }).pause().on("error", fail);
    socket.once("connect", () => reply({ id }, socket));
  }
});
process.on("disconnect", () => process.exit());
