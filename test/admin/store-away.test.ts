import { expect, onTestFinished, test, vi } from "vitest";
import { resolveConfig } from "../../src/config/load.js";
import { StatusFailure } from "../../src/errors.js";
import { createApp } from "../../src/admin/app.js";
import { Access } from "../../src/inbound/http/access.js";
import { Gateway } from "../../src/gateway.js";
import { scratchHome } from "../support/home.js";

test("whatever needs the store answers 503 while that is away, and recovers", async () => {
  const { base, at } = scratchHome();
  const config = resolveConfig({ mcpServers: {}, stateDir: at("state") }, { baseDir: base });
  const gateway = new Gateway(config, { logLevel: "silent" });
  onTestFinished(() => gateway.close());
  const app = createApp({ services: gateway.services, access: new Access(gateway.services, "owner", false) });
  const statuses = () =>
    Promise.all(
      ["/healthz", "/readyz", "/v1/sessions", "/v1/sessions/none"].map(
        async (path) => (await app.request(path, { headers: { authorization: "Bearer owner" } })).status,
      ),
    );
  vi.spyOn(gateway.services.sessions.store, "ready").mockResolvedValueOnce(false);
  vi.spyOn(gateway.services.sessions.store, "keys").mockRejectedValueOnce(
    new StatusFailure(503, "server_unavailable", "Away."),
  );
  vi.spyOn(gateway.services.sessions.store, "get").mockRejectedValueOnce(new TypeError("Unforeseen."));
  expect(await statuses()).toEqual([200, 503, 503, 503]);
  expect(await statuses()).toEqual([200, 200, 200, 404]);
});
