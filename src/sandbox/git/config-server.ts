import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import path from "node:path";
import PQueue from "p-queue";
import { messageOf } from "../../errors.js";
import { exists } from "../../platform/files.js";
import { ensureTempDir } from "../../platform/temp.js";

const MAX_REQUEST_BYTES = 2 << 20;
const MAX_CONNECTIONS = 16;
const REQUEST_TIMEOUT_MS = 60_000;

/** The parts of a request from the sandbox's git, which sends them with a NUL between each two. */
export interface ConfigRequest {
  readonly gitDirectory: string;
  readonly isTrial: boolean;
  readonly before: Buffer;
  readonly after: Buffer;
}

/** The socket on which one session's git asks for changes. They are handled in turn, and the answer is `ok` or a reason. */
export class ConfigServer {
  readonly #directory: string;
  readonly #handle: (request: ConfigRequest) => Promise<void>;
  readonly #requests = new PQueue({ concurrency: 1 });
  #server: Server | undefined;
  #listening: Promise<unknown> | undefined;

  /** Whoever owns `directory` removes it. */
  constructor(directory: string, handle: (request: ConfigRequest) => Promise<void>) {
    this.#directory = directory;
    this.#handle = handle;
  }

  /** The socket's path, once it listens. */
  async socket(): Promise<string> {
    const socket = path.join(this.#directory, "git.sock");
    // Some systems delete files in /tmp that have long been unused, so the socket may have to be made again.
    if (!exists(socket)) {
      this.#server?.close();
      ensureTempDir(this.#directory);
      this.#server = createServer({ allowHalfOpen: true }, (connection) => this.#serve(connection));
      this.#server.maxConnections = MAX_CONNECTIONS;
      this.#server.on("error", () => {});
      this.#listening = once(this.#server.listen(socket).unref(), "listening");
    }
    await this.#listening;
    return socket;
  }

  async close(): Promise<void> {
    this.#server?.close();
    await this.#requests.onIdle();
  }

  #serve(connection: Socket): void {
    const chunks: Buffer[] = [];
    connection.on("error", () => {}).setTimeout(REQUEST_TIMEOUT_MS, () => connection.destroy());
    connection.on("data", (chunk: Buffer) => {
      if (connection.bytesRead > MAX_REQUEST_BYTES) connection.destroy();
      else chunks.push(chunk);
    });
    const answer = async (): Promise<void> => {
      const parts = Buffer.concat(chunks).toString("latin1").split("\0", 4);
      const [gitDirectory, mode, before, after] = parts.map((part) => Buffer.from(part, "latin1"));
      if (!gitDirectory || !mode || !before || !after || connection.destroyed)
        throw new Error("the request was cut short");
      const request = { gitDirectory: gitDirectory.toString(), isTrial: mode.toString() === "trial", before, after };
      await this.#handle(request);
    };
    connection.once("end", () => {
      this.#requests.add(answer).then(
        () => connection.end("ok"),
        (error: unknown) => connection.end(messageOf(error)),
      );
    });
  }
}
