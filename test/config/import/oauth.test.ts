import { expect, test } from "vitest";
import { imported } from "./support.js";

const url = "http://127.0.0.1:9/mcp";
const withOAuth = (oauth, key = "mcpServers") => ({ [key]: { s: { url, oauth } } });

test.each([
  ["p/.mcp.json", withOAuth({ clientId: "id", callbackPort: 8080 }), "http://localhost:8080/callback"],
  [".gemini/settings.json", withOAuth({ clientId: "id" }), "http://localhost/oauth/callback"],
  [".gemini/settings.json", withOAuth({ clientId: "id", redirectUri: "http://localhost:1/x" }), "http://localhost:1/x"],
  ["opencode.json", withOAuth({ clientId: "id" }, "mcp"), "http://127.0.0.1:19876/mcp/oauth/callback"],
  ["opencode.json", withOAuth({ clientId: "id", callbackPort: 2 }, "mcp"), "http://127.0.0.1:2/mcp/oauth/callback"],
  [".vscode/mcp.json", withOAuth({ clientId: "id" }, "servers"), "http://127.0.0.1:33418/"],
  [
    "config.toml",
    `mcp_oauth_callback_port = 5555\n[mcp_servers.s]\nurl = "${url}"\noauth.client_id = "id"`,
    "http://127.0.0.1:5555/callback",
  ],
])("a client that is registered for the agent of %s keeps its redirect", (file, content, redirectUri) => {
  expect(imported({ [file]: content }).loaded.servers[0].launch.oauth).toEqual({ clientId: "id", redirectUri });
});

test("a client that registers itself needs no redirect", () => {
  const { servers } = imported({ "p/.mcp.json": withOAuth({ callbackPort: 8080 }) });
  expect(servers.s.oauth).toEqual({ callbackPort: 8080 });
});

test("a redirect that is not on this machine is left out, and the user is told what to register", () => {
  const oauth = { clientId: "id", redirectUri: "https://example.com/back" };
  const { servers, notes } = imported({ ".gemini/settings.json": withOAuth(oauth) });
  expect(servers.s.oauth).toEqual({ clientId: "id" });
  expect(notes).toContain("must also allow http://127.0.0.1/callback");
});

test("Goose's client carries over, and its secret stays in the keyring", () => {
  const remote = { enabled: true, type: "streamable_http", uri: url };
  const extensions = {
    kept: { ...remote, envs: { ID: "id" }, client_id: "$ID", client_secret_key: "KEPT", scopes: ["r", "w"] },
    inline: { ...remote, envs: { OWN: "s3cret" }, client_id: "id", client_secret_key: "OWN", scopes: [] },
    plain: { ...remote, client_id: null, client_secret_key: null, scopes: [] },
  };
  const { servers, inputs, notes } = imported({ "config.yaml": { extensions } });
  const client = { clientId: "id", redirectUri: "http://127.0.0.1/oauth_callback" };
  expect(servers).toEqual({
    kept: { url, oauth: { ...client, clientSecret: "${KEPT}", scopes: ["r", "w"] } },
    inline: { url, oauth: { ...client, clientSecret: "s3cret" } },
    plain: { url },
  });
  expect([...inputs.keys()]).toEqual(["KEPT"]);
  expect(notes).toMatch(/set KEPT for the login, and for a gateway/);
  expect(notes).not.toContain("not carried over");
});
