import type { ContentBlock } from "@modelcontextprotocol/client";
import { z } from "zod";
import { errnoOf, Failure, messageOf } from "../errors.js";

/** What a tool returns on success. A model is shown only `text`, and a program reads only `data`, so each stands alone. */
export interface Answer {
  readonly text: string;
  readonly data: Readonly<Record<string, unknown>>;
  /** Blocks that follow the text, such as an image. */
  readonly blocks?: readonly ContentBlock[];
}

export interface ToolResult {
  content: ContentBlock[];
  structuredContent?: Record<string, unknown>;
  isError?: boolean;
  _meta?: Record<string, unknown>;
}

/** A failure whose text says more than its `error`, such as a failed command with its output. */
export class DetailedFailure extends Failure {
  constructor(
    code: Failure["code"],
    message: string,
    details: Failure["details"],
    readonly text: string,
  ) {
    super(code, message, details);
  }
}

export type InputOf<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

export interface ToolSpecification<Shape extends z.ZodRawShape, Context> {
  readonly name: string;
  readonly description: string;
  /** `reads` changes nothing, `adds` changes without losing anything, `destroys` may lose something. */
  readonly effect: "reads" | "adds" | "destroys";
  /** The tool calls `approve` for `pendingRule` before it acts, since it alone knows where a command will run. */
  readonly asksItself?: boolean;
  readonly input: Shape;
  readonly run: (input: InputOf<Shape>, context: Context) => Answer | Promise<Answer>;
}

export interface Tool<Context> {
  readonly name: string;
  readonly asksItself: boolean;
  /** The entry for `tools/list`. */
  describe(): Record<string, unknown>;
  /** Validates the arguments and runs the tool. Whatever goes wrong becomes a result. */
  call(input: unknown, context: Context): Promise<ToolResult>;
}

const ANNOTATIONS = {
  reads: { readOnlyHint: true },
  adds: { readOnlyHint: false, destructiveHint: false },
  destroys: { readOnlyHint: false, destructiveHint: true },
};

export function defineTool<Shape extends z.ZodRawShape, Context>(
  specification: ToolSpecification<Shape, Context>,
): Tool<Context> {
  const { name, description, effect, asksItself = false, input, run } = specification;
  // Strict, because a misspelt `versionToken` or `workingDir` must not be silently dropped.
  const schema = z.strictObject(input);
  return {
    name,
    asksItself,
    describe: () => ({ name, description, inputSchema: jsonSchemaOf(schema), annotations: ANNOTATIONS[effect] }),
    async call(given, context) {
      try {
        const parsed = schema.safeParse(withoutNulls(given));
        if (!parsed.success) throw invalidArguments(parsed.error, Object.keys(input));
        const { text, data, blocks = [] } = await run(parsed.data, context);
        return { content: [{ type: "text", text }, ...blocks], structuredContent: { success: true, ...data } };
      } catch (error) {
        return failureResult(asFailure(error), true);
      }
    },
  };
}

/** `structured` is false for other servers' tools, whose clients would hold it against an output schema. */
export function failureResult(failure: Failure, structured: boolean): ToolResult {
  const { code, message, details } = failure;
  const advice = FINAL.has(code) && !/retry/i.test(message) ? `${message.endsWith(".") ? "" : "."} ${NO_RETRY}` : "";
  return {
    content: [{ type: "text", text: failure instanceof DetailedFailure ? failure.text : message + advice }],
    ...(structured && { structuredContent: { success: false, error: message, code, ...details } }),
    isError: true,
    _meta: { "workgate/error": { code } },
  };
}

const NO_RETRY = "This is policy: retrying will not help.";
const FINAL: ReadonlySet<string> = new Set<Failure["code"]>([
  "directory_not_allowed",
  "path_not_allowed",
  "path_excluded",
  "command_not_allowed",
  "host_not_allowed",
  "sandbox_unavailable",
]);

export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  return new Failure(errnoOf(error) === "ENOENT" ? "not_found" : "io_error", messageOf(error));
}

/** Models in strict mode send `null` for each optional argument that they do not use. */
export function withoutNulls(input: unknown): unknown {
  if (typeof input !== "object" || Array.isArray(input)) return input ?? {};
  return Object.fromEntries(Object.entries(input ?? {}).filter(([, value]) => value !== null));
}

function invalidArguments(error: z.ZodError, names: string[]): Failure {
  const problems = error.issues
    .slice(0, 5)
    .map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  const takes = names.length > 0 ? names.join(", ") : "no arguments";
  return new Failure("invalid_arguments", `${problems.join("; ")}. This tool takes ${takes}.`);
}

/** Leaves out what tells a model nothing, since the list is sent with every one of its requests. */
function jsonSchemaOf(schema: z.ZodType): Record<string, unknown> {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, {
    io: "input",
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
    },
  });
  return rest;
}
