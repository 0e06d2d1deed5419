import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { describe, expect, it, onTestFinished } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../../support/gateway.js";
import { inProcessWorld } from "../../support/in-process.js";
import { lacks } from "../../support/needs.js";
import { useBrowser } from "./browser.js";

const settings = { mcpServers: { m: mirror({}, { scope: "directory" }) }, policy: { tools: { ask: ["m__wire"] } } };

it("serves the page's files to anybody, under a strict policy, and no other file", async () => {
  const { api } = await inProcessWorld().serve(settings);
  const get = (route: string) => api("GET", route, undefined, null);
  const { status, headers } = await get("/");
  expect([status, headers.get("set-cookie")]).toEqual([200, null]);
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect(headers.get("content-security-policy")).not.toContain("unsafe");
  expect((await get("/assets/admin/page/main.js")).headers.get("content-type")).toContain("text/javascript");
  expect((await get("/assets/admin/app.js")).status).toBe(404);
});

describe.skipIf(lacks("chromium"))("the status page's connection", () => {
  const visit = useBrowser();

  it("asks for the token, keeps it for the tab, and forgets it on signing out", async () => {
    const { page, textOf } = await visit((await inProcessWorld().serve({ mcpServers: {} })).url, { suffix: "" });
    for (const [typed, answer] of [
      ["wrong", "did not accept"],
      ["“quoted”", "not a token"],
    ]) {
      await page.getByLabel("Owner token").fill(typed);
      await page.keyboard.press("Enter");
      await textOf("#sign-in-error").toContain(answer);
    }
    await page.keyboard.type(`${OWNER_TOKEN}\n`);
    await textOf("#connection").toBe("Live");
    await page.reload();
    await textOf("#board").toMatch(/No call is waiting.*No sessions yet.*No servers are configured.*No calls yet/s);
    expect(await page.context().cookies()).toEqual([]);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Owner token").waitFor();
  });

  it("works under a proxy's prefix", async () => {
    const { url } = await inProcessWorld().serve(settings);
    const proxy = http.createServer(({ url: path, headers }, response) => {
      const target = new URL(path.replace(/^\/prefix\//, "/"), url);
      const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      http.get(target, { headers }, relay).on("error", () => response.destroy());
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => proxy.close().closeAllConnections());
    const { textOf } = await visit(`http://127.0.0.1:${proxy.address().port}/prefix/`);
    await textOf("#servers tbody").toContain("Starts on first use");
  });

  it("says when the gateway is gone, and carries on when it is back", async () => {
    const w = world();
    const { url, child } = await w.serve(settings);
    const { page, textOf } = await visit(url);
    await textOf("#connection").toBe("Live");
    await child.crash();
    await textOf("#problem").toContain("Trying again");
    await (await w.serve(settings, { port: new URL(url).port })).pinned({ workingDir: w.b });
    await textOf("#sessions tbody").toContain(w.b);
    expect(await page.locator("#problem").isVisible()).toBe(false);
  });

  it("opens signed in from workgate open, on connect's background gateway", async () => {
    const w = world();
    const config = w.config(settings);
    await (await w.connect(config, { cwd: w.a })).call("m__echo", { text: "hello" });
    const script = w.write(
      "browser.sh",
      `#!/bin/sh\necho "$1" > ${w.at("opened.tmp")} && mv ${w.at("opened.tmp")} ${w.at("opened")}\n`,
    );
    fs.chmodSync(script, 0o755);
    await w.run(["open", "--config", config], { env: { BROWSER: script } });
    await expect.poll(() => fs.existsSync(w.at("opened"))).toBe(true);
    const { href, pathname, search } = new URL(fs.readFileSync(w.at("opened"), "utf8").trim());
    const { page, home, textOf } = await visit(href, { suffix: pathname.slice(1) + search });
    await textOf("#sessions tbody").toContain("test · a");
    await textOf("#calls tbody").toContain("m__echo");
    expect(page.url()).toBe(home);
  });

  it("shows a held call in each of seven tabs, also once the tab that read the stream has closed", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    const tabs = [await visit(url)];
    while (tabs.length < 7) tabs.push(await visit(url, { beside: tabs[0] }));
    const agent = await pinned({ workingDir: w.a });
    const answer = agent.call("m__wire", { text: "held" });
    for (const { textOf } of tabs) await textOf("#approvals-count").toBe("1 call waiting");

    await tabs.pop().page.close();
    await tabs[0].press("Approve");
    expect((await answer).text).toContain("held");
    await agent.call("m__echo", { text: "later" });
    for (const { textOf } of tabs) {
      await textOf("#calls tbody").toContain("m__echo");
      await textOf("#connection").toBe("Live");
    }
  }, 240_000);

  it("does not say that it is live, or that no call is waiting, while its requests get no answer", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    const { page, textOf } = await visit(url, { script: "delete Navigator.prototype.locks" });
    await textOf("#approvals-count").toBe("No call is waiting");
    const stuck = [];
    await page.route("**/v1/approvals", (route) => void stuck.push(route));
    void (await pinned({ workingDir: w.a })).call("m__wire", { text: "held" });
    await textOf("#connection").toBe("Updating");
    await textOf("#approvals-count").toBe("Checking…");

    await page.unroute("**/v1/approvals");
    await Promise.allSettled(stuck.map((route) => route.continue()));
    await textOf("#approvals-count").toBe("1 call waiting");
    await textOf("#connection").toBe("Live");
  });

  it("shows a held call as soon as it is announced, without waiting for the next look at the list", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    // Both looks are put off for good: the page's own, and the gateway's, which a busy moment delays by up to 10 s.
    const script = `{
      const [realFetch, realInterval] = [fetch, setInterval];
      window.setInterval = (run, ms) => run.name === "ask" || realInterval(run, ms);
      window.fetch = async (route, options) => {
        const response = await realFetch(route, options);
        if (route !== "v1/events") return response;
        const transform = (text, out) => out.enqueue(window.isLate ? text.replaceAll("event: approvals", "event: late") : text);
        const texts = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new TransformStream({ transform }));
        return new Response(texts.pipeThrough(new TextEncoderStream()));
      };
    }`;
    const { page, textOf } = await visit(url, { script });
    await textOf("#approvals-count").toBe("No call is waiting");
    await page.evaluate("isLate = true");
    void (await pinned({ workingDir: w.a })).call("m__wire", { text: "held" });
    await textOf("#approvals-count").toBe("1 call waiting");
  });

  it("finds a held call although the stream has gone silent, and then opens another", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    // The first stream passes nothing on once `isSilent` is set.
    const script = `{
      const real = fetch;
      window.streams = 0;
      window.fetch = async (route, options) => {
        const response = await real(route, options);
        if (route !== "v1/events" || ++streams > 1) return response;
        const transform = (chunk, out) => void (window.isSilent || out.enqueue(chunk));
        return new Response(response.body.pipeThrough(new TransformStream({ transform })));
      };
    }`;
    const { page, textOf } = await visit(url, { script });
    await textOf("#connection").toBe("Live");
    await page.evaluate("isSilent = true");
    void (await pinned({ workingDir: w.a })).call("m__wire", { text: "held" });
    await textOf("#approvals-count").toBe("1 call waiting");
    await page.clock.fastForward(41_000);
    await textOf("#sessions tbody").toContain(w.a);
    expect(await page.evaluate("streams")).toBe(2);
  });
});
