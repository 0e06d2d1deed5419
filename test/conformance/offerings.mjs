// The tools, prompts and resources that the suite's scenarios describe, written once for both eras.
// A handler gets `{ args, capabilities, ask, notify, progress, changed }`. `ask` takes and gives objects by key.
import { setTimeout as sleep } from "node:timers/promises";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";

const text = (value) => ({ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) });
const image = { type: "image", mimeType: "image/png", data: PNG };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const string = { type: "string" };
const form = (message, properties) => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sample = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const roots = { method: "roots/list", params: {} };
const askName = form("Who are you?", { name: string });
const confirm = form("Go on?", { ok: { type: "boolean" } });
const choices = ["value1", "value2", "value3"].map((value) => ({ const: value, title: `The ${value}` }));
const options = ["option1", "option2", "option3"];

const giving = (...content) => ({ run: () => ({ content }) });
const asking = (questions, properties) => ({
  properties,
  run: async (call) => ({ content: [text(await call.ask(questions(call)))] }),
});
const inThreeSteps = (step) => ({
  async run(call) {
    for (const percent of [0, 50, 100]) {
      step(call, percent);
      await sleep(20);
    }
    return { content: [text("Done.")] };
  },
});
const logging = inThreeSteps(({ notify }, percent) =>
  notify("notifications/message", { level: "info", data: `${percent}% done` }),
);
const changing = (kind) => ({
  run({ changed }) {
    changed(kind);
    return { content: [text("Changed.")] };
  },
});

export const TOOLS = {
  test_simple_text: giving(text("Plain text.")),
  test_image_content: giving(image),
  test_audio_content: giving({ type: "audio", mimeType: "audio/wav", data: WAV }),
  test_embedded_resource: giving(embedded("test://embedded-resource")),
  test_multiple_content_types: giving(text("Three kinds:"), image, embedded("test://mixed-content-resource")),
  test_error_handling: { run: () => ({ isError: true, content: [text("This tool always fails.")] }) },
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: inThreeSteps(({ progress }, percent) => progress(percent, 100)),
  test_sampling: asking(({ args }) => ({ answer: sample(args.prompt) }), { prompt: string }),
  test_elicitation: asking(({ args }) => ({ answer: form(args.message, { username: string, email: string }) }), {
    message: string,
  }),
  test_elicitation_sep1034_defaults: asking(() => ({
    answer: form("Each field has a default.", {
      name: { ...string, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  })),
  test_elicitation_sep1330_enums: asking(() => ({
    answer: form("Each field is a choice.", {
      untitledSingle: { ...string, enum: options },
      titledSingle: { ...string, oneOf: choices },
      legacyEnum: { ...string, enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { ...string, enum: options } },
      titledMulti: { type: "array", items: { anyOf: choices } },
    }),
  })),
  test_missing_capability: asking(() => ({ answer: sample("Say anything.") })),
  test_streaming_elicitation: asking(() => ({ confirm })),
  test_input_required_result_elicitation: asking(() => ({ user_name: askName })),
  test_input_required_result_sampling: asking(() => ({ capital_question: sample("Name the capital of France.") })),
  test_input_required_result_list_roots: asking(() => ({ client_roots: roots })),
  test_input_required_result_tampered_state: asking(() => ({ confirm })),
  test_input_required_result_multiple_inputs: asking(() => ({
    user_name: askName,
    greeting: sample("Greet me."),
    client_roots: roots,
  })),
  test_input_required_result_capabilities: asking(({ capabilities }) => ({
    ...(capabilities.sampling && { greeting: sample("Greet me.") }),
    ...(capabilities.elicitation && { confirm }),
  })),
  test_input_required_result_request_state: {
    run: async ({ ask }) => ({ content: [text("state-ok"), text(await ask({ confirm }))] }),
  },
  test_input_required_result_multi_round: {
    async run({ ask }) {
      const first = await ask({ step1: askName });
      return { content: [text(first), text(await ask({ step2: form("Which colour?", { color: string }) }))] };
    },
  },
  test_trigger_tool_change: changing("tools"),
  test_trigger_prompt_change: changing("prompts"),
  test_header_parameter: {
    ...giving(text("Routed.")),
    properties: { region: { ...string, "x-mcp-header": "Region" } },
  },
};

const saying = (...contents) => ({ messages: contents.map((content) => ({ role: "user", content })) });

export const PROMPTS = {
  test_simple_prompt: { run: () => saying(text("A prompt.")) },
  test_prompt_with_arguments: { names: ["arg1", "arg2"], run: ({ args }) => saying(text(args)) },
  test_prompt_with_embedded_resource: {
    names: ["resourceUri"],
    run: ({ args }) => saying(embedded(args.resourceUri), text("Read that.")),
  },
  test_prompt_with_image: { run: () => saying(image, text("Look at that.")) },
  test_input_required_result_prompt: {
    run: async ({ ask }) => saying(text(await ask({ user_context: form("About what?", { context: string }) }))),
  },
};

export const RESOURCES = {
  "test://static-text": { mimeType: "text/plain", text: "A text resource." },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "A watched resource." },
};

export const TEMPLATE = "test://template/{id}/data";

export function contentOf(uri) {
  const id = /^test:\/\/template\/([^/]+)\/data$/.exec(uri)?.[1];
  return id === undefined ? RESOURCES[uri] : { mimeType: "application/json", text: JSON.stringify({ id }) };
}
