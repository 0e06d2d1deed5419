import type { CookieJar } from "tough-cookie";
import { loadModule } from "../platform/headroom.js";

const MAX_COOKIES = 64;
const MAX_COOKIE_LENGTH = 8192;

/** The cookies of one client. The library is loaded with the first cookie, which most servers never send. */
export class Cookies {
  private jar: CookieJar | undefined;

  headerFor(url: URL): string {
    return this.jar?.getCookieStringSync(url.href) ?? "";
  }

  async take(url: URL, setCookie: string | string[]): Promise<void> {
    const { CookieJar } = await loadModule(() => import("tough-cookie"));
    const jar = (this.jar ??= new CookieJar());
    for (const text of [setCookie].flat().slice(0, MAX_COOKIES))
      if (text.length <= MAX_COOKIE_LENGTH) jar.setCookieSync(text, url.href, { ignoreError: true });
    const oldestFirst = await jar.store.getAllCookies();
    for (const { domain, path, key } of oldestFirst.slice(0, -MAX_COOKIES))
      await jar.store.removeCookie(domain, path, key);
  }
}
