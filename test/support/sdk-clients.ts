// The official SDK's clients as agents, and the published servers as entries.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import * as current from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { onTestFinished } from "vitest";
import { BIN, OWNER_TOKEN } from "./gateway.js";

export type Generation = "1.x" | "2.x" | "2.x modern";
/** The URL of a gateway, or how to start one. */
export type Target = string | { args: string[]; cwd: string; env: Record<string, string> };

const INFO = { name: "sdk-test", version: "1" };
const requestInit = { headers: { authorization: `Bearer ${OWNER_TOKEN}` } };

export function published(name: string, ...args: string[]) {
  const script = createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);
  return { command: process.execPath, args: [script, ...args] };
}

export const textOf = ({ content }) => content.map(({ text }) => text).join("");

/** A connected client, which answers sampling with "sampled". */
export async function sdkClient(generation: Generation, target: Target, root?: string) {
  const isOld = generation === "1.x";
  const capabilities = { sampling: {}, ...(root && { roots: {} }) };
  const mode = generation === "2.x modern" ? { pin: "2026-07-28" } : "legacy";
  const client = isOld
    ? new Client(INFO, { capabilities })
    : new current.Client(INFO, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler(isOld ? CreateMessageRequestSchema : "sampling/createMessage", () => ({
    role: "assistant",
    model: "none",
    content: { type: "text", text: "sampled" },
  }));
  if (root)
    client.setRequestHandler(isOld ? ListRootsRequestSchema : "roots/list", () => ({
      roots: [{ uri: pathToFileURL(root).href }],
    }));
  const [Http, Stdio] = isOld
    ? [StreamableHTTPClientTransport, StdioClientTransport]
    : [current.StreamableHTTPClientTransport, CurrentStdio];
  onTestFinished(() => client.close());
  await client.connect(
    typeof target === "string"
      ? new Http(new URL(target), { requestInit })
      : new Stdio({ ...target, command: process.execPath, args: [BIN, ...target.args], stderr: "ignore" }),
  );
  return client;
}
