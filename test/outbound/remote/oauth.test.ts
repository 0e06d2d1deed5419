import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, it } from "vitest";
import { inProcessWorld } from "../../support/in-process.js";
import { runInProcess } from "../../support/in-process.js";
import { reservedPort } from "../../support/ports.js";
import { scratch } from "../../support/scratch.js";
import { authority, guarded } from "./authority.js";
import { DONE, json, reach, scripted } from "./support.js";

const MAIN = path.resolve("dist/cli/main.js");
/** It first comes back with a forged answer, which must change nothing. */
const BROWSER = `
  const page = new URL(process.argv[2]);
  await fetch(page.searchParams.get("redirect_uri") + "?code=forged&state=guessed");
  await fetch(page);`;

async function world({ habits, entry, ...options } = {}) {
  const files = scratch();
  const issuer = await authority(habits);
  const server = await guarded(issuer, options);
  const remote = { url: server.url, ...entry };
  const stateDir = files.at("state");
  const env = {
    ...process.env,
    WORKGATE_STATE_DIR: stateDir,
    BROWSER: `${process.execPath} ${files.write("browser.mjs", BROWSER)} %s`,
  };
  const config = files.write("my config.json", JSON.stringify({ mcpServers: { remote } }));
  const workgate = (...args) =>
    promisify(execFile)(process.execPath, [MAIN, ...args, "--config", config], { env, cwd: files.base }).then(
      (output) => ({ code: 0, ...output }),
      (error) => error,
    );
  const tryLogin = () => runInProcess(["login", "remote", "--config", config], env);
  const login = async () => expect(await tryLogin()).toMatchObject({ status: 0 });
  const loginFile = () => path.join(stateDir, "logins", fs.readdirSync(path.join(stateDir, "logins"))[0]);
  return { issuer, server, stateDir, config, workgate, tryLogin, login, loginFile, ...reach(remote, { stateDir }) };
}

