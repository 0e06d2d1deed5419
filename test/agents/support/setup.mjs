import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { parse, stringify } from "yaml";
import { createMachine, WORKGATE } from "./machine.mjs";

export const CONFIG = ".config/workgate/gateway.config.json";
const GOOSE_CONFIG = ".config/goose/config.yaml";

/** An `mcpServers` entry for the notebook server. */
export const NOTEBOOK = { command: process.execPath, args: [fileURLToPath(new URL("notebook.mjs", import.meta.url))] };

/** A machine that lasts for one test. */
export async function newMachine() {
  const machine = await createMachine();
  onTestFinished(machine.close, 60_000);
  return machine;
}

/** A machine on which the user has run `workgate install`, and done nothing else but perhaps name some servers. */
export async function installed(agent, mcpServers) {
  const machine = await newMachine();
  if (mcpServers) machine.write(CONFIG, { mcpServers });
  await machine.workgate("install", agent);
  return machine;
}

/** A machine on which the user has pasted an entry into Claude Code's file, so there is no hook. */
export async function pastedIntoClaude() {
  const machine = await newMachine();
  machine.write(".claude.json", { mcpServers: { workgate: { command: process.execPath, args: [WORKGATE, "stdio"] } } });
  return machine;
}

/** Starts `workgate serve`, and gives what an agent's entry needs. */
export async function serve(machine) {
  const token = "the-owner-token-of-these-tests";
  const options = { cwd: machine.home, env: { WORKGATE_TOKEN: token } };
  const child = machine.start(process.execPath, [WORKGATE, "serve", "--port", "0"], options);
  child.stderr.resume();
  const [ready] = await once(createInterface({ input: child.stdout }), "line");
  return { url: ready.split(" ").at(-1), headers: { Authorization: `Bearer ${token}` } };
}

export function addGooseExtension(machine, name, entry) {
  const config = parse(machine.read(GOOSE_CONFIG));
  const extensions = { ...config.extensions, [name]: { enabled: true, name, timeout: 300, ...entry } };
  machine.write(GOOSE_CONFIG, stringify({ ...config, extensions }));
}

/** Each caller waits until `count` have come, so that what follows overlaps for certain. */
export function meetingOf(count) {
  const waiting = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === count) for (const release of waiting.splice(0)) release();
    });
}

/** Calls one of the bundled developer server's tools, and gives the text that the model is sent. */
export async function use(model, tool, input) {
  return (await model.call(`developer__${tool}`, input)).text;
}

/** Leaves a file behind through a file tool and a command, and gives the directory that the model is told of. */
export async function sign(model, name) {
  await use(model, "write_file", { path: `${name}.txt`, content: name });
  const text = await use(model, "execute_command", { command: `cp ${name}.txt ${name}.copy && echo "in $PWD."` });
  return /^in (.*)\.$/m.exec(text)?.[1] ?? text;
}
