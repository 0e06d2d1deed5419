import { execFileSync } from "node:child_process";
import { type Browser, type BrowserContext, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { OWNER_TOKEN } from "../../support/gateway.js";

export const TAG = "<img src=x onerror=alert(1)>";
/** The tests' agent gives its name, `test`, only in a legacy handshake. */
export const NAMED = { modern: false };

interface VisitOptions {
  /** What follows the page's address. The default signs in. */
  suffix?: string;
  width?: number;
  /** Runs in the tab before the page's own code. */
  script?: string;
  /** Opens another tab of the same browser. */
  beside?: { context: BrowserContext };
}

/** Starts Chromium for the tests of a `describe`, and gives the function that opens the page in it. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser.close());

  /** The test fails if a tab throws, breaks its policy, or sends the token or anything else astray. */
  async function newContext(home: string, width: number) {
    const context = await browser.newContext({ viewport: { width, height: 900 } });
    const faults = [];
    context.on("weberror", (thrown) => faults.push(thrown.error().message));
    context.on("request", (request) => {
      if (!request.url().startsWith(home) || request.url().includes(OWNER_TOKEN)) faults.push(request.url());
    });
    await context.exposeFunction("violated", (directive) => faults.push(directive));
    await context.addInitScript(
      'addEventListener("securitypolicyviolation", (event) => violated(event.violatedDirective))',
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await context.clock.install();
    return context;
  }

  return async (url: string, { suffix = `#token=${OWNER_TOKEN}`, width = 1200, script, beside }: VisitOptions = {}) => {
    const home = new URL(".", url).href;
    const context = beside?.context ?? (await newContext(home, width));
    const page = await context.newPage();
    if (script) await page.addInitScript(script);
    await page.goto(home + suffix);
    return {
      context,
      page,
      home,
      cards: page.locator("#approval-list li"),
      textOf: (selector: string) => expect.poll(() => page.locator(selector).innerText()),
      press: (name: string) => page.getByRole("button", { name, exact: true }).click(),
      /** The elements that reach past the right edge of the window. */
      overflowing: () =>
        page.evaluate(`[...document.querySelectorAll("body *:not(svg *)")]
          .filter((node) => node.getBoundingClientRect().right > innerWidth)
          .map((node) => node.outerHTML.slice(0, 80))`),
    };
  };
}
