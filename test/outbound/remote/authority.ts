import { createHash, randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { json, listen, scripted } from "./support.js";

/** An authorization server that consents to everything, checks PKCE, and lets each refresh token work once. */
export async function authority(habits = {}) {
  const codes = new Map();
  const refreshable = new Map();
  const self = { habits, scopes: new Map(), registered: [], asked: [], granted: [] };
  const issue = (response, scope) => {
    const [access_token, refresh_token] = [`access-${randomUUID()}`, `refresh-${randomUUID()}`];
    self.scopes.set(access_token, scope.split(" "));
    refreshable.set(refresh_token, scope);
    json(response, { access_token, refresh_token, token_type: "Bearer", expires_in: habits.expiresIn ?? 3600 });
  };
  const { origin } = await listen(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, origin);
    const body = await text(request);
    if (pathname === "/.well-known/oauth-authorization-server") {
      return json(response, {
        issuer: origin,
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        registration_endpoint: `${origin}/register`,
        response_types_supported: ["code"],
        code_challenge_methods_supported: ["S256"],
        authorization_response_iss_parameter_supported: true,
        ...habits.metadata,
      });
    }
    if (pathname === "/register") {
      self.registered.push(JSON.parse(body));
      return json(response, { ...JSON.parse(body), client_id: randomUUID() }, 201);
    }
    if (pathname === "/authorize") {
      const asked = Object.fromEntries(searchParams);
      const code = randomUUID();
      self.asked.push(asked);
      codes.set(code, asked);
      const answer = new URLSearchParams({ code, state: asked.state, iss: origin, ...habits.answer });
      return response.writeHead(302, { location: `${asked.redirect_uri}?${answer.toString()}` }).end();
    }
    if (pathname !== "/token") return response.writeHead(404).end();
    const form = Object.fromEntries(new URLSearchParams(body));
    self.granted.push({ ...form, authorization: request.headers.authorization });
    await habits.beforeToken?.();
    if (habits.isDown) return response.writeHead(503).end(`Cannot handle ${body}`);
    const scope = refreshable.get(form.refresh_token);
    if (refreshable.delete(form.refresh_token)) return issue(response, scope);
    const asked = codes.get(form.code);
    const challenge = createHash("sha256")
      .update(form.code_verifier ?? "")
      .digest("base64url");
    if (asked?.code_challenge === challenge) return issue(response, asked.scope ?? "");
    json(response, { error: "invalid_grant" }, 400);
  });
  return Object.assign(self, {
    origin,
    refreshable,
    refreshes: () => self.granted.filter(({ grant_type }) => grant_type === "refresh_token"),
  });
}

/** A server that wants the scope `read` for everything but the tool `write`. `trusted.issuer` may be changed. */
export async function guarded(issuer, { era = "modern", resource } = {}) {
  const trusted = { issuer };
  const server = await scripted(era, ({ url, headers, params }, response) => {
    if (url === "/about")
      return json(response, { resource: resource ?? server.url, authorization_servers: [trusted.issuer.origin] });
    const scopes = trusted.issuer.scopes.get(headers.authorization?.slice("Bearer ".length));
    const needed = params?.name === "write" ? "write" : "read";
    if (scopes?.includes(needed)) return false;
    const error = scopes ? 'error="insufficient_scope", ' : "";
    const challenge = `Bearer ${error}scope="${needed}", resource_metadata="${server.origin}/about"`;
    return response.writeHead(scopes ? 403 : 401, { "www-authenticate": challenge }).end();
  });
  return { ...server, trusted };
}
