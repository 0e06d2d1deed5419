// The four model APIs that the agents speak. `read` gives a request's tools, the user's texts and the results by call id.
// `events` gives the stream for a reply, which has either `text` or `calls`.

const list = (content) => (typeof content === "string" ? [{ text: content }] : (content ?? []));
const textOf = (content) =>
  list(content)
    .flatMap(({ text }) => text ?? [])
    .join("\n");
const base64Of = (dataUrl) => dataUrl.slice(dataUrl.indexOf(",") + 1);

const anthropic = {
  path: /\/messages$/,
  read: ({ tools = [], messages }) => {
    const blocks = messages.filter(({ role }) => role === "user").flatMap(({ content }) => list(content));
    return {
      tools: tools.map(({ name }) => ({ name })),
      said: textOf(blocks),
      results: blocks
        .filter(({ type }) => type === "tool_result")
        .map(({ tool_use_id: id, content }) => ({
          id,
          text: textOf(content),
          images: list(content).flatMap(({ source }) => source?.data ?? []),
        })),
    };
  },
  events: ({ id, text, calls }) => {
    const blocks = calls?.map((call) => [
      { type: "tool_use", id: call.id, name: call.name, input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
    ]) ?? [
      [
        { type: "text", text: "" },
        { type: "text_delta", text },
      ],
    ];
    const usage = { input_tokens: 1, output_tokens: 1 };
    return [
      {
        type: "message_start",
        message: { id, type: "message", role: "assistant", model: "scripted", content: [], usage },
      },
      ...blocks.flatMap(([content_block, delta], index) => [
        { type: "content_block_start", index, content_block },
        { type: "content_block_delta", index, delta },
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason: calls ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ];
  },
};

const chatCompletions = {
  path: /\/chat\/completions$/,
  read: ({ tools = [], messages }) => ({
    tools: tools.map(({ function: { name } }) => ({ name })),
    said: textOf(messages.filter(({ role }) => role === "user").flatMap(({ content }) => list(content))),
    // This API has no images in results, so agents send them in the next message.
    results: messages.flatMap(({ role, tool_call_id: id, content }, index) => {
      const next = messages[index + 1]?.role === "user" ? list(messages[index + 1].content) : [];
      const images = next.flatMap(({ image_url }) => (image_url ? base64Of(image_url.url) : []));
      return role === "tool" ? { id, text: textOf(content), images } : [];
    }),
  }),
  events: ({ id, text, calls }) => {
    const tool_calls = calls?.map((call, index) => ({
      index,
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: JSON.stringify(call.input) },
    }));
    const chunk = (choice) => ({
      id,
      object: "chat.completion.chunk",
      created: 0,
      model: "scripted",
      choices: [choice],
    });
    return [
      chunk({ index: 0, delta: { role: "assistant", content: text, tool_calls } }),
      {
        ...chunk({ index: 0, delta: {}, finish_reason: calls ? "tool_calls" : "stop" }),
        usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 },
      },
      "[DONE]",
    ];
  },
};

const responses = {
  path: /\/responses$/,
  read: ({ tools = [], input }) => ({
    tools: [...tools, ...input.flatMap((item) => item.tools ?? [])].flatMap(
      ({ name, type, tools: inner }) =>
        inner?.map((tool) => ({ name: tool.name, namespace: name })) ?? { name: name ?? type },
    ),
    said: input
      .filter(({ role, type }) => role === "user" || type === "agent_message")
      .map(({ content }) => JSON.stringify(content))
      .join("\n"),
    results: input
      .filter(({ type }) => type?.endsWith("_call_output"))
      .map(({ call_id: id, output }) => ({
        id,
        text: textOf(output),
        images: list(output).flatMap(({ image_url }) => (image_url ? base64Of(image_url) : [])),
      })),
  }),
  events: ({ id, text, calls }) => {
    const items = calls?.map(({ id: call_id, name, namespace, input }) =>
      typeof input === "string"
        ? { type: "custom_tool_call", call_id, name, namespace, input }
        : { type: "function_call", call_id, name, namespace, arguments: JSON.stringify(input) },
    ) ?? [{ type: "message", role: "assistant", id: `${id}_text`, content: [{ type: "output_text", text }] }];
    return [
      { type: "response.created", response: { id } },
      ...items.map((item) => ({ type: "response.output_item.done", item })),
      { type: "response.completed", response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
    ];
  },
};

const gemini = {
  path: /:streamGenerateContent$/,
  read: ({ tools = [], contents }) => {
    const turns = contents.filter(({ role }) => role === "user").map(({ parts }) => parts);
    return {
      tools: tools.flatMap(({ functionDeclarations = [] }) => functionDeclarations.map(({ name }) => ({ name }))),
      said: textOf(turns.flat()),
      results: turns.flatMap((parts) =>
        parts.flatMap(({ functionResponse: result }) => {
          if (!result) return [];
          const images = [...parts, ...(result.parts ?? [])].flatMap(({ inlineData }) => inlineData?.data ?? []);
          return { id: result.id, text: result.response.output ?? result.response.error, images };
        }),
      ),
    };
  },
  events: ({ text, calls }) => {
    const parts = calls?.map(({ id, name, input }) => ({ functionCall: { id, name, args: input } })) ?? [{ text }];
    return [
      {
        candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }],
        usageMetadata: { promptTokenCount: 1, candidatesTokenCount: 1, totalTokenCount: 2 },
      },
    ];
  },
};

export const APIS = [anthropic, chatCompletions, responses, gemini];
