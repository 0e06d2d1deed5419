import { type ErrorCode, messageOf } from "../errors.js";
import { type Head, headOf } from "./head.js";
import { type Member, type Scan, scan } from "./json.js";
import { memberNamed, membersOf, NO_MEMBERS, objectText, stringAt, valueAt } from "./members.js";

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
export const HEADER_MISMATCH = -32020;
export const MISSING_CAPABILITY = -32021;
export const UNSUPPORTED_VERSION = -32022;

/** A fault that goes on the wire as a JSON-RPC error. */
export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** The `result` or `error` of a response. */
export interface Outcome {
  readonly kind: "result" | "error";
  readonly text: string;
  readonly members: readonly Member[];
}

/** Ids are kept as their source text, so any number survives. */
export interface Request {
  readonly kind: "request";
  readonly id: string;
  readonly method: string;
  readonly params: readonly Member[];
}

export interface Notification {
  readonly kind: "notification";
  readonly method: string;
  readonly params: readonly Member[];
}

export interface Response {
  readonly kind: "response";
  readonly id: string;
  readonly outcome: Outcome;
}

/** Something that cannot be acted on, with as much as could be made out, so that the right call is told. */
export interface Unreadable extends Head {
  readonly kind: "unreadable";
  readonly error: RpcError;
  readonly tooLarge?: true;
}

export type Message = Request | Notification | Response | Unreadable;

export interface Batch {
  readonly kind: "batch";
  readonly messages: readonly Message[];
}

const MAX_BATCH_MESSAGES = 1024;
/** A key in memory costs about twenty times its shortest text. Keys inside `arguments` and `content` are not counted. */
const MAX_ENVELOPE_KEYS = 100_000;
const ENVELOPE = ["jsonrpc", "id", "method", "params"];

/** Never throws. The limit on `nesting` applies only to requests and notifications. */
export function readMessage(text: string, nesting = Number.POSITIVE_INFINITY): Message | Batch {
  let scanned: Scan;
  try {
    scanned = scan(text, MAX_ENVELOPE_KEYS);
  } catch (error) {
    return unreadable(text, PARSE_ERROR, `The message is ${messageOf(error)}.`);
  }
  const { elements } = scanned;
  if (!elements?.length) return classify(text, scanned, nesting);
  if (elements.length > MAX_BATCH_MESSAGES)
    return unreadable(text, INVALID_REQUEST, `A batch can hold ${MAX_BATCH_MESSAGES} messages. Send fewer at a time.`);
  const share = Math.floor(MAX_ENVELOPE_KEYS / elements.length);
  return { kind: "batch", messages: elements.map((element) => classify(element, scan(element, share), nesting)) };
}

export function messagesOf(message: Message | Batch): readonly Message[] {
  return message.kind === "batch" ? message.messages : [message];
}

export function tooLarge(head: Head, limit: number): Unreadable {
  const error = new RpcError(
    INVALID_REQUEST,
    `The message is larger than limits.messageBytes (${limit}). Send less at a time.`,
  );
  return { kind: "unreadable", ...head, error, tooLarge: true };
}

function classify(text: string, { members, depth, isTruncated }: Scan, nesting: number): Message {
  if (isTruncated)
    return unreadable(text, INVALID_REQUEST, "The message has too many keys outside its arguments or content.");
  if (!members || memberNamed(members, "jsonrpc")?.text !== '"2.0"') {
    return unreadable(text, INVALID_REQUEST, 'A message must be an object with "jsonrpc": "2.0".');
  }
  const id = memberNamed(members, "id")?.text;
  if (!memberNamed(members, "method")) {
    const error = memberNamed(members, "error");
    const body = error?.members ? error : memberNamed(members, "result");
    if (!body?.members)
      return unreadable(text, INVALID_REQUEST, "A message needs a method, or an object as its result or error.");
    const kind = body === error ? "error" : "result";
    return { kind: "response", id: id ?? "null", outcome: { kind, text: body.text, members: body.members } };
  }
  const method = stringAt(members, "method");
  const params = memberNamed(members, "params");
  if (method === undefined) return unreadable(text, INVALID_REQUEST, "The method must be a string.");
  if (id !== undefined && !/^["\d-]/.test(id))
    return unreadable(text, INVALID_REQUEST, "The id must be a string or a number.");
  if (params && !params.members && params.text !== "null")
    return unreadable(text, INVALID_PARAMS, "params must be an object.");
  if (depth > nesting)
    return unreadable(text, INVALID_REQUEST, `The request is nested deeper than limits.nesting (${nesting}).`);
  if (repeatsEnvelopeKey(members))
    return unreadable(text, INVALID_REQUEST, "The message repeats a key. Send each once.");
  const given = params?.members ?? NO_MEMBERS;
  return id === undefined
    ? { kind: "notification", method, params: given }
    : { kind: "request", id, method, params: given };
}

function repeatsEnvelopeKey(members: readonly Member[]): boolean {
  let seen = 0;
  for (const { key } of members) {
    const index = ENVELOPE.indexOf(key.toLowerCase());
    if (index < 0) continue;
    if (seen & (1 << index)) return true;
    seen |= 1 << index;
  }
  return false;
}

function unreadable(text: string, code: number, message: string): Unreadable {
  return { kind: "unreadable", ...headOf(text), error: new RpcError(code, message) };
}

export function requestText(id: string, method: string, params: string): string {
  return `{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(method)},"params":${params}}`;
}

export function notificationText(method: string, params?: string): string {
  return `{"jsonrpc":"2.0","method":${JSON.stringify(method)}${params === undefined ? "" : `,"params":${params}`}}`;
}

/** An error that answers no request in particular has no id. */
export function responseText(id: string | undefined, { kind, text }: Pick<Outcome, "kind" | "text">): string {
  return `{"jsonrpc":"2.0",${id === undefined ? "" : `"id":${id},`}"${kind}":${text}}`;
}

export function resultOf(value: object): Outcome {
  const text = JSON.stringify(value);
  return { kind: "result", text, members: membersOf(text) };
}

export function outcomeFrom(kind: Outcome["kind"], members: readonly Member[]): Outcome {
  return { kind, text: objectText(members), members };
}

export function errorOf({ code, message, data }: Pick<RpcError, "code" | "message"> & { data?: unknown }): Outcome {
  return { ...resultOf({ code, message, data }), kind: "error" };
}

/** The JSON-RPC error for a failure of the gateway's own. */
export function failureErrorOf(code: ErrorCode, message: string): Outcome {
  return errorOf({ code: INTERNAL_ERROR, message, data: { "workgate/error": { code } } });
}

export function errorCodeOf(outcome: Outcome): number | undefined {
  return outcome.kind === "error" ? Number(memberNamed(outcome.members, "code")?.text) : undefined;
}

export function rpcErrorOf(outcome: Outcome): RpcError {
  const message = stringAt(outcome.members, "message") ?? "The error has no message.";
  return new RpcError(errorCodeOf(outcome) ?? INTERNAL_ERROR, message, valueAt(outcome.members, "data"));
}

/** In valid JSON a line break can only be white space, so this changes no value. */
export function onOneLine(text: string): string {
  return text.includes("\n") || text.includes("\r") ? text.replace(/[\r\n]/g, " ") : text;
}
