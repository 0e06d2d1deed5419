// The official SDK's clients as agents, and the published servers as entries.
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import * as current from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { onTestFinished } from "vitest";
import { BIN, OWNER_TOKEN } from "./gateway.js";

export type Generation = "1.x" | "2.x" | "2.x modern" | "2.x auto";
/** The URL of a gateway, or how to start one. With `isDirect`, the arguments are Node's and start a server. */
export type Target = string | { args: string[]; cwd: string; env: Record<string, string>; isDirect?: boolean };

const INFO = { name: "sdk-test", version: "1" };
const requestInit = { headers: { authorization: `Bearer ${OWNER_TOKEN}` } };

export function published(name: string, ...args: string[]) {
  const script = createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);
  return { command: process.execPath, args: [script, ...args] };
}

export const textOf = ({ content }) => content.map(({ text }) => text).join("");

/** What a client answers to each of a server's requests, with the 1.x SDK's name for that request. */
const ANSWERS = {
  sampling: [
    "sampling/createMessage",
    CreateMessageRequestSchema,
    { role: "assistant", model: "none", content: { type: "text", text: "sampled" } },
  ],
  elicitation: ["elicitation/create", ElicitRequestSchema, { action: "accept", content: { name: "elicited" } }],
} as const;

const NEGOTIATION = { "2.x": "legacy", "2.x modern": { pin: "2026-07-28" }, "2.x auto": "auto" };

/** A connected client, which answers sampling with "sampled". `declared` has its capabilities, apart from roots. */
export async function sdkClient(
  generation: Generation,
  target: Target,
  root?: string,
  declared: object = { sampling: {} },
) {
  const isOld = generation === "1.x";
  const capabilities = { ...declared, ...(root && { roots: {} }) };
  const client = isOld
    ? new Client(INFO, { capabilities })
    : new current.Client(INFO, { capabilities, versionNegotiation: { mode: NEGOTIATION[generation] } });
  for (const [capability, [method, schema, answer]] of Object.entries(ANSWERS))
    if (capability in declared) client.setRequestHandler(isOld ? schema : method, () => answer);
  if (root)
    client.setRequestHandler(isOld ? ListRootsRequestSchema : "roots/list", () => ({
      roots: [{ uri: pathToFileURL(root).href, name: path.basename(root) }],
    }));
  const [Http, Stdio] = isOld
    ? [StreamableHTTPClientTransport, StdioClientTransport]
    : [current.StreamableHTTPClientTransport, CurrentStdio];
  onTestFinished(() => client.close());
  if (typeof target === "string") await client.connect(new Http(new URL(target), { requestInit }));
  else {
    const args = target.isDirect ? target.args : [BIN, ...target.args];
    await client.connect(new Stdio({ ...target, command: process.execPath, args, stderr: "ignore" }));
  }
  return client;
}

/** The SDK loses progress that it reads from a pipe together with the result, so this gives each message a turn of its own. */
export function keepProgress({ transport }) {
  if (!(transport instanceof StdioClientTransport || transport instanceof CurrentStdio)) return;
  const deliver = transport.onmessage;
  transport.onmessage = (message) => void setImmediate(() => deliver(message));
}