describe("login", () => {
  it.each(["modern", "legacy"])("lets a running gateway into a %s server at once", async (era) => {
    const { call, workgate, issuer, server, loginFile, list, logged } = await world({ era });
    for (let tries = 0; tries < 8; tries++) expect(await call()).toMatch(/needs a login.*`workgate login remote`/);
    const { code, stdout, stderr } = await workgate("login", "remote");
    expect(code).toBe(0);
    expect(stdout).toContain(`\n${issuer.origin}/authorize?`);
    expect(await call()).toBe(DONE);
    expect((await list()).hello.era).toBe(era);
    expect(issuer.registered).toMatchObject([{ application_type: "native", token_endpoint_auth_method: "none" }]);
    expect(issuer.asked).toMatchObject([{ scope: "read", resource: server.url, code_challenge_method: "S256" }]);
    expect(issuer.granted).toMatchObject([{ resource: server.url }]);
    expect(fs.statSync(loginFile()).mode & 0o777).toBe(0o600);
    expect(JSON.parse(fs.readFileSync(loginFile(), "utf8"))).toMatchObject({
      version: 1,
      consent: { issuer: issuer.origin },
    });
    expect(stdout + stderr + logged.join()).not.toMatch(/access-|refresh-/);
  });

  it("is asked for with the configuration's path", async () => {
    const { workgate, config } = await world();
    const { stdout, stderr } = await workgate("call", "remote__work");
    expect(stdout + stderr).toContain(`\`workgate login remote --config '${config}'\``);
  });

  it("makes the gateway announce the server's tools", async () => {
    const { downstream, changes, login } = await world();
    await downstream.fill().done;
    expect(changes).toEqual([]);
    await login();
    await expect.poll(() => changes).toEqual(["tools"]);
  });

  it("adds the scope that a call lacked to those it had", async () => {
    const { call, login, issuer } = await world();
    await login();
    expect(await call({ name: "write" })).toMatch(/more permission.*scope: write.*workgate login remote/);
    expect(await call()).toBe(DONE);
    await login();
    expect(issuer.asked.map(({ scope }) => scope)).toEqual(["read", "read write"]);
    expect(await call({ name: "write" })).toBe(DONE);
    expect(issuer.refreshes()).toEqual([]);
  });

  it("uses a configured client, port and scopes, and stores no secret of the configuration", async () => {
    const port = await reservedPort();
    const oauth = { clientId: "mine", clientSecret: "hush-hush", callbackPort: port, scopes: ["read", "extra"] };
    const { call, login, issuer, loginFile } = await world({ entry: { oauth } });
    await login();
    issuer.scopes.clear();
    expect(await call({ name: "write" })).toContain("add that to its oauth.scopes");
    expect(issuer.registered).toEqual([]);
    expect(issuer.asked).toMatchObject([{ scope: "read extra", redirect_uri: `http://127.0.0.1:${port}/callback` }]);
    expect(issuer.granted.map(({ authorization }) => atob(authorization.slice(6)))).toEqual([
      "mine:hush-hush",
      "mine:hush-hush",
    ]);
    expect(fs.readFileSync(loginFile(), "utf8")).not.toContain("hush-hush");
  });

  it.each([
    [
      "another issuer answers",
      { habits: { answer: { iss: "https://other.invalid", error: "lie" } } },
      /Issuer mismatch/,
    ],
    [
      "the user declines",
      { habits: { answer: { code: "", error: "access_denied\u001b" } } },
      /refused \(access_denied\\u001b\)/,
    ],
    ["the page is not on HTTPS", { habits: { metadata: { authorization_endpoint: "file:///page" } } }, /not on HTTPS/],
    ["nobody may register", { habits: { metadata: { registration_endpoint: undefined } } }, /set oauth.clientId/],
    ["the token would be another server's", { resource: "https://other.invalid/mcp" }, /meant for another server/],
    ["PKCE is not advertised", { habits: { metadata: { code_challenge_methods_supported: undefined } } }, /PKCE/],
  ])("asks for no token when %s", async (_, options, said) => {
    const { tryLogin, issuer } = await world(options);
    expect(await tryLogin()).toMatchObject({ status: 1, stderr: expect.stringMatching(said) });
    expect(issuer.granted).toEqual([]);
  });

  it("sends a redirect URI exactly as it is configured", async () => {
    const port = await reservedPort();
    const redirectUri = `http://localhost:${port}/oauth/back`;
    const { login, issuer } = await world({ entry: { oauth: { clientId: "mine", redirectUri } } });
    await login();
    expect([issuer.asked[0].redirect_uri, issuer.granted[0].redirect_uri]).toEqual([redirectUri, redirectUri]);
  });

  it.each([
    ["omits its PKCE methods", () => ({ code_challenge_methods_supported: undefined })],
    ["ends its issuer with a slash", (origin) => ({ issuer: `${origin}/` })],
  ])("works with a provider that %s, by the setting that its error names", async (_, metadataOf) => {
    const habits = { metadata: {}, answer: {} };
    const { tryLogin, issuer, config, server, call } = await world({ habits });
    habits.metadata = metadataOf(issuer.origin);
    habits.answer = { iss: habits.metadata.issuer ?? issuer.origin };
    const { stderr } = await tryLogin();
    expect(issuer.asked).toEqual([]);
    const oauth = JSON.parse(/"oauth": (\{.*\})/.exec(stderr)[1]);
    fs.writeFileSync(config, JSON.stringify({ mcpServers: { remote: { url: server.url, oauth } } }));
    expect(await tryLogin()).toMatchObject({ status: 0 });
    expect(issuer.asked).toMatchObject([{ code_challenge_method: "S256" }]);
    expect(await call()).toBe(DONE);
  });

  it("gives no pinned session the lists that were read with it", async () => {
    const { downstream, login } = await world();
    await login();
    await downstream.fill().done;
    const context = (pinned) => ({ pinned, offerScopes: [] });
    await downstream.fill(context(true)).done;
    expect([false, true].map((pinned) => downstream.listingFor(context(pinned))?.tools.length)).toEqual([1, undefined]);
  });

  it.each([
    ["nobody", {}, "These have one: remote"],
    ["remote", { oauth: false }, '"oauth": false'],
    ["remote", { headers: { authorization: "Bearer fixed" } }, "an Authorization header"],
  ])("is bad usage for %s with %j", async (name, entry, said) => {
    const { workgate } = await world({ entry });
    expect(await workgate("login", name)).toMatchObject({ code: 2, stderr: expect.stringContaining(said) });
  });

  it.each([302, 400, 403, 406, 501, "no answer"])("gets its challenge when server/discover gets %s", async (status) => {
    const issuer = await authority();
    const server = await scripted("legacy", ({ what, url }, response) => {
      if (url === "/about") return json(response, { resource: server.url, authorization_servers: [issuer.origin] });
      if (what === "GET") return response.writeHead(404).end();
      if (what === "initialize")
        return response.writeHead(401, { "www-authenticate": 'Bearer scope="read", resource_metadata="/about"' }).end();
      return typeof status === "number" ? response.writeHead(status, { location: "/" }).end() : response.destroy();
    });
    await (await world({ entry: { url: server.url } })).login();
    expect(issuer.asked).toMatchObject([{ scope: "read" }]);
  });

  it.each(["modern", "legacy"])("says when a %s server needs none, and leaves no session open", async (era) => {
    const { url, sessions, all } = await scripted(
      era,
      ({ url }, response) => url !== "/mcp" && response.writeHead(404).end(),
    );
    const { tryLogin } = await world({ entry: { url } });
    expect(await tryLogin()).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("asks for no login"),
    });
    expect(all("DELETE").map(({ headers }) => headers["mcp-session-id"])).toEqual([...sessions]);
  });
});

