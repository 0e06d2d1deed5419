// What a request's spans say, after OpenTelemetry's conventions for MCP. Error messages and resource URIs are left
// out, since they can hold arguments.
import type { Downstream } from "../downstream/downstream.js";
import type { Member } from "../protocol/json.js";
import { stringAt } from "../protocol/members.js";
import { type Outcome, rpcErrorOf } from "../protocol/message.js";
import type { AuditEntry } from "../telemetry/audit.js";
import type { Attributes, Span } from "../telemetry/span.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";

const LONGEST_TEXT = 200;
const PIPE = { "network.transport": "pipe" };
const HTTP = { "network.transport": "tcp", "network.protocol.name": "http" };

/** Starts the client span, and makes it the parent that the server is told of. */
export function traceSending(call: Call, parent: Span, server: Downstream, params: readonly Member[]): void {
  call.sent = { span: parent.client(), server, name: stringAt(params, "name") };
  call.extraMeta = call.sent.span.context();
}

/** `entry` is a tool call's line of the audit. */
export function endSpans({ redactor }: Gateway, call: Call, outcome: Outcome, entry: AuditEntry | undefined): void {
  const { method, route, sent, id } = call;
  const clean = (text: string): string => redactor.redact(text).slice(0, LONGEST_TEXT);
  const rpcCode = outcome.kind === "error" ? String(rpcErrorOf(outcome).code) : undefined;
  const failed = entry?.code && entry.code !== "input_required";
  const prompt = method === "prompts/get" ? stringAt(call.params.members, "name") : undefined;
  const common = {
    "mcp.method.name": method,
    "gen_ai.operation.name": entry && "execute_tool",
    "rpc.response.status_code": rpcCode,
    "error.type": rpcCode ?? (failed ? "tool_error" : undefined),
    "workgate.server": (sent?.server ?? route?.server)?.config.name,
  };
  // A name that an agent made up stays out of a span's name, which must have few values.
  const isKnown = entry ? (route?.entry ?? route?.own) : prompt !== undefined && rpcCode === undefined;
  const end = (span: Span | undefined, target: string | undefined, own: Attributes): void => {
    const name = target && clean(target);
    const named = entry ? { "gen_ai.tool.name": name } : prompt && { "gen_ai.prompt.name": name };
    span?.end(isKnown ? `${method} ${name}` : method, { ...common, ...named, ...own });
  };

  if (sent) end(sent.span, sent.name, peerOf(sent.server));
  const { launch, forgetful } = call.agent.origin;
  end(call.span, entry?.tool ?? prompt, {
    ...(id !== undefined && (launch || forgetful ? PIPE : HTTP)),
    "jsonrpc.request.id": id && clean(id.startsWith('"') ? (JSON.parse(id) as string) : id),
    "mcp.protocol.version": call.version,
    "workgate.session": (call.seat?.session ?? call.session)?.id,
    "workgate.working_dir": call.seat?.place.workingDir,
    "workgate.decision": entry?.decision,
    "workgate.code": entry?.code ?? undefined,
  });
}

function peerOf({ config: { launch }, pool }: Downstream): Attributes {
  if (launch.kind === "builtin") return {};
  const running = [...pool.instances.values()].find(({ link }) => link);
  const version = { "mcp.protocol.version": running?.link?.hello.version };
  if (launch.kind === "stdio") return { ...version, ...PIPE };
  const url = URL.canParse(launch.url) ? new URL(launch.url) : undefined;
  return {
    ...version,
    ...HTTP,
    "server.address": url?.hostname.replace(/^\[|\]$/g, ""),
    "server.port": url && Number(url.port || (url.protocol === "https:" ? 443 : 80)),
  };
}
