import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { APIS } from "./model-apis.mjs";

let lastId = 0;

/** A model on loopback that plays scripts. The prompt says which script a request belongs to. */
export async function startModel() {
  const conversations = new Map();
  const server = createServer(async (request, response) => {
    const api = APIS.find(({ path }) => path.test(request.url.split("?")[0]));
    if (!api) return void response.writeHead(404).end();
    const body = await json(request);
    const sent = { ...api.read(body), body };
    // A subagent may inherit its parent's messages, so the last prompt counts. A request without tools asks for a title.
    const conversation = sent.tools.length > 0 && conversations.get(sent.said.match(/Play script \d+\./g)?.at(-1));
    const reply = conversation ? await conversation.answer(sent) : { text: "Done." };
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of api.events({ id: `reply_${++lastId}`, ...reply })) {
      const data = typeof event === "string" ? event : JSON.stringify(event);
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${data}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** `play` gets the conversation once an agent has sent its `prompt`. */
    script(play) {
      const conversation = new Conversation(`Play script ${++lastId}.`, play);
      conversations.set(conversation.prompt, conversation);
      return conversation;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/** Codex's own models call a server's tool from a script, which prints what they want to see. */
function scriptFor(name, input) {
  return `const { name } = ALL_TOOLS.find(({ name }) => name.endsWith(${JSON.stringify(name)}));
const result = await tools[name](${JSON.stringify(input)});
if (!result.content) text(result);
for (const block of result.content ?? []) block.type === "image" ? image(block) : text(block.text);`;
}

class Conversation {
  /** All that the model was sent, oldest first. */
  requests = [];
  #play;
  #outcome;
  #reply;
  #onRequest;

  constructor(prompt, play) {
    this.prompt = prompt;
    this.#play = play;
  }

  /** The tools on offer now, spelt as the agent spells them. */
  get tools() {
    return this.requests.at(-1).tools.map(({ name }) => name);
  }

  /** Every string in the latest request, wherever the agent put it. */
  get context() {
    const strings = (value) => (typeof value === "string" ? value : Object.values(value ?? {}).flatMap(strings));
    return strings(this.requests.at(-1).body).join("\n");
  }

  /** Calls the tool whose name is or ends with `name`, and gives the `text` and `images` that the model is sent back. */
  async call(name, input = {}) {
    return (await this.callAll([[name, input]]))[0];
  }

  /** Makes several calls in one turn. */
  async callAll(wanted) {
    const { tools } = this.requests.at(-1);
    const calls = wanted.map(([name, input]) => {
      const tool = tools.find((one) => one.name === name) ?? tools.find((one) => one.name.endsWith(name));
      if (tool) return { ...tool, id: `call_${++lastId}`, input };
      const exec = tools.find((one) => one.name === "exec");
      if (!exec) throw new Error(`The model was offered no ${name}, only ${this.tools.join(", ")}.`);
      return { ...exec, id: `call_${++lastId}`, input: scriptFor(name, input) };
    });
    const { results } = await this.#send({ calls });
    return calls.map((call) => results.find(({ id }) => id.endsWith(call.id)));
  }

  /** Ends the model's turn, and waits until the agent comes back with more. */
  async say(text) {
    await this.#send({ text });
  }

  /** What the script returned. It throws what the script threw, or if the agent did not see the script through. */
  result() {
    if (!this.#outcome) throw new Error(`The agent left "${this.prompt}" after ${this.requests.length} requests.`);
    if ("error" in this.#outcome) throw this.#outcome.error;
    return this.#outcome.value;
  }

  answer(request) {
    if (this.#outcome) return { text: "Done." };
    this.requests.push(request);
    return new Promise((resolve) => {
      this.#reply = resolve;
      if (this.requests.length > 1) this.#onRequest(request);
      else void this.#run();
    });
  }

  async #run() {
    try {
      // On a busy machine Claude Code starts without a server that is not up yet, and offers this tool meanwhile.
      while (this.tools.includes("WaitForMcpServers") && !this.tools.some((name) => name.startsWith("mcp__")))
        await this.call("WaitForMcpServers");
      this.#outcome = { value: await this.#play(this) };
    } catch (error) {
      this.#outcome = { error };
    }
    this.#reply({ text: "Done." });
  }

  #send(reply) {
    return new Promise((resolve) => {
      this.#onRequest = resolve;
      this.#reply(reply);
    });
  }
}
