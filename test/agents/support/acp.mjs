import { onLines } from "../../support/lines.mjs";

/** Drives Goose as an editor does, which allows several chats and several turns. Goose then goes by the editor's name. */
export async function startGooseInEditor(machine) {
  const child = machine.startAgent("goose", ["acp"], { stdin: "pipe" });
  const waiting = new Map();
  child.stderr.resume();
  onLines(child.stdout, (line) => {
    const message = JSON.parse(line);
    if (!message.method) waiting.get(message.id)(message);
  });
  async function request(method, params) {
    const id = waiting.size;
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    const { result, error } = await new Promise((resolve) => waiting.set(id, resolve));
    if (error) throw new Error(`Goose refused ${method}: ${JSON.stringify(error)}`);
    return result;
  }
  await request("initialize", {
    protocolVersion: 1,
    clientCapabilities: {},
    clientInfo: { name: "editor", version: "1" },
  });
  return {
    /** Gives a function that plays a script as the chat's next turn. */
    async chat(cwd) {
      const { sessionId } = await request("session/new", { cwd, mcpServers: [] });
      return async (play) => {
        const script = machine.model.script(play);
        await request("session/prompt", { sessionId, prompt: [{ type: "text", text: script.prompt }] });
        return script.result();
      };
    },
  };
}
