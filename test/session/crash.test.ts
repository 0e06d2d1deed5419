import fs from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";

const WORKERS = 6;

test("whatever was acknowledged before a SIGKILL is there afterwards", async () => {
  const { serve, a, dir, stateDir } = world();
  const settings = { mcpServers: { m: mirror() } };
  /** `possible` is the acknowledged directory, and then the one that a move under way may have stored. */
  const sessions: { id: string; token: string; possible: string[] }[] = [];
  let made = 0;
  let gateway = await serve(settings);

  for (const lastAnswer of fc.sample(fc.integer({ min: 10, max: 70 }), { seed: 4, numRuns: 6 })) {
    const { api, agent, child } = gateway;
    let answers = 0;
    // The other workers are then anywhere in their own requests.
    const answered = () => ++answers === lastAnswer && child.kill("SIGKILL");

    const create = async (id: string, pinned: boolean) => {
      if (!pinned)
        return (
          (await (await agent({ modern: true })).call("get_current_directory", {}, { session: id, dir: a })).result &&
          OWNER_TOKEN
        );
      return (await api("POST", "/v1/sessions", { id, workingDir: a }).catch(() => undefined))?.body.token;
    };
    const work = async (worker: number) => {
      for (;;) {
        const id = `s${++made}`;
        const token = await create(id, worker % 2 === 0);
        if (!token) return;
        const session = { id, token, possible: [a] };
        sessions.push(session);
        answered();
        const client = await agent({ modern: true, token });
        for (const path of ["x", "y", "z"].map((name) => dir(`${a}/${id}${name}`))) {
          session.possible.push(path);
          const { code } = await client.call("set_current_directory", { path }, { session: id });
          if (code === "no answer") return;
          expect(code).toBe("ok");
          session.possible = [path];
          answered();
        }
      }
    };
    await Promise.all(Array.from({ length: WORKERS }, (_, worker) => work(worker)));
    expect(answers).toBeGreaterThanOrEqual(lastAnswer);
    await child.exited;

    gateway = await serve(settings);
    for (const session of sessions) {
      const client = await gateway.agent({ modern: true, token: session.token });
      const path = await client.directory({ session: session.id });
      expect(session.possible).toContain(path);
      // A lock that the dead process held must not stand in the way.
      if (session.possible.length > 1)
        expect((await client.call("set_current_directory", { path }, { session: session.id })).code).toBe("ok");
      session.possible = [path];
    }
    expect((await gateway.api("GET", "/v1/sessions?limit=1000")).body.sessions.length).toBeGreaterThanOrEqual(
      sessions.length,
    );
    expect(fs.readdirSync(`${stateDir}/sessions`).filter((name) => name.endsWith(".damaged"))).toEqual([]);
  }
}, 180_000);
