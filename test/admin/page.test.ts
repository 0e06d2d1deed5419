import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";

const TAG = "<img src=x onerror=alert(1)>";
const settings = { mcpServers: { m: mirror({}, { scope: "directory" }) }, policy: { tools: { ask: ["m__wire"] } } };

it("serves the page's files to anybody, under a strict policy, and no other file", async () => {
  const { api } = await world().serve(settings);
  const get = (route: string) => api("GET", route, undefined, null);
  const { status, headers } = await get("/");
  expect([status, headers.get("set-cookie")]).toEqual([200, null]);
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect(headers.get("content-security-policy")).not.toContain("unsafe");
  expect((await get("/assets/admin/page/main.js")).headers.get("content-type")).toContain("text/javascript");
  expect((await get("/assets/admin/app.js")).status).toBe(404);
});

describe.skipIf(lacks("chromium"))("the status page", () => {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser.close());

  /** Every test fails if the page throws, breaks its policy, or sends the token or anything else astray. */
  async function visit(url: string, { hash = `#token=${OWNER_TOKEN}`, width = 1200 } = {}) {
    const page = await browser.newPage({ viewport: { width, height: 900 } });
    const home = new URL(".", url).href;
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => {
      if (!request.url().startsWith(home) || request.url().includes(OWNER_TOKEN)) faults.push(request.url());
    });
    await page.exposeFunction("violated", (directive) => faults.push(directive));
    await page.addInitScript(
      'addEventListener("securitypolicyviolation", (event) => violated(event.violatedDirective))',
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.clock.install();
    await page.goto(home + hash);
    const textOf = (selector: string) => expect.poll(() => page.locator(selector).innerText());
    return { page, home, textOf, cards: page.locator("#approval-list li") };
  }

  it("asks for the token, keeps it for the tab, and forgets it on signing out", async () => {
    const { page, textOf } = await visit((await world().serve({ mcpServers: {} })).url, { hash: "" });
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

  it("shows sessions, instances, errors, calls and refusals, with all text as text", async () => {
    const w = world();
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

  it("shows a held call exactly, and approves it", async () => {
    const w = world();
    const { url, pinned } = await w.serve(settings);
    const { page, textOf } = await visit(url);
    const agent = await pinned({ workingDir: w.a });
    const input = { text: `${TAG}\r\u001b[2K\u202e\u00a0x`, count: 1 };
    const answer = agent.call("m__wire", input, {
      rewrite: (text) => text.replace('"count":1', '"count":9007199254740993'),
    });

    await textOf(".arguments").toBe(`text\n"${TAG}\\r\\u001b[2K\\u202e\\u00a0x"\ncount\n9007199254740993`);
    expect(await page.title()).toBe("(1) workgate");
    await page.getByRole("button", { name: "Approve" }).click();
    expect((await answer).text).toContain("9007199254740993");
    await textOf("#approvals").toMatch(/No call is waiting.*Approved/s);
  });

  it("says when a held call is longer than it looks, or than it can show", async () => {
    const w = world();
    const { url, pinned } = await w.serve(settings);
    const { cards } = await visit(url);
    const agent = await pinned({ workingDir: w.a });
    void agent.call("m__wire", { text: `start${"\n".repeat(90_000)}end` });
    await cards.first().getByText("Scroll to read them all").waitFor();
    expect(await cards.first().locator("dd").last().textContent()).toMatch(/^"start(\\n){90000}end"$/);
    void agent.call("m__wire", { text: "word ".repeat(50_000) });
    await cards.nth(1).getByText("The last 50,011 characters are not shown").waitFor();
  });

  /** Two held calls, and a function that holds another. */
  async function queue() {
    const w = world();
    const { url, api, pinned } = await w.serve(settings);
    const [agent, shown] = [await pinned({ workingDir: w.a }), await visit(url)];
    const answers = [];
    async function hold(text: string) {
      answers.push(agent.call("m__wire", { text }));
      await shown.cards.filter({ hasText: `"${text}"` }).waitFor();
    }
    await hold("first");
    await hold("second");
    const waiting = async () => (await api("GET", "/v1/approvals")).body.approvals;
    const denyFirst = async () => api("POST", `/v1/approvals/${(await waiting())[0].id}`, { approve: false });
    return { ...shown, answers, hold, waiting, denyFirst };
  }

  it("never moves another call under the pointer", async () => {
    const { page, cards, hold, waiting, denyFirst } = await queue();
    await cards.first().getByRole("button", { name: "Approve" }).hover();
    const place = await cards.nth(1).boundingBox();
    await denyFirst();
    await hold("third");
    await cards.first().getByText("No longer waiting").waitFor();
    await page.clock.runFor(10_000);

    expect(await cards.nth(1).boundingBox()).toEqual(place);
    await page.mouse.down();
    await page.mouse.up();
    // Once the pointer has left, the list closes up. A press at that very moment does nothing.
    const pressed = page.evaluate(`new Promise((resolve) => new MutationObserver(() => {
      const button = document.querySelector("#approval-list .primary");
      button.click();
      resolve(button.getAttribute("aria-disabled"));
    }).observe(document.querySelector("#approval-list"), { childList: true }))`);
    await page.mouse.move(0, 0);
    expect(await pressed).toBe("true");
    await cards.first().getByRole("button", { name: "Approve" }).hover();
    expect((await waiting()).map(({ arguments: { text } }) => text)).toEqual(["second", "third"]);
  });

  it("is worked by keyboard, and leaves the focus where it is", async () => {
    const { page, cards, answers, hold, denyFirst } = await queue();
    const deny = cards.filter({ hasText: "second" }).getByRole("button", { name: "Deny", disabled: false });
    const hasFocus = () => deny.evaluate((button) => button === document.activeElement);
    for (let presses = 0; presses < 10 && !(await hasFocus()); presses++) await page.keyboard.press("Tab");
    await denyFirst();
    await hold("third");
    expect(await hasFocus()).toBe(true);
    await page.keyboard.press("Enter");
    expect((await answers[1]).code).toBe("approval_denied");
    await cards.nth(1).getByText("Denied").waitFor();
    expect(await page.evaluate("document.activeElement.closest('li').innerText")).toContain("second");
  });

  it("works under a proxy's prefix", async () => {
    const { url } = await world().serve(settings);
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
});
