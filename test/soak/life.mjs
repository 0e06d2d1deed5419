// One session from its start to its end, in a directory that no other has.
import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "./client.mjs";

export const pick = (choices) => choices[randomInt(choices.length)];
const oneIn = (count) => randomInt(count) === 0;
const KINDS = ["pinned", "pinned legacy", "named", "named legacy", "connection legacy", "stateless"];

/** Each gives a tool, its arguments, and a check of its result. */
const inspect = (server) => (life, nonce) => [
  `${server}__inspect`,
  { nonce, padding: oneIn(20) ? "é".repeat(200_000) : "" },
  ({ content }) => {
    const { params, cwd, env } = JSON.parse(content[0].text);
    const { "agent-working-dir": directory, "agent-session-id": session } = params._meta;
    assert.deepEqual([params.arguments.nonce, directory, session], [nonce, life.directory, (life.id ??= session)]);
    if (server !== "shared") assert.deepEqual([cwd, env.GOOSE_WORKING_DIR], [life.directory, life.directory]);
    assert.equal(env.AGENT_SESSION_ID, server === "session" ? session : undefined);
  },
];
const progress = () => [
  "shared__notify",
  { method: "notifications/progress", times: 3, everyMs: 10 },
  ({ content }) => assert.equal(content[0].text, "notified"),
];
/** The file shows that the command ran once. A long comment has the line judged in the other thread. */
const command = ({ directory }, nonce) => [
  "developer__execute_command",
  { command: `pwd -P >> ${nonce}; cat ${nonce} # ${oneIn(10) ? "x".repeat(5000) : ""}` },
  ({ content }) => assert.deepEqual(content[0].text.match(/^\/.*/gm), [directory]),
];
const terminal = ({ sleeper }) => [
  "developer__execute_command",
  { command: sleeper, background: true },
  ({ structuredContent }) => assert.ok(structuredContent),
];
const SPECIALITIES = [[], [inspect("directory")], [inspect("session")], [command], [command, command, terminal]];

export async function liveOnce(subject, { pauseMs, count, isOver }) {
  const kind = pick(KINDS);
  const life = {
    directory: fs.mkdtempSync(path.join(subject.projects, "é ")),
    sleeper: subject.sleeper,
    deleted: false,
  };
  const host = new Client(subject.url, subject.token, true);
  const { client, meta } = await enter(kind, life, subject, host);
  const calls = [inspect("shared"), inspect("shared"), progress, ...pick(SPECIALITIES)];
  count(`sessions: ${kind}`);
  if (oneIn(3)) client.listen(meta);

  const burst = (most) =>
    Array.from({ length: randomInt(1, most + 1) }, () => callOnce(client, life, meta, pick(calls)));
  const settle = async (outcomes) => (await Promise.all(outcomes)).forEach((outcome) => count(`calls: ${outcome}`));
  for (let rounds = randomInt(1, 20); rounds > 0 && !isOver(); rounds--) {
    await settle(burst(4));
    await sleep(randomInt(2 * pauseMs + 1));
  }
  const last = settle(burst(4));
  if (oneIn(4)) {
    await Promise.race([last, sleep(randomInt(10))]);
    life.deleted = true;
    count("directories deleted under a session");
    remove(life);
    await last;
    assert.match(await callOnce(client, life, meta, inspect("directory")), /directory_invalid|dropped/);
  } else await last;

  // The others are abandoned.
  if (kind.startsWith("pinned") && oneIn(2))
    assert.equal((await host.exchange("DELETE", `/v1/sessions/${life.id}`)).status, 204);
  else if (!client.modern && oneIn(2)) await client.exchange("DELETE", client.url);
  for (const each of [client, host]) each.sockets.destroy();
  remove(life);
}

/** A command that is still running may write there meanwhile. */
function remove({ directory }) {
  fs.rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
}

async function enter(kind, life, { url, token }, host) {
  const modern = !kind.endsWith("legacy");
  let [client, meta] = [new Client(url, token, modern), { "agent-working-dir": life.directory }];
  if (kind.startsWith("pinned")) {
    const { status, text } = await host.exchange("POST", "/v1/sessions", { workingDir: life.directory });
    assert.equal(status, 201, text);
    const session = JSON.parse(text);
    [life.id, client, meta] = [session.id, new Client(url, session.token, modern), {}];
  } else if (kind.startsWith("named")) meta["agent-session-id"] = life.id = randomUUID();
  else if (!modern) [client.url, meta] = [`${url}?dir=${encodeURIComponent(life.directory)}`, {}];
  await client.connect();
  return { client, meta };
}

/** Gives what became of the call, and throws if that is nothing that the run's mischief explains. */
async function callOnce(client, life, meta, plan) {
  const [name, input, check] = plan(life, randomUUID());
  const signal = oneIn(25) ? AbortSignal.timeout(randomInt(20)) : undefined;
  let answer;
  try {
    answer = await client.request(
      "tools/call",
      { name, arguments: input, _meta: { ...meta, progressToken: 1 } },
      signal,
    );
  } catch (error) {
    if (signal?.aborted && !(error instanceof assert.AssertionError)) return "dropped by the agent";
    throw error;
  }
  const { result } = answer;
  if (result && !result.isError) {
    // A command that was running when its directory went may have seen anything.
    if (!(life.deleted && name.startsWith("developer"))) check(result);
    return "right answer";
  }
  const code = result?._meta?.["workgate/error"]?.code;
  const isExplained = code === "server_unavailable" && /SIGKILL|closed its output/.test(result.content[0].text);
  assert.ok(
    isExplained || (life.deleted && code !== undefined),
    `${name} failed: ${JSON.stringify(answer).slice(0, 1000)}`,
  );
  return `${code}, after a ${life.deleted ? "deletion" : "kill"}`;
}
