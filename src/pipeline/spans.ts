// What a request's spans say, after OpenTelemetry's conventions for MCP. Error messages and resource URIs are left
// out, since they can hold arguments.
import type { Downstream } from "../outbound/downstream.js";
import { isRemote } from "../outbound/scope.js";
import type { Member } from "../protocol/json.js";
import { memberNamed, stringAt } from "../protocol/members.js";
import { type Outcome, rpcErrorOf } from "../protocol/message.js";
import type { AuditEntry } from "../telemetry/audit-entry.js";
import type { Attributes, Span } from "../telemetry/span.js";
import type { AgentRequest, Ending } from "./request.js";
import type { Services } from "./services.js";

type SpanServices = Pick<Services, "redactor">;

const MAX_TEXT = 200;
const PIPE = { "network.transport": "pipe" };
const HTTP = { "network.transport": "tcp", "network.protocol.name": "http" };

interface Summary {
  readonly method: string;
  /** The tool or prompt. */
  readonly target: string | undefined;
  /** A name that an agent made up stays out of a span's name, which must have few values. */
  readonly isKnown: boolean;
  readonly outcome: Outcome | undefined;
  readonly server: Downstream | undefined;
}

/** Runs `send` in a client span, and gives it the members of `_meta` that make that span the server's parent. */
export async function inClientSpan(
  services: SpanServices,
  method: string,
  parent: Span,
  { server, params, definition }: { server: Downstream; params: readonly Member[]; definition?: string | undefined },
  send: (traceContext: readonly Member[]) => Promise<Outcome>,
): Promise<Outcome> {
  const span = parent.client();
  let outcome: Outcome | undefined;
  try {
    return (outcome = await send(span.context()));
  } finally {
    const isKnown = method === "prompts/get" ? outcome?.kind === "result" : definition !== undefined;
    end(services, span, { method, target: stringAt(params, "name"), isKnown, outcome, server }, peerOf(server));
  }
}

/** `entry` is a tool call's line of the audit. */
export function endRequestSpan(
  services: SpanServices,
  { method, params, id, version, agent }: AgentRequest,
  span: Span,
  { route, session, context }: Ending,
  outcome: Outcome,
  entry: AuditEntry | undefined,
): void {
  const prompt = method === "prompts/get" ? stringAt(params.members, "name") : undefined;
  const isKnown = entry ? route?.entry !== undefined : prompt !== undefined && outcome.kind === "result";
  const { launch, ephemeral } = agent.origin;
  const summary = { method, target: entry?.tool ?? prompt, isKnown, outcome, server: route?.server };
  end(services, span, summary, {
    ...(id !== undefined && (launch || ephemeral ? PIPE : HTTP)),
    "jsonrpc.request.id": id && clean(services, id.startsWith('"') ? String(JSON.parse(id)) : id),
    "mcp.protocol.version": version,
    "workgate.session": session?.id,
    "workgate.working_dir": context?.workingDir,
    "workgate.decision": entry?.decision,
    "workgate.code": entry?.code ?? undefined,
  });
}

function end(services: SpanServices, span: Span, summary: Summary, own: Attributes): void {
  const { method, target, isKnown, outcome, server } = summary;
  const isTool = method === "tools/call";
  const name = target && clean(services, target);
  const rpcCode = outcome?.kind === "error" ? String(rpcErrorOf(outcome).code) : undefined;
  const failed = !outcome || memberNamed(outcome.members, "isError")?.text === "true";
  span.end(isKnown ? `${method} ${name}` : method, {
    "mcp.method.name": method,
    "gen_ai.operation.name": isTool ? "execute_tool" : undefined,
    "gen_ai.tool.name": isTool ? name : undefined,
    "gen_ai.prompt.name": method === "prompts/get" ? name : undefined,
    "rpc.response.status_code": rpcCode,
    "error.type": rpcCode ?? (failed ? (isTool ? "tool_error" : "_OTHER") : undefined),
    "workgate.server": server?.config.name || undefined,
    ...own,
  });
}

function clean({ redactor }: SpanServices, text: string): string {
  return redactor.redact(text).slice(0, MAX_TEXT);
}

function peerOf({ config: { launch }, pool }: Downstream): Attributes {
  const running = [...pool.instances.values()].find(({ link }) => link);
  const version = { "mcp.protocol.version": running?.link?.hello.version };
  if (!isRemote(launch)) return launch.kind === "stdio" ? { ...version, ...PIPE } : {};
  const url = URL.canParse(launch.url) ? new URL(launch.url) : undefined;
  return {
    ...version,
    ...HTTP,
    "server.address": url?.hostname.replace(/^\[|\]$/g, ""),
    "server.port": url && Number(url.port || (url.protocol === "https:" ? 443 : 80)),
  };
}
