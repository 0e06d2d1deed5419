import { RemoteClient } from "../daemon/remote-client.js";
import { UsageError } from "../errors.js";
import { givenToken } from "../inbound/http/owner-token.js";
import { launchOrigin } from "./launch-origin.js";
import type { Invocation } from "./usage.js";

/** Only WORKGATE_TOKEN is sent, and never this machine's token file: an agent whose token was left out must not become the owner. */
export async function connectToUrl(address: string, given: Invocation): Promise<void> {
  if (given.has("config"))
    throw new UsageError("--config cannot go with --url: that gateway has its own configuration.");
  if (!/^https?:\/\//.test(address) || !URL.canParse(address))
    throw new UsageError(`--url is '${address}'. Give one such as http://127.0.0.1:7733/mcp.`);
  const url = new URL(address);
  if (url.pathname === "/") url.pathname = "/mcp";
  const { dir, session, profile } = launchOrigin(given);
  for (const [name, value] of Object.entries({ dir, session, profile }))
    if (value !== undefined) url.searchParams.set(name, value);
  const stopped = new Promise((resolve) => process.on("SIGINT", resolve).on("SIGTERM", resolve));
  await new RemoteClient(url, givenToken(), process.stdout).run(process.stdin, stopped);
}
