// Random histories of many sessions, held against a model of where each one works.
import fc from "fast-check";
import { expect, test } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";

const SESSIONS = 12;
const PLACES = [
  "projects/a",
  "projects/a/x",
  "projects/a/x/y",
  "projects/b",
  "projects/b/x",
  "projects/a-too",
  "outside",
];
const KINDS = { create: 3, patch: 1, report: 4, move: 4, call: 4, delete: 1 };

interface Model {
  /** A pinned session's. */
  host?: { root: string; token: string };
  reported?: string;
  move?: { workingDir: string; root: string };
}

const step = fc.record({
  kind: fc.oneof(...Object.entries(KINDS).map(([kind, weight]) => ({ arbitrary: fc.constant(kind), weight }))),
  session: fc.nat(SESSIONS - 1),
  place: fc.nat(PLACES.length - 1),
  node: fc.nat(1),
  modern: fc.boolean(),
});
const round = fc.record({
  steps: fc.array(step, { minLength: 80, maxLength: 80 }),
  restart: fc.constantFrom("SIGKILL", "SIGTERM"),
  node: fc.nat(1),
});

const isInside = (root: string, path: string) => `${path}/`.startsWith(`${root}/`);
const reportOf = ({ reported, host }: Model) => reported ?? host?.root;
const directoryOf = (model: Model) => model.move?.workingDir ?? reportOf(model);
const rootOf = (model: Model) => model.host?.root ?? model.move?.root ?? model.reported;

test.each([1, 3])(
  "no call carries a directory other than the model's (seed %i)",
  async (seed) => {
    const { serve, dir, projects } = world();
    const places = PLACES.map(dir);
    const settings = { mcpServers: { m: mirror() }, workspace: { allowedPaths: [projects] } };
    // Two processes share the store, and each step goes to either.
    const start = async () => ({ ...(await serve(settings)), agents: new Map() });
    const nodes = await Promise.all([start(), start()]);
    const models = new Map<string, Model>();

    function agentOf(node: number, modern: boolean, token = OWNER_TOKEN) {
      const { agents, agent } = nodes[node];
      const key = `${modern} ${token}`;
      if (!agents.has(key)) agents.set(key, agent({ modern, token }));
      return agents.get(key);
    }

    async function byHost(kind: string, id: string, path: string, node: number) {
      const { api } = nodes[node];
      const model = models.get(id);
      const allowed = isInside(projects, path);
      if (kind === "create") {
        const { status, body } = await api("POST", "/v1/sessions", { id, workingDir: path });
        expect(status).toBe(!allowed ? 400 : model ? 409 : 201);
        if (status === 201) models.set(id, { host: { root: path, token: body.token } });
      } else if (kind === "patch") {
        const { status } = await api("PATCH", `/v1/sessions/${id}`, { workingDir: path });
        expect(status).toBe(!model ? 404 : !model.host ? 409 : allowed ? 200 : 400);
        if (status === 200) models.set(id, { host: { ...model.host, root: path } });
      } else {
        expect((await api("DELETE", `/v1/sessions/${id}`)).status).toBe(models.delete(id) ? 204 : 404);
        if (model?.host)
          expect((await (await agentOf(1 - node, true, model.host.token)).call("m__inspect")).status).toBe(401);
      }
    }

    async function byAgent(kind: string, id: string, path: string, node: number, modern: boolean) {
      // An agent's first call makes its named session.
      const model = models.get(id) ?? {};
      const agent = await agentOf(node, modern, model.host?.token);
      const allowed = isInside(model.host?.root ?? projects, path);
      if (kind === "move") {
        const { code } = await agent.call("set_current_directory", { path }, { session: id });
        expect(code).toBe(allowed ? "ok" : "directory_not_allowed");
        const root = rootOf(model);
        if (allowed) model.move = { workingDir: path, root: root && isInside(root, path) ? root : path };
      } else if (kind === "report") {
        const answer = await agent.call("m__inspect", {}, { session: id, dir: path });
        expect(answer.code).toBe(allowed ? "ok" : "directory_not_allowed");
        if (allowed && path !== reportOf(model)) Object.assign(model, { reported: path, move: undefined });
        if (allowed) expect(answer.json.params._meta["agent-working-dir"]).toBe(directoryOf(model));
      }
      const { _meta } = (await agent.call("m__inspect", {}, { session: id })).json.params;
      expect([_meta["agent-session-id"], _meta["agent-working-dir"]]).toEqual([id, directoryOf(model)]);
      models.set(id, model);
    }

    for (const { steps, restart, node: stopped } of fc.sample(fc.noBias(round), { seed, numRuns: 6 })) {
      // One session's steps keep their order, and all sessions run at once.
      const lanes = Array.from({ length: SESSIONS }, async (_, lane) => {
        for (const { kind, place, node, modern } of steps.filter(({ session }) => session === lane)) {
          const act = ["create", "patch", "delete"].includes(kind) ? byHost : byAgent;
          await act(kind, `s${lane}`, places[place], node, modern);
        }
      });
      await Promise.all(lanes);
      nodes[stopped].child.kill(restart);
      await nodes[stopped].child.exited;
      nodes[stopped] = await start();
      for (const { api } of nodes) {
        const { sessions } = (await api("GET", "/v1/sessions")).body;
        const shown = sessions
          .filter(({ stored }) => stored)
          .map(({ id, root, workingDir }) => [id, [root, workingDir]]);
        const expected = [...models].map(([id, model]) => [id, [rootOf(model) ?? null, directoryOf(model) ?? null]]);
        expect(Object.fromEntries(shown)).toEqual(Object.fromEntries(expected));
      }
    }
  },
  180_000,
);