describe("refreshing", () => {
  it("happens once for many calls in several processes", async () => {
    const { call, login, issuer, server, workgate } = await world();
    await login();
    await call();
    issuer.scopes.clear();
    const before = server.all("server/discover").length;
    const others = [1, 2].map(() => workgate("call", "remote__work"));
    issuer.habits.beforeToken = () =>
      expect.poll(() => server.all("server/discover").length).toBeGreaterThanOrEqual(before + 2);
    expect(new Set(await Promise.all(Array.from({ length: 20 }, () => call())))).toEqual(new Set([DONE]));
    expect(await Promise.all(others)).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(issuer.refreshes()).toHaveLength(1);
  });

  it("comes before the token expires", async () => {
    const { call, login, issuer, server } = await world({ habits: { expiresIn: 0.002 } });
    await login();
    const [first] = issuer.scopes.keys();
    issuer.habits.expiresIn = 3600;
    expect(await call()).toBe(DONE);
    expect(issuer.refreshes()).toHaveLength(1);
    expect(server.seen.map(({ headers }) => headers.authorization)).not.toContain(`Bearer ${first}`);
  });

  it("keeps the login while the authorization server is down, and shows nothing of its answer", async () => {
    const { call, login, issuer, list } = await world();
    await login();
    await list();
    issuer.scopes.clear();
    issuer.habits.isDown = true;
    const failure = await call();
    expect(failure).toContain("could not be refreshed");
    expect(failure).not.toContain("refresh-");
    issuer.habits.isDown = false;
    expect(await call()).toBe(DONE);
  });

  it("stops, and asks for a login, once the grant is revoked", async () => {
    const { call, login, issuer } = await world();
    await login();
    issuer.scopes.clear();
    issuer.refreshable.clear();
    expect(await call()).toMatch(/no longer accepts its login.*workgate login/);
    expect(await call()).toContain("workgate login");
    expect(issuer.refreshes()).toHaveLength(1);
  });

  it("is finished before the gateway closes", async () => {
    const { call, login, issuer, downstream, loginFile } = await world();
    await login();
    issuer.scopes.clear();
    issuer.habits.beforeToken = () => sleep(200);
    void call();
    await expect.poll(issuer.refreshes, { interval: 5 }).toHaveLength(1);
    await downstream.close();
    expect([...issuer.refreshable.keys()]).toEqual([JSON.parse(fs.readFileSync(loginFile(), "utf8")).tokens.refresh]);
  });
});

describe("a login stays where it belongs", () => {
  it("is not borrowed by a pinned session", async () => {
    const { call, login, server, stateDir } = await world();
    await login();
    for (const scope of ["session", "directory"]) {
      const refusal = await reach({ url: server.url, scope }, { stateDir }).call({ pinned: true });
      expect(refusal).toContain("does not use the owner's login");
    }
    expect(await call()).toBe(DONE);
    expect(await call({ sessionKey: "guest", pinned: true })).toContain("does not use the owner's login");
    expect(server.all("tools/call")).toHaveLength(1);
  });

  it.each(["session", "directory"])("shows a pinned session nothing that it listed in %s scope", async (scope) => {
    const { login, server, stateDir } = await world();
    await login();
    const w = inProcessWorld();
    fs.cpSync(path.join(stateDir, "logins"), path.join(w.stateDir, "logins"), { recursive: true });
    const config = { mcpServers: { remote: { url: server.url, scope } } };
    const first = await w.serve(config);
    for (const modern of [false, true]) {
      const owner = await first.agent({ modern, query: { dir: w.a } });
      await expect.poll(() => owner.toolNames()).toContain("remote__work");
      expect((await owner.call("remote__work")).code).toBe("ok");
    }
    // The second gateway has only what the first has cached.
    for (const gateway of [first, await w.serve(config)]) {
      for (const modern of [false, true]) {
        const guest = await gateway.pinned({ workingDir: w.a }, { modern });
        expect(await guest.toolNames()).not.toContain("remote__work");
        expect((await guest.call("remote__work")).text).toContain("does not use the owner's login");
      }
    }
  });

  it("serves a pinned session in shared scope", async () => {
    const { call, login } = await world({ entry: { scope: "shared" } });
    await login();
    expect(await call({ pinned: true })).toBe(DONE);
  });

  it("does not follow the server's name to another url", async () => {
    const { login, stateDir } = await world();
    await login();
    const other = await scripted("modern");
    expect(await reach({ url: other.url }, { stateDir }).call()).toBe(DONE);
    expect(other.seen.filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  it("gives a new issuer neither the refresh token nor the client", async () => {
    const { call, login, server, issuer } = await world();
    await login();
    const second = (server.trusted.issuer = await authority());
    expect(await call()).toContain("workgate login");
    await login();
    expect(await call()).toBe(DONE);
    expect(second.refreshes()).toEqual([]);
    expect(second.asked[0].client_id).not.toBe(issuer.asked[0].client_id);
  });

  it("keeps a configured client from a new issuer", async () => {
    const { login, server, tryLogin } = await world({
      entry: { oauth: { clientId: "mine", clientSecret: "hush-hush" } },
    });
    await login();
    const second = (server.trusted.issuer = await authority());
    expect((await tryLogin()).stderr).toContain("oauth.clientId belongs to");
    expect([...second.asked, ...second.granted]).toEqual([]);
  });

  it("counts as absent when its file is damaged", async () => {
    const { call, login, loginFile } = await world();
    await login();
    fs.writeFileSync(loginFile(), '{"version":1,"tokens":{"access":7}}');
    expect(await call()).toContain("needs a login");
  });
});
