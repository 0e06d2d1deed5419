import fs from "node:fs";
import { describe, expect, it } from "vitest";
import { developer, isRunning, MIRROR, mirror } from "../../support/gateway.js";
import { inProcessWorld } from "../../support/in-process.js";
import { lacks } from "../../support/needs.js";
import { NAMED, TAG, useBrowser } from "./browser.js";

const RUN = "developer__execute_command";
const settings = { mcpServers: { m: mirror({}, { scope: "directory" }) }, policy: { tools: { ask: ["m__wire"] } } };
const shell = { mcpServers: { developer }, policy: { sandbox: "off", commands: { deny: ["sudo"], ask: ["touch"] } } };

describe.skipIf(lacks("chromium"))("the status page's panels", () => {
  const visit = useBrowser();

  it("shows sessions, instances, errors, calls and refusals, with all text as text", async () => {
    const w = inProcessWorld();
    const directory = w.dir(`projects/${TAG}`);
    const { url, pinned } = await w.serve(settings);
    const agent = await pinned({ workingDir: directory, id: "<b>one</b>\u202e" });
    await agent.call("m__echo", { text: "before the page opened" });
    const { page, home, textOf } = await visit(url, { width: 360 });

    await textOf("#sessions tbody").toContain(directory);
    await textOf("#sessions tbody").toContain("<b>one</b>\\u202e");
    await textOf("#servers tbody").toContain(directory);
    expect(page.url()).toBe(home);
    await agent.call("m__exit", { last: TAG });
    await agent.call("<i>unknown</i>");
    await textOf("#servers .error").toContain("Server 'm'");
    await textOf("#calls tbody").toMatch(/<i>unknown<\/i>.*unknown_tool.*m__exit.*server_unavailable.*m__echo/s);
    await textOf(".figures").toMatch(/Calls\s+3\s+Refused\s+1\s+Failed\s+1/);
    expect(await page.locator("#rate-chart rect.refused").count()).toBe(1);
    expect(await page.locator("#latency-chart path").count()).toBe(2);
    expect(await page.locator("main :is(img, b, i)").count()).toBe(0);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(360);
    await page.getByRole("radio", { name: "Refused" }).check();
    expect(await page.locator("#calls tbody tr").count()).toBe(1);
  });

  it("names sessions by agent and folder, with the latest used first", async () => {
    const w = inProcessWorld();
    w.write("projects/b/.git/HEAD", "ref: refs/heads/fix-login\n");
    for (const folder of ["objects", "refs"]) w.dir(`projects/b/.git/${folder}`);
    const { url, pinned } = await w.serve(settings);
    const [a, b] = [await pinned({ workingDir: w.a }, NAMED), await pinned({ workingDir: w.b }, NAMED)];
    const { page, textOf } = await visit(url);
    const names = () => expect.poll(() => page.locator("#sessions .name").allInnerTexts());
    for (const agent of [a, b]) await agent.call("m__echo");
    await names().toEqual(["test · b", "test · a"]);
    await a.call("m__echo");
    await names().toEqual(["test · a", "test · b"]);
    await textOf("#sessions tbody").toContain("on fix-login");
    expect(await page.locator("#board").innerText()).not.toContain(a.session.id);

    await page.locator("#sessions .name").first().hover();
    await b.call("m__inspect");
    await textOf("#calls tbody").toContain("m__inspect");
    await names().toEqual(["test · a", "test · b"]);
    await page.getByLabel("Filter sessions").fill("fix-login");
    await names().toEqual(["test · b"]);
  });

  it("opens a session to its own history and processes, and stops it", async () => {
    const w = inProcessWorld();
    const { url, api, pinned } = await w.serve(shell);
    const [agent, other] = [await pinned({ workingDir: w.a }, NAMED), await pinned({ workingDir: w.b }, NAMED)];
    await agent.call(RUN, { command: "echo $$ > pid; exec sleep 600", background: true });
    await other.call(RUN, { command: "echo elsewhere" });
    const { page, textOf, press } = await visit(url);

    await textOf("#sessions tbody").toMatch(/1 process.*left running/s);
    await press("test · a");
    await textOf("#details").toMatch(/Processes.*\d+ +sleep 600.*History.*exec sleep 600/s);
    await agent.call(RUN, { command: "echo afterwards" });
    await textOf("#details").toMatch(/History.*echo afterwards.*exec sleep 600/s);
    expect(await page.locator("#details").innerText()).not.toContain("elsewhere");

    const pid = Number(fs.readFileSync(`${w.a}/pid`, "utf8"));
    await press("Stop session…");
    expect(isRunning(pid)).toBe(true);
    await press("Stop it");
    await textOf("#details").toMatch(/test · a.*This session has ended.*echo afterwards/s);
    await expect.poll(() => isRunning(pid)).toBe(false);
    expect((await api("GET", "/v1/sessions")).body.sessions).toMatchObject([{ id: other.session.id }]);
  });

  it("does not give a session the calls of another that had its id", async () => {
    const w = inProcessWorld();
    const { url, api, pinned } = await w.serve(shell);
    await (await pinned({ id: "desk", workingDir: w.a }, NAMED)).call(RUN, { command: "echo first" });
    await api("DELETE", "/v1/sessions/desk");
    await (await pinned({ id: "desk", workingDir: w.b }, NAMED)).call(RUN, { command: "echo second" });
    const { textOf, press } = await visit(url);
    await press("test · b");
    await textOf("#calls tbody").toMatch(/test · b.*echo second.*test · a.*echo first/s);
    await textOf("#details").toMatch(/History.*echo second.*Other sessions with this id.*echo first/s);
  });

  it.skipIf(lacks("bubblewrap"))("links to a session's published port", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve({ mcpServers: { developer } });
    const agent = await pinned({ workingDir: w.a }, NAMED);
    const command = `node -e 'http.createServer((_, response) => response.end("dev server")).listen(3000, "127.0.0.1")'`;
    await agent.call(RUN, { command, background: true });
    const { page, textOf, press } = await visit(url);
    await textOf("#sessions tbody").toContain("port 3000");
    await press("test · a");
    expect(await (await fetch(await page.locator("#details a").getAttribute("href"))).text()).toBe("dev server");
  });

  it("gives a long command one line, and opens it to the whole, with its directory, reason and date", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(shell);
    const agent = await pinned({ workingDir: w.a }, NAMED);
    const lines = [
      `echo ${"long ".repeat(200)}end`,
      ...Array.from({ length: 300 }, (_, n) => `echo line ${n}`),
      "sudo ls",
    ];
    await agent.call(RUN, { command: "true" });
    await agent.call(RUN, { command: lines.join("\n") });
    const { page, textOf } = await visit(url);
    const rows = page.locator("#calls tbody tr");

    await textOf("#calls tbody").toContain("+301 lines");
    expect((await rows.first().boundingBox()).height).toBeCloseTo((await rows.last().boundingBox()).height, -1);
    await rows.first().getByRole("button").press("Enter");
    await textOf("#details .block").toBe(lines.join("\n"));
    await textOf("#details .sheet").toMatch(
      /Reason.*sudo ls.*commands\.deny.*Directory.*projects\/a.*Ended\s+\d+ \w+ 20\d\d/s,
    );
    await page.keyboard.press("Escape");
    expect(await page.locator("#details").isVisible()).toBe(false);
    expect(await page.evaluate("document.activeElement.textContent")).toBe(RUN);
  });

  it("lists a call that was running before the page opened, and follows it to its end", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(shell);
    const answer = (await pinned({ workingDir: w.a }, NAMED)).call(RUN, {
      command: "until [ -e go ]; do sleep 0.1; done",
    });
    const { page, textOf, press } = await visit(url);
    await page.getByRole("radio", { name: "Running" }).check();
    await textOf("#calls tbody").toMatch(/test · a.*until \[ -e go \].*running/s);
    await press(RUN);
    await textOf("#details").toContain("Running for");

    w.write("projects/a/go", "");
    await answer;
    await textOf("#details").toMatch(/Outcome\s+ok.*Took/s);
    await textOf("#calls").toContain("No call is running.");
  });

  it("shows a missing command as a fault, tries a server, and restarts it", async () => {
    const w = inProcessWorld();
    const late = { command: w.at("late.sh"), scope: "shared" };
    const { url, agent } = await w.serve({ mcpServers: { late, m: mirror({ journal: w.journal }) } });
    const { page, textOf, press } = await visit(url);
    await textOf('#servers [data-key="late"] .error').toContain("late.sh");
    expect(await page.locator('#servers [data-key="late"] .pill').getAttribute("class")).toContain("bad");

    fs.chmodSync(w.write("late.sh", `#!/bin/sh\nexec "${process.execPath}" "${MIRROR}"\n`), 0o755);
    await press("Try late");
    await textOf('#servers [data-key="late"]').toContain("It started and answered.");

    await (await agent()).call("m__echo");
    const greetings = w.received("initialize").length;
    await press("Restart m");
    await textOf('#servers [data-key="m"]').toContain("It started and answered.");
    expect(w.received("initialize").length).toBeGreaterThan(greetings);
  });

  it("shows a configuration that was not applied, until it is mended", async () => {
    const w = inProcessWorld();
    const config = w.config(settings);
    const { page, textOf } = await visit((await w.serve(config)).url);
    await textOf("#connection").toBe("Live");
    fs.writeFileSync(config, '{ "mcpServrs": {} }');
    await textOf("#config").toMatch(/was not applied.*mcpServrs/s);
    fs.writeFileSync(config, JSON.stringify(settings));
    await page.locator("#config").waitFor({ state: "hidden" });
  });

  it("fits 320 px, with long names in every panel", async () => {
    const w = inProcessWorld();
    const long = "long".repeat(30);
    const { url, pinned } = await w.serve({
      ...shell,
      mcpServers: { developer, [long.slice(0, 30)]: { command: long } },
    });
    const agent = await pinned({ workingDir: w.dir(`projects/${long}`), id: `${long}er` });
    await agent.call(RUN, { command: `sudo ${long}` });
    void agent.call(RUN, { command: `touch ${long}` });
    const { page, cards, textOf, overflowing } = await visit(url, { width: 320 });
    await cards.first().waitFor();
    await textOf("#calls tbody").toContain("command_not_allowed");
    expect(await overflowing()).toEqual([]);

    await page.locator("#sessions .name").click();
    await textOf("#details").toContain("command_not_allowed");
    expect(await overflowing()).toEqual([]);
    await page.locator("#details tr").last().click();
    await textOf("#details").toContain("Reason");
    expect(await overflowing()).toEqual([]);
  });
});
