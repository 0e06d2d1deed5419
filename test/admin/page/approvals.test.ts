import { describe, expect, it } from "vitest";
import { mirror } from "../../support/gateway.js";
import { inProcessWorld } from "../../support/in-process.js";
import { lacks } from "../../support/needs.js";
import { NAMED, TAG, useBrowser } from "./browser.js";

const settings = { mcpServers: { m: mirror({}, { scope: "directory" }) }, policy: { tools: { ask: ["m__wire"] } } };

describe.skipIf(lacks("chromium"))("approvals on the status page", () => {
  const visit = useBrowser();

  it("shows a held call exactly, and approves it", async () => {
    const w = inProcessWorld();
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
    const w = inProcessWorld();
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
    const w = inProcessWorld();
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
    await cards.first().getByText("Denied").waitFor();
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
    for (let presses = 0; presses < 25 && !(await hasFocus()); presses++) await page.keyboard.press("Tab");
    await denyFirst();
    await hold("third");
    expect(await hasFocus()).toBe(true);
    await page.keyboard.press("Enter");
    expect((await answers[1]).code).toBe("approval_denied");
    await cards.nth(1).getByText("Denied").waitFor();
    expect(await page.evaluate("document.activeElement.closest('li').innerText")).toContain("second");
  });

  it("answers with a reason, a name and a memory", async () => {
    const w = inProcessWorld();
    const { url, api, pinned } = await w.serve(settings);
    const [agent, { cards, textOf }] = [await pinned({ workingDir: w.a }), await visit(url)];
    const cardOf = (text: string) => cards.filter({ hasText: `"${text}"` });

    const refused = agent.call("m__wire", { text: "first" });
    await textOf(".facts").toMatch(/Time left\s+[45]:\d\d/);
    await cardOf("first").getByLabel("Reason").fill("Use a branch.");
    await cardOf("first").getByLabel("Your name").fill("Ada");
    await cardOf("first").getByRole("button", { name: "Deny" }).click();
    expect((await refused).text).toContain("Use a branch.");

    const allowed = agent.call("m__wire", { text: "second" });
    await cardOf("second").getByLabel("Remember").check();
    await cardOf("second").getByRole("button", { name: "Approve" }).click();
    await allowed;
    expect((await agent.call("m__wire", { text: "third" })).text).toContain("third");
    await expect.poll(async () => (await api("GET", "/v1/audit")).body.entries[1]?.approvedBy).toBe("Ada");
  });

  it("says so when a held call's agent has gone", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    const [agent, { cards, textOf }] = [await pinned({ workingDir: w.a }), await visit(url)];
    const leaving = new AbortController();
    agent.call("m__wire", { text: "held" }, { signal: leaving.signal }).catch(() => {});
    await cards.first().waitFor();
    leaving.abort();
    await textOf("#approvals").toMatch(/No call is waiting.*The agent closed the request/s);

    // A legacy agent does not cancel a call by dropping its request.
    const [legacy, dropping] = [await pinned({ workingDir: w.b }, { modern: false }), new AbortController()];
    legacy.call("m__wire", { text: "left" }, { signal: dropping.signal }).catch(() => {});
    await cards.filter({ hasText: '"left"' }).waitFor();
    dropping.abort();
    await textOf("#approvals").toMatch(/1 call waiting.*nobody would get this call's result/s);
  });

  it("shows that a call waits wherever the page is scrolled, and over an open session", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    const [agent, { page, cards, press }] = [await pinned({ workingDir: w.a }), await visit(url, { width: 320 })];
    await page.locator("#sessions .name").click();
    await page.evaluate("scrollTo(0, document.body.scrollHeight)");
    void agent.call("m__wire", { text: "held" });
    await page.locator("#waiting").waitFor();
    expect(await page.evaluate("scrollY")).toBeGreaterThan(100);
    const { x, y } = await page.locator("#waiting").boundingBox();
    expect(await page.evaluate(`document.elementFromPoint(${x + 10}, ${y + 10})?.id`)).toBe("waiting");

    await press("1 waiting");
    expect(await page.locator("#details").isVisible()).toBe(false);
    expect((await cards.first().boundingBox()).y).toBeGreaterThan(y);
  });

  it("raises one notification for a held call once it may, and takes it back after the answer", async () => {
    const w = inProcessWorld();
    const { url, pinned } = await w.serve(settings);
    // Headless Chromium shows no notifications, and every tab of it has the focus.
    const script = `
      document.hasFocus = () => false;
      window.raised = [];
      window.Notification = class extends EventTarget {
        static permission = "default";
        static requestPermission = async () => (Notification.permission = "granted");
        constructor(title, { body }) { super(); raised.push(Object.assign(this, { title, body })); }
        close() { this.isClosed = true; }
      };`;
    const [agent, { page, press }] = [await pinned({ workingDir: w.a }, NAMED), await visit(url, { script })];
    const raised = () => expect.poll(() => page.evaluate("raised.map((each) => ({ ...each }))"));
    await press("Notify me");
    await page.locator("#notify").waitFor({ state: "hidden" });
    void agent.call("m__wire", { text: "private" });
    await raised().toEqual([{ title: "A call is waiting for your approval", body: "test · a: m__wire" }]);
    await press("Deny");
    await raised().toMatchObject([{ isClosed: true }]);
  });
});
